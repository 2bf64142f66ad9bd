"""What an input image is, from its name, the BIDS schema, its sidecars and its voxels."""
