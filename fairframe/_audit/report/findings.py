"""What an audit shows, in plain sentences. They describe; none is a legal verdict."""

import polars as pl

from fairframe._audit.measures import Measures
from fairframe._audit.one_sided import is_one_sided
from fairframe._audit.subject import ALPHA
from fairframe._errors import printable
from fairframe._output.words import counted, interval, percent, ratio_text

_SIGNIFICANT = (pl.col("p_adjusted") < ALPHA).fill_null(False)


def ranked(measures: Measures) -> pl.DataFrame:
    """The groups with their `name` and `is_significant`, the lowest selection rate first."""
    groups = measures.groups.sort("selection_rate", "is_reference", "group", nulls_last=True)
    names = pl.Series(measures.census.names(groups["group"]), dtype=pl.String)
    return groups.with_columns(name=names, is_significant=_SIGNIFICANT)


def title(measures: Measures) -> str:
    subject = measures.subject
    decision = subject.prediction or subject.spec.outcome.label
    *most, last = subject.spec.groups.names
    columns = f"{', '.join(most)} and {last}" if most else last
    return printable(f"Audit of {decision.name} by {columns}")


def scope(measures: Measures) -> str:
    """What was counted, and what counts as favorable."""
    subject, summary = measures.subject, measures.summary.row(0, named=True)
    wanted = " or ".join(map(str, subject.spec.outcome.favorable or ["1, true or yes"]))
    weighted = f", weighted by {subject.weight}" if subject.weight else ""
    return printable(
        f"{counted(summary['n'], 'row')} in {counted(summary['n_groups'], 'group')}{weighted}. "
        f"Favorable: {subject.spec.outcome.name} is {wanted}."
    )


def findings(measures: Measures) -> list[str]:
    """The main finding, then the other gaps, then what the reader must know about the rows."""
    groups = ranked(measures)
    main = [*_one_sided(measures), *_selection(groups)]
    return [*main, *_other_gaps(measures, groups), *_caveats(measures, groups)]


def _one_sided(measures: Measures) -> list[str]:
    selected, deserved = measures.summary.select("selection_rate", "base_rate").row(0)
    if None in (selected, deserved) or not 0 < selected < 1 or not is_one_sided(selected, deserved):
        return []
    return [
        f"Nearly everyone gets the same decision: {percent(selected)} are selected, where "
        f"{percent(deserved)} have a favorable label. That looks fair, and is of little use."
    ]


def _selection(groups: pl.DataFrame) -> list[str]:
    rated = groups.drop_nulls("selection_rate")
    if rated.height < 2:
        return ["There are not two groups to compare."]
    if rated["selection_rate"].max() == 0:
        return ["Nobody got the favorable outcome, so no group has an impact ratio."]
    if rated["selection_rate"].min() == 1:
        return ["Everybody got the favorable outcome."]
    best = rated.row(by_predicate=pl.col("is_reference"), named=True)
    others = rated.filter(~pl.col("is_reference"))
    # A gap that is both wide and real comes before a wider one in a handful of rows.
    sure = others.filter("is_flagged", "is_significant")
    worst = (sure if sure.height else others).row(0, named=True)
    gap = (
        f"{worst['name']} got the favorable outcome in {percent(worst['selection_rate'])} of "
        f"cases, against {percent(best['selection_rate'])} for {best['name']}: an impact ratio of "
        f"{ratio_text(worst['impact_ratio'])}"
    )
    if worst["impact_ratio_high"] is not None:
        gap += f" (95% interval {interval(worst['impact_ratio_low'], worst['impact_ratio_high'])})"
    gap += ". That is more than chance." if worst["is_significant"] else ". That could be chance."
    n_flagged = int(others["is_flagged"].sum())
    if not n_flagged:
        return ["No group is below four fifths of the reference group's rate.", gap]
    return [
        gap,
        f"{n_flagged:,} of {rated.height:,} groups {'is' if n_flagged == 1 else 'are'} below four "
        f"fifths of the reference group's rate; the gap is more than chance for {sure.height:,}.",
    ]


def _other_gaps(measures: Measures, groups: pl.DataFrame) -> list[str]:
    sentences = []
    large = groups.filter(~pl.col("is_small"))
    pool, among = (large, " Small groups are left out.") if large.height > 1 else (groups, "")
    for column, meaning in {
        "tpr": "Of those with a favorable label, the share selected",
        "fpr": "Of those with an unfavorable label, the share selected",
        "scoring_rate": "The share scoring above the median",
    }.items():
        if column in pool.columns and pool[column].drop_nulls().n_unique() > 1:
            rates = pool.select("name", column).drop_nulls().sort(column)
            (low, least), (high, most) = rates.row(0), rates.row(-1)
            sentences.append(
                f"{meaning} runs from {percent(least)} for {low} to {percent(most)} for {high}."
            )
    if sentences and large.height < groups.height:
        sentences[-1] += among
    if strata := measures.subject.strata:
        summary = measures.summary.row(0, named=True)
        if (within := summary["conditional_parity_difference"]) is not None:
            sentences.append(
                f"Within the same {printable(strata.names[0])}, the widest gap in selection "
                f"rates is {100 * within:.1f} points; overall it is "
                f"{100 * summary['demographic_parity_difference']:.1f}."
            )
    return sentences


def _caveats(measures: Measures, groups: pl.DataFrame) -> list[str]:
    keys = measures.census.encoded[groups["group"]]
    unknown = groups.filter(keys.select(pl.any_horizontal(pl.all().is_null())).to_series())
    counts = {
        "Synthetic rows, which count in the rates but not as people in intervals and tests": (
            groups["n_synthetic"]
        ),
        "Rows whose sensitive value is unknown, shown as groups of their own": unknown["n"],
        "Rows without a label or a decision, left out of the rates that need it": (
            groups["n_missing"]
        ),
    }
    return [f"{what}: {total:,}." for what, n in counts.items() if (total := n.sum())]
