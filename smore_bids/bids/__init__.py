"""BIDS input and derivatives. Nothing here knows of torch."""
