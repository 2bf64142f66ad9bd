"""The experiments of the SMORE paper, on any folder of isotropic scans."""
