import gzip

import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import torchml
from torchml import BagOfWords, WordEmbedder
from torchml.core.errors import InputError

WORDS = ["The", "cat", "a", "sat,", "on", "THE", "mat.", "café", "don't", "42", "x_y", "Москва"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (1, 3), "min_df": 3},
        {"ngram_range": (2, 2)},
        {"max_df": 0.4, "min_df": 0.1},
        {"analyzer": "char", "ngram_range": (2, 3)},
        {"analyzer": "char_wb", "ngram_range": (1, 3)},
    ],
)
def test_bags_of_words_equal_scikit_learn_s(random, options):
    texts = [" ".join(random.choice(WORDS, random.integers(9))) for _ in range(90)]
    for ours, theirs in [
        (BagOfWords(), TfidfVectorizer()),
        (BagOfWords(sublinear_tf=True), TfidfVectorizer(sublinear_tf=True)),
        (BagOfWords("count"), CountVectorizer()),
        (BagOfWords("binary"), CountVectorizer(binary=True)),
    ]:
        found, wanted = (
            bag.set_params(**options).fit(texts[:60]).transform(texts) for bag in (ours, theirs)
        )
        assert ours.vocabulary_ == theirs.vocabulary_
        assert_allclose(found.toarray(), wanted.toarray())


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("हिन्दी भाषा", {"हिन्दी", "भाषा"}),
        ("北京大学 GPU版", {"北京", "京大", "大学", "gpu", "版"}),
        ("cafe\u0301 CAFÉ Straße STRASSE", {"café", "strasse"}),
        ("مرحبا، بالعالم", {"مرحبا", "بالعالم"}),
        ("물 주세요", {"물", "주세요"}),
    ],
)
def test_words_of_any_script(text, terms):
    assert set(BagOfWords().fit([text]).get_feature_names_out()) == terms


def test_word2vec_puts_the_words_of_a_topic_together(random):
    topics = [[f"{topic}{word}" for word in "abcdefgh"] for topic in "pqrstu"]
    texts = [" ".join(random.choice(topics[n % 6], 7)) for n in range(600)]
    embedder = WordEmbedder(16, epochs=3).fit(texts)
    for topic in topics:
        assert set(embedder.nearest(topic[0].upper(), 7).index) == set(topic[1:])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("glove.txt", "cat 1 2\ndog 3 -4e0\n"),
        ("fasttext.vec", "3 2\nCat 1 2 \ndog 3 -4 \ncat 9 9 \n"),
        ("windows.txt", "\ufeff2 2\r\ncat\t1\t2\r\n\r\ndog\t3\t-4"),
        ("spaces.txt.gz", "cat 1 2\n. . . 7 7\ndog 3 -4\n"),
    ],
)
def test_vectors_are_read_from_a_file_and_saved_with_the_model(tmp_path, name, text):
    path = tmp_path / name
    path.write_bytes((gzip.compress if name.endswith("gz") else bytes)(text.encode()))
    torchml.save(WordEmbedder(vectors=path).fit(["any"]), tmp_path / "model")
    path.unlink()
    found = torchml.load(tmp_path / "model").transform(["Cat, dog!", "dog or emu", "emu", None])
    assert found.tolist() == [[2, -1], [3, -4], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat 1 2\ndog 3\n", "Line 2 of .* is not a word and then 2 numbers"),
        (b"cat 1 nan\n", "Line 1"),
        (b"1 2\ncat \x80\xff\x00\x3f", "UTF-8 text"),
        (b"", "holds no word vectors"),
    ],
)
def test_a_bad_file_of_vectors_is_refused(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(InputError, match=message):
        WordEmbedder(vectors=tmp_path / "vectors").fit(["cat"])
