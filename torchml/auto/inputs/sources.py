"""Which of the user's own columns each built feature comes from."""

from torchml.auto.ensemble.predictor import Predictor
from torchml.preprocess.expressions import columns_in
from torchml.preprocess.features.builder import FeatureBuilder, FeatureBuilderState


def builder_state(predictor: Predictor) -> FeatureBuilderState | None:
    """What the predictor builds, if anything."""
    builders = (step for _, step in predictor.steps if isinstance(step, FeatureBuilder))
    return next((own.state_ for own in builders), None)


def earlier_features(builder: FeatureBuilderState | None) -> dict[str, str]:
    """The features that come from other rows, each with the column that it looks back on."""
    if builder is None or builder.lags is None:
        return {}
    own_row = {*builder.formulas, *(name for period in builder.periods for name in period.names)}
    lagged, time = {own.name: own.column for own in builder.lags.features}, builder.lags.time.name
    return {name: lagged.get(name, time) for name in builder.added if name not in own_row}


def column_sources(builder: FeatureBuilderState | None) -> dict[str, list[str]]:
    """The input columns of each built feature."""
    if builder is None:
        return {}
    sources = {name: [own.column.name] for own in builder.periods for name in own.names}
    sources |= {name: [column] for name, column in earlier_features(builder).items()}
    for name, formula in builder.formulas.items():
        read = (own for column in columns_in(formula) for own in sources.get(column, [column]))
        sources[name] = list(dict.fromkeys(read))
    return sources
