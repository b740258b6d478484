"""The multi-layer perceptron estimators."""

from torchml.base.estimators.model import Classifier, Regressor
from torchml.neural.perceptron import Perceptron


class MLPRegressor(Regressor, Perceptron):
    """A neural network of dense layers, trained by Adam on the squared error.

    Features and targets need no scaling: it standardises both, and then gives ``coefs_`` and
    ``intercepts_`` in their own units. ``alpha``, ``tol`` and ``loss_curve_`` refer to the
    standardised values.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The width of each hidden layer.
    activation : "relu", "tanh", "logistic" or "identity", default="relu"
        The function after each hidden layer.
    alpha : float or "auto", default="auto"
        The L2 penalty. As in scikit-learn it is divided by ``batch_size``, which for this purpose
        is 200 if "auto". "auto" is 1 up to 200 rows, and then 200 over their number.
    batch_size : int or "auto", default="auto"
        The most rows in a step. "auto" grows with the table.
    learning_rate_init : float, default=0.01
        Adam's rate, which stays constant.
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

    _takes_targets = True


class MLPClassifier(Classifier, Perceptron):
    """A neural network of dense layers, trained by Adam on the log loss.

    Features need no scaling: it standardises them, and then gives ``coefs_`` and ``intercepts_``
    in their own units. ``alpha`` refers to the standardised values.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The width of each hidden layer.
    activation : "relu", "tanh", "logistic" or "identity", default="relu"
        The function after each hidden layer.
    alpha : float or "auto", default="auto"
        The L2 penalty. As in scikit-learn it is divided by ``batch_size``, which for this purpose
        is 200 if "auto". "auto" is 1 up to 200 rows, and then 200 over their number.
    batch_size : int or "auto", default="auto"
        The most rows in a step. "auto" grows with the table.
    learning_rate_init : float, default=0.01
        Adam's rate, which stays constant.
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
