"""Linear models: a data term, a penalty and a solver.

Shapes: F folds, H candidates, B problems (fold and candidate pairs), P coefficients.
"""
