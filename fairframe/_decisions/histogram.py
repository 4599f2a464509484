"""Each group's scores, counted in narrow steps. Every rule is fitted from these counts alone."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.doubts import is_backwards
from fairframe._errors import FairframeError
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._groups.tally import count_cells
from fairframe._tables.base import AnyTable

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Histogram:
    """`steps` has one row per group and step, by group and then from the best scores down.

    Its columns are `group`, `step`, `n` (rows), `p` and `u` (the favorable and unfavorable ones),
    `p_points` and `u_points` (the sums of their scores), `lowest` and `highest`. Only the groups
    that have a row with both a score and a label are there.
    """

    census: Census
    steps: pl.DataFrame

    @classmethod
    def take(cls, table: AnyTable, spec: Spec, score: str, edges: Array) -> "Histogram":
        """Count a table. No step holds scores both above one of the `edges` and at or below it."""
        cells = count_cells(table, spec.columns(table), score=score, edges=edges.ravel().tolist())
        cells, keys = cells.drop_nulls("score"), [*spec.groups.aliases, "label"]
        census = Census.from_cells(cells.group_by(keys).agg(pl.sum("_ff_n")), spec).checked()
        n, favorable, points = pl.col("_ff_n"), pl.col("favorable"), pl.col("_ff_score")
        steps = (
            cells.join(census.cells.select(*keys, "group", "favorable"), keys, nulls_equal=True)
            .filter(favorable.is_not_null().any().over("group"))
            .group_by("group", step="score")
            .agg(
                lowest=pl.min("_ff_lowest"),
                highest=pl.max("_ff_highest"),
                n=n.sum(),
                p=(n * favorable).sum(),
                u=(n * ~favorable).sum(),
                p_points=(points * favorable).sum(),
                u_points=(points * ~favorable).sum(),
            )
            .sort("group", "step", descending=[False, True])
        )
        _refuse_backwards(steps, score)
        return cls(census, steps)


class StepArrays:
    """A histogram's steps as arrays. Here the groups are numbered from 0, without gaps."""

    def __init__(self, steps: pl.DataFrame) -> None:
        self.table = steps
        self.numbers, self.first, self.group = np.unique(
            steps["group"].to_numpy(), return_index=True, return_inverse=True
        )
        self.n, self.p, self.u = (steps[name].to_numpy() for name in "npu")
        self.lowest, self.highest = steps["lowest"].to_numpy(), steps["highest"].to_numpy()

    def totals(self, values: Array) -> Array:
        """The sum of each group's steps."""
        return np.add.reduceat(values, self.first)

    def spans(self, counts: Array) -> tuple[Array, Array]:
        """The share of its group's `counts` that lies above each step, and down to its end."""
        above = np.cumsum(counts) - counts
        above = above - above[self.first][self.group]
        total = np.maximum(self.totals(counts), 1)[self.group]
        return above / total, (above + counts) / total

    def reach(self, spans: tuple[Array, Array], share: Array | float) -> tuple[Array, Array]:
        """The step at which each group has taken a share of its counts, and how much of it."""
        start, end = spans
        share = np.broadcast_to(share, self.first.shape)
        at = self.first + self.totals((end < share[self.group]).astype(np.int64))
        return at, divide(share - start[at], end[at] - start[at])

    def bounds(self, at: Array) -> tuple[Array, Array]:
        """The thresholds below and above some steps, half way to their neighbours."""
        between = self.lowest[:-1] / 2 + self.highest[1:] / 2
        # Half way between two adjacent floats may round up to the higher one.
        between = np.where(between < self.lowest[:-1], between, self.highest[1:])
        same = self.group[:-1] == self.group[1:]
        below = np.append(np.where(same, between, -np.inf), -np.inf)
        above = np.append(np.inf, np.where(same, between, np.inf))
        return below[at], above[at]


def divide(top: Array, bottom: Array) -> Array:
    """The quotient, or 0 where `bottom` is not above 0."""
    return np.divide(top, bottom, out=np.zeros(len(bottom)), where=bottom > 0)


def _refuse_backwards(steps: pl.DataFrame, score: str) -> None:
    """A risk score ranks the wrong way round, by more than chance could."""
    pooled = steps.group_by("step").agg(pl.col("p", "u").sum().cast(pl.Float64)).sort("step")
    p, u = pooled["p"].to_numpy(), pooled["u"].to_numpy()
    auc = p @ (u.cumsum() - u / 2) / (p.sum() * u.sum())
    if is_backwards(auc, p.sum(), u.sum()):
        raise FairframeError(
            f"score={score!r} is lower for favorable rows (its AUC is {auc:.2f}), and higher must "
            "mean more favorable. Turn it round, as in 1 - probability, or check favorable."
        )
