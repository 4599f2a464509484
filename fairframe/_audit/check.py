"""Holds an audit to limits, so that a pipeline can stop."""

from collections.abc import Mapping

import polars as pl

from fairframe._audit.measures import Measures
from fairframe._audit.subject import ALPHA
from fairframe._errors import FairframeError, FairnessCheckError
from fairframe._options import require_count, require_share
from fairframe._output.words import DIGITS, ratio_text

_MOST_LISTED = 20


def check(
    measures: Measures,
    impact_ratio: float | None,
    differences: Mapping[str, float | None],
    min_rows: int,
    significant: bool,
) -> None:
    require_count("min_rows", min_rows)
    failures = []
    if impact_ratio is not None:
        failures += _low_ratios(measures, impact_ratio, min_rows, significant)
    for name, limit in differences.items():
        if limit is not None:
            failures += _wide_gaps(measures, name, limit, min_rows)
    if failures:
        more = len(failures) - _MOST_LISTED
        lines = failures[:_MOST_LISTED] + [f"and {more:,} more"] * (more > 0)
        raise FairnessCheckError("\n  ".join(["The fairness check failed:", *lines]))


def _low_ratios(measures: Measures, limit: float, min_rows: int, significant: bool) -> list[str]:
    require_share("impact_ratio", limit)
    if not measures.groups["n_selected"].sum() and measures.groups["base_rate"].sum():
        return ["nobody got the favorable outcome, so there is no impact_ratio to check"]
    low = measures.groups.filter(
        pl.col("impact_ratio").round(DIGITS) < limit,
        pl.col("n") >= min_rows,
        pl.col("p_adjusted") < ALPHA if significant else pl.lit(True),
    ).sort("impact_ratio", "group")
    return [
        f"{name}: impact_ratio {ratio_text(ratio, limit)} is below {limit:g} (n = {n:,})"
        for name, ratio, n in zip(
            measures.census.names(low["group"]), low["impact_ratio"], low["n"], strict=True
        )
    ]


def _wide_gaps(measures: Measures, name: str, limit: float, min_rows: int) -> list[str]:
    require_share(name, limit)
    if name not in measures.pairs.columns:
        needed = "strata" if name.startswith("conditional") else "prediction"
        raise FairframeError(f"{name} cannot be checked: give the audit a {needed}= column.")
    wide = measures.pairs.filter(
        pl.col(name).abs().round(DIGITS) > limit,
        pl.min_horizontal("n_unprivileged", "n_privileged") >= min_rows,
    ).sort(-pl.col(name).abs(), maintain_order=True)
    sides = (measures.census.names(wide[side]) for side in ("unprivileged", "privileged"))
    return [
        f"{one} against {other}: {name} {gap:+.3f} is beyond {limit:g}"
        for one, other, gap in zip(*sides, wide[name], strict=True)
    ]
