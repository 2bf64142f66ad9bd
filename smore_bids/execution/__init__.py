"""Running tasks: here, with a helper process, or as SLURM jobs."""
