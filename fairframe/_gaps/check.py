"""Holds the gaps to limits, so that a pipeline can stop. A gap counts in either direction."""

from collections.abc import Iterator

import polars as pl

from fairframe._audit.subject import ALPHA
from fairframe._errors import FairframeError, FairnessCheckError
from fairframe._gaps.measures import Figures
from fairframe._gaps.places import PERIOD, STRATUM, WHOLE
from fairframe._options import require_count, require_share
from fairframe._output.words import percent

LIMIT = 0.05  # Where the EU asks for a joint pay assessment.
_DIGITS = 12  # A gap that sits on its limit reaches it, whatever floating point made of it.
_MOST_LISTED = 20


def reaches(gap: str, limit: float = LIMIT) -> pl.Expr:
    return (pl.col(gap).abs().round(_DIGITS) >= limit) & (pl.col(gap).round(_DIGITS) != 0)


def check(
    measures: Figures,
    shown: Figures,
    limits: dict[str, float | None],
    min_rows: int,
    significant: bool,
) -> None:
    """Judges by `measures`, and quotes only what `shown` holds: the message may be logged."""
    require_count("min_rows", min_rows)
    if all(limit is None for limit in limits.values()):
        raise FairframeError("There is nothing to check. Give a limit, as in mean_gap=0.05.")
    if limits["strata_gap"] is None and STRATUM in measures.outcome:
        limits = limits | {"strata_gap": limits["mean_gap"]}
    failures: list[str] = []
    for option, limit in limits.items():
        if limit is not None:
            require_share(option, limit)
            for view, gap, rows, safe in _held(measures, shown, option):
                rows = rows.with_columns(safe=safe[gap]).filter(
                    pl.col("group") != measures.reference
                    if view != PERIOD
                    else ~pl.col("is_reference"),
                    ~measures.places.is_unknown,
                    pl.col("n") >= max(min_rows, 1),
                )
                failures += _failures(measures, view, rows, gap, limit, significant)
    if failures:
        more = len(failures) - _MOST_LISTED
        lines = failures[:_MOST_LISTED] + [f"and {more:,} more"] * (more > 0)
        raise FairnessCheckError("\n  ".join(["The fairness check failed:", *lines]))


def _held(
    measures: Figures, shown: Figures, option: str
) -> Iterator[tuple[str, str, pl.DataFrame, pl.DataFrame]]:
    """Each view that a limit applies to, its column, and its rows both whole and safe to show."""
    if option == "adjusted_gap":
        if measures.split is None or shown.split is None:
            raise FairframeError("adjusted_gap cannot be checked: name columns with explain=.")
        yield WHOLE, option, measures.split.parts, shown.split.parts
    elif option == "strata_gap":
        if STRATUM not in measures.outcome:
            raise FairframeError("strata_gap cannot be checked: name a column with strata=.")
        yield STRATUM, "mean_gap", measures.outcome[STRATUM], shown.outcome[STRATUM]
    else:
        for view in (WHOLE, PERIOD) if PERIOD in measures.outcome else (WHOLE,):
            yield view, option, measures.outcome[view], shown.outcome[view]


def _failures(
    measures: Figures, view: str, rows: pl.DataFrame, gap: str, limit: float, significant: bool
) -> list[str]:
    """A check that cannot be made does not pass. One part with nobody to compare is no failure."""
    if rows[gap].count() == 0:
        where = "" if view == WHOLE else f" in any {view}"
        return [f"{gap} cannot be checked: no group has one{where}"]
    is_sure = pl.col(f"{gap}_low") * pl.col(f"{gap}_high") > 0
    if gap == "mean_gap":
        is_sure = pl.col("p_adjusted") < ALPHA
    fails = reaches(gap, limit) & (is_sure if significant else True)
    rows = rows.filter(fails | (pl.col(gap).is_null() & (view == WHOLE)))
    names = measures.places.groups.names(rows["group"])
    if view != WHOLE:
        parts = measures.places.parts[view].names(rows["part"])
        names = [f"{name} in {part}" for name, part in zip(names, parts, strict=True)]
    return [
        f"{name}: {gap} cannot be worked out (n = {n:,})"
        if value is None
        else f"{name}: {gap} {'(withheld)' if safe is None else percent(safe)} is not within "
        f"{100 * limit:g}% (n = {n:,})"
        for name, (value, safe, n) in zip(names, rows.select(gap, "safe", "n").rows(), strict=True)
    ]
