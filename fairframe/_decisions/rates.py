"""The least costly thresholds that give every group the same rates (Hardt et al. 2016)."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from fairframe._decisions.histogram import Array, Histogram, StepArrays, divide
from fairframe._errors import require, warn

_FEW_ROWS = 30
_NOTABLE_LOSS = 0.005  # Per row. With equal costs, one point of accuracy.


@dataclass(frozen=True)
class Costs:
    """The costs of false positives and negatives, and the error that `calibrated_odds` evens."""

    cost_fp: float = 1.0
    cost_fn: float = 1.0
    equalize: str = "fnr"

    def __post_init__(self) -> None:
        for option, value in {"cost_fp": self.cost_fp, "cost_fn": self.cost_fn}.items():
            require(
                isinstance(value, Real) and 0 < value < np.inf, option, value, "a number above 0"
            )
        is_error = self.equalize in ("fnr", "fpr", "weighted")
        require(is_error, "equalize", self.equalize, "'fnr', 'fpr' or 'weighted'")

    @property
    def threshold(self) -> float:
        return float(self.cost_fp / (self.cost_fp + self.cost_fn))

    def gain(self, p: Array, u: Array) -> Array:
        """What accepting so many favorable and unfavorable rows saves over rejecting them."""
        return (1 - self.threshold) * p - self.threshold * u


def chances(
    low: Array, high: Array, between: Array, below: Array | float = 0.0, above: Array | float = 1.0
) -> pl.DataFrame:
    """The form of every rule: two thresholds per group, and the chance of favor in each part."""
    below, between, above = np.round(np.broadcast_arrays(below, between, above), 7).clip(0, 1)
    # Where the middle part decides as a neighbour does, one threshold says it all.
    high = np.where(between == above, low, high)
    low = np.where(between == below, high, low)
    return pl.DataFrame(
        {
            "low": low,
            "high": high,
            "chance_below": below,
            "chance_between": np.where(low == high, above, between),
            "chance_above": above,
        }
    )


def parity(histogram: Histogram, costs: Costs) -> pl.DataFrame:
    steps = StepArrays(histogram.steps)
    rate = _best_share(steps.spans(steps.n), costs.gain(steps.p, steps.u))
    return _take_top(steps, steps.n, rate)


def equal_opportunity(histogram: Histogram, costs: Costs) -> pl.DataFrame:
    steps = StepArrays(histogram.steps)
    has_p = steps.totals(steps.p) > 0
    some = StepArrays(steps.table.filter(has_p[steps.group]))
    spans = some.spans(some.p)
    tpr = _best_share(spans, costs.gain(some.p, some.u))
    # A group with no favorable row has no true positive rate. It gets the others' false one.
    fprs = _along(some.spans(some.u), *some.reach(spans, tpr))
    fpr = fprs @ some.totals(some.u) / max(some.u.sum(), 1)
    counts = np.where(has_p[steps.group], steps.p, steps.u)
    return _take_top(steps, counts, np.where(has_p, tpr, min(fpr, 1)))


def equalized_odds(histogram: Histogram, costs: Costs) -> pl.DataFrame:
    from scipy.optimize import minimize_scalar

    steps = StepArrays(histogram.steps)
    n_p, n_u = steps.totals(steps.p), steps.totals(steps.u)
    both = (n_p > 0) & (n_u > 0)
    if not both.any():  # The groups alone give the labels away.
        return _take_top(steps, steps.n, (n_p > 0).astype(float))
    hull = _roc_hulls(steps.table.filter(both[steps.group]))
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

    sizes = hull.totals(hull.n)
    fpr, least = best(sizes > 0)
    if sizes.min() < _FEW_ROWS <= sizes.max():
        free_fpr, free_least = best(sizes >= _FEW_ROWS)
        if least - free_least > _NOTABLE_LOSS * sizes.sum():
            worst = tprs(free_fpr).argmin()
            (name,) = histogram.census.names(pl.Series([hull.numbers[worst]]))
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
    return pl.concat([plain, mixed])[
        np.where(both, len(both) + both.cumsum() - 1, range(len(both)))
    ]


def _take_top(steps: StepArrays, counts: Array, share: Array | float) -> pl.DataFrame:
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


def _roc_hulls(steps: pl.DataFrame) -> StepArrays:
    """Merge steps until each group's ROC curve is concave, which isotonic regression does."""
    from scipy.optimize import isotonic_regression

    steps = steps.filter(pl.col("p") + pl.col("u") > 0)
    labelled = steps["p"] + steps["u"]
    # The offset keeps the groups apart, so that one call serves them all.
    unfavorable = steps["u"] / labelled + 2 * steps["group"]
    blocks = isotonic_regression(unfavorable.to_numpy(), weights=labelled.to_numpy()).blocks
    block = pl.Series("block", np.repeat(blocks[:-1], np.diff(blocks)))
    merged = steps.with_columns(block).group_by("group", "block", maintain_order=True)
    return StepArrays(merged.agg(pl.sum("n", "p", "u"), pl.min("lowest"), pl.max("highest")))
