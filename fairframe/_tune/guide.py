"""Two small models that say, for any row, how likely the favorable label is, and each group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier

from fairframe._groups.outcome import group_of, is_favorable, subgroup_of
from fairframe._models.encoding import Encoding, Floats, row_keys
from fairframe._models.estimators import Model

Numbers = NDArray[np.int64]

# Trees and their leaves, at the least and the most rows. Saved targets are replayed through these
# models, so a change here moves the rows that they give.
_ROWS = 3_000, 30_000
_FOR_LABEL = {"max_iter": (30, 70), "max_leaf_nodes": (6, 12)}
_FOR_GROUP = {"max_iter": (20, 25), "max_leaf_nodes": (5, 8)}
MOST_GUESSED = 50  # Each group to be guessed costs trees of its own. The smaller ones go as one.
_OTHERS = -1


@dataclass(frozen=True)
class Chances:
    favorable: Floats  # For each row.
    subgroups: sparse.csr_array  # (rows, subgroups)

    def pulled(self, pulls: Floats) -> Floats:
        """Each row's pull: that of every subgroup, by the chance that the row is of it."""
        return self.subgroups @ pulls


@dataclass(frozen=True)
class Guide:
    """It sees the columns that some model sees, so what it works out, that model can learn."""

    encoding: Encoding
    n_groups: int
    of_label: Any
    of_group: Any | None  # None where the groups are in view.
    by_label: (
        bool  # Whether the group is guessed for each label apart, as true positive rates need.
    )

    @classmethod
    def learn(
        cls, rows: pl.DataFrame, subgroups: Numbers, n_groups: int, model: Model, by_label: bool
    ) -> "Guide":
        # In an order of their own, so that every engine learns the same guide from the same rows.
        features = [rows.get_column(name) for name in (*model.numbers, *model.categories)]
        order = np.lexsort((subgroups, row_keys(features)))
        rows, groups = rows[order], group_of(subgroups[order])
        encoding = Encoding.learn(rows, model.numbers, model.categories, most=254)
        codes, favorable = encoding.codes(rows), is_favorable(subgroups[order])
        of_label, of_group = _boosted(codes, favorable, model.is_category, _FOR_LABEL), None
        if model.seen != model.sensitive:
            largest = np.argsort(-np.bincount(groups), kind="stable")[:MOST_GUESSED]
            guessed = np.where(np.isin(groups, largest), groups, _OTHERS)
            inputs = np.column_stack([codes, favorable & by_label])
            of_group = _boosted(inputs, guessed, [*model.is_category, False], _FOR_GROUP)
        return cls(encoding, n_groups, of_label, of_group, by_label)

    def chances(self, rows: pl.DataFrame, groups: Numbers) -> Chances:
        """`groups` is read only where the model sees them too."""
        codes = self.encoding.codes(rows)
        favorable = self.of_label.predict_proba(codes) @ self.of_label.classes_.astype(float)
        guesses, guessed = self._guesses(codes, groups, label=0)
        others = self._guesses(codes, groups, label=1)[0] if self.by_label else guesses
        shares = np.hstack([guesses * (1 - favorable[:, None]), others * favorable[:, None]])
        places = np.hstack([subgroup_of(guessed, 0), subgroup_of(guessed, 1)])
        parts = shares.ravel(), places.ravel(), np.arange(rows.height + 1) * shares.shape[1]
        return Chances(favorable, sparse.csr_array(parts, (rows.height, 2 * self.n_groups)))

    def _guesses(self, codes: Floats, groups: Numbers, label: int) -> tuple[Floats, Numbers]:
        """For each row, if it had this label: the chances of some groups, and those groups."""
        if self.of_group is None:
            return np.ones((len(codes), 1)), groups[:, None]
        is_named = self.of_group.classes_ != _OTHERS
        inputs = np.column_stack([codes, np.full(len(codes), label)])
        guesses = self.of_group.predict_proba(inputs)[:, is_named]
        return guesses, np.broadcast_to(self.of_group.classes_[is_named], guesses.shape)


def _boosted(inputs: Floats, classes: Any, is_category: list[bool], size: dict[str, Any]) -> Any:
    if (classes == classes[0]).all():
        return DummyClassifier().fit(inputs, classes)
    booster = HistGradientBoostingClassifier(
        categorical_features=is_category,
        l2_regularization=20,
        early_stopping=False,
        random_state=0,
        learning_rate=0.2,
        **{name: round(np.interp(len(inputs), _ROWS, ends)) for name, ends in size.items()},
    )
    return booster.fit(inputs, classes)
