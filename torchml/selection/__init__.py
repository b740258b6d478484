"""Splitting rows, cross-validation, searches, ensembles of any estimator, and intervals."""
