"""Solvers: ways to minimise a datafit plus a penalty, for many folds and candidates at once."""
