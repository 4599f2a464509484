"""Holds an audit to limits, by each sensitive column and their combinations."""

from collections.abc import Iterator, Mapping
from math import inf
from numbers import Real
from typing import Any

import polars as pl

from fairframe._audit.tables import Tables
from fairframe._errors import FairframeError, require
from fairframe._groups.outcome import YES
from fairframe._groups.sql import query
from fairframe._options import require_count, require_share
from fairframe._verdicts.checks import Evidence, require_comparable

_CONDITIONAL = "conditional_parity_difference"
_OF_SELECTION = ("impact_ratio", "adverse_ratio", "demographic_parity_difference", _CONDITIONAL)


def verdicts(
    tables: Tables,
    limits: Mapping[str, float | None],
    baseline: Tables | None = None,
    min_rows: int = 0,
    significant: bool = False,
) -> list[pl.DataFrame]:
    """The rows of `Evidence.verdicts` for each comparison. A limit of None is skipped."""
    require_count("min_rows", min_rows)
    given = {name: _limit(tables, name, at) for name, at in limits.items() if at is not None}
    if not given and baseline is None:
        raise FairframeError("There is nothing to check. Give a limit or a baseline.")
    if baseline is not None:
        _require_same_decision(tables, baseline)
    held = list(_held(tables.comparisons, given, int(min_rows), bool(significant)))
    found, doubt = [], _ties(tables.comparisons[0])
    for own in tables.comparisons:
        is_own = pl.col("_ff_part").struct["by"] == pl.lit(own.sensitive.names)
        evidence, checks = own.evidence, [rows.filter(is_own) for rows in held]
        if baseline and own.real and (then := _real_evidence(baseline, own.sensitive.names)):
            evidence, fallen = own.real.evidence.since(then, int(min_rows), is_rate=True)
            checks.append(fallen)
        if checks:
            found.append(evidence.verdicts(checks, int(min_rows), doubt))
    if baseline is not None and not any("baseline" in rows["measure"] for rows in found):
        raise FairframeError(
            "A baseline compares real rows, and one of these audits has none, or was saved without "
            "them by these columns. Audit the real rows again."
        )
    if not tables.has_classes:
        return found
    words, spellings = tables.classes["word"], tables.classes["class"].cast(pl.String)
    return [rows.with_columns(pl.col("within").replace(words, spellings)) for rows in found]


def _limit(tables: Tables, name: str, limit: Any) -> float:
    if name == "adverse_ratio":
        require(isinstance(limit, Real) and 1 <= float(limit) < inf, name, limit, "1 or more")
    else:
        require_share(name, limit)
    if name not in _OF_SELECTION and not tables.subject.is_predicted:
        raise FairframeError(f"{name} cannot be checked: audit a label and a prediction= column.")
    if name == _CONDITIONAL and tables.subject.breakdown.strata is None:
        raise FairframeError(f"{name} cannot be checked: audit with a strata= column.")
    return float(limit)


def _held(
    comparisons: list[Tables], limits: Mapping[str, float], min_rows: int, significant: bool
) -> Iterator[pl.DataFrame]:
    """The checks of each kind of limit. One query serves all the comparisons."""
    rates, gaps = pl.concat(own.evidence.rows for own in comparisons), dict(limits)

    def run(call: str, given: dict[str, Any], **more: pl.DataFrame) -> pl.DataFrame:
        sql = f"WITH judged AS (FROM _fair_judged('rates', $min_rows)) FROM {call}"
        return query(sql, given | {"min_rows": min_rows}, rates=rates, **more)

    least, most = gaps.pop("impact_ratio", None), gaps.pop("adverse_ratio", None)
    if least is not None or most is not None:
        call = "_fair_ratio_checks('judged', $least::DOUBLE, $most::DOUBLE, $significant)"
        yield run(call, {"least": least, "most": most, "significant": significant})
    if (most := gaps.pop(_CONDITIONAL, None)) is not None:
        cells = pl.concat(own.cases(own.strata[1]) for own in comparisons)
        strata = query("FROM _fair_strata('cells')", cells=cells)
        yield run("_fair_strata_checks('judged', 'strata', $most)", {"most": most}, strata=strata)
    if gaps:
        call = "_fair_gap_checks('judged', map($names, $limits))"
        yield run(call, {"names": list(gaps), "limits": list(gaps.values())})


def _ties(tables: Tables) -> str | None:
    rule = {"top": tables.subject.select, "cutoff": tables.subject.cutoff}
    if set(rule.values()) == {None}:
        return None
    sql = "SELECT _fair_tied('rates', $top::DOUBLE, $cutoff::DOUBLE)"
    given = {name: None if value is None else float(value) for name, value in rule.items()}
    return query(sql, given, rates=tables.evidence.rows).item()


def _real_evidence(baseline: Tables, names: list[str]) -> Evidence | None:
    """None if an earlier release did not save the real rows by these columns."""
    for own in [baseline.by(names)] if baseline.has_counts else baseline.comparisons:
        if set(own.sensitive.names) == set(names) and own.real:
            return own.real.evidence
    return None


def _require_same_decision(now: Tables, then: Tables) -> None:
    """Against the opposite outcome, a group that got worse would seem to have gained."""

    def meaning(tables: Tables) -> dict[str, Any]:
        subject, kind = tables.subject, "label or prediction"
        if subject.is_scored:
            kind = "score" if subject.risk is None else "risk"
        values = pl.DataFrame({"value": list(map(str, subject.favorable or [YES]))})
        words = query("SELECT _fair_outcome(value) FROM given", given=values).to_series()
        return tables.options | {"kind of decision": kind, "favorable": set(words)}

    tonight, earlier = meaning(now), meaning(then)
    if tonight["label"] == earlier["label"] and tonight["favorable"] != earlier["favorable"]:
        raise FairframeError(
            f"The baseline takes other values of {tonight['label']!r} for favorable than this "
            "audit does. Pass the same favorable=, or save a new baseline."
        )
    require_comparable(tonight, earlier, ["kind of decision", "select", "cutoff"])
