"""Cross-validation of a set of targets: rebalance inside each fold, and judge on its real rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._errors import FairframeError
from fairframe._experiments.study import Numbers, Study, lined_up
from fairframe._groups.outcome import is_favorable
from fairframe._growth.driver import grow_frame
from fairframe._growth.traits import Traits
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Flags
from fairframe._options import MODELS

N_FOLDS = 3


@dataclass
class Fold:
    """One training part."""

    study: Study
    rows: pl.DataFrame
    subgroups: Numbers

    def rebalanced(self, shifts: Floats) -> pl.DataFrame:
        """The rows, with each group's imbalance ratio multiplied by `exp(shift)`."""
        job, sizes = self.study.job, np.bincount(self.subgroups, minlength=2 * len(shifts))
        new = grow_frame(job, self._traits, self.rows, self.subgroups, quotas(sizes, shifts))
        return pl.concat([self.rows, new])

    @cached_property
    def _traits(self) -> Traits:
        """HVDM learns from the labels, and so must not see those that are held out."""
        part = self.study.on(self.rows)
        return part.job.with_distance(
            part.job.traits(part.table, part.census), part.table, part.census
        )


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
