"""Cleaning the table and building its features, before the search and for every later row."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from torchml.auto.data.table import Sample, read_sample
from torchml.base.data.inputs import take
from torchml.core.errors import InputError, listing
from torchml.preprocess.cells import Cells
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.cleaning.row_filters import rows_meeting
from torchml.preprocess.compose.blocks import TEXT_ENCODERS
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.options import as_list, by_column, resolve_names
from torchml.table.schema import column_indices, with_inferred_kinds


class Preparation:
    """``clean`` and then ``build`` fit the steps. A table without named columns has none."""

    def __init__(self, clean: Any, features: Any, encoder: TableEncoder, notes: list[str]) -> None:
        check_steps(clean, features)
        self._is_declared = features is not None or isinstance(clean, TableCleaner)
        self.cleaner = (
            TableCleaner(as_written=not clean) if isinstance(clean, bool) else clone(clean)
        )
        self.builder = FeatureBuilder() if features is None else clone(features)
        self.builder.drop_useless &= clean is not False
        self.encoder, self._notes = clone(encoder), notes
        self.steps: list[tuple[str, Any]] = []  # what new rows go through
        self.log: list[dict[str, Any]] = []
        self._inputs: list[str] = []

    def clean(self, sample: Sample) -> Sample:
        """The sample with mended cells, and without the rows that are ruled out."""
        X = sample.X
        if not isinstance(X, pd.DataFrame) or not all(isinstance(name, str) for name in X.columns):
            if self._is_declared:
                raise InputError("Cleaning and features need a data frame with named columns.")
            return sample
        cells = self.clean_frame(X, sample.y, getattr(sample.time, "name", None))
        if self.builder.time is not None and sample.time is None:
            sample = replace(sample, time=cells[resolve_names("time", self.builder.time, cells)[0]])
        cleaned = self._sample(sample, cells, self.cleaner.kept_rows_, self._notes)
        if self._target in self.cleaner.state_.category_maps and cleaned.y.nunique() == 1:
            self._check_spellings(sample.y, cells)
        return cleaned

    def _check_spellings(self, y: pd.Series, cells: Cells) -> None:
        """Say so if the target is left with one class because its spellings were merged."""
        spellings = y[self.cleaner.kept_rows_ & cells[self._target].notna().to_numpy()].unique()
        if len(spellings) > 1 and self._target not in by_column("merge", self.cleaner.merge, cells):
            raise InputError(
                f"Cleaning took the target's classes {listing(sorted(spellings, key=str))} for "
                "spellings of one, so there is nothing to learn. If they differ, pass --no-clean "
                "(clean=False in Python)."
            )

    def clean_frame(self, X: pd.DataFrame, y: pd.Series | None, time: Any) -> Cells:
        """The cleaned columns of ``X`` and ``y``, with every row. ``time`` may name a column."""
        self._inputs = list(X.columns)
        self._target = _free_name(getattr(y, "name", None), X.columns)
        kinds = self._settle_options(X)
        if y is not None:
            X = X.assign(**{self._target: y.array})
            kinds |= {} if y.infer_objects().dtype.kind in "biuf" else {self._target: "category"}
        if (self.builder.lags or self.builder.rolling) and self.builder.time is None:
            self.builder.time = time
        self.cleaner.kinds = kinds | by_column("kinds", self.cleaner.kinds, X.columns)
        cells = self.cleaner.fit_columns(X)
        self.log += map(asdict, self.cleaner.state_.log)
        return cells

    def _settle_options(self, X: pd.DataFrame) -> dict[str, str]:
        """Name the encoder's columns, whose positions may change. Returns their kinds."""

        def name_of(option: str, column: Any) -> str:
            try:
                return X.columns[column_indices(option, [column], X)[0]]
            except InputError:
                if isinstance(column, str) and self._is_declared:
                    return column  # perhaps one that is yet to be built
                raise

        given, encoder = self.cleaner.kinds, self.encoder
        given = given if isinstance(given, Mapping) else {}
        declared = {name_of("kinds", name): kind for name, kind in given.items()}
        declared = {name: kind for name, kind in declared.items() if name in X}
        plain = () if encoder.categorical is None else as_list(encoder.categorical)
        classes = [name_of("categorical", column) for column in plain]
        classes += [name for name, kind in declared.items() if kind == "category"]
        own = {}
        if not isinstance(encoder.encoders, str):
            own = {name: "text" for name, kind in declared.items() if kind == "text"}
            own |= {name_of("encoders", k): v for k, v in (encoder.encoders or {}).items()}
            encoder.encoders = own
        encoder.categorical = classes
        kinds = dict.fromkeys(classes, "category")
        kinds |= {name: "text" if own[name] in TEXT_ENCODERS else "category" for name in own}
        kinds = {name: kind for name, kind in kinds.items() if name in X}
        dropped = resolve_names("drop", self.builder.drop, X.columns)
        wanted = [name for name in [*kinds, *declared] if name not in dropped]
        self.builder.keep = [*resolve_names("keep", self.builder.keep, X.columns), *wanted]
        return kinds

    def build(self, sample: Sample, train: np.ndarray) -> Sample:
        """The cleaned sample with its features. Only the rows ``train`` say what is sparse."""
        if not self._inputs:
            return sample
        built, lags = self.build_frame(sample.X, sample.y, train), self.builder.state_.lags
        self._notes += [own["message"] for own in self.log if own["step"] in ("typo", "doubt")]
        if any(own["step"] == "drop outliers" for own in self.log):
            self._notes.append("The scores say nothing of rows like the outliers left out.")
        if lags and self._target in lags.sources:
            self._notes.append(
                "The scores are for one step ahead: each row knew the true targets before it."
            )
        return replace(sample, X=with_inferred_kinds(built))

    def build_frame(self, X: pd.DataFrame, y: pd.Series | None, counted: Any) -> pd.DataFrame:
        builder, encoder = self.builder, self.encoder
        y = None if y is None else y.rename(self._target)
        built = pd.DataFrame(builder.fit_columns(X, y, counted))
        self.log += map(asdict, builder.state_.log)
        gone = set(self._inputs) - set(built.columns)
        encoder.categorical = [name for name in as_list(encoder.categorical) if name not in gone]
        if isinstance(encoder.encoders, Mapping):
            encoder.encoders = {k: v for k, v in encoder.encoders.items() if k not in gone}
        cleaner = self._reading([column.name for column in builder.state_.optional])
        self.steps = [
            ("cleaner", cleaner),
            *[("features", builder)] * (not builder.state_.is_identity),
        ]
        return built

    def _reading(self, optional: list[str]) -> TableCleaner:
        return self.cleaner.restricted(self._inputs, self.builder.state_.schema.names, optional)

    def test_rows(self, sample: Sample) -> Sample:
        """Rows that are only scored. Irrelevant ones go, but duplicates and outliers stay."""
        if not self._inputs:
            return sample
        cells, kept = self._sifted(sample)
        if not kept.all():
            self._notes.append(f"Left out test rows that are not to be kept: {(~kept).sum():,}.")
        return self._built(self._sample(sample, cells, kept, self._notes, "test rows"))

    def further_rows(self, sample: Sample) -> Sample | None:
        """More rows of the table that was cleaned, if any of them are to be kept."""
        cells, kept = self._sifted(sample, is_part=True)
        kept = kept & cells[self._target].notna().to_numpy()
        return self._built(self._sample(sample, cells, kept, [])) if kept.any() else None

    def _sifted(self, sample: Sample, is_part: bool = False) -> tuple[Cells, np.ndarray]:
        needed = self.builder.state_.schema.names
        cleaner = self._reading([n for n in self.cleaner.state_.schema.names if n not in needed])
        cells = cleaner.read_columns(sample.X)
        cells[self._target] = pd.Series(sample.y.array, cells[needed[0]].index, name=self._target)
        cells = cleaner.state_.apply(cells)
        return cells, rows_meeting(pd.DataFrame(cells), cleaner.keep_rows, allow_none=is_part)

    def _built(self, sample: Sample) -> Sample:
        rows = sample.X.assign(**{self._target: sample.y.array})
        return replace(sample, X=self.builder.transform(rows))

    def _sample(
        self, given: Sample, cells: Cells, kept: np.ndarray, notes: list[str], called: str = "rows"
    ) -> Sample:
        X = pd.DataFrame({name: values for name, values in cells.items() if name != self._target})
        y = self.target(given.y, cells)
        if kept.all() and y is given.y:
            return replace(given, X=X)
        parts = X, y, given.weights, given.groups, given.time
        rows = np.flatnonzero(kept)
        return read_sample(notes, *(take(part, rows) for part in parts), called=called)

    def target(self, y: pd.Series, cells: Cells) -> pd.Series:
        """``y`` as the cleaned ``cells`` have it. Ordered classes stay classes."""
        cleaned = pd.Series(cells[self._target].array, y.index, name=y.name)
        respelling = self.cleaner.state_.category_maps.get(self._target)
        if respelling is None:
            return cleaned if self._target in self.cleaner.state_.placeholders else y
        is_numeric = y.dtype.kind in "iuf" and respelling.column.numeric
        if respelling.is_ordered:
            levels = respelling.column.labels() if is_numeric else list(respelling.levels)
            codes = cleaned.fillna(-1).to_numpy(np.int64)
            return pd.Series(pd.Categorical.from_codes(codes, levels, True), y.index, name=y.name)
        if cleaned.astype(object).equals(y.astype(object)):
            return y
        return pd.to_numeric(cleaned.astype(object)) if is_numeric else cleaned


def check_steps(clean: Any, features: Any) -> None:
    if not isinstance(clean, bool | TableCleaner):
        raise InputError(f"clean takes True, False or a TableCleaner, not {clean!r}.")
    if not isinstance(features, FeatureBuilder | None):
        raise InputError(f"features takes a FeatureBuilder, not {features!r}.")


def _free_name(name: Any, taken: pd.Index) -> str:
    name = name if isinstance(name, str) else "target"
    while name in taken:
        name += "_"
    return name
