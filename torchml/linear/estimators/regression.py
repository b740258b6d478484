"""Least squares, the lasso and the elastic net, with scikit-learn's objectives."""

from typing import Any, ClassVar, Self

from torchml.core.devices import DeviceLike
from torchml.core.errors import check_number
from torchml.core.random import RandomState
from torchml.linear.estimators.base import MAX_ITER, TOL
from torchml.linear.estimators.squared_error import SquaredErrorModel


class LinearRegression(SquaredErrorModel):
    """Ordinary least squares.

    Where columns depend on each other, it gives the solution of minimum norm. On a large sparse
    table it gives any one of the equally good solutions.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" chooses an exact method. "gd" is gradient descent on all rows. "sgd" steps on mini-
        batches, counts epochs in ``max_iter``, and allows ``partial_fit``.
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.
    warm_start : bool, default=False
        Whether a fit starts from the coefficients of the one before.
    n_jobs : int, default=None
        The number of threads of a fit. None and -1 mean all that torch uses.
    copy_X : bool, default=True
        Ignored: ``X`` is never changed.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    loss_curve_ : list of float
        The objective after each step of "gd" or each epoch of "sgd". Only those solvers give it.
    coef_curve_ : ndarray of shape (n_steps, *coef_.shape)
        The coefficients after each of those steps, for as many as 2¹⁹ numbers can hold.
    intercept_curve_ : ndarray of shape (n_steps, *intercept_.shape)
        The intercept after each of those steps.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> LinearRegression().fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
    array([2.])
    """

    _keeps_column = True
    _ignored = ("copy_X",)

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        device: DeviceLike = "auto",
        positive: bool = False,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        copy_X: bool = True,
    ) -> None:
        self._keep(locals())


class _SparseModel(SquaredErrorModel):
    _batched: ClassVar[tuple[str, ...]] = ("alpha",)
    _ignored = ("copy_X", "precompute", "selection")
    alpha: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to the table ``X`` and the target ``y``. Rows of weight zero are left out.

        Parameters
        ----------
        check_input : bool, default=True
            Ignored: the input is always checked.
        """
        return super().fit(X, y, sample_weight)

    def _check_options(self) -> None:
        super()._check_options()
        check_number("alpha", self.alpha, 0)


class Lasso(_SparseModel):
    """Least squares with an L1 penalty, which sets some coefficients to zero.

    It minimises ``mean(residual**2) / 2 + alpha * sum(abs(coef))``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. A greater one keeps fewer features.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" chooses an exact method. "gd" is gradient descent on all rows. "sgd" steps on mini-
        batches, counts epochs in ``max_iter``, and allows ``partial_fit``.
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.
    warm_start : bool, default=False
        Whether a fit starts from the coefficients of the one before.
    copy_X : bool, default=True
        Ignored: ``X`` is never changed.
    precompute : bool or "auto", default=False
        Ignored: a Gram matrix is used whenever that is faster.
    selection : str, default="cyclic"
        Ignored: the minimum does not depend on the order of the updates.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    loss_curve_ : list of float
        The objective after each step of "gd" or each epoch of "sgd". Only those solvers give it.
    coef_curve_ : ndarray of shape (n_steps, *coef_.shape)
        The coefficients after each of those steps, for as many as 2¹⁹ numbers can hold.
    intercept_curve_ : ndarray of shape (n_steps, *intercept_.shape)
        The intercept after each of those steps.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> Lasso(alpha=0.25).fit([[1, 0], [2, 0], [3, 0], [4, 0]], [4, 7, 10, 13]).coef_.round(6)
    array([2.8, 0. ])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
        positive: bool = False,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
        warm_start: bool = False,
        copy_X: bool = True,
        precompute: Any = False,
        selection: str = "cyclic",
    ) -> None:
        self._keep(locals())

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return float(self.alpha), 0.0


class ElasticNet(_SparseModel):
    """Least squares with a mix of the L1 and L2 penalties.

    It minimises ``mean(residual**2) / 2`` plus
    ``alpha * (l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the two penalties together.
    l1_ratio : float, default=0.5
        The share of the L1 penalty, from 0 to 1. 1 gives the lasso.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" chooses an exact method. "gd" is gradient descent on all rows. "sgd" steps on mini-
        batches, counts epochs in ``max_iter``, and allows ``partial_fit``.
    learning_rate : float, default=None
        The step of "gd" or "sgd", on the columns as they are. None chooses steps for any scale.
    batch_size : int, default=None
        The rows in a step of "sgd". None takes 1/128 of them, but from 8 to 1,024.
    random_state : int or RandomState, default=None
        The seed by which "sgd" shuffles the rows.
    warm_start : bool, default=False
        Whether a fit starts from the coefficients of the one before.
    copy_X : bool, default=True
        Ignored: ``X`` is never changed.
    precompute : bool or "auto", default=False
        Ignored: a Gram matrix is used whenever that is faster.
    selection : str, default="cyclic"
        Ignored: the minimum does not depend on the order of the updates.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficient of each feature.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, which is 0 without ``fit_intercept``.
    n_iter_ : int
        The steps that the solver took.
    loss_curve_ : list of float
        The objective after each step of "gd" or each epoch of "sgd". Only those solvers give it.
    coef_curve_ : ndarray of shape (n_steps, *coef_.shape)
        The coefficients after each of those steps, for as many as 2¹⁹ numbers can hold.
    intercept_curve_ : ndarray of shape (n_steps, *intercept_.shape)
        The intercept after each of those steps.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> ElasticNet(alpha=0.5).fit([[1], [2], [3], [4]], [4, 7, 10, 13]).coef_.round(3)
    array([2.333])
    """

    _batched = ("alpha", "l1_ratio")
    l1_ratio: float

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
        positive: bool = False,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: RandomState = None,
        warm_start: bool = False,
        copy_X: bool = True,
        precompute: Any = False,
        selection: str = "cyclic",
    ) -> None:
        self._keep(locals())

    def _check_options(self) -> None:
        super()._check_options()
        check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return float(self.alpha * self.l1_ratio), float(self.alpha * (1 - self.l1_ratio))
