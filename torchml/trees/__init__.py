"""Decision trees, forests and gradient boosting, from one batched histogram grower."""
