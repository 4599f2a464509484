"""Each method of `thresholds`. All are fitted from each group's scores, counted in narrow steps.

The first three give the groups the same rates at the least cost (Hardt et al. 2016). The others
read a score as a probability, and start from the threshold that costs least.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.doubts import is_backwards
from fairframe._errors import FairframeError, listing, require, warn
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._groups.tally import count_cells
from fairframe._tables.base import AnyTable

Array: TypeAlias = NDArray[Any]
RuleName = Literal[
    "cost", "parity", "equal_opportunity", "equalized_odds", "reject_option", "calibrated_odds"
]
Error = Literal["fnr", "fpr", "weighted"]

CHANCES = ("chance_below", "chance_between", "chance_above")
_FEW_ROWS = 30
_NOTABLE_LOSS = 0.005  # Per row. With equal costs, one point of accuracy.
# Half the widths of the bands that `reject_option` tries. Narrow ones lie closest together.
_MARGINS = np.linspace(0, 1, 2001) ** 2


class Steps:
    """`table` has one row per group and step, by group and then from the best scores down.

    Its columns are `group`, `rows`, `n` (their weight, which is 1 on average), `p` and `u` (the
    favorable and unfavorable parts of that), `p_points` and `u_points` (the weighted sums of their
    scores), `lowest` and `highest`. The arrays number the groups from 0, without gaps.
    """

    def __init__(self, table: pl.DataFrame, census: Census) -> None:
        self.table, self.census = table, census
        self.numbers, self.first, self.group = np.unique(
            table["group"].to_numpy(), return_index=True, return_inverse=True
        )
        self.rows, self.n, self.p, self.u, self.lowest, self.highest = (
            column.to_numpy() for column in table["rows", "n", "p", "u", "lowest", "highest"]
        )

    @classmethod
    def count(
        cls, table: AnyTable, spec: Spec, column: str, edges: Array, mirror: float | None
    ) -> "Steps":
        """Of the groups that have a row with both a score and a label.

        No step holds scores both above one of the `edges` and at or below it. If `column` holds a
        risk, the score is `mirror` less that.
        """
        sign, shift = (1, 0.0) if mirror is None else (-1, mirror)
        cuts = (edges.ravel() - shift).round(12).tolist()
        cells = count_cells(table, spec.columns(table), spec.roles.weight, column, cuts, sign=sign)
        cells = cells.drop_nulls("score").filter(pl.col("_ff_w") > 0)
        keys, scale = [*spec.groups.aliases, "label"], pl.sum("_ff_n") / pl.sum("_ff_w")
        census = Census.from_cells(cells.group_by(keys).agg(pl.sum("_ff_n")), spec).checked()
        n, favorable = pl.col("_ff_w"), pl.col("favorable")
        points = pl.col("_ff_score") + shift * n
        steps = (
            cells.with_columns(pl.col("_ff_w", "_ff_score") * scale)
            .join(census.cells.select(*keys, "group", "favorable"), keys, nulls_equal=True)
            .filter(favorable.is_not_null().any().over("group"))
            .group_by("group", step="score")
            .agg(
                lowest=pl.min("_ff_lowest") + shift,
                highest=pl.max("_ff_highest") + shift,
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
        return cls(steps, census)

    def only(self, is_kept: Array) -> "Steps":
        """Those of some of the groups."""
        return Steps(self.table.filter(is_kept[self.group]), self.census)

    def names(self, groups: Any) -> list[str]:
        return self.census.names(pl.Series(self.numbers[groups]))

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


@dataclass(frozen=True)
class Costs:
    """The costs of false positives and negatives, and the error that `calibrated_odds` evens."""

    cost_fp: float = 1.0
    cost_fn: float = 1.0
    equalize: Error = "fnr"

    def __post_init__(self) -> None:
        for option, value in {"cost_fp": self.cost_fp, "cost_fn": self.cost_fn}.items():
            is_cost = isinstance(value, Real) and 0 < value < np.inf
            require(is_cost, option, value, "a number above 0")
        is_error = self.equalize in get_args(Error)
        require(is_error, "equalize", self.equalize, "'fnr', 'fpr' or 'weighted'")

    @property
    def threshold(self) -> float:
        return float(self.cost_fp / (self.cost_fp + self.cost_fn))

    def gain(self, p: Array, u: Array) -> Array:
        """What accepting so many favorable and unfavorable rows saves over rejecting them."""
        return (1 - self.threshold) * p - self.threshold * u


def chances(
    low: Array, high: Array | None = None, between: Any = 1.0, below: Any = 0.0, above: Any = 1.0
) -> pl.DataFrame:
    """The form of every rule: a threshold or two per group, and the chance of favor by each."""
    high = low if high is None else high
    below, between, above = np.round(np.broadcast_arrays(below, between, above, low)[:3], 7).clip(
        0, 1
    )
    # Where the middle part decides as a neighbour does, one threshold says it all.
    high = np.where(between == above, low, high)
    low = np.where(between == below, high, low)
    columns = low, high, below, np.where(low == high, above, between), above
    return pl.DataFrame(dict(zip(("low", "high", *CHANCES), columns, strict=True)))


def parity(steps: Steps, costs: Costs) -> pl.DataFrame:
    rate = _best_share(steps.spans(steps.n), costs.gain(steps.p, steps.u))
    return _take_top(steps, steps.n, rate)


def equal_opportunity(steps: Steps, costs: Costs) -> pl.DataFrame:
    has_p = steps.totals(steps.p) > 0
    some = steps.only(has_p)
    spans = some.spans(some.p)
    tpr = _best_share(spans, costs.gain(some.p, some.u))
    # A group with no favorable row has no true positive rate. It gets the others' false one.
    fprs = _along(some.spans(some.u), *some.reach(spans, tpr))
    fpr = fprs @ some.totals(some.u) / (some.u.sum() or 1)
    counts = np.where(has_p[steps.group], steps.p, steps.u)
    return _take_top(steps, counts, np.where(has_p, tpr, min(fpr, 1)))


def equalized_odds(steps: Steps, costs: Costs) -> pl.DataFrame:
    from scipy.optimize import minimize_scalar

    n_p, n_u = steps.totals(steps.p), steps.totals(steps.u)
    both = (n_p > 0) & (n_u > 0)
    if not both.any():  # The groups alone give the labels away.
        return _take_top(steps, steps.n, (n_p > 0).astype(float))
    hull = _roc_hulls(steps.only(both))
    false, true = hull.spans(hull.u), hull.spans(hull.p)

    def tprs(fpr: float) -> Array:
        return _along(true, *hull.reach(false, fpr))

    def best(among: Array) -> tuple[float, float]:
        """The false positive rate that serves best when some groups must share it, and its loss."""

        def loss(fpr: float) -> float:  # Convex, since the lowest of concave curves is concave.
            return -float(costs.gain(n_p.sum() * tprs(fpr)[among].min(), n_u.sum() * fpr))

        found = minimize_scalar(loss, bounds=(0, 1), method="bounded", options={"xatol": 1e-12})
        fpr = min(0.0, 1.0, found.x, key=loss)  # The search never tries its ends.
        return fpr, loss(fpr)

    sizes = hull.totals(hull.rows)
    fpr, least = best(sizes > 0)
    if sizes.min() < _FEW_ROWS <= sizes.max():
        free_fpr, free_least = best(sizes >= _FEW_ROWS)
        if least - free_least > _NOTABLE_LOSS * sizes.sum():
            worst = tprs(free_fpr).argmin()
            (name,) = hull.names([worst])
            warn(
                f"{name!r}, a group of {sizes[worst]} rows, is ranked so poorly that it holds "
                "every group down. Merge it with another group for a more accurate rule."
            )
    reached = tprs(fpr)
    tpr = reached.min()
    # A group that could do better is pulled down by a lottery that favors at the rate `fpr`.
    drawn = divide(reached - tpr, reached - fpr).clip(0, 1)
    at, part = hull.reach(false, fpr)
    below, between, above = (drawn * fpr + (1 - drawn) * chance for chance in (0, part, 1))
    mixed = chances(*hull.bounds(at), between, below, above)
    # A group with one label has one of the two rates, and a threshold gives it that.
    plain = _take_top(steps, steps.p + steps.u, np.where(n_p > 0, tpr, fpr))
    places = np.where(both, len(both) + both.cumsum() - 1, range(len(both)))
    return pl.concat([plain, mixed])[places]


def _take_top(steps: Steps, counts: Array, share: Array | float) -> pl.DataFrame:
    """Favor a share of each group's `counts`, best first. Only the last step needs a lottery."""
    at, part = steps.reach(steps.spans(counts), share)
    return chances(*steps.bounds(at), part)


def _along(spans: tuple[Array, Array], at: Array, part: Array) -> Array:
    start, end = spans
    return start[at] + part * (end[at] - start[at])


def _best_share(spans: tuple[Array, Array], gain: Array) -> float:
    """The share at which the gain of all groups together is highest.

    Each step's gain accrues evenly over its span, or at once if that is empty. So the sum is
    piecewise linear, and one sweep over its corners finds the top.
    """
    start, end = spans
    corners, place = np.unique(np.concatenate(spans), return_inverse=True)
    slope = divide(gain, end - start)
    slopes = np.bincount(place, np.concatenate([slope, -slope])).cumsum()
    jumps = np.bincount(place[: len(gain)], gain * (end == start), len(corners))
    total = np.append(0, np.cumsum(slopes[:-1] * np.diff(corners) + jumps[:-1]))
    return float(corners[total.round(6).argmax()])


def _roc_hulls(steps: Steps) -> Steps:
    """Merge steps until each group's ROC curve is concave, which isotonic regression does."""
    from scipy.optimize import isotonic_regression

    rows = steps.table.filter(steps.p + steps.u > 0)
    labelled = rows["p"] + rows["u"]
    # The offset keeps the groups apart, so that one call serves them all.
    unfavorable = rows["u"] / labelled + 2 * rows["group"]
    blocks = isotonic_regression(unfavorable.to_numpy(), weights=labelled.to_numpy()).blocks
    block = pl.Series("block", np.repeat(blocks[:-1], np.diff(blocks)))
    merged = rows.with_columns(block).group_by("group", "block", maintain_order=True)
    sums = pl.sum("rows", "n", "p", "u"), pl.min("lowest"), pl.max("highest")
    return Steps(merged.agg(sums), steps.census)


def band_edges(costs: Costs) -> Array:
    """Two rows: the lower and the upper ends of the bands."""
    return (costs.threshold + np.stack([-_MARGINS, _MARGINS])).round(12)


def cost(steps: Steps, costs: Costs) -> pl.DataFrame:
    return chances(np.full(len(steps.first), costs.threshold))


def reject_option(steps: Steps, costs: Costs) -> pl.DataFrame:
    """Kamiran et al. 2012, with the narrowest band that brings the two sides' rates closest."""
    lower, upper = band_edges(costs)
    selected = steps.totals(steps.n * (steps.lowest > lower[0]))
    behind = selected / steps.totals(steps.n) < selected.sum() / steps.n.sum()

    def rates(side: Array, thresholds: Array) -> Array:
        counts = steps.n * side[steps.group]
        passed = np.searchsorted(thresholds, steps.lowest)  # How many each step is above.
        rejected = np.bincount(passed, counts, len(thresholds) + 1).cumsum()[:-1]
        return 1 - rejected / counts.sum()

    best = 0
    if behind.any():
        best = int(np.abs(rates(~behind, upper) - rates(behind, lower[::-1])[::-1]).argmin())
    return chances(np.where(behind, lower[best], upper[best]))


def calibrated_odds(steps: Steps, costs: Costs) -> pl.DataFrame:
    """Pleiss et al. 2017: some rows get their group's base rate in place of their score."""
    p, u = steps.totals(steps.p), steps.totals(steps.u)
    p_points, u_points = (steps.totals(steps.table[f"{y}_points"].to_numpy()) for y in "pu")
    base_rate = p / (p + u)
    fp_weight, fn_weight, rows = {
        "fnr": (0, 1, p),
        "fpr": (1, 0, u),
        "weighted": (costs.threshold, 1 - costs.threshold, p + u),
    }[costs.equalize]
    error = divide(fp_weight * u_points + fn_weight * (p - p_points), rows)
    blind_error = divide((fp_weight + fn_weight) * base_rate * u, rows)
    lacking = np.where(rows > 0, error.max() - error, 0)
    withheld = divide(lacking, blind_error - error).clip(0, 1)
    short = lacking - withheld * (blind_error - error) > 1e-9
    if names := steps.names(short):
        (worst,) = steps.names([error.argmax()])
        raise FairframeError(
            f"calibrated_odds cannot be met: even with no scores, {listing(names, most=5)} would "
            f"have a lower error than {worst!r}. Try fewer groups, another value of equalize, "
            'or method="equalized_odds".'
        )
    threshold = np.full(len(p), costs.threshold)
    below = withheld * (base_rate > threshold)
    above = below + 1 - withheld
    return chances(threshold, threshold, above, below, above).with_columns(base_rate=base_rate)


_RULES = cost, parity, equal_opportunity, equalized_odds, reject_option, calibrated_odds
METHODS = {rule.__name__: rule for rule in _RULES}
