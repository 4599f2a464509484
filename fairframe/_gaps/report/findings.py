"""What the gaps show, in plain sentences. They describe; none is a legal verdict."""

from typing import Any

import polars as pl

from fairframe._errors import printable
from fairframe._gaps.check import LIMIT, reaches
from fairframe._gaps.measures import Figures
from fairframe._gaps.places import PERIOD, STRATUM, WHOLE
from fairframe._gaps.quarters import QUARTERS
from fairframe._gaps.report.wording import amount_text, gap_text, joined, named, widest
from fairframe._gaps.split import LEAST_OVERLAP
from fairframe._options import FLAG
from fairframe._output.words import counted, percent


def findings(measures: Figures) -> list[str]:
    """The main finding, then what lies behind it, then what the reader must know about the rows."""
    others = widest(measures, measures.outcome[WHOLE])
    if others.is_empty():
        is_withheld = measures.outcome[WHOLE].filter(~pl.col("is_unknown"))["is_withheld"].any()
        why = "large enough to show" if is_withheld else "to compare"
        return [f"There are not two known groups {why}.", *_caveats(measures)]
    worst = others.row(0, named=True)
    return [
        *_headline(measures, others),
        *_variable(measures, worst),
        *_quarters(measures, worst),
        *_explained(measures),
        *_strata(measures),
        *_periods(measures, worst),
        *_caveats(measures),
    ]


def _headline(measures: Figures, others: pl.DataFrame) -> list[str]:
    worst = others.row(0, named=True)
    best = named(measures, measures.outcome[WHOLE].filter("is_reference")).row(0, named=True)
    middle = "rate of" if measures.is_binary else "mean"
    said = (
        f"The {middle} {measures.subject.noun} is {amount_text(worst['mean'], measures)} for "
        f"{worst['name']}, against {amount_text(best['mean'], measures)} for {best['name']}: "
        f"{gap_text(worst, 'mean_gap', with_interval=True)}. "
        f"That {'is more than' if worst['is_sure'] else 'could be'} chance."
    )
    if worst["median_gap"] is not None and not measures.is_binary:
        said += f" The median is {gap_text(worst, 'median_gap')}."
    if others.height == 1:
        return [said]
    wide = others.filter(reaches("mean_gap"))
    return [
        said,
        f"The gap to {best['name']} is {LIMIT:.0%} or more for {wide.height:,} of "
        f"{others.height:,} groups, and more than chance for {wide['is_sure'].sum():,} of those.",
    ]


def _variable(measures: Figures, worst: dict[str, Any]) -> list[str]:
    if not measures.variable:
        return []
    rows = named(measures, measures.variable[WHOLE])
    own, best = (
        rows.filter(group=g).row(0, named=True) for g in (worst["group"], measures.reference)
    )
    said = (
        f"Variable pay goes to {percent(own['share'])} of {own['name']} and "
        f"{percent(best['share'])} of {best['name']}."
    )
    if own["mean_gap"] is not None:
        said += (
            f" Among those who get any, the mean is {gap_text(own, 'mean_gap')} for {own['name']}, "
            f"and the median {gap_text(own, 'median_gap')}."
        )
    return [said]


def _quarters(measures: Figures, worst: dict[str, Any]) -> list[str]:
    if measures.quarters is None or measures.is_binary:
        return []
    shares = dict(measures.quarters.filter(group=worst["group"]).select("quarter", "share").rows())
    low, high = percent(shares[QUARTERS[0]]), percent(shares[QUARTERS[-1]])
    return [f"{worst['name']} makes up {low} of the lower quarter and {high} of the upper one."]


def _explained(measures: Figures) -> list[str]:
    if measures.split is None:
        return []
    subject, parts = measures.subject, named(measures, measures.split.parts)
    order = widest(measures, measures.outcome[WHOLE]).select("group")
    split, said = order.join(parts, "group", maintain_order="left").drop_nulls("direct"), []
    for own in split.head(1).iter_rows(named=True):
        step = {k: amount_text(v, measures, True) for k, v in own.items() if isinstance(v, float)}
        through = [
            f"{step[part]} {verb} {joined([key.name for key in keys])} ({part})"
            for part, verb, keys in [
                ("indirect", "comes through", subject.explain),
                ("spurious", "goes with", subject.background),
            ]
            if keys
        ]
        span = (
            f"; 95% interval {step['direct_low']} to {step['direct_high']}"
            if "direct_low" in step
            else ""
        )
        said.append(
            f"Of the difference of {step['difference']} for {own['name']}, {', '.join(through)}, "
            f"and {step['direct']} is left (direct{span})."
        )
        if own["adjusted_gap"] is not None:
            among = " and among amounts above 0" * bool(measures.split.n_not_positive)
            said[0] += (
                f" With those columns held equal{among}, {subject.noun} is "
                f"{gap_text(own, 'adjusted_gap', with_interval=True)}."
            )
        said.append(
            "The split assumes that the columns' effects add up, and that nothing unmeasured "
            f"drives both them and {subject.noun}. A column can account for a gap and still be "
            "unfair in itself."
        )
    unsplit = parts.filter(pl.col("direct").is_null(), ~pl.col("is_withheld"))
    apart = unsplit.filter(pl.col("overlap") < LEAST_OVERLAP)
    if apart.height:
        columns = [subject.columns[place].name for place in apart["most_apart"].unique().sort()]
        said.append(
            f"No split is given for {joined(apart['name'].to_list())}, whose rows hardly overlap "
            f"with the reference's on {joined(columns)}: a figure would be a guess."
        )
    if few := [name for name in unsplit["name"] if name not in apart["name"]]:
        said.append(f"No split is given for {joined(few)}, with too few rows for so many columns.")
    return said


def _strata(measures: Figures) -> list[str]:
    if STRATUM not in measures.outcome:
        return []
    strata, rows = measures.places.parts[STRATUM], widest(measures, measures.outcome[STRATUM])
    within = f"Within the same {printable(strata.groups.names[0])}"
    hidden = measures.outcome[STRATUM].filter("is_withheld", ~pl.col("is_unknown"))["part"]
    more = (
        f" Some figures are withheld in {joined(strata.names(hidden.unique().sort()))}."
        if len(hidden)
        else ""
    )
    if rows.is_empty():
        return [f"{within}, there is no gap to show.{more}"]
    wide = rows.filter(reaches("mean_gap")).sort(-pl.col("mean_gap").abs())
    if wide.is_empty():
        return [
            f"{within}, none of the {counted(rows.height, 'gap')} shown reaches {LIMIT:.0%}.{more}"
        ]
    cases = [
        f"{gap_text(row, 'mean_gap')} for {row['name']} in {part}"
        for row, part in zip(wide.iter_rows(named=True), strata.names(wide["part"]), strict=True)
    ]
    return [
        f"{within}, the gap is {LIMIT:.0%} or more in {wide.height:,} of {rows.height:,} "
        f"comparisons shown: the mean is {joined(cases)}.{more}"
    ]


def _periods(measures: Figures, worst: dict[str, Any]) -> list[str]:
    if PERIOD not in measures.outcome:
        return []
    periods = measures.places.parts[PERIOD]
    dated = periods.values().to_series().is_not_null().arg_true()
    rows = measures.outcome[PERIOD].filter(pl.col("part").is_in(dated.cast(pl.Int64).implode()))
    is_like_whole = (pl.col("is_reference") & (pl.col("group") == measures.reference)).any()
    rows = rows.filter(is_like_whole.over("part"), group=worst["group"]).drop_nulls("mean_gap")
    if rows.height < 2:
        return []
    is_ordered = not periods.groups.keys[0].is_text  # The order of words is only a guess.
    ends = (rows if is_ordered else rows.sort("mean_gap", maintain_order=True))[[0, -1]]
    (first, last), (start, end) = map(percent, ends["mean_gap"]), periods.names(ends["part"])
    verb = "goes" if is_ordered else "ranges"
    return [f"The mean gap for {worst['name']} {verb} from {first} in {start} to {last} in {end}."]


def _caveats(measures: Figures) -> list[str]:
    subject, rows, said = measures.subject, measures.outcome[WHOLE], []
    if subject.chances:
        said.append(
            "The means come from a linear fit on the probabilities. That assumes that, within a "
            f"group, they say nothing more about {subject.noun}; where they do, it usually "
            "overstates a gap. The weighted means usually understate it."
        )
    not_positive = measures.split.n_not_positive if measures.split else 0
    counts = {
        f"Rows without {subject.noun}, left out": rows["n_missing"].sum(),
        "Rows without probabilities, left out": measures.n_unplaced,
        "Rows of no known group, shown but not judged": rows.filter("is_unknown")["n"].sum(),
        "Rows with an amount of 0 or less, left out of the adjusted gap alone": not_positive,
    }
    said += [f"{what}: {n:,}." for what, n in counts.items() if n]
    if FLAG in measures.origin["input"]["columns"]:
        said.append("Synthetic rows are left out.")
    views = [*measures.outcome.values(), *measures.variable.values()]
    views += [measures.split.columns] if measures.split else []
    if any(view["is_withheld"].any() for view in views):
        said.append(
            f"Figures for fewer than {subject.min_cell} people are withheld, and so are any that "
            "would give those away."
        )
    return said
