import numpy as np
import pytest
from matplotlib.figure import Figure

from torchml import LassoCV, RidgeCV

ALPHAS = np.logspace(-2, 3, 9)


@pytest.mark.parametrize("model", [RidgeCV(ALPHAS), RidgeCV(ALPHAS, cv=3), LassoCV(alphas=ALPHAS)])
def test_the_chosen_penalty_is_drawn_highest_whatever_the_metric(model, random):
    X = random.normal(size=(60, 5))
    ax = model.fit(X, X[:, 0] + random.normal(size=60)).plot_scores(Figure().subplots())
    ax.figure.draw_without_rendering()
    points = ax.lines[0].get_xydata()
    across, up = ax.transData.transform(points).T
    assert points[up.argmax(), 0] == pytest.approx(model.alpha_)
    assert points[across.argmax(), 0] == pytest.approx(1000)
