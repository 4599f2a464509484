"""Holds an audit to limits, so that a pipeline can stop."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fairframe._audit.results import Results
from fairframe._audit.subject import FOUR_FIFTHS
from fairframe._errors import FairframeError, FairnessCheckError, listing
from fairframe._groups.outcome import YES
from fairframe._groups.sql import query
from fairframe._options import require_count, require_share
from fairframe._output.words import ratio_text

_CONDITIONAL = "conditional_parity_difference"
_MOST_LISTED = 20
_RATES = [f"{rate}{end}" for rate in ("tpr", "fpr", "ppv") for end in ("", "_low", "_high")]


@dataclass(frozen=True)
class Gate:
    impact_ratio: float | None = FOUR_FIFTHS
    differences: Mapping[str, float] = field(default_factory=dict)
    baseline: Results | None = None
    min_rows: int = 0
    significant: bool = False

    def __post_init__(self) -> None:
        require_count("min_rows", self.min_rows)
        for name, limit in {"impact_ratio": self.impact_ratio, **self.differences}.items():
            if limit is not None:
                require_share(name, limit)
        if self.impact_ratio is None and not self.differences and self.baseline is None:
            raise FairframeError("There is nothing to check. Give a limit or a baseline.")


def checks(results: Results, limits: Gate) -> pl.DataFrame:
    """The sensitive columns, then the rows of `_fair_verdicts`, with `against` in words."""
    keys, groups = results.apart()
    groups = _numbered(groups, results)
    differences = {name: float(limit) for name, limit in limits.differences.items()}
    verdicts = []

    def judge(call: str, parameters: dict[str, Any], **tables: pl.DataFrame) -> None:
        sql = f"WITH checks AS (FROM {call}) FROM _fair_verdicts('checks', $rows) ORDER BY 1, 2"
        verdicts.append(query(sql, {"rows": int(limits.min_rows), **parameters}, **tables))

    if limits.impact_ratio is not None:
        ratio = {"least": float(limits.impact_ratio), "significant": bool(limits.significant)}
        judge("_fair_ratio_checks('groups', $least, $rows, $significant)", ratio, groups=groups)
    if (most := differences.pop(_CONDITIONAL, None)) is not None:
        call = "_fair_strata_checks('groups', 'pooled', $most, $rows)"
        judge(call, {"most": most}, groups=groups, pooled=_pooled(results, keys))
    if differences:
        gaps = {"names": list(differences), "limits": list(differences.values())}
        call = "_fair_gap_checks('groups', map($names, $limits), $rows)"
        judge(call, gaps, groups=_with_error_rates(groups, list(differences)))
    names = results.sensitive.describe(keys)
    if limits.baseline is not None:
        _require_same_outcome(results.options, limits.baseline.options)
        earlier, gone = _matched(results, keys, limits.baseline)
        real = _numbered(_real(results)[1], results)
        judge("_fair_baseline_checks('groups', 'earlier')", {}, groups=real, earlier=earlier)
        if gone.height:
            keys = pl.concat([_plain(keys), gone], how="vertical_relaxed")

    rows = pl.concat(verdicts, how="vertical_relaxed")
    rows = rows.with_columns(against=pl.Series(names, dtype=pl.String).gather(rows["against"]))
    shown = keys[rows["_ff_group"]]
    shown.columns = results.sensitive.headings(beside=rows.columns)
    return shown.hstack(rows.drop("_ff_group"))


def raise_failures(results: Results, rows: pl.DataFrame) -> None:
    """Raise from the rows of `checks`, if any of them stops the job."""
    if failures := list(_failures(results, rows)):
        more = len(failures) - _MOST_LISTED
        lines = failures[:_MOST_LISTED] + [f"and {more:,} more"] * (more > 0)
        raise FairnessCheckError("\n  ".join(["The fairness check failed:", *lines]))


def _numbered(groups: pl.DataFrame, results: Results) -> pl.DataFrame:
    is_named = "is_reference" if results.options.get("reference") else pl.lit(None, pl.Boolean)
    return groups.with_columns(_ff_part=0, _ff_group=pl.int_range(pl.len()), is_named=is_named)


def _with_error_rates(groups: pl.DataFrame, measures: list[str]) -> pl.DataFrame:
    if "tpr" in groups.columns:
        return groups
    for name in measures:
        if name != "demographic_parity_difference":
            raise FairframeError(
                f"{name} cannot be checked: give the audit a label and a prediction= column."
            )
    return groups.with_columns(pl.lit(None, pl.Float64).alias(rate) for rate in _RATES)


def _pooled(results: Results, keys: pl.DataFrame) -> pl.DataFrame:
    """The pairs' differences within strata, both ways round, by the groups' places in `keys`."""
    pairs = results.table("pairs")
    if (pairs.height and "strata_differ" not in pairs.columns) or not results.options["strata"]:
        raise FairframeError(f"{_CONDITIONAL} cannot be checked: audit with a strata= column.")
    places = {tuple(map(str, values)): place for place, values in enumerate(keys.iter_rows())}
    low, high = f"{_CONDITIONAL}_low", f"{_CONDITIONAL}_high"
    sides, amounts = ("unprivileged", "privileged"), (_CONDITIONAL, "widest_stratum_difference")
    schema = dict.fromkeys(sides, pl.Int64) | dict.fromkeys((*amounts, low, high), pl.Float64)
    one_way = pl.DataFrame(
        [
            pair | {side: places[tuple(map(str, pair[side].values()))] for side in sides}
            for pair in pairs.iter_rows(named=True)
        ],
        {**schema, "strata_differ": pl.Boolean},
    )
    gaps = pl.col(amounts)
    turned = {"unprivileged": pl.col("privileged"), "privileged": pl.col("unprivileged")}
    turned |= {low: -pl.col(high), high: -pl.col(low)}
    return pl.concat([one_way, one_way.with_columns(-gaps, **turned)]).drop_nulls(_CONDITIONAL)


def _real(results: Results) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The groups without their synthetic rows, which would close any gap that had opened."""
    if results.get("real_groups") is not None:
        return results.apart("real_groups")
    keys, groups = results.apart()
    if groups["n_synthetic"].sum():
        raise FairframeError(
            "A baseline compares real rows, and this saved audit has not kept them apart from its "
            "synthetic ones. Audit the table again, by these columns."
        )
    return keys, groups


def _matched(
    results: Results, keys: pl.DataFrame, baseline: Results
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The baseline's groups under today's numbers, and the keys of those that have gone."""
    names, known = results.sensitive.names, baseline.sensitive.names
    if not set(names) <= set(known):
        raise FairframeError(
            f"The baseline is by {listing(known)}, and this audit is by {listing(names)}. "
            "Save a baseline with the same sensitive columns."
        )
    if set(names) != set(known):
        baseline = baseline.by(names)
    then, earlier = _real(baseline)
    then = _plain(
        pl.DataFrame(
            then.to_series(baseline.sensitive.names.index(name)).alias(alias)
            for name, alias in zip(names, keys.columns, strict=True)
        )
    )
    matches = results.sensitive.look_up(_plain(keys), then).unique("known").sort("known")
    is_gone = ~pl.int_range(then.height, eager=True).is_in(matches["known"].implode())
    numbers = (keys.height - 1 + is_gone.cum_sum().cast(pl.Int64)).scatter(
        matches["known"], matches["group"]
    )
    return earlier.with_columns(_ff_group=numbers), then.filter(is_gone)


def _plain(keys: pl.DataFrame) -> pl.DataFrame:
    """Values as JSON brings them back: numbers, Booleans, and everything else as text."""
    return pl.DataFrame(
        column
        if column.dtype.is_integer() or column.dtype in (pl.Float64, pl.Float32, pl.Boolean)
        else pl.Series(column.name, [None if v is None else str(v) for v in column], pl.String)
        for column in keys
    )


def _failures(results: Results, rows: pl.DataFrame) -> Iterator[str]:
    n_keys, groups = len(results.sensitive.keys), results.named()
    names = results.sensitive.describe(pl.DataFrame(rows.get_columns()[:n_keys]))
    rows = pl.DataFrame(rows.get_columns()[n_keys:]).with_columns(name=pl.Series(names))
    reference = next(iter(groups.filter("is_reference")["name"]), None)
    for (measure,), judged in rows.group_by("measure", maintain_order=True):
        stopping = judged.filter("stops").sort("value", nulls_last=True, maintain_order=True)
        if stopping.height < judged.height or (judged["status"] == "fail").any():
            yield from (_failure(reference, **row) for row in stopping.iter_rows(named=True))
        elif not groups["n_selected"].sum():
            yield f"nobody got the favorable outcome, so there is no {measure} to check"
        else:
            sizes = [f"{name} (n = {n:,})" for name, n in stopping["name", "n"].head(5).rows()]
            yield (
                f"{measure} cannot be checked: there are not two known groups with the rows that "
                f"it needs among {', '.join(sizes)}{' and more' * (stopping.height > 5)}"
            )


def _failure(
    reference: str | None,
    *,
    name: str,
    measure: str,
    against: str | None,
    n: int,
    value: float,
    limit: float,
    status: str,
    **_: Any,
) -> str:
    if measure == "baseline" and status != "fail":
        return (
            f"{name}: this audit or the baseline has no impact_ratio for it, or it has all but "
            f"vanished (n = {n:,})"
        )
    if status != "fail":
        return f"{name}: {measure} cannot be checked, for want of the rows it needs (n = {n:,})"
    if measure == "baseline":
        return (
            f"{name}: impact_ratio {ratio_text(value, limit)} is below the baseline by more than "
            f"chance, which reaches down to {limit:.2f} (n = {n:,})"
        )
    if measure == "impact_ratio":
        who = name if against == reference else f"{name} against {against}"
        return f"{who}: impact_ratio {ratio_text(value, limit)} is below {limit:g} (n = {n:,})"
    return f"{name} against {against}: {measure} {value:+.3f} is beyond {limit:g}"


def _require_same_outcome(now: Mapping[str, Any], then: Mapping[str, Any]) -> None:
    """Against the opposite outcome, a group that got worse would seem to have gained."""

    def favorable(options: Mapping[str, Any]) -> set[str]:
        values = pl.DataFrame({"value": list(map(str, options["favorable"] or [YES]))})
        return set(query("SELECT _fair_outcome(value) FROM given", given=values).to_series())

    if now["label"] == then["label"] and favorable(now) != favorable(then):
        raise FairframeError(
            f"The baseline takes other values of {now['label']!r} for favorable than this audit "
            "does. Pass the same favorable=, or save a new baseline."
        )
