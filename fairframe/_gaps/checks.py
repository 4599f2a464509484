"""Holds gaps to limits and to a baseline, by each sensitive column and their combinations."""

from collections.abc import Iterator, Mapping
from math import inf
from numbers import Real

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._gaps.figures import TABLES, USUAL_MISSING, Figures
from fairframe._groups.sql import query
from fairframe._options import require_count
from fairframe._verdicts.checks import Evidence, raise_failures, require_comparable

# Each limit: how `_fair_amount_checks` holds it, the level that it is about, and where. It needs
# the first of its tables, and holds in the others if there are any.
_LIMITS = {
    "mean_gap": ("gap", "mean", ["groups", "periods"]),
    "median_gap": ("gap", "median", ["groups", "periods"]),
    "adjusted_gap": ("gap", "adjusted", ["explained"]),
    "strata_gap": ("gap", "mean", ["strata"]),
    "mean_difference": ("difference", "mean", ["groups", "strata", "periods"]),
    "mae_ratio": ("ratio", "mae", ["errors"]),
    **{name: ("own", name, ["errors"]) for name in ("bias", "mae", "rmse")},
}
_RANGES = {"gap": (0, 1), "ratio": (1, inf), "difference": (0, inf), "own": (0, inf)}
_FEW_MISSING = 30  # A stratum or a period may have fewer rows of a group than this, all blank.
_LARGEST_FIRST = (pl.col("is_unknown"), -pl.col("n_people"))
_NOT_SAVED = "the saved figures are withheld or rounded. Check before saving"
_UNLISTED = (
    "Figures that are withheld are not listed, whether they pass or fail. "
    "checks() has them all, and min_rows= lets small groups through."
)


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
    if len(figures.comparisons) < len(figures.question.breakdown.comparisons):
        raise FairframeError("These gaps were not saved by each column alone. Measure them again.")
    found, min_rows = [], int(min_rows)
    for each in figures.comparisons:
        found += [_held(each, *limit, min_rows, significant) for limit in limits.items()]
        if baseline is not None and (then := baseline.by(each.sensitive.names)):
            tonight = _evidence(each)
            doubt = _doubt(tonight.rows, min_rows)
            tonight, checks = tonight.since(_evidence(then), min_rows, is_rate=False)
            found.append(tonight.verdicts([checks], min_rows, doubt))
    if baseline is not None and not any("baseline" in rows["measure"] for rows in found):
        raise FairframeError("The baseline was not saved by these columns. Save one that is.")
    return found


def raise_quotable(found: list[pl.DataFrame], shown: Figures) -> None:
    """Raise if any row stops the job. The error may be logged, so it tells what a report would."""
    if any(rows["stops"].any() for rows in found):
        told = [_quotable(rows, shown) for rows in found if rows.height]
        raise_failures(told, [_UNLISTED] if sum(map(len, told)) < sum(map(len, found)) else [])


def _quotable(rows: pl.DataFrame, shown: Figures) -> pl.DataFrame:
    """One limit's verdicts with a report's values, and without those on what it withholds."""
    own, measure = shown.by(rows["_ff_group"].struct.fields) or shown, rows["measure"][0]
    _, level, tables = _LIMITS.get(measure, ("", "", [shown.question.subject]))
    whole = own.table("errors" if tables == ["errors"] else "groups")
    views = [whole, *(own.table(name) for name in tables if name in ("strata", "periods"))]
    cells = pl.concat(views, how="diagonal_relaxed").with_columns(
        within=pl.col("_ff_within").replace("", None),
        against=pl.col("name").filter("is_reference").first().over("_ff_within"),
        _ff_name="name",
    )
    hidden = cells.filter("is_withheld").select(pl.struct("within", "name")).to_series().implode()
    is_hidden = (pl.struct("within", name=side).is_in(hidden) for side in ("_ff_name", "against"))
    is_about_counts = pl.col("stops") & pl.col("note").is_not_null()
    rows = rows.filter(~pl.any_horizontal(is_hidden) | is_about_counts)
    if measure == "baseline":
        fall = pl.format("it fell behind {} by more than chance", "against")
        return rows.with_columns(value=None, note=pl.coalesce("note", fall))
    told = whole.drop_nulls("rmse" if "rmse" in whole else "mean")["name"].implode()
    is_told = pl.all_horizontal(pl.col("_ff_name", "against").is_in(told).fill_null(True))
    rows = rows.with_columns(pl.when(is_told, pl.col("within").is_null()).then("value"))
    if measure != "mean_difference" and f"{level}_gap" in cells:
        keys = ["within", "_ff_name", "against"]
        rounded = cells.select(*keys, about=f"{level}_gap").unique(keys, keep="none")
        rows = rows.join(rounded, keys, "left", nulls_equal=True, maintain_order="left")
    return rows


def _held(
    figures: Figures, name: str, limit: float, min_rows: int, significant: bool
) -> pl.DataFrame:
    """The verdicts on one limit."""
    kind, level, tables = _LIMITS[name]
    levels = [_levels(figures, table, level) for table in tables if figures.get(table) is not None]
    scale, mean = figures.table().sort(*_LARGEST_FIRST, "group")["scale", "mean"].row(0)
    given = {"min_rows": min_rows, "kind": kind, "most": float(limit)}
    given |= {"significant": bool(significant), "log": mean if scale == "maybe log" else 0.0}
    sql = """
        WITH judged AS (FROM _fair_judged('levels', $min_rows))
        FROM _fair_amount_checks('judged', $kind, $most, $significant, $log)
    """
    is_most_lost = pl.col("n_missing") > pl.max_horizontal("n", USUAL_MISSING)
    is_ruled_out, checks = is_most_lost & (pl.col("_ff_part").struct["undecided"] != ""), []
    for rows in levels:
        exact = rows.with_columns(pl.when(~pl.col("is_inexact")).then("level"))
        found = pl.concat(query(sql, given, levels=case) for case in _cases(exact))
        found = found.with_columns(n_missing=pl.col("n_rows") - pl.col("n"), measure=pl.lit(name))
        verdict = pl.col("is_beyond") | is_ruled_out, pl.col("is_excused") & ~is_ruled_out
        checks.append(found.with_columns(verdict))
    doubt = _doubt(pl.concat(levels, how="vertical_relaxed"), min_rows)
    rows = Evidence(figures.sensitive, figures.values, levels[0]).verdicts(checks, min_rows, doubt)
    lost = "an outcome or a prediction" if tables == ["errors"] else "an outcome"
    rows = rows.with_columns(pl.col("note").str.replace("a decision", lost))
    return rows.with_columns(against=pl.lit(None, pl.String)) if kind == "own" else rows


def _cases(levels: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The levels, and then as if all lost rows were a standard deviation lower, or all higher."""
    yield levels
    share = ((pl.col("n_missing") - USUAL_MISSING) / pl.col("n_rows").clip(1)).clip(0)
    # A 95% interval is about four standard errors wide. A group without one borrows the widest.
    spread = (pl.col("high") - pl.col("low")) / 4 * pl.col("n_people").sqrt()
    spread = pl.when(spread > 0).then(spread).otherwise(spread.max()).fill_null(0)
    if levels.select((share > 0).any()).item():
        for side, sign in {"lower": -1, "higher": 1}.items():
            part = pl.col("_ff_part").struct.with_fields(undecided=pl.lit(side))
            yield levels.with_columns(part, pl.col("level", "low", "high") + sign * share * spread)


def _doubt(levels: pl.DataFrame, min_rows: int) -> str | None:
    """A check of what was saved passes only on exact figures."""
    is_judged = ~pl.col("is_unknown") & (pl.col("n_rows") >= min_rows) & (pl.col("n") > 0)
    return _NOT_SAVED if levels.filter(is_judged)["is_inexact"].any() else None


def _levels(figures: Figures, table: str, name: str) -> pl.DataFrame:
    """What `_fair_amount_checks` reads."""
    rows, n = figures.table(table), pl.col("n")
    if table == "explained":
        gaps = pl.col("^adjusted_gap.*$")
        rows = figures.table().join(rows.select("group", gaps), "group", "left")
        rows = rows.with_columns(pl.when(~pl.col("is_reference")).then(gaps).otherwise(0.0))
    elif table in ("strata", "periods"):
        rows = rows.filter((n > 0) | (pl.col("n_missing") >= _FEW_MISSING))
    level, low, high = _level(rows, name)
    is_exact = low.is_not_null() & (name == "adjusted" or rows[name].count() > 0)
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
        is_inexact=~is_exact & bool(figures.record),
    )


def _level(rows: pl.DataFrame, name: str) -> list[pl.Expr]:
    """A level and its interval. Where there are only gaps, the reference stands at 1."""
    if name == "mae" and not rows[name].count():
        return [pl.col(f"mae_ratio{end}") for end in ("", "_low", "_high")]
    if f"{name}_gap" in rows and not (name in rows and rows[name].count()):
        return [1 - pl.col(f"{name}_gap{end}") for end in ("", "_high", "_low")]
    return [pl.col(name + end) for end in ("", "_low", "_high")]


def _standing(figures: Figures, is_of_errors: bool) -> pl.DataFrame:
    """The highest mean leads, or the lowest error. A small group leads only by more than chance."""
    if is_of_errors:
        rows, is_named = figures.table("errors"), pl.lit(False)
        level, _, surely = (-error for error in _level(rows, "mae"))
    else:
        rows, is_named = figures.table(), pl.col("is_reference") & figures.question.is_named
        level, surely, _ = _level(rows, "mean")
    is_large = ~pl.col("is_small") & ~pl.col("is_unknown")
    bid = pl.when("is_small", is_large.any()).then(surely).otherwise(level).fill_null(-inf)
    standing = pl.struct(bid=bid, first=-pl.col("group")).rank("ordinal")
    return rows.select("group", is_named=is_named, standing=standing)


def _evidence(figures: Figures) -> Evidence:
    """The means, or 1 over a model's errors. All may rise, so the largest group's is the unit."""
    rate, low, high = pl.col("level"), pl.coalesce("low", "level"), pl.coalesce("high", "level")
    if figures.question.prediction:
        rows = _levels(figures, "errors", "mae").sort(_LARGEST_FIRST)
        rate, low, high = (1 / error.clip(1e-100) for error in (rate, high, low))
    else:
        rows = _levels(figures, "groups", "mean").sort(_LARGEST_FIRST)
    if rows["scale"][0] in ("signed", "log"):
        raise FairframeError(
            "A baseline compares percentages, which mean nothing for logarithms or for amounts "
            "below 0. Limit mean_difference instead."
        )
    unit = rate.filter(rate > 0).first()
    a = pl.struct(rate=rate / unit, low=(low / unit).clip(0), high=high / unit)
    return Evidence(figures.sensitive, figures.values, rows.with_columns(a=a))
