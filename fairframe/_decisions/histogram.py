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

    Its columns are `group`, `step`, `rows`, `n` (their weight, which is 1 on average), `p` and `u`
    (the favorable and unfavorable parts of that), `p_points` and `u_points` (the weighted sums of
    their scores), `lowest` and `highest`. Only the groups that have a row with both a score and a
    label are there.
    """

    census: Census
    steps: pl.DataFrame

    @classmethod
    def take(
        cls, table: AnyTable, spec: Spec, column: str, edges: Array, mirror: float | None = None
    ) -> "Histogram":
        """Count a table. No step holds scores both above one of the `edges` and at or below it.

        If `column` holds a risk, the score is `mirror` less that.
        """
        cuts = (edges if mirror is None else mirror - edges).ravel().tolist()
        cells = count_cells(table, spec.columns(table), spec.roles.weight, column, cuts)
        cells = cells.drop_nulls("score").filter(pl.col("_ff_w") > 0)
        if mirror is not None:
            cells = cells.with_columns(
                score=mirror - pl.col("score"),
                _ff_lowest=mirror - pl.col("_ff_highest"),
                _ff_highest=mirror - pl.col("_ff_lowest"),
                _ff_score=mirror * pl.col("_ff_w") - pl.col("_ff_score"),
            )
        cells = cells.with_columns(
            pl.col("_ff_w", "_ff_score") * (pl.sum("_ff_n") / pl.sum("_ff_w"))
        )
        keys = [*spec.groups.aliases, "label"]
        census = Census.from_cells(cells.group_by(keys).agg(pl.sum("_ff_n")), spec).checked()
        n, favorable, points = pl.col("_ff_w"), pl.col("favorable"), pl.col("_ff_score")
        steps = (
            cells.join(census.cells.select(*keys, "group", "favorable"), keys, nulls_equal=True)
            .filter(favorable.is_not_null().any().over("group"))
            .group_by("group", step="score")
            .agg(
                lowest=pl.min("_ff_lowest"),
                highest=pl.max("_ff_highest"),
                rows=pl.sum("_ff_n"),
                n=n.sum(),
                p=(n * favorable).sum(),
                u=(n * ~favorable).sum(),
                p_points=(points * favorable).sum(),
                u_points=(points * ~favorable).sum(),
            )
            .sort("group", "step", descending=[False, True])
        )
        _refuse_backwards(steps, column, is_risk=mirror is not None)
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
        running = np.append(0, np.cumsum(counts))
        before = running[self.first]
        total = (np.append(before[1:], running[-1]) - before)[self.group]
        start, end = running[:-1] - before[self.group], running[1:] - before[self.group]
        return divide(start, total), divide(end, total)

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


def _refuse_backwards(steps: pl.DataFrame, column: str, is_risk: bool) -> None:
    """Refuse a column that ranks the wrong way round, by more than chance could."""
    pooled = steps.group_by("step").agg(pl.col("p", "u").sum().cast(pl.Float64)).sort("step")
    p, u = pooled["p"].to_numpy(), pooled["u"].to_numpy()
    auc = p @ (u.cumsum() - u / 2) / (p.sum() * u.sum())
    if is_backwards(auc, p.sum(), u.sum()):
        given, side, other = ("risk", "higher", "score") if is_risk else ("score", "lower", "risk")
        raise FairframeError(
            f"{given}={column!r} is {side} for favorable rows (its AUC is {auc:.2f}). "
            f"Give it as {other}= instead, or check favorable."
        )
