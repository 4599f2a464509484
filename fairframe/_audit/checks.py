"""Holds an audit to limits, by each sensitive column and their combinations."""

from collections.abc import Iterator, Mapping
from math import inf
from numbers import Real
from typing import Any

import polars as pl

from fairframe._audit.counts import CELL, Counts
from fairframe._audit.tables import Tables
from fairframe._errors import FairframeError, require
from fairframe._groups.outcome import YES
from fairframe._groups.sql import query
from fairframe._options import require_count, require_share
from fairframe._verdicts.checks import Evidence, require_comparable

_CONDITIONAL = "conditional_parity_difference"
_OF_SELECTION = ("impact_ratio", "adverse_ratio", "demographic_parity_difference", _CONDITIONAL)
_JUDGED = "WITH judged AS (FROM _fair_judged('rates', $min_rows))"


def verdicts(
    tables: Tables,
    limits: Mapping[str, float | None],
    baseline: Tables | None = None,
    min_rows: int = 0,
    significant: bool = False,
) -> list[pl.DataFrame]:
    """The rows of `Evidence.verdicts` for each comparison. A limit of None is skipped."""
    require_count("min_rows", min_rows)
    given = {name: limit for name, limit in limits.items() if limit is not None}
    if not given and baseline is None:
        raise FairframeError("There is nothing to check. Give a limit or a baseline.")
    for name, limit in given.items():
        _require_limit(tables, name, limit)
    if baseline is not None:
        _require_same_decision(tables, baseline)
    found, given = [], {name: float(limit) for name, limit in given.items()}
    for names in tables.comparisons:
        evidence = tables.by(names).once(_evidence)
        checks = list(_checks(tables, evidence, given, int(min_rows), bool(significant)))
        then = None if baseline is None else _real_rows(baseline, names)
        if then is not None and (now := _real_rows(tables, names)) is not None:
            evidence, fallen = now.since(then, int(min_rows), is_rate=True)
            checks.append(fallen)
        if checks:
            rows = evidence.verdicts(checks, int(min_rows), _ties(tables, evidence))
            found.append(_with_classes_spelled(rows, tables.counts))
    if baseline is not None and not any("baseline" in rows["measure"] for rows in found):
        raise FairframeError(
            "A baseline compares real rows, and this saved audit has not kept them apart from its "
            "synthetic ones. Audit the table again, by these columns."
        )
    return found


def _require_limit(tables: Tables, name: str, limit: Any) -> None:
    if name == "adverse_ratio":
        require(isinstance(limit, Real) and 1 <= float(limit) < inf, name, limit, "1 or more")
    else:
        require_share(name, limit)
    if name not in _OF_SELECTION and not tables.subject.is_predicted:
        raise FairframeError(
            f"{name} cannot be checked: give the audit a label and a prediction= column."
        )
    if name == _CONDITIONAL and tables.subject.breakdown.strata is None:
        raise FairframeError(f"{name} cannot be checked: audit with a strata= column.")


def _checks(
    tables: Tables,
    evidence: Evidence,
    limits: Mapping[str, float],
    min_rows: int,
    significant: bool,
) -> Iterator[pl.DataFrame]:
    def run(call: str, given: dict[str, Any], **more: pl.DataFrame) -> pl.DataFrame:
        given |= {"min_rows": min_rows}
        return query(f"{_JUDGED} FROM {call}", given, rates=evidence.rows, **more)

    gaps = dict(limits)
    least, most = gaps.pop("impact_ratio", None), gaps.pop("adverse_ratio", None)
    if least is not None or most is not None:
        call = "_fair_ratio_checks('judged', $least::DOUBLE, $most::DOUBLE, $significant)"
        yield run(call, {"least": least, "most": most, "significant": significant})
    if (most := gaps.pop(_CONDITIONAL, None)) is not None:
        strata = query("FROM _fair_strata('cells')", cells=_strata_cells(tables, evidence))
        yield run("_fair_strata_checks('judged', 'strata', $most)", {"most": most}, strata=strata)
    if gaps:
        call = "_fair_gap_checks('judged', map($names, $limits))"
        yield run(call, {"names": list(gaps), "limits": list(gaps.values())})


def _cases(counts: Counts, cells: pl.DataFrame) -> pl.DataFrame:
    """The rows of `_fair_cases`."""
    if counts.has_classes:
        counts.refuse_many_classes()
    columns = [*CELL, *(name for name in ("_ff_cell", "stratum") if name in cells.columns)]
    cells = cells.select(columns).with_columns(_ff_by=pl.lit(counts.census.groups.aliases))
    return query("FROM _fair_cases('cells')", cells=cells)


def _evidence(tables: Tables) -> Evidence:
    if (counts := tables.counts) is None:
        return _from_stored(tables)
    rates = counts.rates_of(counts.clustered(_cases(counts, counts.cells)))
    return Evidence(tables.sensitive, counts.census.values(), rates.with_columns(a="selection"))


def _real_rows(whole: Tables, names: list[str]) -> Evidence | None:
    """None if an earlier release did not save them by these columns."""
    for own in whole.comparisons if whole.counts is None else [names]:
        if set(own) == set(names) and (real := whole.by(own).real):
            return real.once(_evidence)
    return None


def _strata_cells(tables: Tables, evidence: Evidence) -> pl.DataFrame:
    if (counts := tables.by(evidence.groups.names).counts) is None:
        return _stored_strata(tables, evidence)
    cells = _cases(counts, counts.strata[1])
    designs = counts.clustered(_cases(counts, counts.cells)).select(*CELL[:2], "_ff_design")
    return cells.drop("_ff_design").join(designs.unique(CELL[:2]), CELL[:2])


def _ties(tables: Tables, evidence: Evidence) -> str | None:
    rule = {"top": tables.subject.select, "cutoff": tables.subject.cutoff}
    if set(rule.values()) == {None}:
        return None
    sql = "SELECT _fair_tied('rates', $top::DOUBLE, $cutoff::DOUBLE)"
    given = {name: None if value is None else float(value) for name, value in rule.items()}
    return query(sql, given, rates=evidence.rows).item()


def _with_classes_spelled(rows: pl.DataFrame, counts: Counts | None) -> pl.DataFrame:
    if counts is None or not rows["within"].count():
        return rows
    words, values = counts.classes["word"], counts.classes["value"].cast(pl.String)
    return rows.with_columns(pl.col("within").replace(words, values))


def _require_same_decision(now: Tables, then: Tables) -> None:
    """Against the opposite outcome, a group that got worse would seem to have gained."""

    def meaning(tables: Tables) -> dict[str, Any]:
        subject, kind = tables.subject, "label or prediction"
        if subject.is_scored:
            kind = "risk" if subject.is_risk else "score"
        values = pl.DataFrame({"value": list(map(str, subject.outcome.favorable or [YES]))})
        words = query("SELECT DISTINCT _fair_outcome(value) FROM given ORDER BY 1", given=values)
        return tables.options | {"kind of decision": kind, "favorable": words.to_series().to_list()}

    tonight, earlier = meaning(now), meaning(then)
    if tonight["label"] == earlier["label"] and tonight["favorable"] != earlier["favorable"]:
        raise FairframeError(
            f"The baseline takes other values of {tonight['label']!r} for favorable than this "
            "audit does. Pass the same favorable=, or save a new baseline."
        )
    require_comparable(tonight, earlier, ["kind of decision", "select", "cutoff"])


# Releases 0.1 and 0.2 saved no counts. What a check needs of them follows from their tables.


def _from_stored(tables: Tables) -> Evidence:
    keys, groups = tables.apart()
    subject, n = tables.subject, pl.col("n")
    is_named = len(subject.breakdown.reference or ()) == keys.width
    rates = {"selection": "selection_rate", "tpr": "tpr", "fpr": "fpr", "ppv": "ppv"}
    n_undecided = pl.col("n_missing") if subject.prediction is None else 0
    rows = groups.select(
        *("is_unknown", "is_small", "n", "n_missing"),
        _ff_part=pl.struct(by=pl.lit(keys.columns), within=pl.lit(""), undecided=pl.lit("")),
        _ff_group=pl.int_range(pl.len()),
        is_named=pl.col("is_reference") if is_named else pl.lit(None, pl.Boolean),
        n_rows=n + n_undecided,
        n_people=n,
        rows_each=1.0,
        is_tally=(n.sum() < 30 * pl.len()) & (subject.breakdown.roles.weight is not None),
        **{
            share: _shares(groups, rate if rate in groups else "selection_rate")
            for share, rate in rates.items()
        },
    )
    return Evidence(tables.sensitive, keys, rows.with_columns(a="selection"))


def _shares(rows: pl.DataFrame, name: str) -> pl.Series:
    rates = rows.select("n", rate=name, low=f"{name}_low", high=f"{name}_high")
    return query("SELECT _fair_saved_share(rate, low, high, n) FROM rates", rates=rates).to_series()


def _stored_strata(tables: Tables, evidence: Evidence) -> pl.DataFrame:
    """Cells that have the stored rates and sizes, by the groups of `evidence`."""
    if tables.get("strata") is None or tables.subject.breakdown.roles.weight is not None:
        raise FairframeError(
            f"{_CONDITIONAL} cannot be checked: the release that saved this audit left out the "
            "strata's weights, and the strata of a column alone. Audit the table again."
        )
    keys, strata = tables.apart("strata")
    own = keys[:, [tables.sensitive.names.index(name) for name in evidence.groups.names]]
    places = {values: place for place, values in enumerate(evidence.values.iter_rows())}
    group = pl.Series([places[values] for values in own.iter_rows()], dtype=pl.Int64)
    rows = strata.select("stratum", "n", share=_shares(strata, "selection_rate"), _ff_group=group)
    rows = rows.unnest("share").join(evidence.rows.select(*CELL[:3]), "_ff_group")
    return pl.concat(
        rows.select(
            *CELL[:3], "stratum", _ff_n=n, _ff_w=n, _ff_w2=n * pl.col("n") / pl.col("size")
        ).with_columns(selected=selected, _ff_synthetic=False, _ff_design=pl.lit([1.0]))
        for selected, n in [(True, pl.col("hits")), (False, pl.col("n") - pl.col("hits"))]
    )
