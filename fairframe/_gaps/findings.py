"""What the gaps show, in plain sentences, from the figures that may be shown."""

from collections.abc import Iterator
from functools import partial
from math import expm1, floor, log10
from typing import Any

import polars as pl

from fairframe._gaps.figures import LIMIT, MOST_ERROR_RATIO, TABLES, USUAL_MISSING, Figures
from fairframe._gaps.shown import Shown
from fairframe._options import FLAG
from fairframe._output import words
from fairframe._output.words import Kind, and_list, counted, interval, percent, rough_percent

Row = dict[str, Any]
_few = partial(and_list, most=5)
_IS_KNOWN = ~pl.col("is_unknown")
FAIR = {"mean_gap": (-LIMIT, LIMIT), "mae_ratio": (1 / MOST_ERROR_RATIO, MOST_ERROR_RATIO)}
# A difference in units has no limit, so it is wide if it is real.
IS_WIDE = pl.coalesce(
    "^is_wide$", ~pl.col("^mae_ratio$").is_between(*FAIR["mae_ratio"]), "is_significant", False
)
SIZE = pl.coalesce(pl.col("^mean_(gap|difference)$"), pl.col("^mae_ratio$").log()).abs()


def findings(figures: Shown) -> tuple[list[str], list[str]]:
    """The answer for each comparison, a real gap first. Then what lies behind, or was left out."""
    table, answers = figures.question.subject, []
    notes = [] if table == "groups" else [_answer(figures, "groups")]
    for each in sorted(figures.comparisons, key=lambda c: not ranked(c, table)["is_real"].any()):
        by = f"By {and_list(each.sensitive.names)}. " if len(figures.sensitive.keys) > 1 else ""
        answers.append(by + _answer(each, table))
    for worst in ranked(figures).head(1).to_dicts():
        (answers if table == "groups" else notes).extend(_beside_the_mean(figures, worst))
        answers += _parts(figures)
        notes += _explained(figures)
    return [*answers, *_lost(figures)], [*notes, *_caveats(figures)]


def amount_kind(figures: Figures, table: str = "groups") -> Kind:
    """Writes amounts as finely as the means, or the errors, call for."""
    if figures.facts["is_binary"] and table != "errors":
        return percent
    sizes = figures.table(table).select(pl.col("^(mae|mean|mean_difference)$").abs().max())
    size = sizes.max_horizontal().item() or 1
    digits = 0 if size >= 1000 else max(2, 2 - floor(log10(size)))
    return lambda value: f"{value:z,.{digits}f}"


def ranked(figures: Figures, table: str = "groups") -> pl.DataFrame:
    """The known groups that have a gap. A wide one comes first if it is real or its group large."""
    rows = figures.table(table).filter(_IS_KNOWN, ~pl.col("is_reference"), SIZE.is_not_null())
    rows = rows.with_columns(is_real=IS_WIDE & pl.col("is_significant").fill_null(False))
    return rows.sort(~pl.col("is_real"), ~IS_WIDE | pl.col("is_small"), -SIZE, "group")


def _reference(figures: Figures, table: str = "groups") -> Row:
    return figures.table(table).filter("is_reference").row(0, named=True)


def _lower(figures: Figures, row: Row, name: str = "mean_gap", has_span: bool = False) -> str:
    """A gap as `13.6% lower` or `2.0% higher`. It is in units if it has no share, or a huge one."""
    is_rounded = name != "adjusted_gap" and row["rounded_to"] not in (None, 0.001)
    write: Kind = rough_percent if is_rounded else percent
    sides = ("lower", "higher")
    is_no_share = row[name] is None or row[name] < -1
    if name == "mean_gap" and is_no_share and row["mean_difference"] is not None:
        name, write, sides = "mean_difference", amount_kind(figures), ("higher", "lower")
    if (gap := row[name]) is None:
        return "undefined"
    said = f"{write(abs(gap))} {sides[0] if gap > 0 else sides[1]}" if gap else "the same"
    said = f"about {said}" if is_rounded else said
    return said + interval(row, name, write, 1 if gap >= 0 else -1) if has_span else said


def _answer(figures: Figures, table: str) -> str:
    """Such as: The mean pay is 9 for F, against 10 for M: 10% lower, which could be chance."""
    if (others := ranked(figures, table)).is_empty():
        if table == "errors" and 0.0 in figures.table(table)["mae"]:
            return "The prediction is exact for a group."
        return "There are not two known groups with figures, and large enough to show them."
    worst, best = others.row(0, named=True), _reference(figures, table)
    if table == "errors":
        level, what = "mae", f"mean absolute error of {figures.question.prediction}"
        how = f"{worst['mae_ratio']:.2f} times as large{interval(worst, 'mae_ratio', words.amount)}"
    else:
        what = f"{'rate of' if figures.facts['is_binary'] else 'mean'} {figures.question.noun}"
        level, how = "mean", _lower(figures, worst, has_span=True)
    said, write = f"{how} for {worst['name']}, against {best['name']}", amount_kind(figures, table)
    if worst[level] is not None:
        own, other = (f"{write(row[level])} for {row['name']}" for row in (worst, best))
        said = f"{own}, against {other}: {how}"
    chance = "is more than" if worst["is_significant"] else "could be"
    return f"The {what} is {said}, which {chance} chance."


def _beside_the_mean(figures: Figures, worst: Row) -> Iterator[str]:
    name, best = worst["name"], _reference(figures)
    if worst["median_gap"] is not None and not figures.facts["is_binary"]:
        yield f"For {name}, the median is {_lower(figures, worst, 'median_gap')}."
    if best["scale"] in ("log", "maybe log") and worst["mean_difference"] is not None:
        said = f"The amounts {'look like' if best['scale'] == 'log' else 'may be'} logarithms"
        gap = percent(-expm1(worst["mean_difference"]))
        yield f"{said}: if they are natural ones, the gap is {gap}."
    if (rows := figures.table("variable")).height:
        own, other = (rows.row(row["group"], named=True) for row in (worst, best))
        shares = and_list(f"{percent(row['share'])} of {row['name']}" for row in (own, other))
        said = f"Variable pay goes to {shares}."
        among = f" Among those who get any, the mean is {_lower(figures, own)} for {name}."
        yield said if own["mean_gap"] is None else said + among


def _parts(figures: Figures) -> Iterator[str]:
    """The wide gaps within strata, and those within periods."""
    for view, name in figures.question.part_names.items():
        rows = ranked(figures, view)
        wide = rows.filter(IS_WIDE)
        bar = f"{LIMIT:.0%} or more" if rows["is_wide"].count() else "more than chance"
        said = f"the gap is {bar} in {len(wide):,} of the {counted(len(rows), 'comparison')} shown"
        for row in wide.head(1).to_dicts():
            who = f"{row['name']} in {name} {row['_ff_within'].removeprefix(f'{name} ')}"
            said += f". At the clearest, the mean is {_lower(figures, row)} for {who}"
        said = f"Within the same {name}, {said if rows.height else 'there is no gap to show'}."
        is_partial = figures.table(view).filter(_IS_KNOWN)["is_withheld"].any()
        yield f"{said} Some figures are withheld." if is_partial else said


def _explained(figures: Figures) -> Iterator[str]:
    if (parts := figures.table("explained")).is_empty():
        return
    question, step = figures.question, words.signed(amount_kind(figures))
    split = ranked(figures).select("group").join(parts, "group", maintain_order="left")
    for own in split.drop_nulls("direct").head(1).to_dicts():
        said = f"Of the difference of {step(own['difference'])} for {own['name']}, "
        if step((own["rounded_to"] or 0) / 3) != step(0):  # The rounding shows in the digits.
            said += f"to the nearest {amount_kind(figures)(own['rounded_to'])}, "
        if names := [key.name for key in question.explain]:
            said += f"{step(own['indirect'])} comes through {_few(names)} (indirect), "
        if names := [key.name for key in question.background]:
            said += f"{step(own['spurious'])} goes with {_few(names)} (spurious), "
        said += f"and {step(own['direct'])} is left as direct{interval(own, 'direct', step)}."
        if own["adjusted_gap"] is not None:
            gap = _lower(figures, own, "adjusted_gap", has_span=True)
            said += f" With those columns held equal, {question.noun} is {gap}."
        yield said
        yield (
            "The split assumes that the columns' effects add up, and that nothing unmeasured "
            f"drives both them and {question.noun}. A column can account for a gap and still be "
            "unfair in itself."
        )
    if (unsplit := parts.filter(pl.col("direct").is_null(), ~pl.col("is_withheld"))).height:
        yield (
            f"No split is given for {_few(unsplit['name'])}, whose rows are too few, or hardly "
            f"overlap with the reference's on {_few(unsplit['most_apart'].unique().sort())}."
        )
    if n := parts["_ff_not_positive"][0]:
        yield f"Rows with an amount of 0 or less, left out of the adjusted gap alone: {n:,}."


def _lost(figures: Figures) -> Iterator[str]:
    """The groups whose figures rest on only some of their rows."""
    question, size = figures.question, pl.col("n") + pl.col("n_missing")
    rows = figures.table(question.subject).with_columns(share=pl.col("n_missing") / size)
    rows = rows.filter(_IS_KNOWN, pl.col("n_missing") > USUAL_MISSING).sort(-pl.col("share"))
    if lost := [f"{percent(s)} of the rows of {name}" for name, s in rows["name", "share"].rows()]:
        what = " or ".join(filter(None, [question.prediction, question.noun]))
        yield f"There is no {what} in {_few(lost)}, so the figures may mislead."


def _caveats(figures: Shown) -> Iterator[str]:
    question, rows = figures.question, figures.table()
    if question.breakdown.chances:
        yield (
            "The means come from a linear fit on the probabilities. That assumes that, within a "
            f"group, they say nothing more about {question.noun}; where they do, it usually "
            "overstates a gap. The weighted means usually understate it."
        )
    if (quarters := figures.table("quartiles")).height and not figures.facts["is_binary"]:
        names = quarters["name"].unique(maintain_order=True)
        if len(names) < rows.filter(_IS_KNOWN)["mean"].count():
            yield f"The quarters rank only {_few(names)}."
    if question.variable and (person := question.breakdown.people.column):
        yield f"The rows of each {person} are added up, so that every employee counts once."
    n_missing, n_lost = (sum(figures.table(t)["n_missing"]) for t in ("groups", question.subject))
    counts = {
        f"Rows without {question.noun}, left out": n_missing,
        f"Further rows without {question.prediction}, left out of the errors": n_lost - n_missing,
        "Rows without probabilities, left out": figures.facts.get("n_unplaced"),
        "Rows of no known group, shown but not judged": rows.filter("is_unknown")["n"].sum(),
    }
    yield from (f"{what}: {n:,}." for what, n in counts.items() if n)
    if FLAG in figures.facts["input"]["columns"]:
        yield "Synthetic rows are left out."
    marks = (figures.table(name).select("^(is_withheld|rounded_to)$") for name in TABLES)
    if any(column.sum() for columns in marks for column in columns):
        yield (
            f"Figures for fewer than {figures.least} people are withheld. Others that could give a "
            "person away are withheld or rounded, the more coarsely the fewer the people."
        )
