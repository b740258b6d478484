"""The encodings that a comparison tries, and the models that each goes with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torchml.auto.encodings.models import MODELS, Effort
from torchml.core.errors import InputError, check_choice
from torchml.preprocess.compose.recipes import Choice, check_encoder, label_of, name_and_size

ONE_HOT, NATIVE = "one-hot", "native"
ENCODINGS = (ONE_HOT, "ordinal", "target", "svd", "neural", NATIVE)


@dataclass(frozen=True)
class Contestant:
    """An encoder for all categories, or a dict of them by column, and its name in the results."""

    label: str
    choice: Choice | Mapping[Any, Choice]
    own_size: int | None = None  # of the vectors that the network learns for native columns

    @property
    def has_native(self) -> bool:
        choices = self.choice.values() if isinstance(self.choice, Mapping) else [self.choice]
        return any(isinstance(own, str) and own == NATIVE for own in choices)


def read_contestants(encodings: Any, effort: Effort) -> list[Contestant]:
    """One-hot, and then what the option ``encodings`` gives. Names come in their usual order."""
    if encodings is None:
        encodings = [*ENCODINGS, *effort.added]
    if isinstance(encodings, Mapping):
        found = [_contestant(choice, str(label)) for label, choice in encodings.items()]
    else:
        given = encodings.split(",") if isinstance(encodings, str) else encodings
        is_one = hasattr(given, "fit_transform") or not isinstance(given, Iterable)
        found = sorted(map(_contestant, [given] if is_one else given), key=_usual_order)
    if not found:
        raise InputError("encodings is empty. Name at least one.")
    distinct = {ONE_HOT: Contestant(ONE_HOT, ONE_HOT)}
    for own in found:
        if distinct.setdefault(own.label, own) != own:
            raise InputError(
                f"Two encodings are called {own.label!r}. Give each a label of its own, in a dict."
            )
    return list(distinct.values())


def _contestant(choice: Any, label: str | None = None) -> Contestant:
    if isinstance(choice, Mapping):
        if label is None:
            raise InputError(
                "Encoders by column need a label: encodings={label: {column: encoder}}."
            )
        for own in choice.values():
            check_encoder("encoder", own)
        return Contestant(label, choice)
    if isinstance(choice, str):
        name, size = name_and_size(choice := choice.strip().lower())
        check_choice("encoding", name, ENCODINGS)
        if name == NATIVE:
            return Contestant(label or choice, NATIVE, size)
    check_encoder("encodings", choice, takes_text=False)
    return Contestant(label or label_of(choice), choice)


def _usual_order(contestant: Contestant) -> tuple[int, int]:
    if not isinstance(contestant.choice, str):
        return len(ENCODINGS), 0
    name, size = name_and_size(contestant.label)
    return ENCODINGS.index(name), size or 0


def pair_up(
    models: list[str], contestants: list[Contestant], effort: Effort, is_default: bool
) -> list[tuple[str, Contestant]]:
    """Each model with one-hot, and then with each encoding that it can take."""

    def takes(model: str, own: Contestant) -> bool:
        if own.has_native:
            return model == "net" or (MODELS[model].style == "ordinal" and not own.own_size)
        return model != "net" or effort.has_net_on_all or not is_default

    one_hot, *others = contestants
    taken = {model: [own for own in others if takes(model, own)] for model in models}
    if not any(taken.values()):
        raise InputError(
            "Nothing is left to compare with one-hot: native is for boosting and net, and with a "
            "size for net alone."
        )
    return [(model, own) for model in models if taken[model] for own in (one_hot, *taken[model])]
