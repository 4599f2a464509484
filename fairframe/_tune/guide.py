"""The guide: small models that guess any row's label and group. And the fair rule on its guesses.

Saved targets of version 2 are replayed through these models, so a change here moves their rows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from fairframe._columns.amounts import Flags, Floats, Numbers
from fairframe._models.encoding import Encoding, row_keys
from fairframe._models.threads import one_thread
from fairframe._tune.membership import Cases, cell_matrix

# Trees and their leaves, at the least and the most rows. They are few, since a guide that learns
# the noise would pass it on to the model.
_ROWS = 3_000, 30_000
_FOR_LABEL = (30, 70), (6, 12)
_FOR_GROUP = (20, 25), (5, 8)
_BOOSTING = {"l2_regularization": 20, "early_stopping": False}
_LEARNING_RATE = 0.2
_STRIDE = 2  # At the most rows, half of those trees, with twice the step, guide just as well.
_MOST_GUESSED = 50  # Each group to be guessed costs trees of its own. The smaller ones go as one.
_OTHERS = -1
THRESHOLDS = 0.02, 0.98  # Nearer to 0 or 1, it takes hundreds of new rows to outvote a real one.
_OUTVOTING = np.exp(1.2)  # New rows take the odds of their label so far past the threshold's.
CHANCES = 0.0001, 0.9999  # Within these, log-odds are finite, and no row's weight vanishes.
_MOST_WEIGHT = 100  # A model learns a heavier row by heart, and nothing about those like it.
_FOLLOWED = 0.8  # A model follows about this share of what weights ask of it.
_BARRIER = 0.1  # The share of a lead under weights that is counted in log-odds.


class Features(NamedTuple):
    """The columns that a model reads. The guide reads the same, so the model can learn from it."""

    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    has_groups: bool  # Whether every sensitive column is among them,
    has_probabilities: bool = True  # and every column of probabilities.

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.numbers, *self.categories


class Guesses(NamedTuple):
    favorable: Floats  # Each row's chance of the favorable label.
    cells: sparse.csr_array  # (rows, cells): its chance of being in each.


@dataclass(frozen=True)
class Guide:
    encoding: Encoding
    n_groups: int
    of_label: Any
    of_group: Any | None  # None where the groups are in view.
    of_classes: list[Any]  # One for each column of probabilities, unless those are in view.
    by_label: bool  # Whether groups are guessed for each label apart, as true positive rates need.

    @classmethod
    def learn(
        cls, cases: Cases, features: Features, n_groups: int, by_label: bool, stride: int = _STRIDE
    ) -> "Guide":
        # In an order of their own, so that every engine learns the same guide from the same rows.
        keys = row_keys([cases.rows.get_column(name) for name in features.columns])
        cases = cases[np.lexsort((cases.subgroups, keys))]
        encoding = Encoding.learn(cases.rows, features.numbers, features.categories, most=254)
        codes = encoding.codes(cases.rows)
        weights = None if cases.weights is None else cases.shares * len(cases)

        def boosted(inputs: Floats, truth: Any, size: tuple[tuple[int, int], ...]) -> Any:
            is_number = truth.dtype.kind == "f"
            if not is_number and (truth == truth[0]).all():
                return DummyClassifier().fit(inputs, truth)
            n_trees, n_leaves, step = (
                np.interp(len(cases), _ROWS, e) for e in (*size, (1, stride))
            )
            booster = HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
            model = booster(learning_rate=_LEARNING_RATE * step, random_state=0, **_BOOSTING)
            model.set_params(max_iter=round(n_trees / step), max_leaf_nodes=round(n_leaves))
            model.set_params(categorical_features=np.flatnonzero(encoding.is_category))
            with one_thread():
                return model.fit(inputs, truth, sample_weight=weights)

        of_label = boosted(codes, cases.favorable, _FOR_LABEL)
        inputs = np.column_stack([codes, cases.favorable & by_label])
        of_group, of_classes = None, []
        if not features.has_groups:
            largest = np.argsort(-np.bincount(cases.groups), kind="stable")[:_MOST_GUESSED]
            guessed = np.where(np.isin(cases.groups, largest), cases.groups, _OTHERS)
            of_group = boosted(inputs, guessed, _FOR_GROUP)
        if not features.has_probabilities:
            of_classes = [boosted(inputs, own, _FOR_GROUP) for own in cases.probabilities.T[:-1]]
        return cls(encoding, n_groups, of_label, of_group, of_classes, by_label)

    def guess(self, cases: Cases) -> Guesses:
        """The cases' groups are read only where the model sees them too, and their labels never."""
        codes = self.encoding.codes(cases.rows)
        with one_thread():
            favorable = self.of_label.predict_proba(codes) @ self.of_label.classes_.astype(float)
            if_not, groups = self._given_label(codes, cases, 0)
            if_so = self._given_label(codes, cases, 1)[0] if self.by_label else if_not
        chance = favorable[:, None, None]
        shares = np.stack([if_not * (1 - chance), if_so * chance], axis=-1)
        return Guesses(favorable, cell_matrix(shares, groups, self.n_groups))

    def _given_label(self, codes: Floats, cases: Cases, label: int) -> tuple[Floats, Numbers]:
        """Each row's chances by group and class, if it had this label. And those groups."""
        inputs = np.column_stack([codes, np.full(len(codes), label)])
        of_groups, groups = np.ones((len(codes), 1)), cases.groups[:, None]
        if self.of_group is not None:
            is_named = self.of_group.classes_ != _OTHERS
            of_groups = self.of_group.predict_proba(inputs)[:, is_named]
            groups = np.broadcast_to(self.of_group.classes_[is_named], of_groups.shape)
        of_classes = cases.probabilities
        if self.of_classes:
            named = [model.predict(inputs) for model in self.of_classes]
            of_classes = np.column_stack([*named, 1 - sum(named)])
        return of_groups[:, :, None] * of_classes[:, None, :], groups


@dataclass(frozen=True, eq=False)
class Rule:
    """It accepts whoever's chance of a favorable label, plus their pull, passes the threshold.

    A row's pull is that of every cell, by the chance that the row is in it. A table makes a model
    follow the rule through new rows, through new labels or through weights.
    """

    pulls: Floats  # By cell.
    threshold: float

    def draws(self, guesses: Guesses) -> Numbers:
        """How many new rows each row is the parent of. Below 0, they are unfavorable ones."""
        chance, threshold = guesses.favorable, self.threshold
        is_accepted = chance + guesses.cells @ self.pulls > threshold
        # For the label that the rule gives: its chance, and the odds that it has to reach.
        own = np.where(is_accepted, chance, 1 - chance)
        odds = np.where(is_accepted, threshold / (1 - threshold), (1 - threshold) / threshold)
        needed = np.ceil(_OUTVOTING * odds * (1 - own) - own).astype(np.int64)
        return needed * (is_accepted.astype(np.int64) - (chance > threshold))

    def weights(self, guesses: Guesses, favorable: Flags) -> Floats:
        """They shift a row's log-odds, so that the chance at which it is accepted is the threshold.

        Among rows that look alike they average 1, so no kind of person gains or loses weight.
        """
        chances = expit(logit(CHANCES[1]) * np.linspace(-1, 1, 400))  # Enough to interpolate.
        pulls = guesses.cells @ self.pulls / _FOLLOWED
        accepted_at = np.interp(-pulls, weights_lead(chances, self.threshold), logit(chances))
        chance = guesses.favorable.clip(*CHANCES)
        wanted = expit(logit(chance) + logit(self.threshold) - accepted_at)
        weights = np.where(favorable, wanted / chance, (1 - wanted) / (1 - chance))
        return weights.clip(CHANCES[0], _MOST_WEIGHT)


def weights_lead(chances: Floats, threshold: float) -> Floats:
    """How far chances lie above the threshold, when it is weights that have to take them across.

    Weights can teach nothing where one label is absent, so the way gets steep near 0 and 1.
    """
    in_log_odds = threshold * (1 - threshold) * (logit(chances.clip(*CHANCES)) - logit(threshold))
    return (1 - _BARRIER) * (chances - threshold) + _BARRIER * in_log_odds
