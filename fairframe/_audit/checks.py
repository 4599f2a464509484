"""Holds an audit to limits, by each sensitive column and their combinations."""

from collections.abc import Mapping
from math import inf
from numbers import Real
from typing import Any

import polars as pl

from fairframe._audit.tables import Tables
from fairframe._errors import FairframeError, require
from fairframe._groups.outcome import YES
from fairframe._groups.sql import query
from fairframe._options import require_share
from fairframe._verdicts.checks import Judge, named, require_comparable

_CONDITIONAL = "conditional_parity_difference"
_OF_SELECTION = ("impact_ratio", "adverse_ratio", "demographic_parity_difference", _CONDITIONAL)
_RATIOS = "FROM _fair_ratio_checks('judged', 'limits')"
_IN_STRATA = "FROM _fair_strata_checks('judged', 'limits', 'cells')"
_GAPS = "FROM _fair_gap_checks('judged', 'limits')"  # For every limit that is not listed below.
_QUERIES = {"impact_ratio": _RATIOS, "adverse_ratio": _RATIOS, _CONDITIONAL: _IN_STRATA}


def verdicts(
    tables: Tables,
    limits: Mapping[str, float | None],
    baseline: Tables | None = None,
    min_rows: int = 0,
    significant: bool = False,
) -> list[pl.DataFrame]:
    """The `named` verdicts of each comparison, and then the baseline's. None skips a limit."""
    given = {name: _limit(tables, name, at) for name, at in limits.items() if at is not None}
    if not given and baseline is None:
        raise FairframeError("There is nothing to check. Give a limit or a baseline.")
    judge = Judge(min_rows, _ties(tables.comparisons[0]))
    found = _held(judge, tables.comparisons, given, bool(significant)) if given else []
    found += _since(judge, baseline, tables) if baseline else []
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
    judge: Judge, comparisons: list[Tables], limits: Mapping[str, float], significant: bool
) -> list[pl.DataFrame]:
    """One query for each kind of limit serves all the comparisons."""
    columns = {"measure": [*limits], "limit": [*limits.values()], "significant": significant}
    given, rates = {"limits": pl.DataFrame(columns)}, [own.evidence.rows for own in comparisons]
    if _CONDITIONAL in limits:
        given["cells"] = pl.concat(own.cases(own.strata[1]) for own in comparisons)
    needed = {_QUERIES.get(name, _GAPS) for name in limits}
    queries = [sql for sql in (_RATIOS, _IN_STRATA, _GAPS) if sql in needed]
    found = pl.concat(judge.verdicts(sql, pl.concat(rates), **given) for sql in queries)
    return [named(found, own.sensitive, own.evidence.values) for own in comparisons]


def _ties(tables: Tables) -> str | None:
    rule = {"top": tables.subject.select, "cutoff": tables.subject.cutoff}
    if set(rule.values()) == {None}:
        return None
    sql = "SELECT _fair_tied('rates', $top::DOUBLE, $cutoff::DOUBLE)"
    given = {name: None if value is None else float(value) for name, value in rule.items()}
    return query(sql, given, rates=tables.evidence.rows).item()


def _since(judge: Judge, baseline: Tables, tables: Tables) -> list[pl.DataFrame]:
    """The real rows of each comparison. An earlier release did not save them by every one."""
    _require_same_decision(tables, baseline)
    found = []
    for now in tables.comparisons:
        names = now.sensitive.names
        for then in [baseline.by(names)] if baseline.has_counts else baseline.comparisons:
            if set(then.sensitive.names) == set(names) and then.real and now.real:
                found.append(judge.since(then.real.evidence, now.real.evidence, is_rate=True))
    if not found:
        raise FairframeError(
            "A baseline compares real rows, and one of these audits has none, or was saved without "
            "them by these columns. Audit the real rows again."
        )
    return found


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
