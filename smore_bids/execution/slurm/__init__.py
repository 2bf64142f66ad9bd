"""A cohort on a cluster: who still needs work, the command that does it, and the scripts that submit it."""
