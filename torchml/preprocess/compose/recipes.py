"""What a column's encoder may be: a name, a name with a size, or an object."""

import inspect
import math
from typing import Any

from sklearn.base import clone

from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, listing
from torchml.preprocess.encoders.base import Encoder
from torchml.preprocess.encoders.categorical import OneHotEncoder, OrdinalEncoder
from torchml.preprocess.encoders.foreign import ForeignEncoder
from torchml.preprocess.encoders.neural import NeuralEmbedder
from torchml.preprocess.encoders.svd import SVDEmbedder
from torchml.preprocess.encoders.target import TargetEncoder
from torchml.preprocess.text.base import TextEncoder
from torchml.preprocess.text.term_summary import TermSummary
from torchml.preprocess.text.text_embedder import TextEmbedder
from torchml.preprocess.text.vectorizers import BagOfWords, MultiHotEncoder
from torchml.preprocess.text.word_embedder import WordEmbedder

Choice = Any  # such as "svd", "svd:32" or ``SVDEmbedder(32)``
Recipe = tuple[type[Encoder], dict[str, Any]]  # an encoder's class and its parameters

CATEGORY_ENCODERS: dict[str, list[Recipe]] = {
    "native": [],
    "one-hot": [(OneHotEncoder, {})],
    "ordinal": [(OrdinalEncoder, {})],
    "target": [(TargetEncoder, {})],
    "svd": [(SVDEmbedder, {})],
    "neural": [(NeuralEmbedder, {})],
    "ids": [(SVDEmbedder, {}), (TargetEncoder, {}), (NeuralEmbedder, {"output": "prediction"})],
}
TEXT_ENCODERS: dict[str, list[Recipe]] = {
    "multi-hot": [(MultiHotEncoder, {})],
    "tags": [(TermSummary, {"of_items": True})],
    "text": [(TermSummary, {})],
    "words": [(BagOfWords, {})],
    "word2vec": [(WordEmbedder, {})],
    "sentences": [(TextEmbedder, {})],
}
RECIPES = CATEGORY_ENCODERS | TEXT_ENCODERS
_SIZED = [
    name
    for name, own in RECIPES.items()
    if any("n_components" in inspect.signature(kind).parameters for kind, _ in own)
]


def name_and_size(choice: str) -> tuple[str, int | None]:
    """The two parts of a name such as "svd:32"."""
    name, colon, size = choice.partition(":")
    if colon and not (size.isdecimal() and int(size) > 0):
        raise InputError(f"The size in {choice!r} must be a whole number of at least 1.")
    return name, int(size) if colon else None


def check_encoder(option: str, choice: Choice, takes_text: bool = True) -> None:
    """Refuse a ``choice`` that is no encoder, or one of text unless the option ``takes_text``."""
    if isinstance(choice, str):
        name, size = name_and_size(choice)
        check_choice(option, name, RECIPES if takes_text else CATEGORY_ENCODERS)
        if size and name not in _SIZED:
            raise InputError(f"The encoder {name!r} takes no size. These do: {listing(_SIZED)}.")
    elif isinstance(choice, type) or not hasattr(choice, "fit_transform"):
        raise InputError(
            f"{option} takes a name such as 'target', one with a size such as 'svd:32', or an "
            f"object such as SVDEmbedder(32), not {choice!r}."
        )
    elif isinstance(choice, TextEncoder) and not takes_text:
        raise InputError(f"{choice!r} encodes text, so name the columns that it is for.")
    elif isinstance(choice, Encoder):
        choice._check_options()


def reads_text(choice: Choice) -> bool:
    """Whether the encoder reads the text in each cell, and not its level."""
    if isinstance(choice, str):
        return name_and_size(choice)[0] in TEXT_ENCODERS
    return isinstance(choice, TextEncoder)


def sparse_width(choice: Choice, levels: int) -> float:
    """About how many columns, mostly of zeros, the encoder makes of so many ``levels``."""
    if choice == "words" or isinstance(choice, BagOfWords):
        return math.inf
    if choice == "one-hot" or type(choice).__name__ == "OneHotEncoder":  # scikit-learn's too
        return min(levels, getattr(choice, "max_categories", None) or levels)
    return 0


def label_of(choice: Choice) -> str:
    """The encoder as one line of text."""
    return choice if isinstance(choice, str) else " ".join(repr(choice).split())


def make_encoders(choice: Choice, seed: int = 0, device: DeviceLike = "auto") -> list[Encoder]:
    """The new encoders that ``choice`` stands for. An object keeps its own seed."""
    if isinstance(choice, Encoder):
        return [clone(choice).set_params(device=device)]
    if not isinstance(choice, str):
        return [ForeignEncoder(choice, device=device)]
    name, size = name_and_size(choice)
    encoders = [kind(**options, device=device) for kind, options in RECIPES[name]]  # type: ignore[call-arg]
    given = {"random_state": seed} | ({"n_components": size} if size else {})
    return [own.set_params(**{k: given[k] for k in given if k in vars(own)}) for own in encoders]
