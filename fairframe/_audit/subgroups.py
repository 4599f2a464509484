"""The subgroups, of up to three conditions on any columns, that are treated worst.

The search is free to be greedy: the test that follows it allows for every subgroup that the
conditions could have made.
"""

from collections.abc import Iterator
from math import comb, log, sqrt
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.measures import Measures
from fairframe._audit.people import People
from fairframe._audit.subject import ALPHA
from fairframe._audit.words import printable
from fairframe._errors import FairframeError, require
from fairframe._groups.sql import query

_Floats: TypeAlias = NDArray[np.float32]
_Condition: TypeAlias = tuple[str, pl.Expr]

_LEAST_ROWS = 30
_MOST_VALUES = 50  # Of one category, the commonest.
_MOST_CONDITIONS = 160  # In the search for pairs and triples, those that matter most alone.
_BEAM = 64  # The pairs that are tried with a third condition.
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


def subgroups(people: People, measures: Measures, measure: str, most: int) -> pl.DataFrame:
    require(measure in _MEASURES, "measure", measure, "'selection_rate', 'tpr' or 'accuracy'")
    if measure != "selection_rate" and measures.subject.prediction is None:
        raise FairframeError(f"measure={measure!r} needs an audit with a prediction= column.")
    hit = _MEASURES[measure]
    sample = people.sample.with_columns(hit=hit).filter(pl.col("weight") > 0).drop_nulls("hit")
    conditions = [*_sensitive_conditions(measures), *_feature_conditions(people, sample)]
    tests = [test.fill_null(False) for _, test in conditions]
    members = sample.select(test.alias(str(i)) for i, test in enumerate(tests))
    picks = list(_search(members, sample["hit"].to_numpy(), sample["weight"].to_numpy(), most))
    if not picks:
        return pl.DataFrame(schema=_SCHEMA)

    # The figures come from every row, not only the sample.
    inside = [pl.all_horizontal(tests[c] for c in p).alias(str(i)) for i, p in enumerate(picks)]
    weight = pl.col("weight")
    trials = (
        people.rows.group_by(*inside, hit=hit)
        .agg(_ff_n=pl.len(), _ff_w=weight.sum(), _ff_w2=(weight * weight).sum())
        .collect()
        .unpivot(
            index=["hit", "_ff_n", "_ff_w", "_ff_w2"],
            variable_name="_ff_group",
            value_name="measure",
        )
    )
    found = query(
        "FROM _fair_subgroups('trials', $tests) ORDER BY _ff_group::INT",
        {"tests": float(sum(comb(len(conditions), size) for size in (1, 2, 3)))},
        trials=trials.with_columns(_ff_synthetic=False),
    )
    texts = [" and ".join(conditions[c][0] for c in sorted(pick)) for pick in picks]
    found = found.with_columns(subgroup=pl.Series(texts)).select(list(_SCHEMA))
    found = found.filter(pl.col("p_adjusted") < ALPHA, pl.col("ratio") < 1)
    return found.sort("ratio", maintain_order=True)


def _sensitive_conditions(measures: Measures) -> Iterator[_Condition]:
    """By group number, so that spellings and bands are those of the audit."""
    groups = measures.groups
    values = measures.census.values(groups["group"])
    for name, column in zip(measures.subject.grouping.sensitive, values, strict=True):
        sizes = groups.select("group", "n", value=column).group_by("value", maintain_order=True)
        common = sizes.agg("group", pl.sum("n")).sort("n", descending=True, maintain_order=True)
        for value, members, _ in common.head(_MOST_VALUES).rows():
            yield _equals(name, value), pl.col("_ff_group").is_in(members)


def _feature_conditions(people: People, sample: pl.DataFrame) -> Iterator[_Condition]:
    """These follow from the features alone. Ones that followed the outcome would bias the test."""
    for alias, name in people.names.items():
        column = pl.col(alias).fill_nan(None) if sample[alias].dtype.is_float() else pl.col(alias)
        values = sample.select(column).to_series()
        known = values.drop_nulls().sort()
        if values.null_count() >= _LEAST_ROWS:
            yield _equals(name, None), column.is_null()
        if alias in people.numbers and known.n_unique() > 2:
            for cut in _singles(_cuts(known)):
                shown = cut.cast(pl.String).item() if cut.dtype.is_float() else cut.item()
                yield printable(f"{name} <= {shown}"), column <= pl.lit(cut).first()
                yield printable(f"{name} > {shown}"), column > pl.lit(cut).first()
        else:
            counts = known.rle().struct.unnest().filter(pl.col("len") >= _LEAST_ROWS)
            common = counts.sort("len", descending=True, maintain_order=True)["value"]
            for value in _singles(common.head(_MOST_VALUES)):
                yield _equals(name, value.item()), column == pl.lit(value).first()


def _cuts(known: pl.Series) -> pl.Series:
    """The deciles of sorted values, each with some value above it."""
    tenths = known.gather([len(known) * tenth // 10 for tenth in range(1, 10)])
    below_top = known.filter(known < known[-1:])[-1:]
    cuts = tenths.zip_with(tenths < known[-1:], below_top).unique().sort()
    if known.dtype.is_float() and known.n_unique() > len(known) / 10:
        rounded = cuts.round_sig_figs(4)  # Easier to read, and nobody's own value.
        return rounded if rounded.n_unique() == len(cuts) else cuts
    return cuts


def _singles(values: pl.Series) -> Iterator[pl.Series]:
    """One value at a time, as a Series: a Python value would lose nanoseconds and the dtype."""
    return (values[i : i + 1] for i in range(len(values)))


def _equals(name: str, value: object) -> str:
    if value is None:
        return printable(f"{name} is missing")
    return printable(f"{name} = {value}")


def _search(
    members: pl.DataFrame, hits: NDArray[np.bool_], weights: NDArray[np.float64], most: int
) -> Iterator[tuple[int, ...]]:
    """Subgroups as conditions' numbers. Each does worse than the ones before it can explain."""
    if len(hits) < 2 * _LEAST_ROWS:
        return
    weights = weights / weights.mean()
    # A condition must earn its place with more than the best of them gains by luck.
    toll = 4 * log(members.width + 1)
    parts = np.zeros(len(hits), dtype=np.intp)  # Rows that the picks so far cannot tell apart.
    for _ in range(most):
        expected = (np.bincount(parts, weights * hits) / np.bincount(parts, weights))[parts]
        shortfall = (weights * (expected - hits)).astype(np.float32)
        variance = (weights**2 * expected * (1 - expected)).astype(np.float32)
        alone = [abs(shortfall @ c.to_numpy()) / sqrt(c.sum() + 1) for c in members]
        kept = np.argsort(-np.round(alone, 3), kind="stable")[:_MOST_CONDITIONS].tolist()
        tried = np.array([members.to_series(c).to_numpy() for c in kept])
        pick = _worst(tried, shortfall, variance, toll)
        if not pick:
            return
        yield tuple(kept[c] for c in pick)
        parts = np.unique(2 * parts + tried[list(pick)].all(axis=0), return_inverse=True)[1]


def _worst(
    members: NDArray[np.bool_], shortfall: _Floats, variance: _Floats, toll: float
) -> tuple[int, ...]:
    """The subgroup whose shortfall has the highest squared z-score, less its conditions' toll.

    `members` is (conditions, rows). One matrix product sums the rows of a whole beam of subgroups,
    each with every further condition.
    """
    best: tuple[int, ...] = ()
    best_score, beam, columns = 0.0, [best], members.astype(np.float32).T
    for size in (1, 2, 3):
        parents = np.array([members[list(pick)].all(axis=0) for pick in beam])
        missed, spread = ((parents * term) @ columns for term in (shortfall, variance))
        scores = np.maximum(missed, 0) ** 2 / (spread + 1e-3) - toll * (size - 0.5)
        grown: dict[tuple[int, ...], float] = {}
        for place in np.argsort(-scores.round(2), axis=None, kind="stable").tolist():
            parent, condition = divmod(place, len(members))
            n = np.count_nonzero(parents[parent] & members[condition])
            if _LEAST_ROWS <= n < np.count_nonzero(parents[parent]):
                grown.setdefault(tuple(sorted((*beam[parent], condition))), scores.flat[place])
            if size > 1 and len(grown) == _BEAM:
                break
        if not grown:
            break
        beam = list(grown)
        if grown[beam[0]] > best_score:
            best, best_score = beam[0], grown[beam[0]]
    return best
