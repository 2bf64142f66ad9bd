"""Plumbing that every layer shares: atomic files, threads, progress and validators."""
