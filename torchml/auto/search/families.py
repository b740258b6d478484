"""The model families. To add one, subclass ``Family`` here and register it.

The command line's help lists them, so models are named as ``torchml.Ridge``, which loads on use.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

import torchml
from torchml.auto.effort import BEST, QUICK, STANDARD
from torchml.auto.search import boosters
from torchml.auto.search.family import ComparisonRole, Family, Grid, PenaltyPath, SearchSpace
from torchml.core.errors import InputError, read_choices

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile
    from torchml.core.devices import DeviceLike
    from torchml.preprocess.compose.table_encoder import TableEncoder

FAMILIES: dict[str, Family] = {}  # simplest first, since a tie goes to the earlier

_TOL = 1e-6  # far finer than any difference that cross-validation can tell
_LOGISTIC_TOL = 1e-3  # whose steps cost much more
# Unless it is asked for, a logistic model with this many coefficients gets only a few cheap steps.
_MANY_COEFFICIENTS, _FEW_STEPS = 400, 60
_MOST_COLUMNS_FOR_PRECISION = 70
_COMPARISON_TOL = 1e-4

F = TypeVar("F", bound=type[Family])


def register(kind: F) -> F:
    """Offer a family under its name, in Python and on the command line."""
    FAMILIES[kind.name] = kind()
    return kind


def named_families(names: Iterable[str]) -> dict[str, Family]:
    """The families of ``names``, which may hold "all"."""
    chosen = read_choices("model", names, (*FAMILIES, "all"))
    return {name: FAMILIES[name] for name in (FAMILIES if "all" in chosen else chosen)}


def default_families(level: int, needs_positive: bool = False) -> list[Family]:
    """The families of an effort. Poisson joins for a metric that ``needs_positive`` predictions."""
    return [
        own
        for own in FAMILIES.values()
        if (own.default_from is not None and own.default_from <= level)
        or (needs_positive and isinstance(own, _Poisson))
    ]


def check_names(option: str, names: Any) -> None:
    """Refuse anything but names, such as a dict whose values would go unread."""
    if isinstance(names, Mapping) or not isinstance(names, Iterable | None):
        raise InputError(
            f"{option} takes a list of names, not a {type(names).__name__}. To try parameters of "
            "your own, use GridSearchCV."
        )


def comparable_families() -> dict[str, tuple[Family, ComparisonRole]]:
    """The families on which encodings are compared, in the order of the results."""
    roles = [(family, family.comparison) for family in FAMILIES.values() if family.comparison]
    return {pair[0].name: pair for pair in sorted(roles, key=lambda pair: pair[1].order)}


def _steps(first: float, last: float, count: int) -> list[float]:
    """Values in even ratios, to three digits."""
    return [float(f"{value:.3g}") for value in np.geomspace(first, last, count)]


def _model(stem: str, profile: TableProfile, **params: Any) -> Any:
    """The classifier or the regressor whose name starts with ``stem``."""
    return getattr(torchml, stem + ("Classifier" if profile.class_count else "Regressor"))(**params)


def _rewards_precision(profile: TableProfile) -> bool:
    """Whether networks and generated features earn their time, as they did in the arena.

    They gained little on wide tables, and on two classes, whose labels are mostly noise.
    """
    return profile.class_count != 2 and profile.column_count <= _MOST_COLUMNS_FOR_PRECISION


class _Baseline(Family):
    """Predicts the mean or the shares of the classes, by a tree that may not split."""

    name, splits_columns = "baseline", True

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return SearchSpace(_model("DecisionTree", profile, min_samples_leaf=1.0), cost=0.1)

    def encoder(self, profile: TableProfile, takes_sparse: bool) -> TableEncoder:
        return profile.cheapest


BASELINE = _Baseline()  # is in every search, and so is not registered


class _LinearFamily(Family):
    """Least squares for a number, and logistic regression with the same penalty for classes."""

    default_from, can_share_rows = STANDARD, True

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
    name, comparison = "linear", ComparisonRole(order=0, cost=2)

    def search_space(self, profile: TableProfile) -> SearchSpace:
        if profile.class_count:
            return self._logistic(profile, {"C": [np.inf]})
        return SearchSpace(torchml.LinearRegression(), cost=0.5)

    def comparison_space(self, profile: TableProfile, native: list[int]) -> SearchSpace:
        strengths = profile.mean_weight * np.geomspace(profile.least_rows, 0.1, 13)
        if profile.class_count:
            model = torchml.LogisticRegression(tol=_COMPARISON_TOL)
            return SearchSpace(model, {"C": list(1 / strengths)})
        if profile.needs_positive:
            alphas = profile.mean_target * strengths / profile.total_weight
            model = torchml.PoissonRegressor(tol=_COMPARISON_TOL)
            return SearchSpace(model, {"alpha": list(alphas)})
        return SearchSpace(torchml.Ridge(tol=_COMPARISON_TOL), {"alpha": list(strengths)})


class _SparseFamily(_LinearFamily):
    """Has an L1 penalty, whose grid starts where it keeps every feature out."""

    def _sparse_logistic(self, profile: TableProfile, l1_ratio: float) -> SearchSpace:
        top, total = profile.max_alpha, profile.total_weight
        grid = {"C": _steps(1.5 / top / total, 1e5 / top / total, 13), "l1_ratio": [l1_ratio]}
        return self._logistic(profile, grid, PenaltyPath("C", start=3, stride=1))

    def warm_up(self, device: DeviceLike, classify: bool) -> None:
        if not classify:
            torchml.Lasso(device=device).fit([[0], [1]], [0, 1])


@register
class _Lasso(_SparseFamily):
    name = "lasso"

    def search_space(self, profile: TableProfile) -> SearchSpace:
        if profile.class_count:
            return self._sparse_logistic(profile, l1_ratio=1.0)
        alphas = _steps(profile.max_alpha, profile.max_alpha / 2e5, 36)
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
            grid = {"C": _steps(4**-3 / total, 4**11 / total, 15)}
            return self._logistic(profile, grid, PenaltyPath("C", start=6, stride=1))
        grid, path = {"alpha": _steps(1e3 * total, 1e-9 * total, 37)}, PenaltyPath("alpha", 8, 12)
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
        grid = {"alpha": _steps(top + 1, (top + 1) / 2e5, 24), "l1_ratio": ratios}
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


@register
class _Poisson(Family):
    name, takes_classes, can_share_rows = "poisson", False, True

    def search_space(self, profile: TableProfile) -> SearchSpace:
        mean = profile.mean_target or 1  # the loss curves as much as the target is large
        grid, path = {"alpha": _steps(100 * mean, 1e-8 * mean, 15)}, PenaltyPath("alpha", 3, 3)
        return SearchSpace(torchml.PoissonRegressor(tol=_TOL), grid, cost=2, path=path)

    def predicts_positive(self, profile: TableProfile) -> bool:
        return True

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if (least := profile.task.target.values.min()) < 0:
            return f"counts cannot be negative, and the target goes down to {least:g}"
        if profile.task.link.log_shift is not None:
            return "it takes a logarithm of its own, so it does not go with a log target"
        return None


@register
class _Ordinal(Family):
    name, most_columns = "ordinal", 1000

    def search_space(self, profile: TableProfile) -> SearchSpace:
        model = torchml.OrdinalRegression(profile.class_order, tol=_TOL)
        grid, path = {"alpha": _steps(100, 1e-7, 10)}, PenaltyPath("alpha", start=3, stride=3)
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
        alphas = _steps(10 * profile.total_weight, 1e-6 * profile.total_weight, 12)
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


@register
class _Neighbors(Family):
    most_rows = 200_000  # since every held-out row is compared with every training row
    name, comparison = "knn", ComparisonRole(order=2, cost=1, most_rows=most_rows)
    averages_targets = stores_rows = True

    def search_space(self, profile: TableProfile) -> SearchSpace:
        grid = self._grid(profile, (100, 50, 30, 20, 15, 10, 7, 5, 3, 1))
        return SearchSpace(_model("KNeighbors", profile), grid, cost=2.5 + profile.rows / 20_000)

    def comparison_space(self, profile: TableProfile, native: list[int]) -> SearchSpace:
        grid = self._grid(profile, (1, 3, 5, 10, 20, 35, 50, 100, 200))
        return SearchSpace(_model("KNeighbors", profile), grid)

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if profile.rows <= self.most_rows:
            return None
        return f"there are {profile.rows:,} training rows, and the limit is {self.most_rows:,}"

    def _grid(self, profile: TableProfile, counts: Sequence[int]) -> Grid:
        possible = [count for count in counts if count <= profile.least_rows]
        return {"n_neighbors": possible, "weights": ["uniform", "distance"]}


class _TreeFamily(Family):
    splits_columns = averages_targets = True
    stem: ClassVar[str]

    def _trees(self, profile: TableProfile, **params: Any) -> Any:
        native, seed = profile.native_columns, profile.seed
        return _model(self.stem, profile, categorical_features=native, random_state=seed, **params)


@register
class _Tree(_TreeFamily):
    name, stem = "tree", "DecisionTree"

    def search_space(self, profile: TableProfile) -> SearchSpace:
        leaves = sorted({max(1, round(profile.rows**power)) for power in (0, 0.25, 0.4, 0.55)})
        grid: Grid = {"max_depth": [2, 4, 7, None], "min_samples_leaf": leaves[::-1]}
        return SearchSpace(self._trees(profile), grid, cost=2)


@register
class _Forest(_TreeFamily):
    name, stem, default_from = "forest", "RandomForest", STANDARD
    first_trees, trees = 16, 64  # a few show whether more are worth their time
    # With more rows than this, or with many classes, leaves are larger so that the file is not.
    usual_rows, usual_classes = 10_000, 4

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return self._extra_trees(profile, self.first_trees)

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        # Random cuts add more to a blend with boosters than the usual forest does.
        extra, leaf = self._extra_trees(profile, self.trees), self._leaf(profile)
        grid: Grid = {"max_features": ["sqrt", 0.5], "min_samples_leaf": [5 * leaf, leaf]}
        usual = SearchSpace(self._trees(profile, n_estimators=100), grid, cost=24)
        return [
            self.search_space(profile),
            replace(extra, level=STANDARD, is_follow_up=True),
            replace(usual, level=BEST if profile.is_frugal else STANDARD, is_follow_up=True),
            *self.with_embeddings(extra, profile),
        ]

    def _extra_trees(self, profile: TableProfile, trees: int) -> SearchSpace:
        share = 0.5 if profile.class_count else 0.7
        grid: Grid = {
            "n_estimators": [trees],
            "extra_trees": [True],
            "max_features": [round(share * min(1, 7 / profile.column_count**0.5), 2)],
            "min_samples_leaf": [2 * self._leaf(profile)],
        }
        return SearchSpace(self._trees(profile, bootstrap=False), grid, cost=trees / 12)

    def _leaf(self, profile: TableProfile) -> int:
        size = profile.rows * max(1, profile.class_count / self.usual_classes)
        return max(1, int(size / self.usual_rows))


@register
class _Boosting(_TreeFamily):
    name, stem, comparison = "boosting", "GradientBoosting", ComparisonRole(order=1, cost=5)
    default_from = QUICK
    goes_first = can_share_rows = True
    averages_targets = False
    # A shared table with this many training rows gets one run, of about so many rows times rounds.
    long_table, row_rounds = 250_000, 4e8
    rows_to_generate = 2500  # with fewer, a generated feature is seldom sure enough to be kept

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return self.portfolio(profile)[0]

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        model = self._trees(profile, **self._loss(profile))
        if profile.shares:
            return [self._for_shares(model, profile.shares.train_rows)]
        model.set_params(**boosters.SHARED)
        spaces = []
        for booster in boosters.portfolio(profile.seed, profile.class_count):
            params = booster.params(profile.rows, profile.class_count)
            grid = {name: [value] for name, value in params.items()}
            spaces.append(SearchSpace(model, grid, booster.cost, booster.level, stops_early=True))
        generating = self.with_generated(spaces[0], profile)
        if _rewards_precision(profile) and profile.rows >= self.rows_to_generate:
            generating = replace(generating, level=STANDARD)
        return [*spaces, *self.with_embeddings(spaces[0], profile), generating]

    def comparison_space(self, profile: TableProfile, native: list[int]) -> SearchSpace:
        # Best leaf first, since a tree needs a long branch to pick out levels one by one.
        model = _model(
            self.stem,
            profile,
            max_depth=None,
            l2_regularization=10 * profile.mean_weight,
            early_stopping=False,
            categorical_features=native,
            random_state=profile.encoder.random_state,
            **self._loss(profile),
        )
        # Wide one-hot rows need the large, quick trees.
        rounds = [3, 6, 12, 25, 50, 75, 100, 150, 200]
        grids: list[Grid] = [
            {"max_leaf_nodes": [leaves], "learning_rate": [rate], "n_estimators": rounds[:count]}
            for leaves, rate, count in ((4, 0.2, 9), (32, 0.15, 9), (128, 0.3, 7))
        ]
        return SearchSpace(model, grids)

    def predicts_positive(self, profile: TableProfile) -> bool:
        return True

    def _loss(self, profile: TableProfile) -> dict[str, str]:
        return {"loss": "poisson"} if profile.needs_positive else {}

    def _for_shares(self, model: Any, rows: int) -> SearchSpace:
        """Fixed lengths, of which the longest scores the rest: shared rows cannot stop early."""
        is_long, longest = rows >= self.long_table, min(400, max(100, self.row_rounds / rows))
        rounds = [round(longest * share) for share in (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)]
        grid: Grid = {"max_depth": [7] if is_long else [4, 7], "n_estimators": rounds}
        model.set_params(learning_rate=0.2 if is_long else 0.1, subsample=0.8)
        return SearchSpace(model, grid, cost=3 + longest / 100)


@register
class _Network(Family):
    name, most_columns = "mlp", 3000
    least_rows = 50

    def search_space(self, profile: TableProfile) -> SearchSpace:
        usual = min(1, 200 / profile.rows)
        grid = {"alpha": _steps(10 * usual, usual / 10, 3)}
        return SearchSpace(_model("MLP", profile, random_state=profile.seed), grid, cost=8)

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if profile.rows >= self.least_rows:
            return None
        return f"a network needs {self.least_rows} training rows, and there are {profile.rows}"


@register
class _TabularNet(Family):
    name, default_from, splits_columns = "net", STANDARD, True
    least_rows = 100
    usual_rows = 500, 30_000  # between which it earns its time on a CPU

    def search_space(self, profile: TableProfile) -> SearchSpace:
        return self._network(profile, (96, 96, 96), members=2, epochs=30)

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        large = self._network(profile, (128, 128, 128), members=4, epochs=60)
        return [self.search_space(profile), replace(large, level=BEST, is_follow_up=True)]

    def is_worth_trying(self, profile: TableProfile) -> bool:
        least, most = self.usual_rows
        is_quick = profile.rows <= most or profile.is_on_gpu
        is_open = not (profile.shares or profile.needs_positive)
        return is_open and is_quick and profile.rows >= least and _rewards_precision(profile)

    def _network(
        self, profile: TableProfile, layers: tuple[int, ...], members: int, epochs: int
    ) -> SearchSpace:
        native, seed = profile.native_columns, profile.seed
        model = _model("TabularNet", profile, categorical_features=native, random_state=seed)
        model.set_params(n_iter_no_change=2 + epochs // 15)
        grid: Grid = {"hidden_layer_sizes": [layers], "n_members": [members], "max_iter": [epochs]}
        return SearchSpace(model, grid, cost=members * epochs * layers[0] / 200, stops_early=True)

    def encoder(self, profile: TableProfile, takes_sparse: bool) -> TableEncoder:
        return profile.dense_ordinal

    def why_unsuitable(self, profile: TableProfile) -> str | None:
        if profile.rows >= self.least_rows:
            return None
        return f"a network needs {self.least_rows} training rows, and there are {profile.rows}"
