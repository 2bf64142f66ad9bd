"""The pipeline over files: which scans need work, in what process, and how results reach the disk."""
