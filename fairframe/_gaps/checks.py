"""Holds gaps to limits, by each sensitive column and their combinations."""

from collections.abc import Iterator, Mapping
from math import inf
from numbers import Real

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._gaps.figures import TABLES, Figures
from fairframe._gaps.question import PERIODS, STRATA, WHOLE
from fairframe._groups.sql import query
from fairframe._options import require_count
from fairframe._verdicts.checks import Evidence, require_comparable

# Each limit: how `_fair_amount_checks` holds it, the level that it is about, and where. It needs
# the first of its tables, and holds in the others if there are any.
_LIMITS = {
    "mean_gap": ("gap", "mean", [WHOLE, PERIODS]),
    "median_gap": ("gap", "median", [WHOLE, PERIODS]),
    "adjusted_gap": ("gap", "adjusted", ["explained"]),
    "strata_gap": ("gap", "mean", [STRATA]),
    "mean_difference": ("difference", "mean", [WHOLE, STRATA, PERIODS]),
    "mae_ratio": ("ratio", "mae", ["errors"]),
    **{name: ("own", name, ["errors"]) for name in ("bias", "mae", "rmse")},
}
_RANGES = {"gap": (0, 1), "ratio": (1, inf), "difference": (0, inf), "own": (0, inf)}
_FEW_MISSING = 30  # A stratum or a period may have fewer rows of a group than this, all blank.
_HIGHEST_LOG = 20.0  # As in `_fair_scale`.
_HUGE = 1e300  # Stands for the end of an interval that one person cannot have.
_LARGEST_FIRST = (pl.col("is_unknown"), -pl.col("n_people"))


def verdicts(
    figures: Figures,
    limits: Mapping[str, float],
    baseline: Figures | None,
    min_rows: int,
    significant: bool,
) -> list[pl.DataFrame]:
    """The rows of `Evidence.verdicts` for each comparison."""
    require_count("min_rows", min_rows)
    if not limits and baseline is None:
        raise FairframeError("There is nothing to check. Give a limit or a baseline.")
    for name, limit in limits.items():
        kind, _, (table, *_) = _LIMITS[name]
        low, high = _RANGES[kind]
        is_allowed = isinstance(limit, Real) and low <= limit <= high
        require(is_allowed, name, limit, f"from {low} to {high}")
        if figures.get(table) is None:
            raise FairframeError(f"{name} cannot be checked: it needs {TABLES[table]}.")
    if baseline is not None:
        options = figures.question.options(), baseline.question.options()
        require_comparable(*options, ["outcome", "hours", "prediction"])
    found, min_rows, doubt = [], int(min_rows), None
    if len(figures.comparisons) < len(figures.question.breakdown.comparisons):
        doubt = "what was saved lacks the sensitive columns alone. Measure the table again"
    for each in figures.comparisons:
        if checks := list(_checks(each, limits, min_rows, bool(significant))):
            evidence = Evidence(each.sensitive, each.values, each.table())
            rows = evidence.verdicts(checks, min_rows, doubt)
            is_own = pl.col("against") == pl.col("_ff_name")  # A limit on errors has no rival.
            found.append(rows.with_columns(against=pl.when(~is_own).then("against")))
        if baseline is not None and (then := baseline.by(each.sensitive.names)):
            found.append(_since(each, then, min_rows, doubt))
    if baseline is not None and not any("baseline" in rows["measure"] for rows in found):
        raise FairframeError("The baseline was not saved by these columns. Save one that is.")
    return found


def quotable(rows: pl.DataFrame, shown: Figures) -> pl.DataFrame:
    """One comparison's verdicts, without the values that a report withholds or rounds."""
    own = shown.by(rows["_ff_group"].struct.fields)
    measure, is_safe = pl.col("measure"), pl.lit(False)
    for name, (_, level, (table, *_)) in _LIMITS.items():
        if own and (figures := own.table(table)).height:
            hidden = figures.filter(pl.coalesce(f"^{level}$", "^adjusted_gap$").is_null())["name"]
            is_hidden = pl.any_horizontal(pl.col("_ff_name", "against").is_in(hidden.implode()))
            is_safe |= (measure == name) & pl.col("within").is_null() & ~is_hidden.fill_null(False)
    fall = pl.format("it fell behind {} by more than chance", "against")
    note = pl.coalesce("note", pl.when(measure == "baseline", status="fail").then(fall))
    return rows.with_columns(pl.when(is_safe).then("value"), note)


def _checks(
    figures: Figures, limits: Mapping[str, float], min_rows: int, significant: bool
) -> Iterator[pl.DataFrame]:
    scale, mean = figures.table().sort(*_LARGEST_FIRST, "group")["scale", "mean"].row(0)
    log = (mean or _HIGHEST_LOG) if scale == "maybe log" else 0.0
    given = {"min_rows": min_rows, "significant": significant, "log": log}
    for name, limit in limits.items():
        kind, level, tables = _LIMITS[name]
        for table in (table for table in tables if figures.get(table) is not None):
            rows = query(
                "WITH judged AS (FROM _fair_judged('levels', $min_rows)) "
                "FROM _fair_amount_checks('judged', $kind, $most, $significant, $log)",
                {**given, "kind": kind, "most": float(limit)},
                levels=_levels(figures, table, level, kind),
            )
            yield rows.with_columns(measure=pl.lit(name))


def _levels(figures: Figures, table: str, name: str, kind: str) -> pl.DataFrame:
    """What `_fair_amount_checks` reads."""
    rows, n, is_reference = figures.table(table), pl.col("n"), pl.col("is_reference")
    if table == "explained":
        gaps, groups = pl.col("^adjusted_gap.*$"), figures.table().select(pl.exclude("rounded_to"))
        rows = groups.join(rows.select("group", gaps), "group", "left")
        rows = rows.with_columns(pl.when(~is_reference).then(gaps).otherwise(0.0))
    elif table in (STRATA, PERIODS):
        rows = rows.filter((n > 0) | (pl.col("n_missing") >= _FEW_MISSING))
    level, low, high = _level(rows, name, kind)
    # In what was saved, a level without its interval has had something withheld.
    is_whole = low.is_not_null() if "is_withheld" in rows else pl.lit(True)
    by = pl.lit(figures.sensitive.aliases)
    return rows.join(_standing(figures, table == "errors"), "group").select(
        "^(is_(unknown|small|reference|named)|n|n_missing|n_people|standing)$",
        _ff_part=pl.struct(by=by, within="_ff_within", undecided=pl.lit("")),
        _ff_group="group",
        n_rows=n + pl.col("n_missing"),
        rows_each=(n / pl.col("n_people").clip(1)).clip(1),
        scale=pl.coalesce("^scale$", pl.lit("ratio")),
        level=level,
        low=low,
        high=high,
        freedom=1e6 if name in ("median", "adjusted") else (pl.col("n_people") - 1.0).clip(1),
        blur=pl.coalesce(pl.col("^rounded_to$") / 2, pl.when(is_whole).then(0.0)),
    )


def _level(rows: pl.DataFrame, name: str, kind: str) -> list[pl.Expr]:
    """A level and its interval. Where only gaps were saved, the reference stands at 1, or at 0."""
    if kind == "own" or (name in rows and rows[name].count()):
        return [pl.col(name + end) for end in ("", "_low", "_high")]
    if kind == "gap":
        return [1 - pl.col(f"{name}_gap{end}") for end in ("", "_high", "_low")]
    return [pl.col(f"{name}_{kind}{end}") for end in ("", "_low", "_high")]


def _standing(figures: Figures, is_of_errors: bool) -> pl.DataFrame:
    """The highest mean leads, or the lowest error. A small group leads only by more than chance."""
    if is_of_errors:
        rows, is_named = figures.table("errors"), pl.lit(False)
        level, _, surely = (-error for error in _level(rows, "mae", "ratio"))
    else:
        rows, is_named = figures.table(), pl.col("is_reference") & figures.question.is_named
        level, surely, _ = _level(rows, "mean", "gap")
    surely = surely.fill_null(level if "is_withheld" in rows else -_HUGE)
    bid = pl.when("is_small").then(surely).otherwise(level)
    standing = pl.struct("is_small", level=level, bid=bid)
    return rows.select("group", is_named=is_named, standing=standing)


def _since(now: Figures, then: Figures, min_rows: int, doubt: str | None) -> pl.DataFrame:
    tonight = _evidence(now)
    is_judged = ~pl.col("is_unknown") & (pl.col("n_rows") >= min_rows) & (pl.col("n") > 0)
    if tonight.rows.filter(is_judged)["blur"].ne_missing(0).any():
        doubt = doubt or "the saved figures are withheld or rounded. Check before saving"
    tonight, checks = tonight.since(_evidence(then), min_rows, is_rate=False)
    return tonight.verdicts([checks], min_rows, doubt)


def _evidence(figures: Figures) -> Evidence:
    """The means, or 1 over a model's errors. All may rise, so the largest group's is the unit."""
    rate, low, high = pl.col("level"), pl.coalesce("low", "level"), pl.coalesce("high", "level")
    if figures.question.prediction:
        rows = _levels(figures, "errors", "mae", "ratio").sort(_LARGEST_FIRST)
        rate, low, high = (1 / error.clip(1e-100) for error in (rate, high, low))
    else:
        rows = _levels(figures, WHOLE, "mean", "gap").sort(_LARGEST_FIRST)
    if rows["scale"][0] in ("signed", "log"):
        raise FairframeError(
            "A baseline compares percentages, which mean nothing for logarithms or for amounts "
            "below 0. Limit mean_difference instead."
        )
    unit = rate.filter(rate > 0).first()
    a = pl.struct(rate=rate / unit, low=(low / unit).clip(0), high=high / unit)
    return Evidence(figures.sensitive, figures.values, rows.with_columns(a=a))
