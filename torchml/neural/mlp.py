"""The multi-layer perceptron estimators."""

from collections.abc import Sequence
from typing import ClassVar

from torchml.base.estimators.drop_in import Only
from torchml.base.estimators.model import Classifier, Regressor
from torchml.core.devices import DeviceLike
from torchml.core.random import RandomState
from torchml.neural.perceptron import Perceptron


class MLPRegressor(Regressor, Perceptron):
    """A neural network of dense layers, trained on the squared error.

    Features and targets need no scaling: it standardises both, and then gives ``coefs_`` and
    ``intercepts_`` in their own units. ``alpha``, ``tol`` and ``loss_curve_`` refer to the
    standardised values. ``y`` may have several columns.

    Parameters
    ----------
    loss : "squared_error", default="squared_error"
        The only loss that it offers.
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The width of each hidden layer.
    activation : "relu", "tanh", "logistic" or "identity", default="relu"
        The function after each hidden layer.
    solver : "adam", "sgd" or "lbfgs", default="adam"
        "sgd" takes plain steps with momentum. "lbfgs" takes all rows in each step, holds none
        out, and suits small tables.
    alpha : float or "auto", default="auto"
        The L2 penalty. As in scikit-learn it is divided by ``batch_size``, which for this purpose
        is 200 if "auto". "auto" is 1 up to 200 rows, and then 200 over their number.
    batch_size : int or "auto", default="auto"
        The most rows in a step. "auto" grows with the table.
    learning_rate_init : float, default=0.01
        The rate of "adam", and the first rate of "sgd".
    learning_rate : "constant", "invscaling" or "adaptive", default="constant"
        How the rate of "sgd" falls. "adaptive" divides it by 5 whenever the loss stalls.
    power_t : float, default=0.5
        "invscaling" divides the rate by the rows seen so far to this power.
    momentum : float, default=0.9
        The share of its last step that "sgd" repeats.
    nesterovs_momentum : bool, default=True
        Whether "sgd" looks ahead by its momentum.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999 and 1e-8
        The decay of Adam's two running means, and what it adds to its divisor.
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".
    shuffle : bool, default=True
        Whether each pass takes the rows in a new order.
    max_iter : int, default=200
        The most passes over the rows. Reaching it gives no warning.
    early_stopping : bool or "auto", default="auto"
        Whether to hold rows out, and keep the pass with the least loss on them. "auto" does so from
        200 rows, or if ``validation_fraction`` is set.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping holds out.
    n_iter_no_change : int, default=10
        Training ends after more than this many passes without a better loss.
    tol : float, default=0.0001
        How far the loss must fall to count as better.
    warm_start : bool, default=False
        Whether a fit goes on from the weights of the last one, and adds to its ``loss_curve_``.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    random_state : int, RandomState or None, default=0
        Seeds the first weights, the order of the rows, and the choice of validation rows.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    coefs_ : list of ndarray
        Each layer's weights (inputs, outputs), for features in their own units.
    intercepts_ : list of ndarray
        Each layer's biases.
    n_layers_ : int
        The number of layers, with the input and the output.
    n_outputs_ : int
        The width of the last layer.
    out_activation_ : str
        What follows the last layer: "identity".
    n_iter_ : int
        The number of passes made.
    loss_curve_ : list of float
        The penalised training loss of each pass.
    loss_ : float
        That of the last pass.
    best_loss_ : float or None
        The least training loss; None if rows were held out.
    validation_scores_ : list of float or None
        Each pass's R² on the rows held out; None if there were none.
    best_validation_score_ : float or None
        That of the pass that was kept.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> rows = [[x] for x in range(-50, 51)]
    >>> prices = [1e6 + 1000 * abs(x) for (x,) in rows]
    >>> MLPRegressor().fit(rows, prices).score(rows, prices) > 0.99
    True
    """

    _takes_targets = _batches_targets = True
    _only: ClassVar[dict[str, Only]] = {
        "loss": Only(("squared_error",), "For counts, use PoissonRegressor or boosting.")
    }

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        loss: str = "squared_error",
        solver: str = "adam",
        alpha: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.01,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        max_fun: int = 15000,
        verbose: int = 0,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())


class MLPClassifier(Classifier, Perceptron):
    """A neural network of dense layers, trained on the log loss.

    Features need no scaling: it standardises them, and then gives ``coefs_`` and ``intercepts_``
    in their own units. ``alpha`` refers to the standardised values.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The width of each hidden layer.
    activation : "relu", "tanh", "logistic" or "identity", default="relu"
        The function after each hidden layer.
    solver : "adam", "sgd" or "lbfgs", default="adam"
        "sgd" takes plain steps with momentum. "lbfgs" takes all rows in each step, holds none
        out, and suits small tables.
    alpha : float or "auto", default="auto"
        The L2 penalty. As in scikit-learn it is divided by ``batch_size``, which for this purpose
        is 200 if "auto". "auto" is 1 up to 200 rows, and then 200 over their number.
    batch_size : int or "auto", default="auto"
        The most rows in a step. "auto" grows with the table.
    learning_rate_init : float, default=0.01
        The rate of "adam", and the first rate of "sgd".
    learning_rate : "constant", "invscaling" or "adaptive", default="constant"
        How the rate of "sgd" falls. "adaptive" divides it by 5 whenever the loss stalls.
    power_t : float, default=0.5
        "invscaling" divides the rate by the rows seen so far to this power.
    momentum : float, default=0.9
        The share of its last step that "sgd" repeats.
    nesterovs_momentum : bool, default=True
        Whether "sgd" looks ahead by its momentum.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999 and 1e-8
        The decay of Adam's two running means, and what it adds to its divisor.
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".
    shuffle : bool, default=True
        Whether each pass takes the rows in a new order.
    max_iter : int, default=200
        The most passes over the rows. Reaching it gives no warning.
    early_stopping : bool or "auto", default="auto"
        Whether to hold rows out, and keep the pass with the least loss on them. "auto" does so from
        200 rows, or if ``validation_fraction`` is set.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping holds out.
    n_iter_no_change : int, default=10
        Training ends after more than this many passes without a better loss.
    tol : float, default=0.0001
        How far the loss must fall to count as better.
    warm_start : bool, default=False
        Whether a fit goes on from the weights of the last one, and adds to its ``loss_curve_``.
    verbose : int, default=0
        Above 0, a fit tells its progress on standard error.
    random_state : int, RandomState or None, default=0
        Seeds the first weights, the order of the rows, and the choice of validation rows.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    coefs_ : list of ndarray
        Each layer's weights (inputs, outputs), for features in their own units.
    intercepts_ : list of ndarray
        Each layer's biases.
    n_layers_ : int
        The number of layers, with the input and the output.
    n_outputs_ : int
        The width of the last layer.
    out_activation_ : str
        What follows the last layer: "logistic" for two classes, and else "softmax".
    n_iter_ : int
        The number of passes made.
    loss_curve_ : list of float
        The penalised training loss of each pass.
    loss_ : float
        That of the last pass.
    best_loss_ : float or None
        The least training loss; None if rows were held out.
    validation_scores_ : list of float or None
        Each pass's accuracy on the rows held out; None if there were none.
    best_validation_score_ : float or None
        That of the pass that was kept.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> rows, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> MLPClassifier().fit(rows, labels).predict([[1, 0]])
    array(['odd'], dtype='<U4')
    """
