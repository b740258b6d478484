"""Classical machine learning for tables, on PyTorch tensors.

The public interface is the names exported here and those in ``torchml.metrics``.
They load on first use, so that importing the package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# The module of each public name. A model file may name the estimators among them.
_HOMES = {
    "AutoModel": "torchml.auto.model",
    "BagOfWords": "torchml.preprocess.text.vectorizers",
    "BayesianRidge": "torchml.linear.estimators.bayesian",
    "BaggingClassifier": "torchml.selection.bagging",
    "BaggingRegressor": "torchml.selection.bagging",
    "ConformalRegressor": "torchml.selection.conformal",
    "DecisionTreeClassifier": "torchml.trees.forest",
    "DecisionTreeRegressor": "torchml.trees.forest",
    "ElasticNet": "torchml.linear.estimators.regression",
    "ElasticNetCV": "torchml.linear.estimators.elastic_net_cv",
    "FeatureBuilder": "torchml.preprocess.features.builder",
    "GammaRegressor": "torchml.linear.estimators.tweedie",
    "GradientBoostingClassifier": "torchml.trees.boosting",
    "GradientBoostingRegressor": "torchml.trees.boosting",
    "GridSearchCV": "torchml.selection.search",
    "GroupKFold": "torchml.selection.splits",
    "GroupShuffleSplit": "torchml.selection.splits",
    "KFold": "torchml.selection.splits",
    "KMeans": "torchml.cluster.kmeans",
    "KNeighborsClassifier": "torchml.neighbors.models",
    "KNeighborsRegressor": "torchml.neighbors.models",
    "Lasso": "torchml.linear.estimators.regression",
    "LassoCV": "torchml.linear.estimators.elastic_net_cv",
    "LeaveOneGroupOut": "torchml.selection.splits",
    "LeaveOneOut": "torchml.selection.splits",
    "LinearRegression": "torchml.linear.estimators.regression",
    "LogisticRegression": "torchml.linear.estimators.logistic",
    "LogisticRegressionCV": "torchml.linear.estimators.logistic_cv",
    "MLPClassifier": "torchml.neural.mlp",
    "MLPRegressor": "torchml.neural.mlp",
    "MultiHotEncoder": "torchml.preprocess.text.vectorizers",
    "NeuralEmbedder": "torchml.preprocess.encoders.neural",
    "OneHotEncoder": "torchml.preprocess.encoders.categorical",
    "OrdinalEncoder": "torchml.preprocess.encoders.categorical",
    "OrdinalRegression": "torchml.linear.estimators.ordinal",
    "PoissonRegressor": "torchml.linear.estimators.poisson",
    "PolynomialRegression": "torchml.linear.estimators.polynomial",
    "QuantileForestRegressor": "torchml.trees.forest.quantile",
    "RandomForestClassifier": "torchml.trees.forest",
    "RandomForestRegressor": "torchml.trees.forest",
    "RandomizedSearchCV": "torchml.selection.search",
    "RepeatedKFold": "torchml.selection.splits",
    "RepeatedStratifiedKFold": "torchml.selection.splits",
    "Ridge": "torchml.linear.estimators.ridge",
    "RidgeCV": "torchml.linear.estimators.ridge_cv",
    "SVDEmbedder": "torchml.preprocess.encoders.svd",
    "ShuffleSplit": "torchml.selection.splits",
    "StackingClassifier": "torchml.selection.stacking",
    "StackingRegressor": "torchml.selection.stacking",
    "StandardScaler": "torchml.preprocess.encoders.scaling",
    "StepwiseRegression": "torchml.linear.estimators.stepwise",
    "StratifiedGroupKFold": "torchml.selection.splits",
    "StratifiedKFold": "torchml.selection.splits",
    "StratifiedShuffleSplit": "torchml.selection.splits",
    "TableCleaner": "torchml.preprocess.cleaning.cleaner",
    "TableEncoder": "torchml.preprocess.compose.table_encoder",
    "TabularNetClassifier": "torchml.neural.tabular",
    "TabularNetRegressor": "torchml.neural.tabular",
    "TargetEncoder": "torchml.preprocess.encoders.target",
    "TextEmbedder": "torchml.preprocess.text.text_embedder",
    "TimeSeriesSplit": "torchml.selection.splits",
    "TweedieRegressor": "torchml.linear.estimators.tweedie",
    "WordEmbedder": "torchml.preprocess.text.word_embedder",
    "InputError": "torchml.core.errors",
    "DataWarning": "torchml.core.warnings",
    "DeviceWarning": "torchml.core.warnings",
    "LeakageWarning": "torchml.core.warnings",
    "ScoreWarning": "torchml.core.warnings",
    "SearchWarning": "torchml.core.warnings",
    "TorchmlWarning": "torchml.core.warnings",
    "compare_encodings": "torchml.auto.encodings.comparison",
    "cross_val_predict": "torchml.selection.validation",
    "cross_val_score": "torchml.selection.validation",
    "cross_validate": "torchml.selection.validation",
    "explore": "torchml.eda.exploration",
    "export_onnx": "torchml.export.onnx_file",
    "find_unusual_cells": "torchml.preprocess.unusual_cells",
    "learning_curve": "torchml.selection.learning_curves",
    "load": "torchml.base.serialization.model_file",
    "permutation_importance": "torchml.selection.importance",
    "read_table": "torchml.table.reading",
    "save": "torchml.base.serialization.model_file",
    "train_test_split": "torchml.selection.splits",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from torchml import metrics as metrics
    from torchml.auto.encodings.comparison import compare_encodings as compare_encodings
    from torchml.auto.model import AutoModel as AutoModel
    from torchml.base.serialization.model_file import load as load
    from torchml.base.serialization.model_file import save as save
    from torchml.cluster.kmeans import KMeans as KMeans
    from torchml.core.errors import InputError as InputError
    from torchml.core.warnings import DataWarning as DataWarning
    from torchml.core.warnings import DeviceWarning as DeviceWarning
    from torchml.core.warnings import LeakageWarning as LeakageWarning
    from torchml.core.warnings import ScoreWarning as ScoreWarning
    from torchml.core.warnings import SearchWarning as SearchWarning
    from torchml.core.warnings import TorchmlWarning as TorchmlWarning
    from torchml.eda.exploration import explore as explore
    from torchml.export.onnx_file import export_onnx as export_onnx
    from torchml.linear.estimators.bayesian import BayesianRidge as BayesianRidge
    from torchml.linear.estimators.elastic_net_cv import ElasticNetCV as ElasticNetCV
    from torchml.linear.estimators.elastic_net_cv import LassoCV as LassoCV
    from torchml.linear.estimators.logistic import LogisticRegression as LogisticRegression
    from torchml.linear.estimators.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from torchml.linear.estimators.ordinal import OrdinalRegression as OrdinalRegression
    from torchml.linear.estimators.poisson import PoissonRegressor as PoissonRegressor
    from torchml.linear.estimators.polynomial import PolynomialRegression as PolynomialRegression
    from torchml.linear.estimators.regression import ElasticNet as ElasticNet
    from torchml.linear.estimators.regression import Lasso as Lasso
    from torchml.linear.estimators.regression import LinearRegression as LinearRegression
    from torchml.linear.estimators.ridge import Ridge as Ridge
    from torchml.linear.estimators.ridge_cv import RidgeCV as RidgeCV
    from torchml.linear.estimators.stepwise import StepwiseRegression as StepwiseRegression
    from torchml.linear.estimators.tweedie import GammaRegressor as GammaRegressor
    from torchml.linear.estimators.tweedie import TweedieRegressor as TweedieRegressor
    from torchml.neighbors.models import KNeighborsClassifier as KNeighborsClassifier
    from torchml.neighbors.models import KNeighborsRegressor as KNeighborsRegressor
    from torchml.neural.mlp import MLPClassifier as MLPClassifier
    from torchml.neural.mlp import MLPRegressor as MLPRegressor
    from torchml.neural.tabular import TabularNetClassifier as TabularNetClassifier
    from torchml.neural.tabular import TabularNetRegressor as TabularNetRegressor
    from torchml.preprocess.cleaning.cleaner import TableCleaner as TableCleaner
    from torchml.preprocess.compose.table_encoder import TableEncoder as TableEncoder
    from torchml.preprocess.encoders.categorical import OneHotEncoder as OneHotEncoder
    from torchml.preprocess.encoders.categorical import OrdinalEncoder as OrdinalEncoder
    from torchml.preprocess.encoders.neural import NeuralEmbedder as NeuralEmbedder
    from torchml.preprocess.encoders.scaling import StandardScaler as StandardScaler
    from torchml.preprocess.encoders.svd import SVDEmbedder as SVDEmbedder
    from torchml.preprocess.encoders.target import TargetEncoder as TargetEncoder
    from torchml.preprocess.features.builder import FeatureBuilder as FeatureBuilder
    from torchml.preprocess.text.text_embedder import TextEmbedder as TextEmbedder
    from torchml.preprocess.text.vectorizers import BagOfWords as BagOfWords
    from torchml.preprocess.text.vectorizers import MultiHotEncoder as MultiHotEncoder
    from torchml.preprocess.text.word_embedder import WordEmbedder as WordEmbedder
    from torchml.preprocess.unusual_cells import find_unusual_cells as find_unusual_cells
    from torchml.selection.bagging import BaggingClassifier as BaggingClassifier
    from torchml.selection.bagging import BaggingRegressor as BaggingRegressor
    from torchml.selection.conformal import ConformalRegressor as ConformalRegressor
    from torchml.selection.importance import permutation_importance as permutation_importance
    from torchml.selection.learning_curves import learning_curve as learning_curve
    from torchml.selection.search import GridSearchCV as GridSearchCV
    from torchml.selection.search import RandomizedSearchCV as RandomizedSearchCV
    from torchml.selection.splits import GroupKFold as GroupKFold
    from torchml.selection.splits import GroupShuffleSplit as GroupShuffleSplit
    from torchml.selection.splits import KFold as KFold
    from torchml.selection.splits import LeaveOneGroupOut as LeaveOneGroupOut
    from torchml.selection.splits import LeaveOneOut as LeaveOneOut
    from torchml.selection.splits import RepeatedKFold as RepeatedKFold
    from torchml.selection.splits import RepeatedStratifiedKFold as RepeatedStratifiedKFold
    from torchml.selection.splits import ShuffleSplit as ShuffleSplit
    from torchml.selection.splits import StratifiedGroupKFold as StratifiedGroupKFold
    from torchml.selection.splits import StratifiedKFold as StratifiedKFold
    from torchml.selection.splits import StratifiedShuffleSplit as StratifiedShuffleSplit
    from torchml.selection.splits import TimeSeriesSplit as TimeSeriesSplit
    from torchml.selection.splits import train_test_split as train_test_split
    from torchml.selection.stacking import StackingClassifier as StackingClassifier
    from torchml.selection.stacking import StackingRegressor as StackingRegressor
    from torchml.selection.validation import cross_val_predict as cross_val_predict
    from torchml.selection.validation import cross_val_score as cross_val_score
    from torchml.selection.validation import cross_validate as cross_validate
    from torchml.table.reading import read_table as read_table
    from torchml.trees.boosting import GradientBoostingClassifier as GradientBoostingClassifier
    from torchml.trees.boosting import GradientBoostingRegressor as GradientBoostingRegressor
    from torchml.trees.forest import DecisionTreeClassifier as DecisionTreeClassifier
    from torchml.trees.forest import DecisionTreeRegressor as DecisionTreeRegressor
    from torchml.trees.forest import RandomForestClassifier as RandomForestClassifier
    from torchml.trees.forest import RandomForestRegressor as RandomForestRegressor
    from torchml.trees.forest.quantile import QuantileForestRegressor as QuantileForestRegressor


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("torchml.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'torchml' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "metrics", "__version__"]
