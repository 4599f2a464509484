"""What an audit shows, in plain sentences. They describe; none is a legal verdict."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fairframe._audit.check import Gate, checks
from fairframe._audit.measures import Measures, lowest_ratios
from fairframe._audit.one_sided import is_one_sided
from fairframe._audit.report.within import within_parts
from fairframe._audit.results import Results
from fairframe._audit.subject import FOUR_FIFTHS
from fairframe._errors import printable
from fairframe._output.words import interval, percent, ratio_text

_NOTABLE_TIES = 0.01  # Of the rows, selected beyond the share that was asked for.


def findings(results: Results, measures: Measures) -> list[str]:
    groups = results.ranked()
    known = groups.filter(~pl.col("is_unknown"))
    return [
        *_one_sided(measures),
        *_selection(known.drop_nulls("selection_rate"), measures),
        *_further_ahead(results, known),
        *_other_rates(known),
        *within_parts(results),
        *_real_rows(results),
        *_caveats(groups),
    ]


def _outcome(measures: Measures) -> tuple[str, str | None]:
    """What those who were selected did, and, unless the caller named it, what that outcome is."""
    subject = measures.subject
    outcome, lowest = subject.spec.outcome, measures.counts.lowest_selected
    is_assumed = outcome.favorable is None
    if subject.is_scored:
        score = f"{'an' if str(subject.score)[:1] in 'aeioAEIO' else 'a'} {subject.score}"
        if subject.select is not None:
            what = f"{score} in the top {100 * subject.select:g}% ({lowest:g} or more"
            share = measures.summary["selection_rate"].item()
            is_tied = share > subject.select + _NOTABLE_TIES
            what += f", which with ties is {percent(share)})" if is_tied else ")"
        elif subject.cutoff is not None:
            what = f"{score} of {subject.cutoff:g} or more"
        else:
            what = f"{score} above the median"
    elif is_assumed:
        key = subject.prediction or outcome.label
        column = "prediction" if subject.prediction else "label"
        chosen = measures.cells.filter("selected").sort("_ff_n", column)[column].tail(1)
        what = f"{key.name} = {next(iter(key.decode(chosen)), '1, true or yes')}"
    else:
        return "got the favorable outcome", None
    what = printable(what + " (assumed to be the good outcome)" * is_assumed)
    return f"had {what}", what


def _selection(rated: pl.DataFrame, measures: Measures) -> list[str]:
    did, what = _outcome(measures)
    if rated.height < 2:
        return ["There are not two known groups to compare."]
    if rated["selection_rate"].max() == 0:
        return [f"Nobody {did}, so no group has an impact ratio."]
    if rated["selection_rate"].min() == 1:
        return [f"Everybody {did}."]
    best = next(rated.filter("is_reference").iter_rows(named=True), None)
    if best is None or not best["selection_rate"]:
        return [f"Nobody in the reference group {did}, so no group has an impact ratio."]
    others = rated.filter(~pl.col("is_reference"))
    # A gap that is real, or that of a large group, comes before a wider one in a handful of rows.
    sure = others.filter("is_flagged", "is_significant")
    is_flagged = pl.col("is_flagged")
    rank = [~is_flagged, is_flagged & ~pl.col("is_significant"), is_flagged & pl.col("is_small")]
    worst = others.sort(rank, maintain_order=True).row(0, named=True)
    if n_flagged := int(others["is_flagged"].sum()):
        return [
            _gap(worst, best, did),
            f"{n_flagged:,} of {rated.height:,} groups {'is' if n_flagged == 1 else 'are'} below "
            f"four fifths of the reference group's rate; the gap is more than chance for "
            f"{sure.height:,}.",
        ]
    return [
        f"No group is below four fifths of the reference group's rate{f' of {what}' * bool(what)}.",
        _gap(worst, best, "had that outcome" if what else did),
    ]


def _gap(worst: dict[str, Any], best: dict[str, Any], did: str) -> str:
    gap = (
        f"{worst['name']} {did} in {percent(worst['selection_rate'])} of cases, against "
        f"{percent(best['selection_rate'])} for {best['name']}: an impact ratio of "
        f"{ratio_text(worst['impact_ratio'])}"
    )
    if worst["impact_ratio_high"] is not None:
        gap += f" (95% interval {interval(worst['impact_ratio_low'], worst['impact_ratio_high'])})"
    if (short := round(worst["shortfall"])) > 0:
        gap += f", and a shortfall of {short:,} {'person' if short == 1 else 'people'}"
    chance = "is more than chance" if worst["is_significant"] else "could be chance"
    return f"{gap}. That {chance}."


def _one_sided(measures: Measures) -> Iterator[str]:
    if not measures.subject.is_predicted:
        return
    selected, deserved = measures.summary.select("selection_rate", "base_rate").row(0)
    if None not in (selected, deserved) and 0 < selected < 1 and is_one_sided(selected, deserved):
        yield (
            f"Nearly everyone gets the same decision: {percent(selected)} are selected, where "
            f"{percent(deserved)} have a favorable label. That looks fair, and is of little use."
        )


def _further_ahead(results: Results, known: pl.DataFrame) -> Iterator[str]:
    """Groups that do much better than the reference, because they are small or it was named."""
    ahead = known.filter(pl.col("impact_ratio") > 1)
    if ahead.is_empty():
        return
    best = ahead.row(-1, named=True)
    lead = f"{best['name']} (n = {best['n']:,}) is at {percent(best['selection_rate'])}"
    if results.options["reference"]:
        if best["impact_ratio"] * FOUR_FIFTHS > 1:
            yield f"The reference group is itself below four fifths of another's rate: {lead}."
        return
    reference = known.filter("is_reference")["name"].item()
    rows = checks(results, Gate())
    hidden = rows.filter(pl.col("status") == "fail", pl.col("against") != reference)
    if hidden.height:
        row = hidden.sort("value").head(1)
        name = results.sensitive.describe(
            pl.DataFrame(row.get_columns()[: len(results.sensitive.keys)])
        )
        yield (
            f"Against {row['against'].item()}, a small group, {name[0]} has a ratio of "
            f"{ratio_text(row['value'].item())}. That fails a check."
        )
    elif best["impact_ratio"] * FOUR_FIFTHS > 1:
        yield f"{lead}, but it is small and its lead could be chance, so it is not the reference."


def _other_rates(known: pl.DataFrame) -> list[str]:
    sentences = []
    large = known.filter(~pl.col("is_small"))
    pool, among = (large, " Small groups are left out.") if large.height > 1 else (known, "")
    meanings = {
        "tpr": "Of those with a favorable label, the share selected",
        "fpr": "Of those with an unfavorable label, the share selected",
        "scoring_rate": "The share scoring above the median",
    }
    for column, meaning in meanings.items():
        if column in pool.columns and pool[column].drop_nulls().n_unique() > 1:
            rates = pool.select("name", column).drop_nulls().sort(column, maintain_order=True)
            (low, least), (high, most) = rates.row(0), rates.row(-1)
            sentences.append(
                f"{meaning} runs from {percent(least)} for {low} to {percent(most)} for {high}."
            )
    if sentences and large.height < known.height:
        sentences[-1] += among
    return sentences


def _real_rows(results: Results) -> Iterator[str]:
    if results.get("real_groups") is not None:
        worst = lowest_ratios(results.named("real_groups")).head(1)
        for name, ratio in worst["name", "impact_ratio"].iter_rows():
            yield f"On the real rows alone, the lowest ratio is {ratio_text(ratio)}, for {name}."


def _caveats(groups: pl.DataFrame) -> list[str]:
    counts = {
        "Synthetic rows, which count in the rates but not as people in intervals and tests": (
            groups["n_synthetic"]
        ),
        "Rows whose group is not known, which are shown but neither lead nor fail": (
            groups.filter("is_unknown")["n"]
        ),
        "Rows without a label or a decision, left out of the rates that need it": (
            groups["n_missing"]
        ),
    }
    return [f"{what}: {total:,}." for what, n in counts.items() if (total := n.sum())]
