"""Repairs to the acquired slices before any network sees them."""
