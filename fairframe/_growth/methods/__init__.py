"""Every `method`, as the steps that it puts into a rebalance. docs/methods.md gives the sources."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._errors import FairframeError, warn
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._groups.targets import Target
from fairframe._growth.block import Block, Draft
from fairframe._growth.methods import ranker, surroundings
from fairframe._growth.methods.generator import Generator
from fairframe._growth.methods.resampling import copy, drop_at_random, in_sql, remedy
from fairframe._growth.methods.smote import dbscan, dbscan_strict, smote
from fairframe._growth.picks import PlannedTable, RowPicks
from fairframe._options import require_choice

Batches = list[pl.DataFrame]


@dataclass(frozen=True)
class Method:
    """The steps run in this order. Any of them may be left out."""

    name: str
    # Revises the plan, from the counts alone.
    sizes: Callable[[pl.DataFrame, Census], pl.DataFrame] | None = None
    # Picks parents, or rows to drop or relabel, with the whole table in view.
    choose: Callable[[PlannedTable], RowPicks] | None = None
    # Makes one block's new rows.
    grow: Callable[[Block, np.random.Generator], Draft] | None = None
    # Judges old and new rows together. Gives the old ones to drop, and the new ones to keep.
    screen: Callable[[PlannedTable, Batches], tuple[RowPicks, Batches]] | None = None

    relabels: bool = False
    # For a method that `target` does not steer: the targets that it takes without a warning.
    own_targets: tuple[str, ...] = ()
    needs_favorable: bool = False  # Whether it ranks or compares rows by a favorable label.
    keeps_ties: bool = True
    # A user's function need not be thread-safe, and may mix the discrete values of several rows.
    is_generator: bool = False
    thins: bool = False  # Whether a random part of a large subgroup will do for a small quota.

    @property
    def is_blockwise(self) -> bool:
        """Whether a plan and `grow` are all it takes. If not, it needs the whole table."""
        return self.choose is None and self.screen is None

    @property
    def invents(self) -> bool:
        """Whether it makes rows that can hold other values than their parents."""
        return self.grow not in (None, copy)

    def require_tunable(self) -> None:
        if not self.relabels and not (self.is_blockwise and self.sizes is None):
            raise FairframeError(
                f"method={self.name!r} cannot be tuned, nor follow tuned targets. Choose from "
                "'dbscan', 'dbscan-strict', 'smote', 'duplicate' and 'massage', or a function."
            )

    def check_target(self, target: Target) -> None:
        name, rule = self.name, target.rule
        if target.is_tuned:
            self.require_tunable()
        elif self.own_targets and rule not in (default.TARGET, *self.own_targets):
            warn(f"method={name!r} sets each subgroup's size by its own rule, and ignores target.")
        elif not self.own_targets and self.grow is None and rule == "equal_size":
            raise FairframeError(
                f'target="equal_size" adds rows, and method={name!r} only drops them. '
                'Try target="overall", or another method.'
            )


_INDEPENDENT = in_sql("_fair_independent")
_by_ranking = partial(Method, own_targets=("overall",), needs_favorable=True)
_up_to_max = partial(Method, own_targets=("max",), needs_favorable=True)
_ALL = [
    Method("dbscan", grow=dbscan, thins=True),
    Method("dbscan-strict", grow=dbscan_strict, keeps_ties=False),
    Method("smote", grow=smote, thins=True),
    Method("borderline", choose=surroundings.borderline, grow=smote),
    Method("adasyn", choose=surroundings.adasyn, grow=smote),
    Method("kmeans", choose=surroundings.sparse_clusters, grow=smote),
    Method("duplicate", grow=copy, thins=True),
    Method("undersample", in_sql("_fair_shrunk"), drop_at_random),
    Method("uniform", _INDEPENDENT, drop_at_random, copy, own_targets=("overall",)),
    _by_ranking("preferential", _INDEPENDENT, ranker.preferential, copy),
    _by_ranking("massage", in_sql("_fair_relabeled"), ranker.massage, relabels=True),
    _up_to_max("fair-smote", in_sql("_fair_largest"), None, ranker.mutate, ranker.situation_test),
    _up_to_max("remedy", remedy, grow=copy),
]
METHODS = {method.name: method for method in _ALL}


def find_method(method: Any, spec: Spec) -> Method:
    """The method of a name, or the one that wraps a user's generator."""
    if callable(method):
        name = getattr(method, "__name__", type(method).__name__)
        return Method(name, grow=Generator.of(method, spec), is_generator=True)
    require_choice("method", method, METHODS)
    return METHODS[method]
