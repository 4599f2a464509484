"""Findings that the whole table hides: at other cut-offs, and in strata, periods and classes."""

from collections.abc import Iterator

import polars as pl

from fairframe._audit.results import Results
from fairframe._audit.subject import ALPHA
from fairframe._errors import printable
from fairframe._output.words import p_text, percent, ratio_text

_MANY_ROWS = 30


def within_parts(results: Results) -> list[str]:
    said = [*_cutoffs(results), *_strata(results), *_periods(results), *_classes(results)]
    return list(map(printable, said))


def _real_gaps(parts: pl.DataFrame) -> pl.DataFrame:
    """The flagged rows that are more than chance, given the number of parts. Surest first."""
    is_real = pl.col("p_adjusted") * pl.col("part").n_unique() < ALPHA
    return parts.filter("is_flagged", is_real).sort("impact_ratio_high", maintain_order=True)


def _cutoffs(results: Results) -> Iterator[str]:
    if results.get("curve") is None:
        return
    # Hardly any tool is used at its very top, so a gap there comes last.
    gaps = _real_gaps(results.named("curve")).sort(pl.col("share") < 0.05, maintain_order=True)
    for worst in gaps.head(1).iter_rows(named=True):
        yield (
            f"Of all the cut-offs of {results.options['score']}, the clearest gap is from "
            f"{worst['part']:g} up, the top {percent(worst['share'])}, where {worst['name']} has "
            f"a ratio of {ratio_text(worst['impact_ratio'])}."
        )


def _periods(results: Results) -> Iterator[str]:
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


def _classes(results: Results) -> Iterator[str]:
    if results.get("classes") is None:
        return
    classes = results.named("classes")
    for worst in _real_gaps(classes).head(1).iter_rows(named=True):
        # A class may be unwanted, so the sentence does not say who is worse off.
        best = classes.filter("is_reference", classes["part"] == worst["part"]).row(0, named=True)
        yield (
            f"Taking each class alone, the clearest gap is in {worst['part']}, which holds "
            f"{percent(worst['selection_rate'])} of {worst['name']} and "
            f"{percent(best['selection_rate'])} of {best['name']}."
        )


def _strata(results: Results) -> Iterator[str]:
    strata, pairs = results.options["strata"], results.get("pairs")
    if strata is None or pairs is None or pairs.is_empty():
        return
    gap, widest = pl.col("conditional_parity_difference"), pl.col("widest_stratum_difference")
    shared = pairs.filter(gap.is_not_null())
    if shared.is_empty():
        yield f"No two known groups share a {strata}, so they cannot be compared within one."
        return
    # A gap that is real comes before a wider one in a handful of rows.
    is_real = pl.col("strata_differ") | (pl.col("conditional_p_value") * pl.len() < ALPHA)
    size = pl.when("strata_differ").then(widest).otherwise(gap).abs()
    is_large = pl.min_horizontal("n_unprivileged", "n_privileged") >= _MANY_ROWS
    rank = [is_real, is_large, size]
    first = shared.sort(rank, descending=True, nulls_last=True, maintain_order=True)[:1]
    one, other = (
        results.sensitive.describe(first[side].struct.unnest())[0]
        for side in ("unprivileged", "privileged")
    )
    pair = first.row(0, named=True)
    yield (
        f"Within the same {strata}, pooled, the rate for {one} is "
        f"{_points(pair['conditional_parity_difference'])} that for {other} "
        f"({_p(pair['conditional_p_value'])}); overall it is "
        f"{_points(pair['demographic_parity_difference'])}."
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
