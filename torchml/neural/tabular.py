"""The estimators of the network for raw tables."""

from torchml.base.estimators.model import Classifier, Regressor
from torchml.neural.tabular_model import TabularNet


class TabularNetRegressor(Regressor, TabularNet):
    """An ensemble of neural networks for a raw table, trained on the squared error.

    The table needs no preparation: it may hold numbers of any scale, text, categories, dates and
    gaps. Numbers are scaled by their quartiles, and both they and the levels get learned vectors.
    ``y`` may have several columns, each of which is standardised.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(128, 128, 128)
        The width of each hidden layer.
    activation : "auto", "relu" or "silu", default="auto"
        The function after each hidden layer. "auto" is "relu" for numbers and "silu" for classes.
    n_members : int, default=8
        The networks that are trained as one batch, and averaged. Time grows in proportion.
    embedding_size : int or "auto", default="auto"
        The numbers in the vector of a level. "auto" takes a column of up to 8 levels as one-hot,
        and gives the others 8, or fewer in a wide table. With a number, all columns get vectors.
    categorical_features : list of int or str, or array of bool, default=None
        Columns of numbers that are codes of categories, by position, name or flag. Text and
        category columns need no naming.
    learning_rate : float, default=0.05
        Adam's constant rate, as a share of the size that a layer's weights start with.
    weight_decay : float, default=0.02
        Each step shrinks the layers' weights by this times ``learning_rate``.
    dropout : float or "auto", default="auto"
        The share of the hidden units that each training row goes without. "auto" is 0 for numbers
        and 0.2 for classes.
    batch_size : int or "auto", default="auto"
        The most rows that a member takes in a step. "auto" grows with the table.
    max_iter : int or "auto", default="auto"
        The most passes over the rows. "auto" is 100, and fewer on a long table.
    early_stopping : bool, default=True
        Whether members hold out a tenth of the rows, in turn, and all keep the pass with the least
        mean loss on them. Otherwise, or if no rows can be spared, they make ``max_iter`` passes.
    n_iter_no_change : int, default=10
        Early stopping ends the training after more than this many passes without a better loss.
    random_state : int, RandomState or None, default=0
        Seeds the first weights, the order of the rows, dropout, and the choice of validation rows.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    n_iter_ : int
        The number of passes behind the weights that were kept.
    loss_curve_ : list of float
        The members' mean training loss in each pass that was made.
    validation_scores_ : list of float or None
        Each pass's mean R² on the rows held out; None if there were none.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> import pandas as pd
    >>> flats = pd.DataFrame({"area": range(30, 230), "town": ["Ayr", "Bath"] * 100})
    >>> rents = flats["area"] * flats["town"].map({"Ayr": 8, "Bath": 15})
    >>> TabularNetRegressor(32, max_iter=20).fit(flats, rents).score(flats, rents) > 0.98
    True
    """

    _takes_targets = _batches_targets = True


class TabularNetClassifier(Classifier, TabularNet):
    """An ensemble of neural networks for a raw table, trained on the log loss.

    The table needs no preparation: it may hold numbers of any scale, text, categories, dates and
    gaps. Numbers are scaled by their quartiles, and both they and the levels get learned vectors.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(128, 128, 128)
        The width of each hidden layer.
    activation : "auto", "relu" or "silu", default="auto"
        The function after each hidden layer. "auto" is "relu" for numbers and "silu" for classes.
    n_members : int, default=8
        The networks that are trained as one batch, and averaged. Time grows in proportion.
    embedding_size : int or "auto", default="auto"
        The numbers in the vector of a level. "auto" takes a column of up to 8 levels as one-hot,
        and gives the others 8, or fewer in a wide table. With a number, all columns get vectors.
    categorical_features : list of int or str, or array of bool, default=None
        Columns of numbers that are codes of categories, by position, name or flag. Text and
        category columns need no naming.
    learning_rate : float, default=0.05
        Adam's constant rate, as a share of the size that a layer's weights start with.
    weight_decay : float, default=0.02
        Each step shrinks the layers' weights by this times ``learning_rate``.
    dropout : float or "auto", default="auto"
        The share of the hidden units that each training row goes without. "auto" is 0 for numbers
        and 0.2 for classes.
    batch_size : int or "auto", default="auto"
        The most rows that a member takes in a step. "auto" grows with the table.
    max_iter : int or "auto", default="auto"
        The most passes over the rows. "auto" is 100, and fewer on a long table.
    early_stopping : bool, default=True
        Whether members hold out a tenth of the rows, in turn, and all keep the pass with the least
        mean loss on them. Otherwise, or if no rows can be spared, they make ``max_iter`` passes.
    n_iter_no_change : int, default=10
        Early stopping ends the training after more than this many passes without a better loss.
    random_state : int, RandomState or None, default=0
        Seeds the first weights, the order of the rows, dropout, and the choice of validation rows.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU if there is one.

    Attributes
    ----------
    n_iter_ : int
        The number of passes behind the weights that were kept.
    loss_curve_ : list of float
        The members' mean training loss in each pass that was made.
    validation_scores_ : list of float or None
        Each pass's mean accuracy on the rows held out; None if there were none.
    classes_ : ndarray
        The labels, in the order of the columns of ``predict_proba``.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.DataFrame({"day": ["Mon", "Sat", None] * 30, "rain": range(90)})
    >>> model = TabularNetClassifier(32, max_iter=20).fit(days, ["work", "rest", "work"] * 30)
    >>> model.predict(days[:2]).tolist()
    ['work', 'rest']
    """
