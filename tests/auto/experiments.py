"""The first step of the workflow alone, for tests of the later ones."""

from torchml import AutoModel
from torchml.auto.data.experiment import design_experiment
from torchml.auto.data.options import Options
from torchml.auto.data.table import labeled_table


def experiment_of(X, y, groups=None, time=None, **options):
    model = AutoModel(**{"folds": 2, "clean": False} | options)
    return design_experiment(labeled_table(X, y, None, groups, time), None, Options.of(model))
