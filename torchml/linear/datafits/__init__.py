"""Datafits: the mean loss of a linear model on each fold, with its derivatives."""
