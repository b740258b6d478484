"""Regression of amounts, whose variance grows as a power of their mean."""

from numbers import Real

from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice
from torchml.linear.datafits.deviance import DevianceLoss
from torchml.linear.estimators.base import MAX_ITER, TOL
from torchml.linear.estimators.glm import GeneralizedLinearModel
from torchml.losses import Loss, SquaredLoss
from torchml.metrics.validation import as_tweedie_power


class GammaRegressor(GeneralizedLinearModel):
    """Gamma regression, for positive amounts whose mean is ``exp(X @ coef + intercept)``.

    It minimises half the mean gamma deviance plus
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
    balance : bool, default=False
        Whether to shift the intercept after the fit, so that the predictions for the training rows
        add up to the actual total. The maximum likelihood does so only at the power 1.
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
        The coefficient of each feature in the logarithm of the mean.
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
    >>> model = GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 5, 15])
    >>> model.predict([[0], [1]]).round(3)
    array([ 2., 10.])
    """

    _scoring = "d2_tweedie:2"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        balance: bool = False,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        warm_start: bool = False,
        verbose: int = 0,
        solver: str = "auto",
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def _loss(self, class_count: int) -> Loss:
        return DevianceLoss(2)


class TweedieRegressor(GeneralizedLinearModel):
    """Regression of a target whose variance grows as its mean to some ``power``.

    It minimises half the mean Tweedie deviance plus
    ``alpha * (l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2)``. With an exposure,
    that is the deviance of ``y / exposure``, weighted by the exposure.

    Parameters
    ----------
    power : float, default=0.0
        0 is the normal distribution, 1 Poisson, 2 gamma and 3 inverse Gaussian. Between 1 and 2 are
        amounts that are often zero, such as the claims of a policy; 1.5 is a usual choice.
    alpha : float, default=1.0
        The strength of the penalty. 0 gives the plain maximum likelihood.
    l1_ratio : float, default=0.0
        The share of the L1 penalty, from 0 to 1. The rest is L2.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    link : {"auto", "log", "identity"}, default="auto"
        With "log" the mean is ``exp(X @ coef + intercept)``. "auto" is that from a power of 1, and
        else "identity", which is offered at the power 0 only.
    balance : bool, default=False
        Whether to shift the intercept after the fit, so that the predictions for the training rows
        add up to the actual total. The maximum likelihood does so only at the power 1.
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
        The coefficient of each feature in the mean, or in its logarithm.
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
    >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 4, 0, 20])
    >>> model.predict([[0], [1]], exposure=[1, 0.5]).round(3)
    array([2., 5.])
    """

    power: float
    link: str

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        link: str = "auto",
        balance: bool = False,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        warm_start: bool = False,
        verbose: int = 0,
        solver: str = "auto",
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    @property
    def _scoring(self) -> str:  # type: ignore[override]
        return f"d2_tweedie:{as_tweedie_power(self.power)}"

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("link", self.link, ("auto", "log", "identity"))
        if as_tweedie_power(self.power) and not self._loss(0).has_log_link:
            raise InputError(
                f"TweedieRegressor offers the identity link only with power=0. With "
                f"power={self.power}, pass link='log'."
            )

    def _loss(self, class_count: int) -> Loss:
        # Tags ask before the options are checked.
        power = float(self.power) if isinstance(self.power, Real) else 0.0
        is_log = self.link == "log" or (self.link == "auto" and power > 0)
        return DevianceLoss(power) if is_log else SquaredLoss()
