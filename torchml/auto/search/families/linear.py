"""The families of linear models."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import torchml
from torchml.auto.effort import QUICK, STANDARD
from torchml.auto.search.families.registry import (
    in_even_ratios,
    register,
)
from torchml.auto.search.family import Family, Grid, PenaltyPath, SearchSpace

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile

_TOL = 1e-6  # far finer than any difference that cross-validation can tell
_LOGISTIC_TOL = 1e-3  # whose steps cost much more
# Unless it is asked for, a logistic model with this many coefficients gets only a few cheap steps.
_MANY_COEFFICIENTS, _FEW_STEPS = 400, 60


class _LinearFamily(Family):
    """Least squares for a number, and logistic regression with the same penalty for classes."""

    default_from, can_share_rows, takes_several_targets = STANDARD, True, True

    def _logistic(
        self, profile: TableProfile, grid: Grid, path: PenaltyPath | None = None
    ) -> SearchSpace:
        outputs = profile.class_count if profile.class_count > 2 else 1
        model, size = torchml.LogisticRegression(tol=_LOGISTIC_TOL), outputs * profile.width
        if is_rough := profile.is_frugal and size > _MANY_COEFFICIENTS:
            model.set_params(max_iter=_FEW_STEPS)
        cost = 1 + size / _MANY_COEFFICIENTS
        return SearchSpace(model, grid, cost, path=path, is_rough=is_rough)


@register
class _Linear(_LinearFamily):
    name = "linear"

    def search_space(self, profile: TableProfile) -> SearchSpace:
        if profile.class_count:
            return self._logistic(profile, {"C": [np.inf]})
        return SearchSpace(torchml.LinearRegression(), cost=0.5)


class _SparseFamily(_LinearFamily):
    """Has an L1 penalty, whose grid starts where it keeps every feature out."""

    follows_paths = True

    def _sparse_logistic(self, profile: TableProfile, l1_ratio: float) -> SearchSpace:
        top, total = profile.max_alpha, profile.total_weight
        grid = {
            "C": in_even_ratios(1.5 / top / total, 1e5 / top / total, 13),
            "l1_ratio": [l1_ratio],
        }
        return self._logistic(profile, grid, PenaltyPath("C", start=3, stride=1))


@register
class _Lasso(_SparseFamily):
    name = "lasso"

    def search_space(self, profile: TableProfile) -> SearchSpace:
        if profile.class_count:
            return self._sparse_logistic(profile, l1_ratio=1.0)
        alphas = in_even_ratios(profile.max_alpha, profile.max_alpha / 2e5, 36)
        path = PenaltyPath("alpha", start=0, stride=12)
        return SearchSpace(torchml.Lasso(tol=_TOL), {"alpha": alphas}, cost=0.7, path=path)

    def path_parameter(self, classify: bool) -> str:
        return "C" if classify else "alpha"


@register
class _Ridge(_LinearFamily):
    name, default_from = "ridge", QUICK

    def search_space(self, profile: TableProfile) -> SearchSpace:
        total = profile.total_weight
        if profile.class_count:
            grid = {"C": in_even_ratios(4**-3 / total, 4**11 / total, 15)}
            return self._logistic(profile, grid, PenaltyPath("C", start=6, stride=1))
        grid, path = (
            {"alpha": in_even_ratios(1e3 * total, 1e-9 * total, 37)},
            PenaltyPath("alpha", 8, 12),
        )
        return SearchSpace(torchml.Ridge(tol=_TOL), grid, cost=0.3, path=path)

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        spaces = super().portfolio(profile)
        return spaces if profile.shares else [*spaces, self.with_generated(spaces[0], profile)]


@register
class _ElasticNet(_SparseFamily):
    name = "elastic-net"

    def search_space(self, profile: TableProfile) -> SearchSpace:
        if profile.class_count:
            return self._sparse_logistic(profile, l1_ratio=0.5)
        # The L1 strength is in the target's units and the L2 strength is not, so the ratios that
        # balance them depend on the target's scale.
        top = profile.max_alpha
        ratios = [top / (top + l2) for l2 in (10, 1)]
        grid = {"alpha": in_even_ratios(top + 1, (top + 1) / 2e5, 24), "l1_ratio": ratios}
        path = PenaltyPath("alpha", start=0, stride=8)
        return SearchSpace(torchml.ElasticNet(tol=_TOL), grid, cost=0.7, path=path)


@register
class _Bayesian(Family):
    name, takes_classes, most_columns = "bayesian", False, 2000

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return SearchSpace(torchml.BayesianRidge(), cost=0.3)


@register
class _Stepwise(Family):
    name, takes_classes, most_columns = "stepwise", False, 500

    def search_space(self, profile: TableProfile) -> SearchSpace:
        grid = {"criterion": ["bic", "aic"]}
        return SearchSpace(torchml.StepwiseRegression(), grid, cost=1 + profile.width / 100)


class _LogLinearFamily(Family):
    """A generalised linear model with a log link, for counts or amounts."""

    takes_classes, can_share_rows = False, True

    @abstractmethod
    def _model(self, profile: TableProfile) -> Any: ...

    def search_space(self, profile: TableProfile) -> SearchSpace:
        model = self._model(profile)
        # The loss curves as much as this power of the target's mean.
        curvature = (profile.mean_target or 1) ** (2 - getattr(model, "power", self._power))
        grid = {"alpha": in_even_ratios(100 * curvature, 1e-8 * curvature, 15)}
        return SearchSpace(model, grid, cost=2, path=PenaltyPath("alpha", 3, 3))

    _power: ClassVar[float]

    def has_log_link(self, power: float) -> bool:
        return power == self._power

    def predicts_positive(self, profile: TableProfile) -> bool:
        return True

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        least = profile.task.target.values.min()
        if least < 0 or (least == 0 and self._power == 2):
            needs = "above zero" if self._power == 2 else "of zero or more"
            return f"it needs a target {needs}, and this one goes down to {least:g}"
        if profile.task.link.log_shift is not None:
            return "it takes a logarithm of its own, so it does not go with a log target"
        return None


@register
class _Poisson(_LogLinearFamily):
    name, _power = "poisson", 1

    def _model(self, profile: TableProfile) -> Any:
        return torchml.PoissonRegressor(tol=_TOL)


@register
class _Gamma(_LogLinearFamily):
    name, _power = "gamma", 2

    def _model(self, profile: TableProfile) -> Any:
        return torchml.GammaRegressor(tol=_TOL, balance=True)


@register
class _Tweedie(_LogLinearFamily):
    name, _power = "tweedie", 1.5

    def _model(self, profile: TableProfile) -> Any:
        power = profile.power if profile.power and self.has_log_link(profile.power) else self._power
        return torchml.TweedieRegressor(power=power, link="log", tol=_TOL, balance=True)

    def has_log_link(self, power: float) -> bool:
        return power not in (1, 2)


@register
class _Ordinal(Family):
    name, most_columns = "ordinal", 1000

    def search_space(self, profile: TableProfile) -> SearchSpace:
        model = torchml.OrdinalRegression(profile.class_order, tol=_TOL)
        grid, path = (
            {"alpha": in_even_ratios(100, 1e-7, 10)},
            PenaltyPath("alpha", start=3, stride=3),
        )
        return SearchSpace(model, grid, cost=2.5, path=path)

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if profile.class_count < 3:
            number = "a number; set the task to classification if it is a grade"
            given = "only two" if profile.class_count else number
            return f"it needs three or more ordered classes, and the target is {given}"
        if profile.class_order is None:
            return "the classes have no known order; write them as numbers"
        return None


@register
class _Polynomial(Family):
    name, takes_classes = "polynomial", False
    most_terms, most_products = 1500, 5e10  # which a fold multiplies out in a few seconds

    def search_space(self, profile: TableProfile) -> SearchSpace:
        alphas = in_even_ratios(10 * profile.total_weight, 1e-6 * profile.total_weight, 12)
        grid: Grid = {"degree": self._degrees(profile), "alpha": alphas}
        return SearchSpace(torchml.PolynomialRegression(), grid, cost=3)

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if self._degrees(profile):
            return None
        terms = profile.polynomial_terms(2)
        return f"degree 2 makes {terms:,} terms of the encoded columns, too many for this table"

    def _degrees(self, profile: TableProfile) -> list[int]:
        most = min(profile.rows, self.most_terms, (self.most_products / profile.rows) ** 0.5)
        return [degree for degree in (2, 3, 4) if profile.polynomial_terms(degree) <= most]
