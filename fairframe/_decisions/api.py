"""`thresholds`: fairer decisions from the scores of a model that stays as it is."""

from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._audit.doubts import is_one_sided
from fairframe._decisions.histogram import Histogram
from fairframe._decisions.methods import METHODS, Costs, band_edges
from fairframe._decisions.rule import DecisionRule, chance_of, check_scores
from fairframe._engines.engine import choose_engine
from fairframe._errors import require, warn
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec, as_spelled
from fairframe._options import Bins, Names, require_choice, require_count
from fairframe._tables.base import AnyTable, column_name


def thresholds(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    score: str,
    method: str,
    favorable: Any = None,
    cost_fp: float = Costs.cost_fp,
    cost_fn: float = Costs.cost_fn,
    equalize: str = Costs.equalize,
    seed: int = 0,
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    max_groups: int = default.MAX_GROUPS,
) -> DecisionRule:
    """Fit a rule that turns a model's scores into decisions, group by group.

    Parameters
    ----------
    data
        Rows that the model was not trained on, in any form that `audit` takes.
    sensitive, label, favorable, bins, categorical, unknown, max_groups
        As in `plan`.
    score
        A numeric column in which higher means more likely favorable. Rows with none are left out.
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
    require(score is not None, "score", score, "a column's name")
    table = choose_engine(data, keys=as_spelled(**options)).table
    spec = Spec.of(table, **options)
    score = str(column_name(table, "score", score, numeric=True))
    return fit_rule(table, spec, score, method, costs, seed)


def fit_rule(
    table: AnyTable, spec: Spec, score: str, method: str, costs: Costs, seed: int
) -> DecisionRule:
    edges = band_edges(costs) if method == "reject_option" else np.empty(0)
    histogram = Histogram.take(table, spec, score, edges)
    check_scores(pl.concat([histogram.steps["lowest"], histogram.steps["highest"]]), score, method)
    sizes = histogram.steps.group_by("group", maintain_order=True).agg(pl.sum("n"))
    values = histogram.census.values(sizes["group"])
    chances = METHODS[method](histogram, costs)
    if method != "cost":  # Its costs may well ask for that.
        _warn_if_one_sided(histogram.steps, chances.hstack([sizes["group"]]), method)
    return DecisionRule(
        method=method,
        score=score,
        seed=int(seed),
        decisions=_decisions(histogram.census),
        _groups=spec.groups,
        _values=values,
        _chances=sizes.select("n").hstack(chances),
    )


def _warn_if_one_sided(steps: pl.DataFrame, chances: pl.DataFrame, method: str) -> None:
    selected = (pl.col("n") * chance_of(pl.col("highest"))).sum() / pl.sum("n")
    deserved = pl.sum("p") / (pl.sum("p") + pl.sum("u"))
    share, base_rate = steps.join(chances, "group").select(selected, deserved).row(0)
    if is_one_sided(share, base_rate):
        warn(
            f"method={method!r} gives nearly everyone the same decision: it favors {share:.1%} of "
            f"rows, where {base_rate:.1%} have a favorable label. No more accurate rule meets its "
            "constraint. Merge the smallest groups, or try another method."
        )


def _decisions(census: Census) -> pl.Series:
    """The unfavorable and the favorable decision, as the label spells them if it has just two."""
    if census.outcome.cut or census.cells["outcome"].drop_nulls().n_unique() > 2:
        return pl.Series("prediction", [False, True])
    # Plain values, so that a rule gives the same column after it has been through JSON.
    return pl.Series("prediction", census.usual_labels().to_list())
