"""The rules that read a score as a probability, and start from the threshold that costs least."""

import numpy as np
import polars as pl

from fairframe._decisions.histogram import Array, Histogram, StepArrays, divide
from fairframe._decisions.rates import Costs, chances
from fairframe._errors import FairframeError, listing

# Half the widths of the bands that `reject_option` tries. Narrow ones lie closest together.
_MARGINS = np.linspace(0, 1, 2001) ** 2


def band_edges(costs: Costs) -> Array:
    """Two rows: the lower and the upper ends of the bands."""
    return (costs.threshold + np.stack([-_MARGINS, _MARGINS])).round(12)


def cost(histogram: Histogram, costs: Costs) -> pl.DataFrame:
    return _one_threshold(np.full(histogram.steps["group"].n_unique(), costs.threshold))


def reject_option(histogram: Histogram, costs: Costs) -> pl.DataFrame:
    """Kamiran et al. 2012, with the narrowest band that brings the two sides' rates closest."""
    steps = StepArrays(histogram.steps)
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
    return _one_threshold(np.where(behind, lower[best], upper[best]))


def calibrated_odds(histogram: Histogram, costs: Costs) -> pl.DataFrame:
    """Pleiss et al. 2017: some rows get their group's base rate in place of their score."""
    steps = StepArrays(histogram.steps)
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
    if names := histogram.census.names(pl.Series(steps.numbers[short])):
        (worst,) = histogram.census.names(pl.Series([steps.numbers[error.argmax()]]))
        raise FairframeError(
            f"calibrated_odds cannot be met: even with no scores, {listing(names, most=5)} would "
            f"have a lower error than {worst!r}. Try fewer groups, another value of equalize, "
            'or method="equalized_odds".'
        )
    threshold = np.full(len(p), costs.threshold)
    below = withheld * (base_rate > threshold)
    above = below + 1 - withheld
    return chances(threshold, threshold, above, below, above).with_columns(base_rate=base_rate)


def _one_threshold(thresholds: Array) -> pl.DataFrame:
    return chances(thresholds, thresholds, np.ones(len(thresholds)))
