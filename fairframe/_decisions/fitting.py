"""Fits a decision rule from a table's scores."""

import numpy as np
import polars as pl

from fairframe._audit.one_sided import is_one_sided
from fairframe._decisions import probabilities, rates
from fairframe._decisions.histogram import Histogram
from fairframe._decisions.rule import DecisionRule, chance_of, check_scores
from fairframe._errors import warn
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._tables.base import AnyTable

METHODS = {
    "cost": probabilities.cost,
    "parity": rates.parity,
    "equal_opportunity": rates.equal_opportunity,
    "equalized_odds": rates.equalized_odds,
    "reject_option": probabilities.reject_option,
    "calibrated_odds": probabilities.calibrated_odds,
}


def fit_rule(
    table: AnyTable, spec: Spec, score: str, method: str, costs: rates.Costs, seed: int
) -> DecisionRule:
    edges = probabilities.band_edges(costs) if method == "reject_option" else np.empty(0)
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
