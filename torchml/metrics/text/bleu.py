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
from torchml.metrics.validation import as_result, row_weights, warn_undefined

Tokens = tuple[Any, ...]

_MARKUP = {"<skipped>": "", "-\n": "", "&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}
_PADDED_PUNCTUATION = {ord(mark): f" {mark} " for mark in string.punctuation if mark not in "',-."}


def _words_13a(text: str) -> list[str]:
    """The WMT rule: marks stand apart, but for apostrophes, hyphens and those inside numbers."""
    for markup, plain in _MARKUP.items():
        text = text.replace(markup, plain)
    text = re.sub(
        r"(\D)([.,])", r"\1 \2 ", f" {text} ".translate(_PADDED_PUNCTUATION), flags=re.ASCII
    )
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
    y_true : str or list
        For each predicted sentence, its reference or a list of them.
    y_pred : str or list
        A sentence, a corpus (a list of sentences), or a batch of corpora. A sentence is text, or a
        list of token numbers. A corpus pools its counts. A sentence alone leaves out the orders
        that it is too short for.
    max_order : int, default=4
        The longest n-gram.
    smooth_method : {"exp", "floor", "add-k", "none"}, default="exp"
        Orders without a match count 1/2, 1/4, ... of one, or 0.1 of one; or every order but the
        first gets an extra match; or the score is 0.
    tokenize : {"13a", "none", "char"} or callable, default="13a"
        Split as WMT does, at white space, into characters, or into what the function returns.
    lowercase : bool, default=False
        Ignore case.
    per_sentence : bool, default=False
        Score each sentence of a corpus alone.
    sample_weight : array-like of shape (sentences,), default=None
        How many times each sentence counts in its corpus.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each corpus or, with ``per_sentence``, for each sentence.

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

    truth, predictions = _as_nested_lists(y_true), _as_nested_lists(y_pred)
    is_single = _is_sentence(predictions)
    if is_single:
        truth, predictions = [truth], [predictions]
    if not isinstance(truth, list) or not truth:
        raise InputError("y_true must list the references of each sentence of y_pred.")
    references = [
        _References([tokens("y_true", one) for one in _as_references(entry)], max_order)
        for entry in truth
    ]
    if sample_weight is not None and (is_single or per_sentence):
        raise InputError("sample_weight is for the score of a corpus, not of single sentences.")
    weights = row_weights(sample_weight, torch.empty(len(truth), device=CPU)).numpy()

    def scores(corpus: Any) -> Any:
        if not isinstance(corpus, list):
            raise InputError(f"y_pred must hold text or token numbers, not {corpus!r:.60}.")
        if corpus and all(isinstance(entry, list) and not _is_sentence(entry) for entry in corpus):
            return [scores(entry) for entry in corpus]
        if len(corpus) != len(references):
            raise InputError(
                f"y_pred has {len(corpus)} sentences, but y_true has references for "
                f"{len(references)}. A sentence is one text, not a list of words."
            )
        counts = [r.count(tokens("y_pred", s)) for r, s in zip(references, corpus, strict=True)]
        if is_single or per_sentence:
            return [_bleu(entry, smooth_method, is_corpus=False) for entry in counts]
        return _bleu(np.tensordot(weights, counts, 1), smooth_method, is_corpus=True)

    score = torch.tensor(scores(predictions), dtype=torch.float64, device=CPU)
    return as_result(score[0] if is_single else score, y_true, y_pred)


class _References:
    """The lengths and the clipping counts of one sentence's reference translations."""

    def __init__(self, sentences: list[Tokens], orders: int) -> None:
        self.lengths, self.orders = sorted(map(len, sentences)), orders
        self.max_counts: Counter[Tokens] = Counter()
        for sentence in sentences:
            self.max_counts |= self._ngrams(sentence)

    def _ngrams(self, words: Tokens) -> Counter[Tokens]:
        sizes = range(1, self.orders + 1)
        return Counter(words[i : i + n] for n in sizes for i in range(len(words) - n + 1))

    def count(self, words: Tokens) -> np.ndarray:
        """Counts (2, 1 + orders): the nearest length and the matches; the length and n-grams."""
        matches = [min(self.lengths, key=lambda entry: abs(entry - len(words)))] + [0] * self.orders
        for ngram, times in (self._ngrams(words) & self.max_counts).items():
            matches[len(ngram)] += times
        totals = [len(words), *(max(0, len(words) - n) for n in range(self.orders))]
        return np.array([matches, totals], dtype=np.float64)


def _bleu(counts: np.ndarray, smoothing: str, is_corpus: bool) -> float:
    (reference_length, length), (matches, totals) = counts[:, 0], counts[:, 1:].copy()
    warn_undefined(length == 0, "BLEU is not defined for a prediction without words, and is 0.")
    if not matches[0]:
        return 0.0
    if smoothing == "add-k":
        matches[1:] += 1
        totals[1:] += 1
    if is_corpus and not totals.all():
        message = f"BLEU is not defined when no sentence has {len(totals)} words, and is 0."
        warn_undefined(True, f"{message} Lower max_order.")
        return 0.0
    matches, totals = matches[totals > 0], totals[totals > 0]
    missed = matches == 0
    if smoothing == "none" and missed.any():
        return 0.0
    matches[missed] = 0.1 if smoothing == "floor" else 0.5 ** missed.cumsum()[missed]
    return math.exp(np.log(matches / totals).mean() + min(0, 1 - reference_length / length))


def _as_nested_lists(values: Any) -> Any:
    values = getattr(values, "to_numpy", lambda: values)()
    if hasattr(values, "tolist"):
        values = values.tolist()
    return (
        [_as_nested_lists(value) for value in values]
        if isinstance(values, list | tuple)
        else values
    )


def _is_sentence(values: Any) -> bool:
    is_numbers = isinstance(values, list) and all(isinstance(value, Integral) for value in values)
    return is_numbers or isinstance(values, str)


def _as_references(references: Any) -> list[Any]:
    if references == []:
        raise InputError("y_true has an empty list of references.")
    return (
        references
        if isinstance(references, list) and not _is_sentence(references)
        else [references]
    )
