"""The subgroups, of up to three conditions on any columns, that are treated worst.

The search is free to be greedy: the test that follows it allows for every subgroup that the
conditions could have made.
"""

from collections.abc import Container
from dataclasses import replace
from math import comb

import polars as pl

from fairframe._audit.beam import conditions_on, search
from fairframe._audit.features import RealRows
from fairframe._errors import FairframeError, require
from fairframe._groups.sql import query
from fairframe._verdicts.breakdown import ALPHA

MOST_SUBGROUPS = 5
_SELECTED, _FAVORABLE = pl.col("selected"), pl.col("favorable")
# For each measure, whether a row did well. Null leaves a row out.
_MEASURES = {
    "selection_rate": _SELECTED,
    "tpr": pl.when(_FAVORABLE).then(_SELECTED),
    "accuracy": _SELECTED == _FAVORABLE,
}
_SCHEMA = {"subgroup": pl.String, "n": pl.Int64} | dict.fromkeys(
    ("rate", "rate_elsewhere", "ratio", "p_adjusted"), pl.Float64
)


def subgroups(
    real: RealRows, measure: str, most: int, without: Container[str] = (), with_groups: bool = True
) -> pl.DataFrame:
    """`without` names features to pass over. A group is a subgroup of sensitive columns alone."""
    require(measure in _MEASURES, "measure", measure, "'selection_rate', 'tpr' or 'accuracy'")
    if measure != "selection_rate" and not real.counts.subject.is_predicted:
        raise FairframeError(f"measure={measure!r} needs an audit with a prediction= column.")
    hit = _MEASURES[measure]
    sample = real.sample.select("weight", hit=hit).with_row_index()
    rows, weights, hits = (c.to_numpy() for c in sample.filter(pl.col("weight") > 0).drop_nulls())
    columns = [*real.sensitive, *(column for column in real.features if column.name not in without)]
    if len(rows) < sample.height:
        columns = [replace(column, codes=column.codes[rows]) for column in columns]
    conditions = [condition for column in columns for condition in conditions_on(column)]
    picks = [[conditions[c] for c in sorted(p)] for p in search(conditions, hits, weights, most)]
    names = real.counts.census.groups.names
    picks = [p for p in picks if with_groups or any(c.column.name not in names for c in p)]
    if not picks:
        return pl.DataFrame(schema=_SCHEMA)

    # The figures come from every row, not only the sample.
    inside = [pl.all_horizontal(c.test() for c in p).alias(str(i)) for i, p in enumerate(picks)]
    weight = pl.col("weight")
    trials = (
        real.rows.group_by(*inside, hit=hit)
        .agg(_ff_n=pl.len(), _ff_w=weight.sum(), _ff_w2=(weight * weight).sum())
        .collect()
        .unpivot(
            index=["hit", "_ff_n", "_ff_w", "_ff_w2"],
            variable_name="_ff_group",
            value_name="measure",
        )
    )
    # A person's rows agree as much within a subgroup as they do within the groups.
    design = real.counts.cells.select(pl.col("_ff_design").list.first().mean()).item() or 1
    found = query(
        "FROM _fair_subgroups('trials', $tests) ORDER BY _ff_group::INT",
        {"tests": float(sum(comb(len(conditions), size) for size in (1, 2, 3)))},
        trials=trials.with_columns(pl.col("_ff_w2") * design, _ff_synthetic=False),
    )
    texts = [" and ".join(map(str, pick)) for pick in picks]
    found = found.with_columns(subgroup=pl.Series(texts)).select(list(_SCHEMA))
    found = found.filter(pl.col("p_adjusted") < ALPHA, pl.col("ratio") < 1)
    return found.sort("ratio", maintain_order=True)
