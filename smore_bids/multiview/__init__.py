"""Several differently oriented stacks of one contrast, made into one volume."""
