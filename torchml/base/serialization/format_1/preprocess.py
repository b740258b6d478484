"""Encoders, scalers, cleaning and features, from format 1 to format 2."""

from collections.abc import Callable
from typing import Any

from torchml.base.serialization.format_1.states import Converters, record, with_state
from torchml.base.serialization.objects import StoredEstimator, StoredRecord

_BERT_PARTS = {
    "query": "query",
    "key": "key",
    "value": "value",
    "mix": "attention_output",
    "first_norm": "attention_norm",
    "widen": "intermediate",
    "narrow": "output",
    "second_norm": "output_norm",
}


def _frame_step(old: StoredEstimator, name: str, /, **fields: Any) -> StoredEstimator:
    own = old.attributes
    return with_state(
        old,
        name,
        optional=own["_optional"],
        input_names=tuple(own["_names"]) if "feature_names_in_" in own else None,
        fitted_on_frame=own["_takes_frames"],
        log=tuple(record("LogEntry", **entry) for entry in own["_entries"]),
        **fields,
    )


def _cleaner(old: StoredEstimator) -> StoredEstimator:
    own = old.attributes
    return _frame_step(
        old,
        "CleanerState",
        category_maps=own["_respellings"],
        placeholders=own["_placeholders"],
        ranges={
            name: record("ValueRange", low=low, high=high)
            for name, (low, high) in own["_ranges"].items()
        },
        kept_rows=own.get("kept_rows_"),
    )


def _category_map(old: StoredRecord) -> StoredRecord:
    fields = dict(old.fields)
    return record("CategoryMap", ignores_spelling=fields.pop("is_loose"), **fields)


def _feature_builder(old: StoredEstimator) -> StoredEstimator:
    own = old.attributes
    return _frame_step(
        old,
        "FeatureBuilderState",
        periods=tuple(own["_periods"]),
        lags=own["_lags"],
        formulas={name: _expression(term) for name, term in own["_terms"].items()},
        pools=own["_pools"],
        kept=tuple(own["_kept"]),
        added=tuple(own["_new"]),
    )


def _expression(term: tuple[Any, ...]) -> StoredRecord:
    match term:
        case ("number", value):
            return record("Constant", value=value)
        case ("column", name, kind):
            return record("ColumnValue", column=name, kind=kind)
        case ("missing", name):
            return record("IsMissing", column=name)
        case ("among", name, levels, *excluded):
            return record("IsIn", column=name, levels=tuple(levels), excluded=tuple(excluded))
        case ("not", operand):
            return record("Not", operand=_expression(operand))
    sign, left, right = term
    return record(
        "BinaryOperation", operator=sign, left=_expression(left), right=_expression(right)
    )


def _lags(old: StoredRecord) -> StoredRecord:
    own = old.fields
    features = tuple(
        record("LagFeature", column=column, kind=kind, length=length)
        for column, kind, length in own["steps"]
    )
    history = record("LagHistory", **own["history"])
    return record(
        "Lags", features=features, time=own["time"], series=own["series"], history=history
    )


def _renamed(name: str, /, **fields: str) -> Callable[[StoredEstimator], StoredEstimator]:
    """A converter to the state ``name``, whose ``fields`` each hold one old attribute."""
    return lambda old: with_state(
        old, name, **{field: old.attributes[attribute] for field, attribute in fields.items()}
    )


def _has_missing(old: StoredEstimator) -> list[bool]:
    """Whether each column's ``categories_`` ends with NaN, after its levels."""
    pairs = zip(
        old.attributes["categories_"], old.attributes["_schema"].fields["columns"], strict=True
    )
    return [len(labels) > len(column.fields["levels"]) for labels, column in pairs]


def _one_hot_encoder(old: StoredEstimator) -> StoredEstimator:
    own = old.attributes
    return with_state(
        old,
        "OneHotEncoderState",
        outputs=own["_outputs"],
        frequent=own["_named"],
        has_missing=_has_missing(old),
    )


def _target_encoder(old: StoredEstimator) -> StoredEstimator:
    own = old.attributes
    return with_state(
        old,
        "TargetEncoderState",
        tables=own["_tables"],
        suffixes=own["_suffixes"],
        has_missing=_has_missing(old),
        encodings=own["encodings_"],
        target_mean=own["target_mean_"],
    )


def _embedder(old: StoredEstimator, name: str, /, **fields: Any) -> StoredEstimator:
    own = old.attributes
    vectors = {"embedded": own["_embedded"], "tables": own["_tables"]}
    return with_state(old, name, **vectors, slot_weights=own["_weights"], **fields)


def _svd_embedder(old: StoredEstimator) -> StoredEstimator:
    names = ("components", "singular_values", "explained_variance", "explained_variance_ratio")
    fields = {name: old.attributes.get(f"{name}_") for name in names}
    return _embedder(old, "SVDEmbedderState", **fields)


def _neural_embedder(old: StoredEstimator) -> StoredEstimator:
    own = old.attributes
    layout = record(
        "NetworkLayout",
        groups=own["_groups"],
        mean=own["_mean"],
        scale=own["_scale"],
        target_mean=own["_units"][0],
        target_scale=own["_units"][1],
    )
    return _embedder(
        old,
        "NeuralEmbedderState",
        network=own["_network"],
        layout=layout,
        suffixes=own["_suffixes"],
        validation_loss=own["validation_loss_"],
    )


def _text_embedder(old: StoredEstimator) -> StoredEstimator:
    settings, weights = old.attributes["_settings"], old.attributes["_weights"]

    def affine(name: str) -> StoredRecord:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return record("AffineWeights", weight=weight, bias=bias)

    types = weights.get("token_type_embeddings.weight")
    encoder = record(
        "Bert",
        word_embeddings=weights["word_embeddings.weight"],
        position_embeddings=weights["position_embeddings.weight"][settings["first"] :],
        token_type_embedding=None if types is None else types[0],
        embedding_norm=affine("norm"),
        relative_attention_bias=weights.get("relative_attention_bias.weight"),
        layers=[
            record("BertLayer", **{new: affine(f"{n}.{part}") for part, new in _BERT_PARTS.items()})
            for n in range(settings["layers"])
        ],
        heads=settings["heads"],
        epsilon=settings["epsilon"],
        gelu_approximation=settings["approximate"],
    )
    model = record(
        "SentenceModel",
        tokenizer=old.attributes["_tokenizer"],
        max_length=settings["longest"],
        encoder=encoder,
        pooling=("cls" if settings["cls"] else "mean",),
    )
    return with_state(old, "TextEmbedderState", model=model)


def _table_encoder(old: StoredEstimator) -> StoredEstimator:
    own = old.attributes
    is_scaled = len(own["_mean"]) > 0
    return with_state(
        old,
        "TableEncoderState",
        encoders=own["encoders_"],
        is_one_hot=own["_one_hot"],
        mean=own["_mean"] if is_scaled else None,
        scale=own["_scale"] if is_scaled else None,
        flagged=own["_flagged"],
        blocks=own["_blocks"],
        outputs=own["_outputs"],
    )


def _block(old: StoredRecord) -> StoredRecord:
    fields = dict(old.fields)
    return record("Block", indices=fields.pop("places"), **fields)


CONVERTERS: Converters = {
    "BagOfWords": _renamed("BagOfWordsState", vocabularies="_vocabularies", idf="idf_"),
    "Block": _block,
    "FeatureBuilder": _feature_builder,
    "Lags": _lags,
    "MultiHotEncoder": _renamed(
        "MultiHotEncoderState", vocabularies="_vocabularies", separators="_separators"
    ),
    "NeuralEmbedder": _neural_embedder,
    "OneHotEncoder": _one_hot_encoder,
    "OrdinalEncoder": _renamed("OrdinalEncoderState"),
    "Respelling": _category_map,
    "StandardScaler": _renamed("ScalerState", mean="mean_", var="var_", scale="scale_"),
    "SVDEmbedder": _svd_embedder,
    "TableCleaner": _cleaner,
    "TableEncoder": _table_encoder,
    "TargetEncoder": _target_encoder,
    "TermSummary": _renamed(
        "TermSummaryState", counters="_counters", projections="_maps", suffixes="_suffixes"
    ),
    "TextEmbedder": _text_embedder,
    "WordEmbedder": _renamed("WordEmbedderState", words="_words", table="_table_of_words"),
}
