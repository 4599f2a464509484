"""What an audit shows, in plain sentences. They describe; none is a legal verdict."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fairframe._audit.counts import summed
from fairframe._audit.doubts import backwards_score, counts_as_weights, is_one_sided
from fairframe._audit.report.views import View, Views
from fairframe._audit.tables import Tables, lowest_ratios
from fairframe._output.report import Report, Tile
from fairframe._output.words import and_list, counted, interval, p_text, percent, ratio_text
from fairframe._verdicts.breakdown import ALPHA, FOUR_FIFTHS

_NOTABLE_TIES = 0.01  # Of the rows, selected beyond the share that was asked for.
_MOST_RIVALS = 30  # Only the largest groups can show a gap within strata beyond chance.
_SELDOM_USED = 0.05  # Hardly any tool selects a smaller share, so a gap up there comes last.
_WORDS = {1: ("top", "more", "above"), -1: ("lowest", "less", "below")}  # Of a score, and a risk.
_IS_LARGE = ~pl.col("is_small")


def findings(tables: Tables, views: Views, side: str = "") -> Report:
    """A report's words and tiles. `side` tells one audit's tiles from another's."""
    subject, lead = tables.subject, views.lead
    decision = subject.prediction or subject.ranking or subject.label
    title = f"Audit of {decision} by {and_list(tables.sensitive.names)}"
    notes = [*_further_ahead(lead), *_error_rates(lead), *_cutoffs(lead), *_strata(lead)]
    notes += [*_periods(lead), *_rows(tables, lead)]
    notes += filter(None, [counts_as_weights(tables), backwards_score(tables)])
    start = f"{side}, by" if side else "By"
    tiles = [*_accuracy(views, start), *(_tile(view, start) for view in views.judged)]
    return Report(title, _scope(tables), _answer(tables, views), notes=notes, tiles=tiles)


def _scope(tables: Tables) -> str:
    """What was counted, and what counts as favorable."""
    subject, options, groups = tables.subject, tables.options, tables.apart()[1]
    n = tables.n_real if options["probabilities"] else int(groups["n"].sum())
    said = f"{n:,} people" if options["count"] else counted(n, "row")
    said += f", clustered by {options['person']}," if options["person"] else ""
    said += f" in {counted(groups.height, 'group')}"
    said += f", weighted by {options['weight']}." if options["weight"] else "."
    if subject.label is not None and tables.has_favorable:
        wanted = " or ".join(map(str, subject.favorable or ["1, true or yes"]))
        said += f" Favorable: {subject.label} is {wanted}."
    if subject.select and subject.lowest_selected is not None:
        lowest, more = subject.sign * subject.lowest_selected, _WORDS[subject.sign][1]
        said += f" Selected: {subject.ranking} is {lowest:zg} or {more}."
    return said


def _answer(tables: Tables, views: Views) -> list[str]:
    """The headline, and the verdict by each choice of columns."""
    of_selection = _selection(tables, views) if tables.has_favorable else []
    right = (f"{percent(tile.value)} of {tile.note}" for tile in _accuracy(views))
    of_classes = [*(f"The predicted class is right for {who}." for who in right), *_classes(views)]
    is_real = views.lead.worst and views.lead.worst["is_significant"]
    said = of_selection + of_classes if is_real else of_classes + of_selection
    said = said or ["No class is predicted for one group more than another, beyond chance."]
    return [*_one_sided(tables), *said, *(_verdict(view)[1] for view in views.judged)]


def _tile(view: View, start: str) -> Tile:
    (status, _), (ratio, who) = _verdict(view), _lowest(view)
    note = who if ratio is None else f"Impact ratio of {who}"
    return Tile(f"{start} {view.by}: {status}", ratio, ratio_text, note, status.startswith("fails"))


def _verdict(view: View) -> tuple[str, str]:
    """The result of `Audit.check` by these columns, in a word or two and in a sentence."""
    assert view.checks is not None
    known, check = view.known, f"By {view.by}, the four-fifths check"
    flagged, n_overtaken = known.filter("is_flagged"), known["against"].count()
    if not (flagged.height or n_overtaken):
        for cause in view.checks.filter("stops", status="too few")["note"].drop_nulls():
            return "cannot be judged", f"{check} cannot be made, since {cause}."
        if view.n_unseen:
            why = "also covers groups too small to show, so its result is withheld"
            return "verdict withheld", f"{check} {why}."
        return "passes", f"{check} passes."
    said = f"{check} fails for {flagged.height + n_overtaken:,} of {known.height - view.n_unseen:,}"
    said += " groups shown" if view.n_unseen else " groups"
    said += "" if view.tables.has_favorable else ", each in some class"
    kinds = {"small": flagged["is_small"].sum(), "only against a small group": n_overtaken}
    if detail := ", ".join(f"{n:,} {kind}" for kind, n in kinds.items() if n):
        said += f" ({detail})"
    for name, n in known.filter("is_reference", "is_small")["name", "n"].rows():
        return "fails against a small group", f"{said}, against {name}, a small group (n = {n:,})."
    if flagged.is_empty():
        return "fails against a small group", f"{said}."
    return "fails in small groups" if flagged["is_small"].all() else "fails", f"{said}."


def _lowest(view: View) -> tuple[float | None, str]:
    """The lowest impact ratio among large groups alone, and whose it is."""
    rows = None if view.tables.has_favorable else view.parts("classes")
    if rows is None:
        rows = view.groups.with_columns(part=pl.lit(None, pl.String))
    rate = pl.col("selection_rate")
    rows = rows.filter(_IS_LARGE, ~pl.col("is_unknown"), rate.is_not_null())
    rows = rows.sort("is_reference", rate, "name").with_columns(
        ratio=rate / rate.last().over("part"), rival=pl.last("name").over("part")
    )
    rows = rows.filter(pl.col("name") != pl.col("rival"), pl.col("ratio").is_finite()).sort("ratio")
    for ratio, name, rival, within in rows["ratio", "name", "rival", "part"].head(1).rows():
        return ratio, f"{name} against {rival}" + ("" if within is None else f", in {within}")
    return None, "There are not two large groups to compare"


def _outcome(tables: Tables) -> str:
    """What those who were selected had."""
    subject, column = tables.subject, tables.subject.deciding[-1]
    if subject.is_scored:
        score = f"{'an' if str(subject.ranking)[:1] in 'aeioAEIO' else 'a'} {subject.ranking}"
        end, more, side = _WORDS[subject.sign]
        if subject.select is not None:
            return f"{score} in the {end} {100 * subject.select:g}%"
        if subject.cutoff is not None:
            return f"{score} of {subject.cutoff:g} or {more}"
        return f"{score} {side} the median"
    if subject.favorable is not None or not tables.has_counts:
        return "the favorable outcome"
    spellings = summed(tables.scanned.filter("selected"), [column]).sort("_ff_n", column)
    usual = spellings[column][-1] if spellings.height else "1, true or yes"
    return f"{subject.prediction or subject.label} = {usual} (assumed to be the good outcome)"


def _selection(tables: Tables, views: Views) -> list[str]:
    what, worst, known = _outcome(tables), views.lead.worst, views.lead.known
    rates = known["selection_rate"]
    if known.filter(pl.col("n") > 0).height < 2:
        return ["There are not two known groups to compare."]
    if not rates.has_nulls() and (rates.max() == 0 or rates.min() == 1):
        return [f"{'Everybody' if rates[0] else 'Nobody'} had {what}."]
    if worst is None:
        return ["No impact ratio can be shown: the groups are too small, or the reference is at 0."]
    if not worst["is_firm"]:
        lowest, who = _lowest(views.lead)
        headline = f"Among large groups, the lowest ratio is {ratio_text(lowest)}: {who}."
        rough = f"{who}, so these figures are rough."
        return [rough if lowest is None else headline, *_gap(worst, what)]
    has_large_failure = any(v.known.filter(_IS_LARGE, "is_flagged").height for v in views.judged)
    statuses = {_verdict(view)[0] for view in views.judged}
    is_real = worst["is_significant"] and worst["impact_ratio"] < 1
    if not (is_real or has_large_failure or "cannot be judged" in statuses):
        group = "group" if statuses == {"passes"} else "large group"
        headline = f"No {group} is below four fifths of the reference group's rate of {what}."
        return [headline, *_gap(worst, "that outcome")]
    # Where nearly everyone is selected, the gap shows in the other outcome.
    if is_real and not worst["is_flagged"] and (worst.get("adverse_ratio") or 0) * FOUR_FIFTHS > 1:
        ratio = ratio_text(worst["impact_ratio"])
        shares = [percent(1 - group["selection_rate"]) for group in (worst, worst["rival"])]
        return [
            f"{worst['name']} went without {what} {worst['adverse_ratio']:.1f} times as often as "
            f"{worst['rival']['name']}: in {shares[0]} of cases, against {shares[1]}.",
            f"That is more than chance, though the impact ratio is {ratio}.",
        ]
    return _gap(worst, what)


def _gap(worst: dict[str, Any], what: str) -> list[str]:
    rival, about = worst["rival"], "" if worst["is_exact"] else "about "
    gap = (
        f"{worst['name']} had {what} in {percent(worst['selection_rate'])} of cases, against "
        f"{percent(rival['selection_rate'])} for {rival['name']}: an impact ratio of "
        f"{about}{ratio_text(worst['impact_ratio'])}."
    )
    detail = "That is more than chance" if worst["is_significant"] else "That could be chance"
    if worst["impact_ratio_high"] is not None:
        if worst["impact_ratio_high"] < 1 and not worst["is_significant"]:
            detail += ", given the number of groups"
        ends = interval(worst["impact_ratio_low"], worst["impact_ratio_high"])
        detail += f" (the ratio's 95% interval is {ends})"
    if (short := round(worst["shortfall"] or 0)) > 0:
        detail += f". At an equal rate, {short:,} more would have had that outcome"
    return [gap, f"{detail}."]


def _one_sided(tables: Tables) -> Iterator[str]:
    if tables.subject.is_predicted and (summary := tables.get("summary")) is not None:
        selected, deserved = summary["selection_rate", "base_rate"].row(0)
        if selected and deserved and selected < 1 and is_one_sided(selected, deserved):
            yield (
                f"Nearly everyone gets the same decision: {selected:.0%} are selected, where "
                f"{deserved:.0%} have a favorable label. That looks fair, and is of little use."
            )


def _accuracy(views: Views, start: str = "By") -> Iterator[Tile]:
    """For a prediction of several classes, a gap that the intervals do not bridge."""
    for view in [views.lead, *views.judged] if views.lead.tables.has_classes else ():
        rated = view.known.filter(_IS_LARGE).drop_nulls("accuracy")
        ends = rated.sort("accuracy_high")[:1].vstack(rated.sort("accuracy_low")[-1:])
        if ends.height and ends["accuracy_high"][0] < ends["accuracy_low"][1]:
            (low, who), (high, rival) = ends["accuracy", "name"].rows()
            note = f"{who}, against {percent(high)} of {rival}"
            yield Tile(f"{start} {view.by}: accuracy", low, percent, note, is_flagged=True)
            return


def _real_gaps(parts: pl.DataFrame) -> pl.DataFrame:
    """The flagged rows that are more than chance, given the number of parts. Surest first."""
    is_real = pl.col("p_adjusted") * pl.col("part").n_unique() < ALPHA
    return parts.filter("is_flagged", is_real).sort("impact_ratio_high", maintain_order=True)


def _classes(views: Views) -> Iterator[str]:
    """A class may be unwanted, so the sentence does not say who is worse off."""
    for rows in (view.parts("classes") for view in [views.lead, *views.judged]):
        if rows is not None and (gaps := _real_gaps(rows).filter(_IS_LARGE)).height:
            part, name, rate = gaps["part", "name", "selection_rate"].row(0)
            best = rows.filter("is_reference", rows["part"] == part)
            yield (
                f"Taking each class alone, the clearest gap is in {part}, which holds "
                f"{percent(rate)} of {name} and {percent(best['selection_rate'][0])} of "
                f"{best['name'][0]}."
            )
            return


def _further_ahead(view: View) -> Iterator[str]:
    """A group that does much better than the reference, because it is small or that was named."""
    ahead = view.known.filter(pl.col("impact_ratio") > 1, "is_exact")
    rates = dict(view.known.drop_nulls("selection_rate")["name", "selection_rate"].rows())
    overtaken = view.known.filter("is_exact").drop_nulls("against")
    if overtaken.height:
        behind, name = overtaken["name", "against"].row(0)
        ratio = ratio_text(rates[behind] / rates[name])
        yield f"Against {name}, a small group, {behind} has a ratio of {ratio}."
    elif ahead.height and ahead["impact_ratio"][-1] * FOUR_FIFTHS > 1:
        name, n = ahead["name", "n"].row(-1)
        lead = f"{name} (n = {n:,}) is at {percent(rates[name])}"
        if len(view.tables.options["reference"] or ()) == len(view.tables.sensitive.keys):
            yield f"The reference group is itself below four fifths of another's rate: {lead}."
        else:
            yield f"{lead}, but it is small and its lead could be chance: it is not the reference."


def _error_rates(view: View) -> Iterator[str]:
    large = view.known.filter(_IS_LARGE)
    for column, label in {"tpr": "a favorable label", "fpr": "an unfavorable label"}.items():
        if column in large and large[column].drop_nulls().n_unique() > 1:
            rates = large[column, "name"].drop_nulls().sort(column, "name")[[0, -1]]
            low, high = (f"{percent(rate)} for {name}" for rate, name in rates.rows())
            yield f"Of those with {label}, the share selected runs from {low} to {high}."


def _cutoffs(view: View) -> Iterator[str]:
    if (curve := view.parts("curve")) is None:
        return
    gaps = _real_gaps(curve).sort(pl.col("share") < _SELDOM_USED, maintain_order=True).head(1)
    way = "up, the top" if view.tables.subject.risk is None else "down, the lowest"
    for cutoff, share, name, ratio in gaps["part", "share", "name", "impact_ratio"].rows():
        yield (
            f"Of all the cut-offs of {view.tables.subject.ranking}, the clearest gap is from "
            f"{cutoff:.4g} {way} {share:.0%}, where {name} has a ratio of {ratio_text(ratio)}."
        )


def _periods(view: View) -> Iterator[str]:
    if (periods := view.parts("periods")) is None:
        return
    gaps, options = _real_gaps(periods), view.tables.options
    n_periods = view.tables.apart("periods")[1]["part"].n_unique()
    n_compared = periods.filter(~pl.col("is_unknown")).drop_nulls("p_value")["part"].n_unique()
    of_all, below = f"of the {n_periods:,} periods of {options['over']}", "below four fifths"
    said = f"In none {of_all} is a group {below} by more than chance."
    for name, when, ratio in gaps["name", "part", "impact_ratio"].head(1).rows():
        if when is None:
            when = "an unknown one"
        elif options["period"]:
            when = f"the {options['period']} from {when}"
        said = f"In {gaps['part'].n_unique():,} {of_all}, a group is {below} by more than chance."
        said += f" The clearest is {name} in {when}, at {ratio_text(ratio)}."
    if n_compared < n_periods:
        said += f" But in {n_periods - n_compared:,} there are no two groups to compare."
    yield said


def _strata(view: View) -> Iterator[str]:
    """About the headline's group, and then another if only that one's gap is real."""
    strata, tables, worst = view.tables.options["strata"], view.tables, view.worst
    if strata is None or not (tables.has_counts and worst and worst["is_exact"]):
        return
    names, pairs = pl.Series(tables.found.names()), tables.conditional(_MOST_RIVALS)
    pairs = pairs.with_columns(
        one=names.gather(pairs["unprivileged"]),
        other=names.gather(pairs["privileged"]),
        is_real=pl.col("strata_differ") | (pl.col("conditional_p_value") * pl.len() / 2 < ALPHA),
    ).filter(pl.all_horizontal(pl.col("one", "other").is_in(view.exact.implode())))
    told = pairs.filter(one=worst["name"], other=worst["rival"]["name"])
    if told.is_empty() and len(names) <= _MOST_RIVALS:
        yield f"{worst['name']} shares no {strata} with the reference."
    if not told["is_real"].any():
        told.extend(pairs.filter("is_real").sort("conditional_parity_difference", "one").head(1))
    yield from (_within_strata(view, strata, pair) for pair in told.to_dicts())


def _within_strata(view: View, strata: str, pair: dict[str, Any]) -> str:
    one, other, widest = pair["one"], pair["other"], pair["widest_stratum"]
    rates = dict(view.groups["name", "selection_rate"].rows())
    both = view.counted("strata").filter(pl.col("name").is_in([one, other]))
    shared = both.group_by("part").agg(pl.min("n_people"), pl.len()).filter(len=2)
    people = dict(shared["part", "n_people"].rows())
    if sum(people.values()) < view.min_cell:
        return f"Too few of {one} share a {strata} with {other} to compare them within one."
    said = (
        f"Within the same {strata}, pooled, the rate for {one} is "
        f"{_points(pair['conditional_parity_difference'])} that for {other} "
        f"({_p(pair['conditional_p_value'])}); overall it is {_points(rates[one] - rates[other])}."
    )
    if pair["strata_differ"]:
        said += f" The strata differ ({_p(pair['homogeneity_p_value'])}), so pooling hides gaps."
    if pair["strata_differ"] and people.get(widest, 0) >= view.min_cell:
        where = f"where {strata} is {'missing' if widest is None else widest}"
        gap = f"the rate for {one} is {_points(pair['widest_stratum_difference'])} that for {other}"
        said += f" The widest gap is {where}: {gap}. Strata with few rows are passed over."
    return said


def _points(gap: float) -> str:
    return f"{100 * abs(gap):.1f} points {'above' if gap > 0 else 'below'}"


def _p(p: float | None) -> str:
    return "no test" if p is None else f"p = {p_text(p)}".replace("= <", "< ")


def _rows(tables: Tables, lead: View) -> Iterator[str]:
    subject, groups = tables.subject, tables.apart()[1]
    if subject.label is None and subject.risk is None:
        yield f"A higher {subject.score} is assumed to be the good outcome."
    if subject.select and (summary := tables.get("summary")) is not None:
        share = summary["selection_rate"].item()
        if share > subject.select + _NOTABLE_TIES:
            yield f"Tied scores are selected together, so {share:.0%} were."
    if (real := lead.parts("real_groups")) is not None:
        for name, ratio in lowest_ratios(real.filter(_IS_LARGE))["name", "impact_ratio"][:1].rows():
            yield f"On the real rows alone, the lowest ratio is {ratio_text(ratio)}, for {name}."
    if n := groups["n_synthetic"].sum():
        yield f"Synthetic rows, which count in the rates but not as people in any test: {n:,}."
    if n := groups.filter("is_unknown")["n"].sum():
        yield f"Rows whose group is not known, which are shown but neither lead nor fail: {n:,}."
    if n := groups["n_missing"].sum():
        yield f"Rows without a label or a decision, left out of the rates that need it: {n:,}."
    if subject.breakdown.chances:
        yield (
            "The groups' sizes and rates are estimated from probabilities. If those tell of the "
            "outcome within a group too, gaps tend to be overstated."
        )
    # `reweigh` changes no row, so without its weights an audit shows the old gap.
    unused = {*(tables.origin["input"] or {}).get("columns", ())} - {
        *tables.sensitive.names,
        subject.label,
    }
    if "weight" in unused and not (tables.options["weight"] or tables.options["count"]):
        yield "The column 'weight' was not used. If it holds sample weights, pass weight='weight'."
