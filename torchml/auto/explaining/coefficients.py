"""A linear model's coefficients by name, in the units of the user's table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.explaining.members import Member, members_of
from torchml.auto.inputs.sources import builder_state, column_sources
from torchml.base.estimators.exposed import ExposureRegressor
from torchml.core.tensors import to_numpy
from torchml.preprocess.compose.state import TableEncoderState

INTERCEPT = "(intercept)"


@dataclass(frozen=True)
class Coefficients:
    """Those of one member."""

    member: Member
    table: pd.DataFrame  # by term: its ``column``, and its coefficient for each output
    scale: str  # what the terms add up to, in words


def coefficients_of(predictor: Predictor, winner: str, targets: list[str]) -> Coefficients | None:
    """Of the winner or of its heaviest linear member; None if there is none."""
    member = next((own for own in members_of(predictor, winner) if own.is_linear), None)
    if member is None or member.encoder is None:
        return None
    encoder, state = member.encoder, member.model.state_
    terms = encoder.get_feature_names_out().tolist()
    mean, scale = _scaling(encoder.state_, len(terms))
    coef = to_numpy(state.coef).reshape(-1, len(terms)) / scale
    values = np.c_[to_numpy(state.intercept).reshape(-1) - coef @ mean, coef]
    classes, names = getattr(predictor, "classes_", None), ["coefficient"]
    if len(values) > 1:
        outputs = targets if classes is None else classes.tolist()
        names = [f"coefficient_{own}" for own in outputs]
    elif classes is not None and len(classes) == 2 and not predictor.link.positive:
        values = -values
    built, read = column_sources(builder_state(predictor)), encoder.state_.columns
    sources = (
        dict.fromkeys(own for i in indices for own in built.get(read[i].name, [read[i].name]))
        for indices in member.feature_sources()
    )
    columns = {"column": ["", *map(", ".join, sources)]} | dict(zip(names, values, strict=True))
    table = pd.DataFrame(columns, pd.Index([INTERCEPT, *terms], name="term"))
    return Coefficients(member, table, _scale(predictor, member))


def _scale(predictor: Predictor, member: Member) -> str:
    if is_classifier(predictor):
        return "the log odds"
    is_log = predictor.link.log_shift is not None or isinstance(member.model, ExposureRegressor)
    return "the logarithm of the prediction" if is_log else "the prediction"


def _scaling(state: TableEncoderState, width: int) -> tuple[np.ndarray, np.ndarray]:
    """What the encoder takes from each of its features (D,), and what it then divides it by."""
    mean, scale = np.zeros(width), np.ones(width)
    numbers = 0 if state.mean is None else len(state.mean)
    parts = [(numbers, state), (len(state.flagged), None)]
    parts += [(block.width, block) for block in state.blocks]  # type: ignore[misc]
    start = 0
    for count, own in [*parts, (len(state.features), state.feature_scaling)]:
        if own is not None and own.mean is not None:
            mean[start : start + count] = to_numpy(own.mean)
            scale[start : start + count] = to_numpy(own.scale)
        start += count
    return mean, scale
