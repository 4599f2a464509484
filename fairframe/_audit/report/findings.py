"""What an audit shows, in plain sentences. They describe; none is a legal verdict."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fairframe._audit.counts import summed
from fairframe._audit.doubts import backwards_score, counts_as_weights, is_one_sided
from fairframe._audit.report.views import View, Views
from fairframe._audit.tables import Tables, lowest_ratios
from fairframe._output.words import amount, counted, interval, p_text, percent, ratio_text
from fairframe._verdicts.breakdown import ALPHA, FOUR_FIFTHS

_NOTABLE_TIES = 0.01  # Of the rows, selected beyond the share that was asked for.
_MOST_RIVALS = 30  # Only the largest groups can show a gap within strata beyond chance.
_SELDOM_USED = 0.05  # Hardly any tool selects a smaller share, so a gap up there comes last.
_WORDS = {1: ("top", "more", "above"), -1: ("lowest", "less", "below")}  # Of a score, and a risk.
_WITHHELD = "covers groups too small to show, so its result is withheld"
_IS_LARGE = ~pl.col("is_small")


def scope(tables: Tables) -> str:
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


def answer(views: Views) -> list[str]:
    """The headline, and the verdict by each choice of columns."""
    tables, worst = views.every[-1].tables, views.lead.worst
    of_selection = _selection(views, _outcome(tables)) if tables.has_favorable else []
    of_classes = [*_accuracy(views), *_classes(views)]
    said = of_selection + of_classes if worst and worst["is_real"] else of_classes + of_selection
    said = said or ["No class is predicted for one group more than another, beyond chance."]
    for view in views.judged:
        lowest = f" {_among_large(view)}" if len(views.judged) > 1 else ""
        said.append(f"By {view.by}, the four-fifths check {_verdict(view)}.{lowest}")
    return [*_one_sided(tables), *said]


def is_alarming(views: Views) -> bool:
    return any(view.failing.height for view in views.judged) or any(_accuracy(views))


def notes(views: Views) -> Iterator[str]:
    """What lies behind the answer, and what was assumed or left out."""
    tables, lead = views.every[-1].tables, views.lead
    yield from (*_further_ahead(lead), *_cutoffs(lead), *_strata(lead), *_periods(lead))
    yield from _rows(tables, lead)
    yield from filter(None, [counts_as_weights(tables), backwards_score(tables)])


def _verdict(view: View) -> str:
    """The result of `Audit.check` by these columns."""
    n_seen = view.known.filter(_IS_LARGE | pl.col("is_exact")).height
    if failing := view.failing.height:
        said = f"fails for {failing:,} of {n_seen:,} groups"
        said += " shown" if n_seen < view.known.height else ""
        said += "" if view.tables.has_favorable else ", each in some class"
        n_small = failing - view.failing.filter("is_flagged", "is_firm").height
        return f"{said} ({n_small:,} small, or behind a small one)" if n_small else said
    if view.doubt:
        return f"cannot be made, since {view.doubt}"
    return "passes" if n_seen == view.known.height else _WITHHELD


def _among_large(view: View) -> str:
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
        who = f"{name} against {rival}" + ("" if within is None else f", in {within}")
        return f"Among large groups, the lowest ratio is {ratio_text(ratio)}: {who}."
    return "There are not two large groups to compare, so the figures are rough."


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


def _selection(views: Views, what: str) -> list[str]:
    worst, known = views.lead.worst, views.lead.known
    rates = known["selection_rate"]
    if known.filter(pl.col("n") > 0).height < 2:
        return ["There are not two known groups to compare."]
    if not rates.has_nulls() and (rates.max() == 0 or rates.min() == 1):
        return [f"{'Everybody' if rates[0] else 'Nobody'} had {what}."]
    if worst is None:
        return ["No impact ratio can be shown: the groups are too small, or the reference is at 0."]
    if not worst["is_firm"]:
        return [_among_large(views.lead), *_gap(worst, what)]
    has_large_failure = any(v.known.filter(_IS_LARGE, "is_flagged").height for v in views.judged)
    if worst["is_real"] or has_large_failure or any(view.doubt for view in views.judged):
        return _gap(worst, what)
    is_all = all(view.failing.is_empty() and view.known["is_exact"].all() for view in views.judged)
    headline = f"is below four fifths of the reference group's rate of {what}."
    return [f"No {'group' if is_all else 'large group'} {headline}", *_gap(worst, "that outcome")]


def _gap(worst: dict[str, Any], what: str) -> list[str]:
    rival, adverse = worst["rival"], worst.get("adverse_ratio") or 0
    rates, how = [worst["selection_rate"], rival["selection_rate"]], f"had {what}"
    # Where nearly everyone is selected, the gap shows in the other outcome.
    if worst["is_real"] and not worst["is_flagged"] and adverse * FOUR_FIFTHS > 1:
        rates = [1 - rate for rate in rates]
        how = f"went without {what} {adverse:.1f} times as often as {rival['name']},"
    ratio = ("" if worst["is_exact"] else "about ") + ratio_text(worst["impact_ratio"])
    gap = f"{worst['name']} {how} in {percent(rates[0])} of cases, against {percent(rates[1])}"
    detail = "That is more than chance" if worst["is_significant"] else "That could be chance"
    if not worst["is_significant"] and (worst["impact_ratio_high"] or 1) < 1:
        detail += ", given the number of groups"
    detail += interval(worst, "impact_ratio", amount)
    if (short := round(worst["shortfall"] or 0)) > 0:
        detail += f". At an equal rate, {short:,} more would have had that outcome"
    return [f"{gap} for {rival['name']}: an impact ratio of {ratio}.", f"{detail}."]


def _one_sided(tables: Tables) -> Iterator[str]:
    if tables.subject.is_predicted and (summary := tables.get("summary")) is not None:
        selected, deserved = summary["selection_rate", "base_rate"].row(0)
        if selected and deserved and selected < 1 and is_one_sided(selected, deserved):
            yield (
                f"Nearly everyone gets the same decision: {selected:.0%} are selected, where "
                f"{deserved:.0%} have a favorable label. That looks fair, and is of little use."
            )


def _accuracy(views: Views) -> Iterator[str]:
    """For a prediction of several classes, a gap that the intervals do not bridge."""
    for view in [views.lead, *views.judged] if views.lead.tables.has_classes else ():
        rated = view.known.filter(_IS_LARGE).drop_nulls("accuracy")
        ends = rated.sort("accuracy_high")[:1].vstack(rated.sort("accuracy_low")[-1:])
        if ends.height and ends["accuracy_high"][0] < ends["accuracy_low"][1]:
            low, high = (f"{percent(r)} of {name}" for r, name in ends["accuracy", "name"].rows())
            yield f"The predicted class is right for {low}, against {high}."
            return


def _real_gaps(parts: pl.DataFrame) -> pl.DataFrame:
    """The flagged rows that are more than chance, given the number of parts. Surest first."""
    is_real = pl.col("p_adjusted") * pl.col("part").n_unique() < ALPHA
    return parts.filter("is_flagged", is_real).sort("impact_ratio_high", maintain_order=True)


def _classes(views: Views) -> Iterator[str]:
    """A class may be unwanted, so the sentence does not say who is worse off."""
    for rows in (view.parts("classes") for view in [views.lead, *views.judged]):
        if rows is not None and (gaps := _real_gaps(rows).filter(_IS_LARGE)).height:
            part = gaps["part"][0]
            pair = gaps[:1].vstack(rows.filter("is_reference", rows["part"] == part))
            low, high = (f"{percent(r)} of {n}" for r, n in pair["selection_rate", "name"].rows())
            yield f"Class by class, the clearest gap is in {part}, which holds {low} and {high}."
            return


def _further_ahead(view: View) -> Iterator[str]:
    """A group that does much better than the reference, because it is small or that was named."""
    exact = view.known.filter("is_exact").drop_nulls("impact_ratio")
    rates = dict(view.known["name", "selection_rate"].rows())
    if (overtaken := exact.drop_nulls("against")).height:
        behind, name = overtaken["name", "against"].row(0)
        ratio = ratio_text(rates[behind] / rates[name])
        yield f"Against {name}, a small group, {behind} has a ratio of {ratio}."
    elif exact.height and exact["impact_ratio"][-1] * FOUR_FIFTHS > 1:
        name, n, is_small = exact["name", "n", "is_small"].row(-1)
        lead = f"{name} ({'small, ' if is_small else ''}n = {n:,}) is at {percent(rates[name])}"
        yield f"The reference group is itself below four fifths of another's rate: {lead}."


def _cutoffs(view: View) -> Iterator[str]:
    if (curve := view.parts("curve")) is None:
        return
    gaps = _real_gaps(curve).sort(pl.col("share") < _SELDOM_USED, maintain_order=True).head(1)
    for cutoff, share, name, ratio in gaps["part", "share", "name", "impact_ratio"].rows():
        yield (
            f"Of all the cut-offs of {view.tables.subject.ranking}, the clearest gap is at "
            f"{cutoff:.4g}, which {share:.0%} pass: {name} has a ratio of {ratio_text(ratio)}."
        )


def _periods(view: View) -> Iterator[str]:
    if (periods := view.parts("periods")) is None:
        return
    gaps, n_periods = _real_gaps(periods), view.tables.apart("periods")[1]["part"].n_unique()
    n_compared = periods.filter(~pl.col("is_unknown")).drop_nulls("p_value")["part"].n_unique()
    over, unit = view.tables.options["over"], view.tables.options["period"]
    how_many = f"{gaps['part'].n_unique() or 'none'} of the {n_periods:,} periods of {over}"
    said = f"A group is below four fifths by more than chance in {how_many}."
    for name, when, ratio in gaps["name", "part", "impact_ratio"].head(1).rows():
        when = "an unknown one" if when is None else f"the {unit} from {when}" if unit else when
        said += f" The clearest is {name} in {when}, at {ratio_text(ratio)}."
    if n_compared < n_periods:
        said += f" But in {n_periods - n_compared:,} there are no two groups to compare or to show."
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
    ).filter(pl.all_horizontal(pl.col("one", "other").is_in(view.exact)))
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
        said += f" The widest is {where}: {_points(pair['widest_stratum_difference'])}."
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
    columns = (tables.origin["input"] or {}).get("columns", ())
    is_unused = "weight" in columns and "weight" not in (*tables.sensitive.names, subject.label)
    if is_unused and not (tables.options["weight"] or tables.options["count"]):
        yield "The column 'weight' was not used. If it holds sample weights, pass weight='weight'."
