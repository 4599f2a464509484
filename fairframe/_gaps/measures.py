"""Reads the table, and works out every figure by group number. No row is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from fairframe._columns.people import People
from fairframe._errors import FairframeError
from fairframe._gaps.amounts import Amounts, require_finite
from fairframe._gaps.chances import compare_chances, count_chances
from fairframe._gaps.design import Design
from fairframe._gaps.distribution import distribution
from fairframe._gaps.fits import Reader
from fairframe._gaps.people import count_people
from fairframe._gaps.places import PERIOD, WHOLE, Places, reference_of
from fairframe._gaps.quarters import quarters
from fairframe._gaps.split import Decomposition
from fairframe._gaps.steps import Steps
from fairframe._gaps.subject import Question
from fairframe._groups.spec import NamedRoles
from fairframe._groups.tally import require_weights
from fairframe._tables.base import AnyTable
from fairframe._tables.origin import origin

MOST_EXPLAINED_GROUPS = 200
MOST_DRAWN = 12


@dataclass(frozen=True)
class Figures:
    """`outcome` and `variable` hold the rows of `Places.compared` for each view."""

    places: Places
    reference: int
    outcome: dict[str, pl.DataFrame]
    is_binary: bool
    origin: dict[str, Any]  # When, and from which input.
    n_unplaced: int = 0  # Rows with no probabilities.
    barely_changing: Sequence[int] = ()  # Groups with two periods that differ in a few rows.
    variable: dict[str, pl.DataFrame] = field(default_factory=dict)
    quarters: pl.DataFrame | None = None
    shown_quarters: pl.DataFrame | None = None  # Among the groups that are not withheld.
    distribution: pl.DataFrame | None = None
    split: Decomposition | None = None

    @property
    def subject(self) -> Question:
        return self.places.subject


def measure(table: AnyTable, subject: Question) -> Figures:
    keys = subject.keys(table)
    steps = Steps(table, keys, subject.amount(table), subject.weights(table))
    cells = count_chances(table, subject) if subject.chances else steps.count()
    require_weights(cells, subject.weight)
    places = Places.of(subject, cells, steps.names)
    if subject.chances:
        return _from_chances(table, places, cells)
    require_finite(cells, subject.noun)
    if subject.person is None:
        used = (*subject.outcome, *subject.variable, *(key.name for key in subject.columns))
        found = People.find(table, subject.groups, NamedRoles(weight=subject.weight), used)
        subject = replace(subject, person=found.column)
        places = replace(places, subject=subject)
    measures = _from_steps(Amounts.of(steps, _peopled(places, steps), cells))
    if subject.variable:
        variable = replace(steps, amount=subject.variable_pay(table))
        measures = replace(measures, variable=_variable_pay(variable, places))
    return replace(measures, split=_split(steps, measures)) if subject.columns else measures


def _peopled(places: Places, steps: Steps) -> Places:
    """With the people behind the amounts that `steps` reads, if `person` names them."""
    if (name := places.subject.person) is None:
        return places
    people = count_people(steps, People(name).key(steps.table), places.numbers)
    return replace(places, people=people)


def _from_steps(amounts: Amounts) -> Figures:
    places, least = amounts.places, amounts.places.subject.min_cell
    people = places.sizes(WHOLE, amounts.counts).filter(~places.is_unknown, pl.col("people") > 0)
    shown = people.filter(pl.col("people") >= least)
    is_known, is_shown = (
        pl.col("group").is_in(rows["group"].implode()) for rows in (people, shown)
    )
    barely_changing = amounts.barely_changing(least) if PERIOD in places.parts else []
    has_both = shown.height < people.height
    amounts = amounts.exact(places.views, [is_known, is_shown] if has_both else [is_known])
    outcome, cells = amounts.compared(places.views), amounts.present
    reference = reference_of(outcome[WHOLE], places)
    is_binary = cells["y"].is_in([0.0, 1.0]).all() and not cells["_ff_wd2"].sum()
    drawn = shown.sort(pl.col("group") != reference, -pl.col("n"), "group")["group"][:MOST_DRAWN]
    # One person may have a row in every period.
    least_rows = places.least_rows
    if PERIOD in places.parts and not places.people:
        least_rows *= len(places.parts[PERIOD])
    ranked = quarters(cells.filter(is_known))
    return Figures(
        places,
        reference,
        outcome,
        is_binary,
        origin=origin(amounts.steps.table, int(amounts.cells["_ff_n"].sum())),
        # Counts of 0 and 1 nearly agree by chance, with nobody in common.
        barely_changing=[] if is_binary else barely_changing,
        quarters=ranked,
        shown_quarters=quarters(cells.filter(is_shown)) if has_both else ranked,
        distribution=distribution(cells.filter(pl.col("group").is_in(drawn.implode())), least_rows),
    )


def _from_chances(table: AnyTable, places: Places, cells: pl.DataFrame) -> Figures:
    outcome = compare_chances(table, places, cells)
    if outcome[WHOLE]["mean"].count() == 0 and outcome[WHOLE]["n"].sum():
        raise FairframeError(
            "The probabilities are the same in every row, so they cannot tell the groups apart."
        )
    return Figures(
        places,
        reference_of(outcome[WHOLE], places),
        outcome,
        is_binary=not cells["n_not_binary"].sum(),
        origin=origin(table, int(cells["_ff_n"].sum())),
        n_unplaced=int(cells["n_unplaced"].sum()),
    )


def _variable_pay(steps: Steps, places: Places) -> dict[str, pl.DataFrame]:
    """Among those who get any, beside their `share` of everyone in the group."""
    cells, views = steps.count(), [view for view in places.views if view != PERIOD]
    require_finite(cells, " + ".join(places.subject.variable))
    amounts = Amounts.of(steps, _peopled(places, steps), cells)
    weight = pl.col("_ff_w")
    share = weight.filter(pl.col("y").is_not_null()).sum() / weight.sum()
    return {
        view: rows.join(
            amounts.cells.group_by("group", part=f"in_{view}").agg(share=share),
            ["part", "group"],
            maintain_order="left",
        )
        for view, rows in amounts.exact(views, []).compared(views).items()
    }


def _split(steps: Steps, measures: Figures) -> Decomposition:
    """Fits the known groups, which are numbered afresh for it."""
    subject, places = measures.subject, measures.places
    is_fitted = pl.col("is_reference") | (~pl.col("is_unknown") & (pl.col("n") > 0))
    whole = measures.outcome[WHOLE].filter(is_fitted)
    fitted = whole["group"]
    if len(fitted) > MOST_EXPLAINED_GROUPS:
        raise FairframeError(
            f"There are {len(fitted):,} groups, and the gaps of at most {MOST_EXPLAINED_GROUPS} "
            "are explained. Use fewer sensitive columns or wider bins."
        )
    aliases, group = subject.groups.aliases, pl.col("group")
    numbers = places.numbers.filter(group.is_in(fitted.implode()))
    numbers = numbers.select(*aliases, group.rank("dense").cast(pl.Int64) - 1).unique()
    design = Design.of(steps.table, steps.amount, subject.explaining(steps.table), len(fitted))
    split = Decomposition.of(
        Reader(steps.table, steps.keys[: len(aliases)], steps.weight, numbers, design),
        n_groups=len(fitted),
        reference=fitted.to_list().index(measures.reference),
        n_background=len(subject.background),
        is_pooled=subject.pooled,
        has_log=not measures.is_binary,
        designs=places.with_design(WHOLE, whole, "part")["design"].to_numpy(),
    )
    renumbered = pl.lit(fitted).gather(group).alias("group")
    return replace(
        split,
        parts=split.parts.with_columns(renumbered),
        columns=split.columns.with_columns(renumbered),
    )
