"""What a tuning came to, and what a reader should know before relying on it."""

from collections.abc import Iterator, Mapping

import polars as pl

from fairframe._errors import listing
from fairframe._groups.outcome import by_subgroup
from fairframe._models.estimators import Flags
from fairframe._output.words import counted, percent
from fairframe._tune.goals import GOALS
from fairframe._tune.panel import LEAST_PEOPLE, SAFE
from fairframe._tune.replay import GUIDE_ROWS
from fairframe._tune.search import Search

_NOTABLE_UNFAIRNESS, _NOTABLE_LOSS = 0.02, 0.0005


def outcome(search: Search, value: float | None, is_met: bool) -> str:
    """The result in a sentence or two. `value` is the measure among the groups that count."""
    goal, chosen, panel = search.goal, search.chosen, search.panel
    nothing = " The table is left as it is." if not chosen.pulls else ""
    if chosen.is_one_sided:
        return (
            f"The goal, {goal}, is not met in any useful way: the model accepts "
            f"{chosen.judged.selected.mean():.1%} of people.{nothing} Name the share that you "
            "accept with select=, or try another model."
        )
    if value is None or not panel.can_measure:
        return (
            f"The groups are too small to tell whether {goal} holds: that needs two with "
            f"{LEAST_PEOPLE} people under each rate.{nothing}"
        )
    stands = f"at {goal.text(value)}"
    if is_met:
        return f"The goal, {goal}, {'already holds' if nothing else 'is met'}, {stands}.{nothing}"
    if not panel.can_tell(chosen.rates) and chosen.unfairness(firm_only=True) <= 2 * goal.allowance:
        smallest = panel.is_counted & (
            panel.sizes.min(axis=1) <= 2 * panel.sizes[panel.is_counted].min()
        )
        large = " It holds among the large groups." * (
            chosen.holds(firm_only=True) and not chosen.holds()
        )
        return (
            f"The goal, {goal}, is not met with any certainty: it stands {stands}, and groups as "
            f"small as {_names(search, smallest)} would often fail an audit by chance alone."
            f"{large}{nothing} Use more rows, fewer groups or a looser goal."
        )
    return f"The goal, {goal}, is not met: it stands {stands}.{nothing} {_obstacle(search)}"


def _obstacle(search: Search) -> str:
    goal = search.goal
    if search.is_costly or not all(map(search.is_affordable, search.trials)):
        cost = f"{goal.max_loss:g} of {_word(goal.cost)}"
        return f"This is the fairest table found that costs at most {cost}."
    if search.is_cramped:
        return "The search was held back by max_growth."
    if search.chosen.holds(firm_only=True):
        return "It holds among the large groups."
    sizes = by_subgroup(search.folds.study.census.by_group, "n").reshape(-1, 2)
    if (is_lacking := search.panel.is_counted & (sizes.min(axis=1) < 3)).any():
        return f"Too few rows of one label to learn from: {_names(search, is_lacking)}."
    return "No table that was tried took this model further. A more flexible model may follow."


def setting(search: Search) -> Iterator[str]:
    """What the model saw, and how its scores became decisions."""
    model, select = search.folds.model, search.goal.select
    if model.seen:
        yield (
            f"The model saw {listing(model.seen)}, and these figures hold only for one that does. "
            "For a model that is trained without the sensitive columns, tune with blind=True."
        )
    else:
        leans = (
            " The changes teach it to lean on other columns that stand in for the groups, on "
            "purpose, so being blind does not make it lawful."
        )
        yield f"The model did not see {listing(model.sensitive)}." + leans * bool(
            search.chosen.pulls
        )
    if select is not None:
        yield f"It was judged with the top {100 * select:g}% of scores accepted."
    else:
        yield (
            f"It was judged at its own threshold, where it accepts "
            f"{search.chosen.judged.selected.mean():.0%} of people. If you accept a set share, "
            "name that with select=."
        )


def changes(counts: Mapping[str, int], n_rows: int) -> Iterator[str]:
    about = "about " * (n_rows > GUIDE_ROWS)
    if counts["added"]:
        yield (
            f"The table of {n_rows:,} rows gains {about}{counted(counts['added'], 'new row')}, of "
            f"which {about}{counts['turned']:,} have another label than their parent. No real row "
            "changes."
        )
    if counts["relabeled"]:
        yield (
            f"Of the table's {n_rows:,} real rows, {about}{counts['relabeled']:,} get another "
            "label. The column is_relabeled flags them."
        )


def shifted_share(plan: pl.DataFrame) -> Iterator[str]:
    totals = plan.select("^(n|add|relabel)_.*$").sum().row(0, named=True)
    favorable, n = totals["n_favorable"], totals["n_favorable"] + totals["n_unfavorable"]
    gained = totals["add_favorable"] + totals.get("relabel_unfavorable", 0)
    gained -= totals.get("relabel_favorable", 0)
    after = (favorable + gained) / (n + totals["add_favorable"] + totals["add_unfavorable"])
    if percent(after) != percent(favorable / n):
        yield (
            f"The favorable share moves from {percent(favorable / n)} to {percent(after)}, and the "
            "model's scores follow it."
        )


def worse(estimates: pl.DataFrame) -> Iterator[str]:
    """The measures that paid for the goal. They cannot all be met when base rates differ."""
    for name, before, after in estimates["measure", "before", "after"].drop_nulls().rows():
        loss = after - before if name.endswith("gap") else before - after
        if name in GOALS and loss > _NOTABLE_UNFAIRNESS:
            yield f"The {name} gets worse, from {before:.2f} to {after:.2f}."
        elif name not in (*GOALS, "selection_rate") and loss > _NOTABLE_LOSS:
            yield f"The {_word(name)} gets worse, from {before:.3f} to {after:.3f}."


def doubts(search: Search, is_met: bool) -> Iterator[str]:
    panel, chosen, n = search.panel, search.chosen, len(search.folds.cases)
    if is_met and chosen.chance_to_pass < SAFE:
        yield (
            f"The margin is thin for groups of this size: an audit of {round(n * 3 / 7):,} new "
            f"people would pass about {chosen.chance_to_pass:.0%} of the time. Set a stricter goal "
            "than the one that you will be held to."
        )
    is_tiny = panel.is_known & ~panel.is_counted
    if panel.can_measure and is_tiny.any():
        yield (
            f"Too small to steer, and so no part of the goal, though the estimates include them: "
            f"{counted(int(is_tiny.sum()), 'group')} ({_names(search, is_tiny)})."
        )
    if n < search.folds.study.census.cells.drop_nulls("favorable")["_ff_n"].sum():
        yield f"The search ran on a stratified sample of {n:,} rows."


def _word(measure: str) -> str:
    return "AUC" if measure == "auc" else measure


def _names(search: Search, is_named: Flags) -> str:
    return listing(search.folds.study.census.names(pl.Series(is_named).arg_true()), most=5)
