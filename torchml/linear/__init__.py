"""Linear models. Each of ``estimators`` is one of ``datafits``, ``penalties`` and ``solvers``.

Shapes: N rows, D features, K outputs, F folds, H candidates, B problems (fold and candidate
pairs), P coefficients of one problem.
"""
