"""`thresholds`: fairer decisions from the scores of a model that stays as it is."""

from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._audit.doubts import is_one_sided
from fairframe._decisions.methods import METHODS, Costs, Error, RuleName, Steps, band_edges
from fairframe._decisions.rule import NEED_PROBABILITIES, DecisionRule, chance_of, check_scores
from fairframe._engines.engine import open_any
from fairframe._errors import FairframeError, warn
from fairframe._groups.spec import Spec, as_spelled
from fairframe._options import Bins, Names, require_choice, require_count
from fairframe._tables.base import AnyTable, column_name
from fairframe._types import Data


def thresholds(
    data: Data,
    sensitive: Names,
    label: str,
    *,
    method: RuleName,
    score: str | None = None,
    risk: str | None = None,
    favorable: Any = None,
    cost_fp: float = Costs.cost_fp,
    cost_fn: float = Costs.cost_fn,
    equalize: Error = Costs.equalize,
    seed: int = 0,
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    weight: str | None = None,
    max_groups: int = default.MAX_GROUPS,
) -> DecisionRule:
    """Fit a rule that turns a model's scores into decisions, group by group.

    Parameters
    ----------
    data
        Rows that the model was not trained on, in any form that `audit` takes.
    sensitive, label, favorable, bins, categorical, unknown, weight, max_groups
        As in `plan`.
    score
        A numeric column in which higher means more likely favorable. Rows with none are left out.
    risk
        Or one in which higher is worse.
    method
        ``"parity"``, ``"equal_opportunity"`` or ``"equalized_odds"``, for scores on any scale;
        ``"cost"``, ``"reject_option"`` or ``"calibrated_odds"``, for probabilities.
    cost_fp, cost_fn
        The cost of favoring a row that is unfavorable, and that of the opposite mistake.
    equalize
        The error that ``"calibrated_odds"`` makes equal: ``"fnr"``, ``"fpr"`` or ``"weighted"``.
    seed
        Fixes the lottery, for the rules that need one.

    Examples
    --------
    >>> import polars as pl
    >>> loans = pl.DataFrame(
    ...     {"sex": list("FFMM"), "repaid": ["no", "yes", "no", "yes"], "points": [1, 3, 5, 9]}
    ... )
    >>> rule = thresholds(loans, "sex", "repaid", score="points", method="parity")
    >>> rule.groups.select("sex", "high").rows()
    [('F', 2.0), ('M', 7.0)]
    >>> rule.apply(pl.DataFrame({"sex": ["F", "M"], "points": [4, 4]}))["prediction"].to_list()
    ['yes', 'no']
    """
    options = dict(locals())
    require_choice("method", method, METHODS)
    costs = Costs(cost_fp, cost_fn, equalize)
    require_count("seed", seed)
    if (score is None) == (risk is None):
        raise FairframeError("Name the column to decide by with score= or risk=, and not both.")
    table = open_any(data, keys=as_spelled(**options))
    spec = Spec.of(table, **options)
    kind = "risk" if score is None else "score"
    name = column_name(table, kind, options[kind], numeric=True)
    return fit_rule(table, spec, str(name), method, costs, seed, is_risk=score is None)


def fit_rule(
    table: AnyTable,
    spec: Spec,
    column: str,
    method: str,
    costs: Costs,
    seed: int,
    is_risk: bool = False,
) -> DecisionRule:
    """A risk is fitted as a score: one less it if it is a probability, and else its negative."""
    mirror = float(method in NEED_PROBABILITIES) if is_risk else None
    edges = band_edges(costs) if method == "reject_option" else np.empty(0)
    steps = Steps.count(table, spec, column, edges, mirror)
    extremes = pl.Series([steps.lowest.min(), steps.highest.max()])
    check_scores(extremes if mirror is None else mirror - extremes, column, method)
    chances = pl.DataFrame({"n": steps.totals(steps.rows)}).hstack(METHODS[method](steps, costs))
    if method != "cost":  # Its costs may well ask for that.
        _warn_if_one_sided(steps, chances, method)
    # Plain values, so that a rule gives the same column after it has been through JSON.
    census, decisions = steps.census, [False, True]
    if not census.outcome.cut and census.cells["outcome"].drop_nulls().n_unique() <= 2:
        decisions = census.usual_labels().to_list()
    return DecisionRule(
        method=method,
        score=column,
        seed=int(seed),
        decisions=pl.Series("prediction", decisions),
        _groups=spec.groups,
        _values=census.values(pl.Series(steps.numbers)),
        _chances=chances if mirror is None else _as_risks(chances, mirror),
    )


def _as_risks(chances: pl.DataFrame, mirror: float) -> pl.DataFrame:
    """The same rule in terms of the risk itself, so that it is applied and saved as any other."""

    def mirrored(name: str) -> pl.Series:
        risks = mirror - chances[name].to_numpy()
        risks = risks.round(12) if mirror else risks  # Or 1 - 0.7 would not be 0.3.
        # A score on a threshold does not pass it, so a risk on one must count as above it.
        return pl.Series(np.where(np.isinf(risks), risks, np.nextafter(risks, -np.inf)))

    return chances.with_columns(
        pl.col("^base_rate$").neg() + mirror,
        low=mirrored("high"),
        high=mirrored("low"),
        chance_below="chance_above",
        chance_above="chance_below",
    )


def _warn_if_one_sided(steps: Steps, chances: pl.DataFrame, method: str) -> None:
    selected = chances[steps.group].select(chance_of(pl.lit(steps.table["highest"]))).to_series()
    share = np.average(selected.to_numpy(), weights=steps.n)
    base_rate = steps.p.sum() / (steps.p.sum() + steps.u.sum())
    if is_one_sided(share, base_rate):
        warn(
            f"method={method!r} gives nearly everyone the same decision: it favors {share:.1%} of "
            f"rows, where {base_rate:.1%} have a favorable label. No more accurate rule meets its "
            "constraint. Merge the smallest groups, or try another method."
        )
