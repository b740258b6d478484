"""A truth and a batch of 2 x 3 predictions for every public metric."""

import numpy as np

from torchml import metrics

ROWS = 30
OPTIONS = {
    "fbeta_score": {"beta": 2},
    "mean_tweedie_deviance": {"power": 1.5},
    "d2_tweedie_score": {"power": 1.5},
    "peak_signal_noise_ratio": {"data_range": 1},
    "structural_similarity": {"data_range": 1},
}
UNBATCHED = ("adjusted_rand_score", "silhouette_score")
BATCHED = sorted(set(metrics.__all__) - set(UNBATCHED))


def case(name, random):
    """The arguments of the metric ``name``, of which the last is the batch, and its options."""
    module = getattr(metrics, name).__module__.rpartition(".")[2]

    def whole(high, *shape):
        return random.integers(0, high, shape), random.integers(0, high, (2, 3, *shape))

    def real(*shape):
        return random.random(shape) + 0.1, random.random((2, 3, *shape)).round(1) + 0.1

    classes, shares = np.arange(ROWS) % 3, random.dirichlet([1, 1, 1], (2, 3, ROWS))
    arguments = {
        "regression": real(ROWS),
        "correlation": real(ROWS),
        "deviances": real(ROWS),
        "classification": whole(3, ROWS),
        "rates": whole(2, ROWS),
        "curves": (classes % 2, real(ROWS)[1]),
        "probabilities": (classes, shares),
        "ranking": real(ROWS, 4),
        "quality": real(8, 9),
        "overlap": whole(2, ROWS),
        "perplexity": (classes, shares),
        "bleu": whole(3, ROWS, 6),
        "generative": (shares,) if name == "inception_score" else real(ROWS, 4),
    }
    return arguments[module], OPTIONS.get(name, {})
