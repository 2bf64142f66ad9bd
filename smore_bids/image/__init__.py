"""Image files, geometry and intensities, on numpy and nibabel. Nothing here knows of networks."""
