"""What the models of squared error share: least squares, and several targets."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Self

import torch
from sklearn.utils.metaestimators import available_if

from torchml import ops
from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.core.devices import batch_bytes, resolve_device, slices
from torchml.core.progress import Steps, rescaled
from torchml.core.tensors import to_tensor
from torchml.linear.datafits.moments import has_gram, moments_of
from torchml.linear.datafits.sparse import dense_if_small
from torchml.linear.estimators.base import LinearRegressor, SummarisedModel
from torchml.linear.estimators.fitted import LeastSquaresState, LinearFits
from torchml.linear.estimators.gradient_descent import GradientDescentModel, is_stochastic
from torchml.linear.solvers.least_squares import least_squares


class SquaredErrorModel(LinearRegressor, GradientDescentModel, SummarisedModel):
    """Half the mean squared error, plus a subclass's ``_strengths``."""

    _takes_targets = _batches_targets = True
    positive: bool

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """With ``solver="sgd"``, go on learning from one epoch on more rows."""
        self._fitting(lambda: self._partial_fit(X, y, sample_weight), X)
        return self

    def _adopt(self, state: Any, rows: Rows, X: Any) -> None:
        if len(rows.target_names) == 1:  # a column of targets, to which scikit-learn gives an axis
            coef = state.coef[None] if self._keeps_column else state.coef
            state = replace(
                state, coef=coef, intercept=to_tensor([state.intercept], coef.device, coef.dtype)
            )
        super()._adopt(state, rows, X)

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        is_on_path = not self._descends and self._strengths(1)[0] > 0
        gram_width = width if has_gram(rows, width) else None
        if is_on_path and ops.has_paths(resolve_device(self.device), gram_width):
            return 16 * width * outputs  # only its answer
        return super()._fit_bytes(rows, width, outputs)

    def _fit_batch(self, batch: Batch) -> Steps[LinearFits]:
        if self._descends:
            return (yield from super()._fit_batch(batch))
        batch = replace(batch, folds=dense_if_small(batch.folds))
        is_direct = not self.positive and not batch.folds[0].is_sparse
        iterated = [
            h
            for h, model in enumerate(batch.candidates)
            if not is_direct or any(model._strengths(1))
        ]
        if len(iterated) == len(batch.candidates):
            return (yield from self._fit_iteratively(batch))
        share = 1 / (len(iterated) + 1)
        fits = yield from rescaled(self._fit_least_squares(batch), 0, share)
        if iterated:
            others = Batch(batch.folds, [batch.candidates[h] for h in iterated])
            found = yield from rescaled(self._fit_iteratively(others), share, 1 - share)
            fits.coef[:, iterated], fits.intercept[:, iterated] = found.coef, found.intercept
            fits.n_iter[:, iterated] = found.n_iter
            for fold, (index, candidate) in product(range(len(batch.folds)), enumerate(iterated)):
                del fits.factories[fold, candidate]
                fits.covariances[fold, candidate] = partial(found.covariance, fold, index)
        return fits

    def _fit_least_squares(self, batch: Batch) -> Steps[LinearFits]:
        found = yield from least_squares(batch.folds, self.fit_intercept)
        fits = [(fit.coef, fit.intercept, fit.n_iter, LeastSquaresState) for fit in found]
        pairs = product(range(len(found)), range(len(batch.candidates)))
        covariances = {(fold, h): found[fold].covariance for fold, h in pairs}
        return replace(LinearFits.of_single_fits(batch, fits), covariances=covariances)

    def _fit_iteratively(self, batch: Batch) -> Steps[LinearFits]:
        """Fit by the batched solver. Several targets go together, as if each were a fold."""
        folds, parts = batch.folds, []
        if folds[0].target.ndim == 1:
            return (yield from super()._fit_batch(batch))
        pairs = list(product(folds, range(folds[0].target.shape[1])))
        size = self._fold_bytes(len(folds[0]), folds[0].stored_width)
        for some in slices(len(pairs), size, batch_bytes(folds[0].target.device)):
            single = Batch([one_target(*pair) for pair in pairs[some]], batch.candidates)
            span = some.start / len(pairs), len(single.folds) / len(pairs)
            fits = yield from rescaled(super()._fit_batch(single), *span)
            parts.append((fits.coef[:, :, 0], fits.intercept[..., 0], fits.n_iter))
        coef, intercept, n_iter = (
            torch.cat(part).unflatten(0, (len(folds), -1)) for part in zip(*parts, strict=True)
        )
        fits = LinearFits(coef.transpose(1, 2), intercept.mT, n_iter.amax(1), folds)
        return self._with_covariances(fits, batch)


def one_target(rows: Rows, target: int) -> Rows:
    """Rows that share with those of the other targets what the features alone decide."""
    if rows.is_sparse or not has_gram(len(rows), rows.width):
        return rows.with_target(rows.target[:, target])
    single = rows.changed(target=rows.target[:, target])
    indices = to_tensor([*range(rows.width), rows.width + target], rows.target.device)
    single.remember("moments", partial(moments_of(rows).select, indices))
    return single
