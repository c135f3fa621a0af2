"""Lower bounds: one file for each argument."""
