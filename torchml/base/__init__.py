"""The estimator contract, folds and the batched runner, and the model file."""
