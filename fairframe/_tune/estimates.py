"""What the decisions of a trial come to, in an audit's own measures."""

from typing import NamedTuple

import polars as pl
from sklearn.metrics import roc_auc_score

from fairframe._audit.measures import lowest_ratios
from fairframe._models.encoding import Floats
from fairframe._tune.goals import GOALS
from fairframe._tune.study import Cases
from fairframe._tune.trial import Trial

# The measures of all rows together, and what an audit calls each in a group.
_OVERALL = {"accuracy": "accuracy", "precision": "ppv", "selection_rate": "selection_rate"}
MEASURES = (*GOALS, "accuracy", "auc", "precision", "selection_rate")


class Interval(NamedTuple):
    low: float | None = None
    high: float | None = None


def values(trial: Trial) -> dict[str, float | None]:
    found = trial.audit.summary.row(0, named=True)
    found["auc"] = auc(trial.folds.cases, trial.judged.scores)
    return {name: found[GOALS.get(name, name)] for name in MEASURES}


def auc(cases: Cases, scores: Floats | None) -> float | None:
    has_both = cases.favorable.any() and not cases.favorable.all()
    return (
        float(roc_auc_score(cases.favorable, scores)) if has_both and scores is not None else None
    )


def intervals(trial: Trial) -> dict[str, Interval]:
    """The audit's 95% intervals. That of a fairness measure is the worst-off group's."""
    found, cases = dict.fromkeys(MEASURES, Interval()), trial.folds.cases
    if (worst := lowest_ratios(trial.audit.groups)).height:
        found["impact_ratio"] = Interval(*worst["impact_ratio_low", "impact_ratio_high"].row(0))
    checks = trial.audit.checks(
        None, equal_opportunity_difference=1, equalized_odds_difference=1
    ).drop_nulls("value")
    for name, measure in GOALS.items():
        if (widest := checks.filter(measure=measure).bottom_k(1, by="value")).height:
            low, high = widest["low", "high"].row(0)  # Of the lowest rate less the highest.
            found[name] = Interval(max(0, -high), -low)
    together = trial.folds.study.audit(cases, trial.judged.selected, groups=0 * cases.groups).groups
    for name, rate in _OVERALL.items():
        found[name] = Interval(*together[f"{rate}_low", f"{rate}_high"].row(0))
    return found


def side_by_side(**sides: Trial) -> pl.DataFrame:
    """One row per measure, with three columns for each side."""
    columns: dict[str, list[float | None]] = {}
    for side, trial in sides.items():
        lows, highs = zip(*intervals(trial).values(), strict=True)
        columns[side] = list(values(trial).values())
        columns |= {f"{side}_low": list(lows), f"{side}_high": list(highs)}
    numbers = pl.DataFrame(columns, dict.fromkeys(columns, pl.Float64))
    return numbers.insert_column(0, pl.Series("measure", MEASURES))
