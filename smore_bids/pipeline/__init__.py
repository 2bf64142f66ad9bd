"""A scan flows one way: plan -> prepare -> reconstruct -> finish. Only `reconstruct` needs torch."""
