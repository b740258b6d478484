"""Regression of counts and rates."""

from torchml.core.devices import DeviceLike
from torchml.linear.datafits.deviance import DevianceLoss
from torchml.linear.estimators.base import MAX_ITER, TOL
from torchml.linear.estimators.glm import GeneralizedLinearModel
from torchml.losses import Loss


class PoissonRegressor(GeneralizedLinearModel):
    """Poisson regression, for counts whose mean is ``exposure * exp(X @ coef + intercept)``.

    It minimises half the mean Poisson deviance plus
    ``alpha * (l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2)``. With an exposure,
    that is the deviance of ``y / exposure``, weighted by the exposure.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 gives the plain maximum likelihood.
    l1_ratio : float, default=0.0
        The share of the L1 penalty, from 0 to 1. The rest is L2.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of the solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    warm_start : bool, default=False
        Whether a fit starts from the coefficients of the one before.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    solver : {"auto", "lbfgs", "newton-cholesky"}, default="auto"
        Taken for scikit-learn's sake. All give the same model, by the same method.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficient of each feature in the logarithm of the rate.
    intercept_ : float
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> model = PoissonRegressor(alpha=0).fit([[0], [1]], [10, 10], exposure=[5, 1])
    >>> model.predict([[0], [1]]).round(3), model.predict([[1]], exposure=[3]).round(3)
    (array([ 2., 10.]), array([30.]))
    """

    _has_dispersion = False
    _scoring = "d2_poisson"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        warm_start: bool = False,
        verbose: int = 0,
        solver: str = "auto",
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _loss(self, class_count: int) -> Loss:
        return DevianceLoss(1)
