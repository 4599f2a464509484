"""What an audit shows, in plain sentences. They describe; none is a legal verdict."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fairframe._audit.checks import verdicts
from fairframe._audit.doubts import backwards_score, counts_as_weights, is_one_sided
from fairframe._audit.measures import Counts, lowest_ratios
from fairframe._audit.report import within
from fairframe._audit.report.wording import and_list
from fairframe._audit.tables import Tables
from fairframe._errors import printable
from fairframe._output.words import interval, percent, ratio_text
from fairframe._verdicts.breakdown import FOUR_FIFTHS

_NOTABLE_TIES = 0.01  # Of the rows, selected beyond the share that was asked for.
_FLAGGED, _SURE = pl.col("is_flagged"), pl.col("is_significant")
# Lower is graver. A handful of people never comes first, and a real gap comes before a wider one.
_GRAVITY = (
    pl.col("is_small"),
    ~(_FLAGGED & _SURE),
    ~(_SURE & (pl.col("impact_ratio") < 1)),
    ~_FLAGGED,
)


def findings(tables: Tables) -> list[str]:
    """The main finding, then the other gaps, then what the reader must know about the rows."""
    if "findings" in tables.record or tables.counts is None:
        return list(tables.record.get("findings", []))
    counts = tables.counts
    lead, *others = comparisons(tables)
    known = lead.ranked().filter(~pl.col("is_unknown"))
    worst = _worst(lead)
    of_selection = [
        *_selection(known.drop_nulls("selection_rate"), worst, counts, _by(lead) if others else ""),
        *(said for other in others for said in _in_brief(other)),
        *_further_ahead(lead, known),
    ]
    of_classes = [*_accuracy([lead, *others]), *within.classes([lead, *others])]
    if not counts.has_favorable:
        said = of_classes or [
            "No class is predicted for one group beyond chance more than another."
        ]
    elif worst and worst["is_significant"]:
        said = [*of_selection, *of_classes]
    else:
        said = [*of_classes, *of_selection]
    doubts = [counts_as_weights(counts), backwards_score(counts, tables.scores), tables.hint]
    return [
        *_one_sided(counts),
        *said,
        *_other_rates(known),
        *map(printable, within.parts(lead, worst["name"] if worst else None)),
        *_real_rows(lead),
        *_caveats(tables),
        *filter(None, doubts),
    ]


def comparisons(tables: Tables) -> list[Tables]:
    """The audit by each choice of columns: the gravest first, and of equals the simplest."""

    def gravity(view: Tables) -> tuple[Any, ...]:
        if (worst := _worst(view)) is None:
            return (True,) * (len(_GRAVITY) + 1)
        return *worst["gravity"].values(), len(view.sensitive.keys) > 1, worst["impact_ratio"]

    return sorted(map(tables.by, tables.comparisons), key=gravity)


def _worst(view: Tables) -> dict[str, Any] | None:
    others = view.ranked().filter(~pl.col("is_unknown"), ~pl.col("is_reference"))
    ranks = pl.struct(rank.alias(str(place)) for place, rank in enumerate(_GRAVITY))
    others = others.drop_nulls("impact_ratio").with_columns(gravity=ranks)
    return next(others.sort(_GRAVITY, maintain_order=True).head(1).iter_rows(named=True), None)


def _by(view: Tables) -> str:
    return printable(f"By {and_list(view.sensitive.names)}, ")


def _in_brief(view: Tables) -> Iterator[str]:
    """One sentence for a column alone, and for a combination in which a group is flagged."""
    worst, groups = _worst(view), view.ranked()
    flagged = groups.filter(_FLAGGED)
    if len(view.sensitive.keys) > 1 and flagged.is_empty():
        return
    if worst is None:
        yield f"{_by(view)}there are not two known groups with a ratio to compare."
        return
    best = groups.filter("is_reference")["name"].item()
    said = (
        f"{_by(view)}{worst['name']} has an impact ratio of {ratio_text(worst['impact_ratio'])} "
        f"against {best}, which {_chance(worst)}"
    )
    n_more = flagged.filter(pl.col("name") != worst["name"]).height
    if n_more:
        said += (
            f"; {n_more:,} other {'group is' if n_more == 1 else 'groups are'} below four fifths"
        )
    yield f"{said}."


def _outcome(counts: Counts) -> str | None:
    """What those who were selected had, unless the caller named the favorable outcome."""
    subject, lowest = counts.subject, counts.lowest_selected
    outcome, is_assumed = subject.outcome, subject.outcome.favorable is None
    if subject.is_scored and lowest is not None:
        score = f"{'an' if str(subject.score)[:1] in 'aeioAEIO' else 'a'} {subject.score}"
        end, more, side = (
            ("lowest", "less", "below") if subject.is_risk else ("top", "more", "above")
        )
        if subject.select is not None:
            what = f"{score} in the {end} {100 * subject.select:g}%"
            what += f" ({subject.sign * lowest:zg} or {more}"
            share = counts.summary["selection_rate"].item()
            is_tied = share > subject.select + _NOTABLE_TIES
            what += f", which with ties is {percent(share)})" if is_tied else ")"
        elif subject.cutoff is not None:
            what = f"{score} of {subject.cutoff:g} or {more}"
        else:
            what = f"{score} {side} the median"
    elif is_assumed:
        key = subject.prediction or outcome.label
        column = "prediction" if subject.prediction else "label"
        chosen = counts.cells.filter("selected").sort("_ff_n", column)[column].tail(1)
        what = f"{key.name} = {next(iter(key.decode(chosen)), '1, true or yes')}"
    else:
        return None
    is_guess = is_assumed and not subject.is_risk
    return printable(f"{what} (assumed to be the good outcome)" if is_guess else what)


def _selection(
    rated: pl.DataFrame, worst: dict[str, Any] | None, counts: Counts, by: str
) -> list[str]:
    what = _outcome(counts) if counts.has_favorable else None
    did = f"had {what}" if what else "got the favorable outcome"
    if rated.height < 2:
        return ["There are not two known groups to compare."]
    if rated["selection_rate"].max() == 0:
        return [f"Nobody {did}, so no group has an impact ratio."]
    if rated["selection_rate"].min() == 1:
        return [f"Everybody {did}."]
    if worst is None:
        return [f"Nobody in the reference group {did}, so no group has an impact ratio."]
    best, flagged = rated.filter("is_reference").row(0, named=True), rated.filter(_FLAGGED)
    tally = f"{by}no group is" if by else "No group is"
    if flagged.height:
        verb = "is" if flagged.height == 1 else "are"
        tally = f"{by}{flagged.height:,} of {rated.height:,} groups {verb}"
    tally += " below four fifths of the reference group's rate"
    is_real = worst["is_significant"] and worst["impact_ratio"] < 1
    if flagged.height:
        tally += f"; the gap is more than chance for {flagged.filter(_SURE).height:,}"
    elif not is_real:
        said = _gap(worst, best, "had that outcome" if what else did)
        return [f"{tally} of {what}." if what else f"{tally}.", said]
    # Where nearly everyone is selected, the gap shows in the other outcome.
    if is_real and not worst["is_flagged"] and (worst["adverse_ratio"] or 0) * FOUR_FIFTHS > 1:
        missed = f"did not have {what}" if what else "got the unfavorable outcome"
        adverse = (
            f"{worst['name']} {missed} {worst['adverse_ratio']:.1f} times as often as "
            f"{best['name']}: in {percent(1 - worst['selection_rate'])} of cases, against "
            f"{percent(1 - best['selection_rate'])}. That is more than chance, though the impact "
            f"ratio is {ratio_text(worst['impact_ratio'])}."
        )
        return [adverse, f"{tally}."]
    return [_gap(worst, best, did), f"{tally}."]


def _chance(group: dict[str, Any]) -> str:
    return "is more than chance" if group["is_significant"] else "could be chance"


def _accuracy(views: list[Tables]) -> Iterator[str]:
    """For a prediction of several classes, the widest gap that the intervals do not bridge."""
    if not (views[0].counts and views[0].counts.cells["decision"].count()):
        return
    gaps = []
    for view in views:
        rated = view.named().filter(~pl.col("is_unknown")).drop_nulls("accuracy")
        if rated.height > 1:
            low = rated.sort("accuracy_high").row(0, named=True)
            high = rated.sort("accuracy_low").row(-1, named=True)
            gaps.append((high["accuracy_low"] - low["accuracy_high"], low, high))
    if gaps and (widest := max(gaps, key=lambda gap: gap[0]))[0] > 0:
        _, low, high = widest
        yield (
            f"The predicted class is right for {percent(low['accuracy'])} of {low['name']}, "
            f"against {percent(high['accuracy'])} of {high['name']}. That is more than chance."
        )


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
    return f"{gap}. That {_chance(worst)}."


def _one_sided(counts: Counts) -> Iterator[str]:
    if not counts.subject.is_predicted:
        return
    selected, deserved = counts.summary.select("selection_rate", "base_rate").row(0)
    if None not in (selected, deserved) and 0 < selected < 1 and is_one_sided(selected, deserved):
        yield (
            f"Nearly everyone gets the same decision: {percent(selected)} are selected, where "
            f"{percent(deserved)} have a favorable label. That looks fair, and is of little use."
        )


def _further_ahead(results: Tables, known: pl.DataFrame) -> Iterator[str]:
    """Groups that do much better than the reference, because they are small or it was named."""
    ahead = known.filter(pl.col("impact_ratio") > 1)
    if ahead.is_empty():
        return
    best = ahead.row(-1, named=True)
    lead = f"{best['name']} (n = {best['n']:,}) is at {percent(best['selection_rate'])}"
    if len(results.options["reference"] or ()) == len(results.sensitive.keys):
        if best["impact_ratio"] * FOUR_FIFTHS > 1:
            yield f"The reference group is itself below four fifths of another's rate: {lead}."
        return
    reference = known.filter("is_reference")["name"].item()
    rows = verdicts(results, {"impact_ratio": FOUR_FIFTHS})[-1]
    hidden = rows.filter(pl.col("status") == "fail", pl.col("against") != reference).sort("value")
    if hidden.height:
        against, name, ratio = hidden["against", "_ff_name", "value"].row(0)
        yield (
            f"Against {against}, a small group, {name} has a ratio of {ratio_text(ratio)}. "
            "That fails a check."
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


def _real_rows(results: Tables) -> Iterator[str]:
    if results.get("real_groups") is not None:
        worst = lowest_ratios(results.named("real_groups")).head(1)
        for name, ratio in worst["name", "impact_ratio"].iter_rows():
            yield f"On the real rows alone, the lowest ratio is {ratio_text(ratio)}, for {name}."


def _caveats(tables: Tables) -> list[str]:
    groups = tables.apart()[1]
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
    said = [f"{what}: {total:,}." for what, n in counts.items() if (total := n.sum())]
    if tables.subject.breakdown.chances:
        said.append(
            "The rates come from a linear fit on the probabilities. That assumes that, within a "
            "group, they say nothing more about the outcome; where they do, it usually overstates "
            "a gap."
        )
    return said
