"""Holds an audit to limits, so that a pipeline can stop."""

from collections.abc import Mapping

import polars as pl

from fairframe._audit.measures import Measures
from fairframe._audit.subject import ALPHA, require_share
from fairframe._errors import FairframeError, FairnessCheckError
from fairframe._options import require_count

_MOST_LISTED = 20
_DIGITS = 14  # A value that sits on its limit passes, whatever floating point made of it.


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
    low = measures.groups.filter(
        pl.col("impact_ratio").round(_DIGITS) < limit,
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
        pl.col(name).abs().round(_DIGITS) > limit,
        pl.min_horizontal("n_unprivileged", "n_privileged") >= min_rows,
    ).sort(-pl.col(name).abs(), maintain_order=True)
    sides = (measures.census.names(wide[side]) for side in ("unprivileged", "privileged"))
    return [
        f"{one} against {other}: {name} {gap:+.3f} is beyond {limit:g}"
        for one, other, gap in zip(*sides, wide[name], strict=True)
    ]


def ratio_text(ratio: float, limit: float = 0.8) -> str:
    """Two decimals, or as many as it takes not to round a ratio up to the limit that it misses.

    >>> ratio_text(0.75), ratio_text(0.7996), ratio_text(0.8)
    ('0.75', '0.7996', '0.80')
    """
    digits = 2
    while round(ratio, _DIGITS) < limit <= round(ratio, digits):
        digits += 1
    return f"{ratio:.{digits}f}"
