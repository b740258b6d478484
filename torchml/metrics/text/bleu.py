"""BLEU, with sacreBLEU's defaults."""

import math
import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch

from torchml.core.devices import CPU
from torchml.core.errors import InputError, check_choice, check_integer
from torchml.metrics.validation import result, warn_undefined, weights_for

Tokens = tuple[Any, ...]

_MARKUP = {"<skipped>": "", "-\n": "", "&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}
_APART = {ord(mark): f" {mark} " for mark in string.punctuation if mark not in "',-."}


def _words_13a(text: str) -> list[str]:
    """The WMT rule: marks stand apart, but for apostrophes, hyphens and those inside numbers."""
    for markup, plain in _MARKUP.items():
        text = text.replace(markup, plain)
    text = re.sub(r"(\D)([.,])", r"\1 \2 ", f" {text} ".translate(_APART), flags=re.ASCII)
    text = re.sub(r"([.,])(\D)", r" \1 \2", text, flags=re.ASCII)
    return re.sub(r"(?<=\d)-", " - ", text, flags=re.ASCII).split()


_TOKENIZERS: dict[str, Callable[[str], Sequence[str]]] = {
    "13a": _words_13a,
    "none": str.split,
    "char": lambda text: "".join(text.split()),
}


def bleu_score(
    y_true: Any,
    y_pred: Any,
    *,
    max_order: int = 4,
    smooth_method: str = "exp",
    tokenize: str | Callable[[str], Sequence[str]] = "13a",
    lowercase: bool = False,
    per_sentence: bool = False,
    sample_weight: Any = None,
) -> Any:
    """The geometric mean of the n-gram precisions, times ``min(1, exp(1 - r / c))``.

    ``c`` counts the predicted words, and ``r`` those of the references nearest in length. It runs
    from 0 to 1 (best); papers print 100 times that. Use it to compare translations of one corpus.

    Parameters
    ----------
    y_true : for each predicted sentence, its reference or a list of them
    y_pred : a sentence, a corpus (a list of sentences), or a batch of corpora
        A sentence is text, or a list of token numbers. A corpus pools its counts. A sentence
        alone leaves out the orders that it is too short for.
    max_order : int
        The longest n-gram.
    smooth_method : "exp", "floor", "add-k" or "none"
        Orders without a match count 1/2, 1/4, ... of one, or 0.1 of one; or every order but the
        first gets an extra match; or the score is 0.
    tokenize : "13a", "none", "char" or a function
        Split as WMT does, at white space, into characters, or into what the function returns.
    per_sentence : bool
        Score each sentence of a corpus alone.
    sample_weight : (sentences,), optional
        How many times each counts in its corpus.

    Examples
    --------
    >>> round(bleu_score("The cat sat on the mat.", "The cat sat on a mat."), 4)
    0.4889
    >>> bleu_score([["It is raining here.", "It rains."], "Go."], ["It is raining here.", "Go."])
    1.0
    """
    check_integer("max_order", max_order, 1)
    check_choice("smooth_method", smooth_method, ("exp", "floor", "add-k", "none"))
    if not callable(tokenize):
        check_choice("tokenize", tokenize, _TOKENIZERS)
    split = tokenize if callable(tokenize) else _TOKENIZERS[tokenize]

    def tokens(name: str, sentence: Any) -> Tokens:
        if isinstance(sentence, str):
            return tuple(split((sentence.lower() if lowercase else sentence).rstrip()))
        if not _is_sentence(sentence):
            raise InputError(f"{name} must hold text or token numbers, not {sentence!r:.60}.")
        return tuple(sentence)

    truth, predictions = _listed(y_true), _listed(y_pred)
    alone = _is_sentence(predictions)
    if alone:
        truth, predictions = [truth], [predictions]
    if not isinstance(truth, list) or not truth:
        raise InputError("y_true must list the references of each sentence of y_pred.")
    references = [
        _References([tokens("y_true", one) for one in _several(own)], max_order) for own in truth
    ]
    if sample_weight is not None and (alone or per_sentence):
        raise InputError("sample_weight is for the score of a corpus, not of single sentences.")
    weights = weights_for(sample_weight, torch.empty(len(truth), device=CPU)).numpy()

    def scores(corpus: Any) -> Any:
        if not isinstance(corpus, list):
            raise InputError(f"y_pred must hold text or token numbers, not {corpus!r:.60}.")
        if corpus and all(isinstance(own, list) and not _is_sentence(own) for own in corpus):
            return [scores(own) for own in corpus]
        if len(corpus) != len(references):
            raise InputError(
                f"y_pred has {len(corpus)} sentences, but y_true has references for "
                f"{len(references)}. A sentence is one text, not a list of words."
            )
        counts = [r.count(tokens("y_pred", s)) for r, s in zip(references, corpus, strict=True)]
        if alone or per_sentence:
            return [_bleu(own, smooth_method, whole=False) for own in counts]
        return _bleu(np.tensordot(weights, counts, 1), smooth_method, whole=True)

    score = torch.tensor(scores(predictions), dtype=torch.float64, device=CPU)
    return result(score[0] if alone else score, y_true, y_pred)


class _References:
    def __init__(self, sentences: list[Tokens], orders: int) -> None:
        self.lengths, self.orders = sorted(map(len, sentences)), orders
        self.most: Counter[Tokens] = Counter()
        for sentence in sentences:
            self.most |= self._ngrams(sentence)

    def _ngrams(self, words: Tokens) -> Counter[Tokens]:
        sizes = range(1, self.orders + 1)
        return Counter(words[i : i + n] for n in sizes for i in range(len(words) - n + 1))

    def count(self, words: Tokens) -> np.ndarray:
        """(2, 1 + orders): the nearest length and the matches, over the length and the n-grams."""
        matches = [min(self.lengths, key=lambda own: abs(own - len(words)))] + [0] * self.orders
        for ngram, times in (self._ngrams(words) & self.most).items():
            matches[len(ngram)] += times
        totals = [len(words), *(max(0, len(words) - n) for n in range(self.orders))]
        return np.array([matches, totals], dtype=np.float64)


def _bleu(counts: np.ndarray, smoothing: str, whole: bool) -> float:
    (wanted, length), (matches, totals) = counts[:, 0], counts[:, 1:].copy()
    warn_undefined(length == 0, "BLEU is not defined for a prediction without words, and is 0.")
    if not matches[0]:
        return 0.0
    if smoothing == "add-k":
        matches[1:] += 1
        totals[1:] += 1
    if whole and not totals.all():
        message = f"BLEU is not defined when no sentence has {len(totals)} words, and is 0."
        warn_undefined(True, f"{message} Lower max_order.")
        return 0.0
    matches, totals = matches[totals > 0], totals[totals > 0]
    missed = matches == 0
    if smoothing == "none" and missed.any():
        return 0.0
    matches[missed] = 0.1 if smoothing == "floor" else 0.5 ** missed.cumsum()[missed]
    return math.exp(np.log(matches / totals).mean() + min(0, 1 - wanted / length))


def _listed(values: Any) -> Any:
    values = getattr(values, "to_numpy", lambda: values)()
    if hasattr(values, "tolist"):
        values = values.tolist()
    return [_listed(value) for value in values] if isinstance(values, list | tuple) else values


def _is_sentence(values: Any) -> bool:
    is_numbers = isinstance(values, list) and all(isinstance(value, Integral) for value in values)
    return is_numbers or isinstance(values, str)


def _several(references: Any) -> list[Any]:
    if references == []:
        raise InputError("y_true has an empty list of references.")
    return (
        references
        if isinstance(references, list) and not _is_sentence(references)
        else [references]
    )
