"""Holds gaps to limits and to a baseline, by each sensitive column and their combinations."""

from collections.abc import Mapping
from math import inf
from numbers import Real
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._gaps.figures import LIMIT, MOST_ERROR_RATIO, TABLES, USUAL_MISSING, Figures
from fairframe._groups.groups import Groups
from fairframe._output.stored import stored_frame
from fairframe._verdicts.checks import Evidence, Judge, named, raise_failures, require_comparable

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
_UNLISTED = (
    "Figures that are withheld are not listed, whether they pass or fail. "
    "checks() has them all, and min_rows= lets small groups through."
)


def verdicts(
    figures: Figures,
    mean_gap: Any,
    baseline: Mapping[str, Any] | None,
    min_rows: int = 0,
    significant: bool = False,
    **given: float | None,
) -> list[pl.DataFrame]:
    """The `named` verdicts on each limit, by each comparison. The baseline is a stored record."""
    question, judge = figures.question, Judge(min_rows)
    limits = {name: limit for name, limit in given.items() if limit is not None}
    if mean_gap == "auto":
        mean_gap = None if question.prediction or "mean_difference" in limits else LIMIT
        limits = limits or ({"mae_ratio": MOST_ERROR_RATIO} if question.prediction else {})
    if mean_gap is not None:
        held = ["mean_gap", "strata_gap"] if question.breakdown.strata else ["mean_gap"]
        limits = dict.fromkeys(held, mean_gap) | limits
    if not limits and baseline is None:
        raise FairframeError("There is nothing to check. Give a limit or a baseline.")
    for name, limit in limits.items():
        kind, _, (table, *_) = _LIMITS[name]
        low, high = _RANGES[kind]
        is_allowed = isinstance(limit, Real) and low <= limit <= high
        require(is_allowed, name, limit, f"from {low} to {high}")
        if not figures.table(table).width:
            raise FairframeError(f"{name} cannot be checked: it needs {TABLES[table]}.")
    found, earlier = [], {} if baseline is None else _earlier(figures, baseline)
    for each in figures.comparisons:
        found += [_held(judge, each, *limit, bool(significant)) for limit in limits.items()]
        if then := earlier.get(frozenset(each.sensitive.names)):
            sides = stored_frame(then[question.subject]), each.public(question.subject)
            before, tonight = (_evidence(each.sensitive, rows) for rows in sides)
            found.append(judge.since(before, tonight, is_rate=False))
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
    own, measure = shown.by(rows["_ff_group"].struct.fields), rows["measure"][0]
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
    judge: Judge, figures: Figures, name: str, limit: float, significant: bool
) -> pl.DataFrame:
    """The verdicts on one limit."""
    kind, level, tables = _LIMITS[name]
    scale, mean = figures.table().sort(*_LARGEST_FIRST, "group")["scale", "mean"].row(0)
    given = {"measure": name, "kind": kind, "limit": float(limit), "significant": significant}
    limits = pl.DataFrame(given | {"log_level": mean if scale == "maybe log" else 0.0})
    levels = (_levels(figures, table, level) for table in tables if figures.table(table).width)
    sql = "FROM _fair_amount_checks('judged', 'limits')"
    found = pl.concat(judge.verdicts(sql, _cases(rows), limits=limits) for rows in levels)
    lost = "an outcome or a prediction" if tables == ["errors"] else "an outcome"
    found = found.with_columns(pl.col("note").str.replace("a decision", lost))
    return named(found, figures.sensitive, figures.values)


def _cases(levels: pl.DataFrame) -> pl.DataFrame:
    """The levels, and then as if all lost rows were a standard deviation lower, or all higher."""
    share = ((pl.col("n_missing") - USUAL_MISSING) / pl.col("n_rows").clip(1)).clip(0)
    # A 95% interval is about four standard errors wide. A group without one borrows the widest.
    spread = (pl.col("high") - pl.col("low")) / 4 * pl.col("n_people").sqrt()
    spread = pl.when(spread > 0).then(spread).otherwise(spread.max()).fill_null(0)
    # A group that has lost most of its rows could fail, whatever they are taken for.
    is_lost = pl.col("n_missing") > pl.max_horizontal("n", USUAL_MISSING)
    cases = [levels.with_columns(is_lost=False)]
    if levels.select((share > 0).any()).item():
        for side, sign in {"lower": -1, "higher": 1}.items():
            part = pl.col("_ff_part").struct.with_fields(undecided=pl.lit(side))
            moved = pl.col("level", "low", "high") + sign * share * spread
            cases.append(levels.with_columns(part, moved, is_lost=is_lost))
    return pl.concat(cases)


def _levels(figures: Figures, table: str, name: str) -> pl.DataFrame:
    """What `_fair_amount_checks` reads."""
    rows, (level, low, high) = figures.table(table), _ends(name)
    if table == "explained":  # There are only gaps, so the reference stands at 1.
        gaps = pl.col("^adjusted_gap.*$")
        rows = figures.table().join(rows.select("group", gaps), "group", "left")
        rows = rows.with_columns(pl.when(~pl.col("is_reference")).then(gaps).otherwise(0.0))
        level, high, low = (1 - gap for gap in _ends("adjusted_gap"))
    elif table in ("strata", "periods"):
        rows = rows.filter((pl.col("n") > 0) | (pl.col("n_missing") >= _FEW_MISSING))
    return _counted(
        figures.sensitive,
        rows.join(_standing(figures, table == "errors"), "group"),
        scale=pl.coalesce("^scale$", pl.lit("ratio")),
        level=level,
        low=low,
        high=high,
        freedom=1e6 if name in ("median", "adjusted") else (pl.col("n_people") - 1.0).clip(1),
    )


def _ends(name: str) -> list[pl.Expr]:
    """A figure, and the ends of its interval."""
    return [pl.col(name + end) for end in ("", "_low", "_high")]


def _counted(sensitive: Groups, rows: pl.DataFrame, **figures: Any) -> pl.DataFrame:
    """Some figures of each group, beside what every check needs to know of it."""
    return rows.select(
        "^(is_(unknown|small|reference|named)|n|n_missing|n_people|standing)$",
        _ff_part=pl.struct(by=pl.lit(sensitive.names), within="_ff_within", undecided=pl.lit("")),
        _ff_group=pl.col("group").cast(pl.Int64),
        n_rows=pl.col("n") + pl.col("n_missing"),
        rows_each=(pl.col("n") / pl.col("n_people").clip(1)).clip(1),
        **figures,
    )


def _standing(figures: Figures, is_of_errors: bool) -> pl.DataFrame:
    """The highest mean leads, or the lowest error. A small group leads only by more than chance."""
    rows, (level, surely, _) = figures.table(), _ends("mean")
    is_named = pl.col("is_reference") & (figures.question.is_named and not is_of_errors)
    if is_of_errors:
        rows, level, surely = figures.table("errors"), -pl.col("mae"), -pl.col("mae_high")
    is_large = ~pl.col("is_small") & ~pl.col("is_unknown")
    bid = pl.when("is_small", is_large.any()).then(surely).otherwise(level).fill_null(-inf)
    standing = pl.struct(bid=bid, first=-pl.col("group")).rank("ordinal")
    return rows.select("group", is_named=is_named, standing=standing)


def _earlier(figures: Figures, baseline: Mapping[str, Any]) -> dict[frozenset[str], Any]:
    """The tables of a baseline, by the sensitive columns of each comparison."""
    options = baseline["options"]
    if isinstance(options["sensitive"], Mapping):  # Probabilities, in version 1 of the JSON.
        options = options | {"sensitive": ["group"]}
    require_comparable(figures.question.options(), options, ["outcome", "hours", "prediction"])
    saved = [{**baseline, "sensitive": options["sensitive"]}, *baseline.get("by", ())]
    return {frozenset(tables["sensitive"]): tables for tables in saved}


def _evidence(sensitive: Groups, table: Any) -> Evidence:
    """The means, or 1 over a model's errors, from a table as users get it or as it is saved.

    All may rise, so the largest group's is the unit. Where only gaps are saved, those serve.
    """
    rows = table[:, len(sensitive.keys) :].with_row_index("group")
    headings = zip(sensitive.headings(beside=rows.columns[1:]), sensitive.aliases, strict=True)
    values = pl.DataFrame([table[heading].alias(alias) for heading, alias in headings])
    # Version 1 of the JSON has no count of people, and no scale.
    rows = rows.with_columns(n_people=pl.coalesce("^n_people$", "n"), _ff_within=pl.lit(""))
    rows = rows.sort(_LARGEST_FIRST)
    if "scale" in rows and rows["scale"][0] in ("signed", "log"):
        raise FairframeError(
            "A baseline compares percentages, which mean nothing for logarithms or for amounts "
            "below 0. Limit mean_difference instead."
        )
    if "mae" in rows:
        errors = _ends("mae" if rows["mae"].count() else "mae_ratio")
        rate, high, low = (1 / error.clip(1e-100) for error in errors)
    elif rows["mean"].count():
        rate, low, high = _ends("mean")
    else:
        rate, high, low = (1 - gap for gap in _ends("mean_gap"))
    unit, low, high = rate.filter(rate > 0).first(), low.fill_null(rate), high.fill_null(rate)
    a = pl.struct(rate=rate / unit, low=(low / unit).clip(0), high=high / unit)
    return Evidence(sensitive, values, _counted(sensitive, rows, a=a))
