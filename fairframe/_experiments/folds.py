"""Cross-validation of a set of targets: rebalance inside each fold, and judge on its real rows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.roles import Roles
from fairframe._errors import FairframeError
from fairframe._experiments.study import Numbers, Study, lined_up
from fairframe._groups.outcome import is_favorable
from fairframe._growth.block import Block
from fairframe._growth.cutting import Cut
from fairframe._growth.driver import grow
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Flags
from fairframe._options import FLAG, MODELS

N_FOLDS = 3


@dataclass
class Fold:
    """One training part. Its blocks are kept, and so are their neighbours and clusters."""

    study: Study
    rows: pl.DataFrame
    subgroups: Numbers
    blocks: dict[int, list[Block]] = field(default_factory=dict)

    def rebalanced(self, shifts: Floats) -> pl.DataFrame:
        """The rows, with each group's imbalance ratio multiplied by `exp(shift)`."""
        job, sizes = self.study.job, np.bincount(self.subgroups, minlength=2 * len(shifts))
        orders = []
        for subgroup, quota in enumerate(quotas(sizes, shifts).tolist()):
            if quota:
                cut = Cut(int(sizes[subgroup]), quota, job.block_rows)
                blocks = self._blocks(subgroup, cut)
                orders += [(b, n) for b in blocks if (n := cut.quota_of(b.number))]
        return pl.concat([self.rows, *(rows.drop(FLAG) for rows, _ in grow(job, orders))])

    @cached_property
    def _roles(self) -> Roles:
        """HVDM learns from the labels, and so must not see those that are held out."""
        part = self.study.on(self.rows)
        return part.job.with_distance(part.roles, part.table, part.census)

    def _blocks(self, subgroup: int, cut: Cut) -> list[Block]:
        if subgroup not in self.blocks:
            ends = [cut.end_of(number) for number in range(cut.n_blocks - 1)]
            parts = np.split(np.flatnonzero(self.subgroups == subgroup), ends)
            self.blocks[subgroup] = [
                Block(subgroup, number, self.rows[part], part, self._roles)
                for number, part in enumerate(parts)
            ]
        return self.blocks[subgroup]


class Folds:
    """A study's rows, each held out of one fold."""

    def __init__(self, study: Study, sample: int | None) -> None:
        self.study = study
        self.rows, self.subgroups = study.people(sample)
        if np.bincount(is_favorable(self.subgroups), minlength=2).min() < N_FOLDS:
            raise FairframeError(
                f"Cross-validation needs at least {N_FOLDS} favorable and {N_FOLDS} unfavorable "
                "rows. Use more rows or a larger sample, or call rebalance instead."
            )
        order = lined_up(self.subgroups, study.job.seed)
        order = order[
            np.argsort(is_favorable(self.subgroups[order]), kind="stable")
        ]  # Both labels in each.
        homes = np.argsort(order) % N_FOLDS
        self._held_out = [np.flatnonzero(homes == fold) for fold in range(N_FOLDS)]
        self._folds = [
            Fold(study, self.rows[kept], self.subgroups[kept])
            for kept in (np.flatnonzero(homes != fold) for fold in range(N_FOLDS))
        ]

    def judge(self, shifts: Floats) -> tuple[Floats, Flags]:
        """Each row's score and decision, from the model that saw neither it nor its offspring."""
        scores, selected = np.empty(self.rows.height), np.empty(self.rows.height, dtype=bool)
        for fold, held_out in zip(self._folds, self._held_out, strict=True):
            fitted, rows = self.study.fit(fold.rebalanced(shifts)), self.rows[held_out]
            scores[held_out] = fitted.score(rows)
            is_ours = self.study.model.feed in MODELS  # A user's may have a threshold of its own.
            selected[held_out] = scores[held_out] > 0.5 if is_ours else fitted.predict(rows)
        return scores, selected


def quotas(sizes: Numbers, shifts: Floats) -> Numbers:
    """Rows to add, by subgroup: favorable ones for a shift above 0, unfavorable ones below."""
    growth = np.expm1(np.column_stack([-shifts, shifts]).ravel().clip(min=0))
    return np.where(sizes >= 2, np.ceil(sizes * growth), 0).astype(np.int64)
