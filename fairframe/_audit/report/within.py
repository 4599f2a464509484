"""Findings that the whole table hides: at other cut-offs, and in strata, periods and classes."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fairframe._audit.tables import Tables
from fairframe._errors import printable
from fairframe._output.words import p_text, percent, ratio_text
from fairframe._verdicts.breakdown import ALPHA

_MOST_RIVALS = 30  # Only the largest groups can show a gap within strata beyond chance.


def parts(results: Tables, worst: str | None) -> list[str]:
    """`worst` is the group that the main finding is about."""
    return [*_cutoffs(results), *_strata(results, worst), *_periods(results)]


def _real_gaps(parts: pl.DataFrame) -> pl.DataFrame:
    """The flagged rows that are more than chance, given the number of parts. Surest first."""
    is_real = pl.col("p_adjusted") * pl.col("part").n_unique() < ALPHA
    return parts.filter("is_flagged", is_real).sort("impact_ratio_high", maintain_order=True)


def _cutoffs(results: Tables) -> Iterator[str]:
    if results.get("curve") is None:
        return
    # Hardly any tool is used at its very top, so a gap there comes last.
    gaps = _real_gaps(results.named("curve")).sort(pl.col("share") < 0.05, maintain_order=True)
    way = "down, the lowest" if results.subject.is_risk else "up, the top"
    for worst in gaps.head(1).iter_rows(named=True):
        yield (
            f"Of all the cut-offs of {results.subject.score}, the clearest gap is from "
            f"{worst['part']:g} {way} {percent(worst['share'])}, where {worst['name']} has "
            f"a ratio of {ratio_text(worst['impact_ratio'])}."
        )


def _periods(results: Tables) -> Iterator[str]:
    if results.get("periods") is None:
        return
    periods = results.named("periods")
    gaps, n_periods = _real_gaps(periods), periods["part"].n_unique()
    is_compared = ~pl.col("is_unknown") & pl.col("p_value").is_not_null()
    n_compared = periods.filter(is_compared)["part"].n_unique()
    of_all = f"of the {n_periods:,} periods of {results.options['over']}"
    said = f"In none {of_all} is a group below four fifths by more than chance."
    if gaps.height:
        n_gaps = gaps["part"].n_unique()
        said = f"In {n_gaps:,} {of_all}, a group is below four fifths by more than chance."
    for worst in gaps.head(1).iter_rows(named=True):
        when = "an unknown one" if worst["part"] is None else worst["part"]
        if period := results.options["period"]:
            when = f"the {period} from {when}" if worst["part"] else when
        said += (
            f" The clearest is {worst['name']} in {when}, at {ratio_text(worst['impact_ratio'])}."
        )
    if n_compared < n_periods:
        said += (
            f" But in {n_periods - n_compared:,} there are no two groups to compare: a longer "
            "period would show more."
        )
    yield said


def classes(views: list[Tables]) -> Iterator[str]:
    """The clearest gap in any class, by the first comparison that has one."""
    for view in views:
        if view.get("classes") is None:
            continue
        rows = view.named("classes")
        for worst in _real_gaps(rows).head(1).iter_rows(named=True):
            # A class may be unwanted, so the sentence does not say who is worse off.
            best = rows.filter("is_reference", rows["part"] == worst["part"]).row(0, named=True)
            yield printable(
                f"Taking each class alone, the clearest gap is in {worst['part']}, which holds "
                f"{percent(worst['selection_rate'])} of {worst['name']} and "
                f"{percent(best['selection_rate'])} of {best['name']}."
            )
            return


def _strata(results: Tables, worst: str | None) -> Iterator[str]:
    """About the main finding's group, and then another if only that one's gap is real."""
    strata, counts = results.options["strata"], results.counts
    if strata is None or counts is None or worst is None:
        return
    groups = counts.groups.with_columns(name=pl.Series(counts.census.names()))
    pooled = counts.conditional(_MOST_RIVALS)
    shared = pooled.with_columns(
        one=groups["name"].gather(pooled["unprivileged"]),
        other=groups["name"].gather(pooled["privileged"]),
        overall=groups["selection_rate"].gather(pooled["unprivileged"])
        - groups["selection_rate"].gather(pooled["privileged"]),
        is_to_reference=groups["is_reference"].gather(pooled["privileged"]),
        is_real=pl.col("strata_differ") | (pl.col("conditional_p_value") * pl.len() / 2 < ALPHA),
    )
    main = shared.filter("is_to_reference", one=worst)
    if main.is_empty():
        yield f"{worst} shares no {strata} with the reference, so they cannot be compared in one."
    else:
        yield from _within_strata(results, strata, main.row(0, named=True))
    real = shared.filter("is_real", pl.col("conditional_parity_difference") <= 0)
    if real.height and not main["is_real"].any():
        first = real.sort("conditional_parity_difference", "one", "other").row(0, named=True)
        yield from _within_strata(results, strata, first)


def _within_strata(results: Tables, strata: str, pair: dict[str, Any]) -> Iterator[str]:
    one, other = pair["one"], pair["other"]
    yield (
        f"Within the same {strata}, pooled, the rate for {one} is "
        f"{_points(pair['conditional_parity_difference'])} that for {other} "
        f"({_p(pair['conditional_p_value'])}); overall it is "
        f"{_points(pair['overall'])}."
    )
    verdict = "The gap could be the same in every stratum."
    if pair["strata_differ"]:
        verdict = f"The strata differ ({_p(pair['homogeneity_p_value'])}), so pooling hides gaps."
    elif pair["homogeneity_p_value"] is None:
        verdict = "There are too few rows to say whether the strata differ."
    both = results.named("strata").filter(pl.col("name").is_in([one, other]))
    spreads = both.group_by("stratum").agg(pl.max("selection_rate") - pl.min("selection_rate"))
    stratum = "missing" if pair["widest_stratum"] is None else pair["widest_stratum"]
    is_widest = spreads["selection_rate"].max() <= abs(pair["widest_stratum_difference"]) + 1e-9
    yield (
        f"{verdict} The widest gap{'' if is_widest else ', passing over strata with few rows,'} is "
        f"where {strata} is {stratum}: the rate for {one} is "
        f"{_points(pair['widest_stratum_difference'])} that for {other}."
    )


def _points(gap: float) -> str:
    return f"{100 * abs(gap):.1f} points {'above' if gap > 0 else 'below'}"


def _p(p: float | None) -> str:
    text = p_text(p)
    return "no test" if p is None else f"p < {text[1:]}" if p < 0.001 else f"p = {text}"
