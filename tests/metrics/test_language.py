import numpy as np
import pytest
import sacrebleu
import torch
from numpy.testing import assert_allclose
from sklearn.exceptions import UndefinedMetricWarning

from torchml import InputError
from torchml.metrics import bleu_score, perplexity

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
PIECES = [*["the ", "The ", "cat ", "sat "] * 3, *".,-1'(é \n", "3.5", "&amp;", "lt;", "<skipped>"]


def sentences(random, count):
    return ["".join(random.choice(PIECES, random.integers(0, 14))) for _ in range(count)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"smooth_method": "none", "tokenize": "char"},
        {"smooth_method": "floor", "lowercase": True},
        {"smooth_method": "add-k", "tokenize": "none"},
    ],
    ids=str,
)
def test_bleu_matches_sacrebleu(options, random):
    guesses, first, second = (sentences(random, 150) for _ in range(3))
    truth = [
        [a, b] if index % 3 else [a] for index, (a, b) in enumerate(zip(first, second, strict=True))
    ]
    second = [own[1] if len(own) > 1 else None for own in truth]
    for size in 3, 150:
        wanted = sacrebleu.corpus_bleu(guesses[:size], [first[:size], second[:size]], **options)
        assert_allclose(100 * bleu_score(truth[:size], guesses[:size], **options), wanted.score)
    wanted = [
        sacrebleu.sentence_bleu(*p, **options).score for p in zip(guesses, truth, strict=True)
    ]
    assert_allclose(100 * bleu_score(truth, guesses, per_sentence=True, **options), wanted)
    best = np.argmax(wanted)
    assert_allclose(100 * bleu_score(truth[best], guesses[best], **options), wanted[best])


def test_bleu_takes_token_numbers_and_a_lower_order(random):
    truth, guesses = random.integers(0, 4, (2, 5, 7))
    texts = [[" ".join(map(str, row)) for row in rows] for rows in (truth, guesses)]
    wanted = sacrebleu.BLEU(max_ngram_order=2).corpus_score(texts[1], [texts[0]]).score
    assert_allclose(100 * bleu_score(truth, guesses, max_order=2), wanted)


def test_bleu_without_words_to_count_is_warned_of():
    with pytest.warns(UndefinedMetricWarning, match="without words"):
        assert bleu_score("a b", "") == 0
    with pytest.warns(UndefinedMetricWarning, match="no sentence has 4 words"):
        assert bleu_score(["a b"], ["a b"]) == 0


def test_bleu_refuses_a_missing_sentence_and_lists_of_words():
    with pytest.raises(InputError, match="y_pred must hold text"):
        bleu_score(["a", "b"], ["a", None])
    with pytest.raises(InputError, match="not a list of words"):
        bleu_score([["a", "b", "c"]], [["a", "b", "c"]])


def test_perplexity_is_the_exponential_of_the_cross_entropy(random):
    logits, tokens = (
        torch.tensor(random.normal(size=(3, 9, 6))),
        torch.tensor(random.integers(0, 6, (3, 9))),
    )
    tokens[0, 4:], logits[0, 4:] = -100, torch.nan
    wanted = torch.nn.functional.cross_entropy(logits.mT, tokens).exp()
    assert_allclose(perplexity(tokens, logits, from_logits=True, ignore_index=-100), wanted)
    assert_allclose(perplexity(tokens, logits.softmax(-1), ignore_index=-100), wanted)
    with pytest.raises(InputError, match="holds -100.*ignore_index"):
        perplexity(tokens, logits, from_logits=True)
    with pytest.raises(InputError, match="from_logits"):
        perplexity(tokens, logits, ignore_index=-100)


def test_perplexity_without_a_finite_value_is_warned_of():
    with pytest.warns(UndefinedMetricWarning, match="infinite"):
        assert perplexity([0], [[0, 1]]) == np.inf
    with pytest.warns(UndefinedMetricWarning, match="every token is ignored"):
        assert np.isnan(perplexity([0], [[0, 1]], ignore_index=0))
