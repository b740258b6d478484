"""Reading a pretrained model as ``transformers`` or Sentence Transformers saves it.

Only JSON and safetensors are read, and no class that they name is imported.
"""

import json
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from torchml.core.errors import InputError, listing
from torchml.neural.bert import AffineWeights, check_config, read_bert
from torchml.preprocess.text.sentence_model import (
    ACTIVATIONS,
    POOLINGS,
    SentenceDenseLayer,
    SentenceModel,
    import_extra,
)

# Before version 5.4, Sentence Transformers wrote a flag for each pooling. This is their order.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# Settings that change the tokens in ways that a SentenceModel cannot.
_TOKEN_SETTINGS = ("processing_kwargs", "query_expansion")
_POOLED = "sentence_embedding"  # what Sentence Transformers calls the output of the pooling


@dataclass(frozen=True)
class _ModelFiles:
    """The files in a folder, or those of a name on Hugging Face."""

    model: str | PathLike[str]

    def path(self, name: str) -> Path:
        if (path := self._find(name)) is None:
            raise InputError(f"The model {self.model} has no file {name}.")
        return path

    def settings(self, name: str) -> Any:
        """The content of a JSON file, which is empty if there is no such file."""
        return json.loads(path.read_bytes()) if (path := self._find(name)) else {}

    def tensors(self, name: str) -> dict[str, Tensor]:
        return safetensors.torch.load_file(self.path(name))

    def unsupported(self, what: str) -> InputError:
        return InputError(
            f"The model {self.model} has {what}, which TextEmbedder does not support. Choose "
            "another model, or embed the texts with Sentence Transformers first."
        )

    def _find(self, name: str) -> Path | None:
        if Path(self.model).is_dir():
            return path if (path := Path(self.model, name)).is_file() else None
        hub = import_extra("huggingface_hub")
        try:
            return Path(hub.hf_hub_download(str(self.model), name))
        except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
            # The local kind only says that the hub was out of reach and the file is not cached.
            is_unknown = isinstance(error, hub.errors.LocalEntryNotFoundError)
            is_absent = isinstance(error, hub.errors.EntryNotFoundError) and not is_unknown
            if is_unknown:  # the cache also records the files that the hub said it lacks
                cached = hub.try_to_load_from_cache(str(self.model), name)
                is_absent = cached is not None and not isinstance(cached, str)
            if is_absent and name != "config.json":
                return None
            raise InputError(
                f"The model {str(self.model)!r} is no folder, and Hugging Face did not give its "
                f"{name}: {str(error).splitlines()[0]}"
            ) from error


def read_sentence_model(
    model: str | PathLike[str], pooling: str, max_length: int | None, device: torch.device
) -> SentenceModel:
    """Read a folder or a name on Hugging Face. A ``pooling`` but "auto" replaces the model's."""
    files = _ModelFiles(model)
    try:
        plain = _read_encoder(files, pooling, max_length, device)
        return _with_modules(plain, files, device) if pooling == "auto" else plain
    except (json.JSONDecodeError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"The files of the model {model} are damaged: {error}.") from error


def _read_encoder(
    files: _ModelFiles, pooling: str, max_length: int | None, device: torch.device
) -> SentenceModel:
    """The model up to the vectors of its tokens, with ``pooling`` after that."""
    config = json.loads(files.path("config.json").read_bytes())
    check_config(config)  # before the large download
    tokenizer = files.path("tokenizer.json").read_text("utf-8")
    encoder = read_bert(config, files.tensors("model.safetensors"), device)
    settings = files.settings("sentence_bert_config.json")
    if unknown := [name for name in _TOKEN_SETTINGS if settings.get(name)]:
        raise files.unsupported(f"the setting {listing(unknown)}")
    positions = len(encoder.position_embeddings)
    max_length = max_length or settings.get("max_seq_length")
    max_length = max_length or files.settings("tokenizer_config.json").get("model_max_length")
    general = files.settings("config_sentence_transformers.json")
    prompt = general.get("default_prompt_name")
    return SentenceModel(
        tokenizer=tokenizer,
        max_length=int(min(positions, max_length or positions)),
        encoder=encoder,
        pooling=(pooling,),
        prompt=(general["prompts"][prompt] or "") if prompt else "",
        lower_case=bool(settings.get("do_lower_case")),
        max_width=general.get("truncate_dim"),
    )


def _with_modules(model: SentenceModel, files: _ModelFiles, device: torch.device) -> SentenceModel:
    """``model`` with the pooling and the dense layers that its ``modules.json`` lists."""
    modules = files.settings("modules.json")
    kinds = [_class_in("sentence_transformers", module["type"]) for module in modules]
    dense = [module["path"] for module, kind in zip(modules, kinds, strict=True) if kind == "Dense"]
    supported = ["Transformer", "Pooling", *["Dense"] * len(dense)]
    if modules and kinds not in (supported, [*supported, "Normalize"]):
        raise files.unsupported(f"the modules {listing(kinds)}")
    name = f"{modules[1]['path'] if modules else '1_Pooling'}/config.json"
    settings = json.loads(files.path(name).read_bytes()) if modules else files.settings(name)
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if settings.get(flag)]
    modes = settings.get("pooling_mode") or flagged or "mean"
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if unknown := [mode for mode in modes if mode not in POOLINGS]:
        raise files.unsupported(f"the pooling {listing(unknown)}")
    if model.prompt and not settings.get("include_prompt", True):
        raise files.unsupported("a prompt that is left out of the pooling")
    layers = tuple(_read_dense(files, folder, device) for folder in dense)
    return replace(model, pooling=modes, dense=layers)


def _read_dense(files: _ModelFiles, folder: str, device: torch.device) -> SentenceDenseLayer:
    settings = json.loads(files.path(f"{folder}/config.json").read_bytes())
    activation = _class_in("torch", settings.get("activation_function", "torch.nn.Tanh"))
    if activation not in ACTIVATIONS:
        raise files.unsupported(f"a dense layer with the activation {activation}")
    ends = {settings.get(name) or _POOLED for name in ("module_input_name", "module_output_name")}
    if settings.get("use_residual") or ends != {_POOLED}:
        raise files.unsupported("a dense layer with a residual, or on other than the pooled vector")
    tensors = files.tensors(f"{folder}/model.safetensors")
    weight = tensors["linear.weight"]
    pair = weight, tensors.get("linear.bias", weight.new_zeros(len(weight)))
    weights = AffineWeights(*(part.to(device, torch.float32, copy=True) for part in pair))
    return SentenceDenseLayer(weights, activation)


def _class_in(package: str, name: str) -> str:
    """The last part of the dotted ``name`` of a class of ``package``; of another's, all of it."""
    return name.rpartition(".")[2] if name.startswith(f"{package}.") else name
