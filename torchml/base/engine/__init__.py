"""The engine: any set of (rows, candidate) jobs in; scores, predictions and estimators out.

Callers use the names here, and nothing else in this package.
"""

from torchml.base.engine.dataset import Dataset
from torchml.base.engine.folds import Fold, FoldEncoder, FoldSource
from torchml.base.engine.grid import GridResults, fit_one, run_grid
from torchml.base.engine.jobs import Candidate, Job, Outputs, Params, Result, Scorer, Split
from torchml.base.engine.looping import for_rows, predict_rows, score_rows
from torchml.base.engine.planning import final_step, is_batchable
from torchml.base.engine.run import Run
from torchml.base.engine.scoring import score_batch
from torchml.base.engine.splits import followed_groups, read_splits

__all__ = [
    "Candidate",
    "Dataset",
    "Fold",
    "FoldEncoder",
    "FoldSource",
    "GridResults",
    "Job",
    "Outputs",
    "Params",
    "Result",
    "Run",
    "Scorer",
    "Split",
    "final_step",
    "fit_one",
    "followed_groups",
    "for_rows",
    "is_batchable",
    "predict_rows",
    "read_splits",
    "run_grid",
    "score_batch",
    "score_rows",
]
