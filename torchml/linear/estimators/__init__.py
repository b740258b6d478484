"""The public estimators: each checks its input, picks a datafit and a solver, and keeps a state."""
