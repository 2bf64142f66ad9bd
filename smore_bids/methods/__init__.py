"""Ways from thick slices to a fine volume, on tensors. They know nothing of BIDS or of files."""
