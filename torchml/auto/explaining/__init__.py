"""Why a model predicts what it does: contributions, coefficients and learned vectors."""
