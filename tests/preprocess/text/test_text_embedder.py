import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_allclose, assert_array_equal

import torchml
from tests.tiny_bert import TOKENS, tiny_bert, token_numbers, write_tokenizer
from torchml import TextEmbedder
from torchml.core.errors import InputError

TEXTS = ["a cat", "the longest text", "7"]
MODULES = "sentence_transformers.sentence_transformer.modules"


def sentence_folder(folder, pooling, *more, files=None):
    """The tiny model as Sentence Transformers saves it, with ``more`` modules after the pooling."""
    shutil.copytree(tiny_bert(), folder, dirs_exist_ok=True)
    kinds = [f"{MODULES}.{kind}" for kind in ("Transformer", "Pooling")]
    kinds += [kind if "." in kind else f"{MODULES}.{kind}" for kind in more]
    modules = [
        {"path": f"{n}_{kind.split('.')[-1]}" if n else "", "type": kind}
        for n, kind in enumerate(kinds)
    ]
    files = {"modules.json": modules, "1_Pooling/config.json": pooling, **(files or {})}
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def embedded(folder, texts=TEXTS, **options):
    return TextEmbedder(folder, normalize=False, **options).fit_transform(texts)


def token_vectors(text):
    encoder = TextEmbedder(tiny_bert()).fit([text]).state_.model.encoder
    tokens = torch.tensor([token_numbers(text)])
    return encoder.hidden_states(tokens, tokens >= 0)[0].numpy()


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode": "cls"}, lambda own: own[0]),
        ({"pooling_mode": "max"}, lambda own: own.max(0)),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, lambda own: own.sum(0) / len(own) ** 0.5),
        ({"pooling_mode": ["mean", "cls"]}, lambda own: [*own.mean(0), *own[0]]),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda own: [*own.max(0), *own.mean(0)],
        ),
    ],
)
def test_the_pooling_is_the_one_that_the_folder_names(tmp_path, pooling, pool):
    expected = [pool(token_vectors(text)) for text in TEXTS]
    assert_allclose(embedded(sentence_folder(tmp_path, pooling)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "texts"),
    [
        ("tokenizer_config.json", {"model_max_length": 5}, ["a ca", "the", "7"]),
        ("sentence_bert_config.json", {"max_seq_length": 4}, ["a c", "th", "7"]),
        (
            "config_sentence_transformers.json",
            {"prompts": {"query": "q ", "other": "o "}, "default_prompt_name": "query"},
            [f"q {text}" for text in TEXTS],
        ),
    ],
)
def test_the_folder_s_length_limit_and_prompt_apply(tmp_path, name, settings, texts):
    folder = sentence_folder(tmp_path, {"pooling_mode": "mean"}, files={name: settings})
    assert_allclose(embedded(folder), embedded(tiny_bert(), texts), atol=1e-4)


def test_a_dense_layer_follows_the_pooling_and_is_saved(tmp_path):
    dense = {"2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"}}
    folder = sentence_folder(tmp_path, {"pooling_mode": "mean"}, "Dense", "Normalize", files=dense)
    weight, bias = torch.linspace(-0.3, 0.4, 12).view(3, 4), torch.tensor([0.1, 0, -0.2])
    tensors = {"linear.weight": weight, "linear.bias": bias}
    safetensors.torch.save_file(tensors, folder / "2_Dense/model.safetensors")
    torchml.save(TextEmbedder(folder, normalize=False).fit(TEXTS), tmp_path / "saved")
    plain = embedded(tiny_bert())
    expected = np.tanh(plain @ weight.numpy().T + bias.numpy())
    assert_allclose(torchml.load(tmp_path / "saved").transform(TEXTS), expected, atol=1e-5)
    assert_array_equal(embedded(folder, pooling="mean"), plain)


@pytest.mark.parametrize(
    ("pooling", "more", "files", "message"),
    [
        ({"pooling_mode": "lasttoken"}, [], {}, "the pooling 'lasttoken'"),
        ({}, ["LayerNorm"], {}, "the modules .*'LayerNorm'"),
        ({}, ["mine.Dense"], {}, "the modules .*'mine.Dense'"),
        ({}, ["Dense"], {"2_Dense/config.json": {"use_residual": True}}, "with a residual"),
        ({}, ["Dense"], {"2_Dense/config.json": {"activation_function": "my.Tanh"}}, "my.Tanh"),
        (
            {"include_prompt": False},
            [],
            {
                "config_sentence_transformers.json": {
                    "prompts": {"q": "q"},
                    "default_prompt_name": "q",
                }
            },
            "a prompt that is left out",
        ),
    ],
)
def test_a_folder_that_would_give_other_vectors_is_refused(tmp_path, pooling, more, files, message):
    with pytest.raises(InputError, match=f"{message}.* does not support"):
        embedded(sentence_folder(tmp_path, pooling, *more, files=files))


@pytest.mark.parametrize("answer", ["not found", "not found before", "unreachable"])
def test_only_the_hub_s_own_answer_makes_a_file_absent(monkeypatch, answer):
    import huggingface_hub as hub

    def download(model, name):
        if (path := Path(tiny_bert(), name)).is_file():
            return path
        errors = hub.errors
        kind = (
            errors.EntryNotFoundError if answer == "not found" else errors.LocalEntryNotFoundError
        )
        raise kind(answer)

    cached = hub._CACHED_NO_EXIST if answer == "not found before" else None
    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: cached)
    if answer == "unreachable":
        with pytest.raises(InputError, match=r"did not give its \w+\.json: unreachable"):
            embedded("mocked/model")
    else:
        assert_array_equal(embedded("mocked/model"), embedded(tiny_bert()))


def test_a_saved_text_embedder_needs_no_folder_and_cuts_long_texts(tmp_path):
    folder = shutil.copytree(tiny_bert(), tmp_path / "bert")
    texts = ["a" * 14, "a" * 90, "b", None]
    embedder = TextEmbedder(folder).fit(texts)
    torchml.save(embedder, tmp_path / "model")
    Path(folder, "model.safetensors").unlink()
    found = torchml.load(tmp_path / "model").transform(texts)
    assert_array_equal(found, embedder.transform(texts))
    assert_allclose(found[0], found[1], atol=1e-6)
    assert_allclose(np.linalg.norm(found, axis=1), [1, 1, 1, 0])
    with pytest.raises(InputError, match="has no file model.safetensors"):
        embedder.fit(texts)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["bert", "distilbert", "roberta", "xlm-roberta", "camembert", "mpnet"]
)
def test_the_forward_pass_equals_that_of_transformers(tmp_path, kind):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(TOKENS), initializer_range=0.5, **sizes
    )
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    model.save_pretrained(tmp_path)
    write_tokenizer(tmp_path)
    texts = ["A cat", "Some longer text " * 12, "7"]
    with torch.no_grad():
        states = [model.base_model(torch.tensor([token_numbers(t)]))[0][0] for t in texts]
    for pooling, pool in {"mean": lambda own: own.mean(0), "cls": lambda own: own[0]}.items():
        found = TextEmbedder(tmp_path, pooling=pooling, normalize=False).fit_transform(texts)
        assert_allclose(found, torch.stack(list(map(pool, states))), atol=2e-4)


@pytest.mark.slow
def test_the_default_model_equals_transformers_and_knows_paraphrases():
    import transformers

    texts = ["A fine film", "What a great movie!", "The invoice is overdue"]
    embedder = TextEmbedder()
    found = embedder.fit_transform(texts)
    tokens = transformers.AutoTokenizer.from_pretrained(embedder.model)(texts[1])["input_ids"]
    states = transformers.AutoModel.from_pretrained(embedder.model)(torch.tensor([tokens]))[0]
    assert_allclose(found[1], torch.nn.functional.normalize(states.mean(1))[0].detach(), atol=1e-5)
    assert found[0] @ found[1] > 0.5 > 0.2 > found[0] @ found[2]


@pytest.mark.slow
def test_the_default_model_and_a_saved_variant_equal_sentence_transformers(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling

    texts = ["A fine film", "What a GREAT movie! " * 90, " x ", ""]
    model = SentenceTransformer(TextEmbedder().model, device="cpu")
    assert_allclose(TextEmbedder().fit_transform(texts), model.encode(texts), atol=1e-5)
    modules = [model[0], Pooling(384, "max"), Dense(384, 9)]
    prompts = {"prompts": {"q": "query: "}, "default_prompt_name": "q"}
    variant = SentenceTransformer(modules=modules, device="cpu", **prompts)
    variant.max_seq_length = 32
    variant.save(str(tmp_path), create_model_card=False)
    assert_allclose(embedded(tmp_path, texts), variant.encode(texts), atol=1e-4)
