"""What a tuning came to, and what a reader should know before relying on it."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from fairframe._columns.amounts import Floats
from fairframe._errors import listing
from fairframe._output.words import counted, percent
from fairframe._tune import WEIGHTS
from fairframe._tune.evidence import Trial
from fairframe._tune.goals import GOALS, LEAST_PEOPLE
from fairframe._tune.replay import GUIDE_ROWS
from fairframe._tune.search import Search

# Less than these does not show in the digits that the notes give.
_NOTABLE_UNFAIRNESS, _NOTABLE_LOSS, _NOTABLE_SHIFT = 0.02, 0.0005, 0.02
_MOST_SHIFTS = 4
_MODELS = {"logistic": "a logistic regression", "boosting": "scikit-learn's gradient boosting"}


def outcome(search: Search, tested: Trial | None) -> str:
    """The result in a sentence or two. `tested` is the chosen table's trial on the test rows."""
    goal, chosen, verdict = search.goal, search.chosen, search.chosen.verdict
    yours = f"your {type(search.study.model.estimator).__name__}"
    start = f"The goal, {goal}, for {_MODELS.get(search.study.model.feed, yours)},"
    left = " The table is left as it is." if chosen.plain is None else ""
    if verdict.is_one_sided:
        return (
            f"{start} is not met in any useful way: the model accepts {chosen.share:.1%} of people."
            f"{left} Name the share that you accept with select=, or try another model."
        )
    if verdict.value is None:
        return (
            f"{start} is not met: the groups are too small to tell. That needs two with "
            f"{LEAST_PEOPLE} people, and someone under each rate.{left}"
        )
    stands = f"at {goal.text(verdict.value)}"
    if len(search.study.breakdown.comparisons) > 1:
        stands += f" by {verdict.by}"
    if tested is not None:
        on_test = tested.verdict.value
        shown = "with too few people to tell" if on_test is None else f"at {goal.text(on_test)}"
        stands += f" in cross-validation, and {shown} on the test rows"
    if search.is_met(tested):
        return f"{start} {'already holds' if left else 'is met'}, {stands}.{left}"
    if verdict.is_sure and tested is not None:
        return f"{start} is not met: it stands {stands}.{left} Set a stricter goal, or test more."
    return f"{start} is not met: it stands {stands}.{left} {_obstacle(search)}"


def _obstacle(search: Search) -> str:
    goal, census = search.goal, search.study.census
    if search.obstacle == "max_loss":
        cost = f"{goal.max_loss:g} of {_word(goal.cost)}"
        return f"This is the fairest table found that costs at most {cost}."
    if search.obstacle:
        return "The search was held back by max_growth."
    if search.chosen.verdict.is_sure:
        return "But this model varies too much from one fit to the next. Try a steadier one."
    sizes = census.subgroups["n"].to_numpy().reshape(-1, 2)
    is_lacking = (sizes.sum(axis=1) >= LEAST_PEOPLE) & (sizes.min(axis=1) < 3)
    if names := census.names((pl.Series(is_lacking) & ~census.is_unknown).arg_true()):
        return f"Too few rows of one label to learn from: {listing(names, most=5)}."
    if search.chosen.verdict.could_be_chance:
        return "Groups this small pass or fail by chance alone. Use more rows, or fewer groups."
    return "No table that was tried took this model further. A more flexible model may follow."


def asked(search: Search) -> pl.DataFrame:
    """The options that a reviewer needs."""
    study, goal = search.study, search.goal
    outcome, reference = study.job.spec.outcome, study.breakdown.reference
    chances = study.breakdown.chances
    options = {
        "Goal": goal,
        "Accepted": f"the top {percent(goal.select)}" if goal.select else "as the model decides",
        f"Most {goal.cost} to give up": "no limit" if goal.max_loss is None else goal.max_loss,
        "Favorable label": f"{outcome.name} is {listing(outcome.favorable or [True])}",
        "Compared by": "; ".join(map(" and ".join, study.breakdown.comparisons)),
        "Groups as probabilities": listing(chances.columns.values()) if chances else "none",
        "Sample weights": study.job.spec.roles.weight or "none",
        "Reference": listing(reference.values()) if reference else "the best-off large group",
        "Model": " ".join(repr(study.model.estimator).split()),
        "Columns that it read": ", ".join(search.features.columns),
        "Method": WEIGHTS if study.by_weights else study.job.method.name,
        "Seed": study.job.seed,
    }
    return pl.DataFrame({"option": list(options), "value": list(map(str, options.values()))})


def setting(search: Search) -> Iterator[str]:
    """What the model saw, and how its scores became decisions."""
    model, select = search.study.model, search.goal.select
    if seen := search.seen:
        yield (
            f"The model saw {listing(seen)}, and these figures hold only for one that does. "
            "For a model that is trained without the sensitive columns, tune with blind=True."
        )
    else:
        yield (
            f"The model did not see {listing(model.sensitive)}. Tuning makes such a model lean on "
            "other columns that stand in for the groups, so being blind does not make it lawful."
        )
    if model.feed == "numbers":
        yield (
            "It could not fit your frame as it is, so it was given z-scores and one-hot "
            "categories. These figures hold only if you feed it likewise."
        )
    if select is not None:
        yield f"It was judged with the top {100 * select:g}% of scores accepted."
    else:
        yield (
            f"It was judged at its own threshold, where it accepts {search.chosen.share:.0%} of "
            "people in cross-validation. If you accept a set share, name that with select=."
        )


def changes(counts: Mapping[str, int], plan: pl.DataFrame, n_rows: int) -> Iterator[str]:
    about = "about " if n_rows > GUIDE_ROWS else ""
    if counts["added"]:
        yield (
            f"The table of {n_rows:,} rows gains {about}{counted(counts['added'], 'new row')}, of "
            f"which {about}{counts['turned']:,} have another label than their parent. The column "
            "is_relabeled flags those. No real row changes."
        )
    if counts["relabeled"]:
        yield (
            f"Of the table's {n_rows:,} real rows, {about}{counts['relabeled']:,} get another "
            "label. The column is_relabeled flags them."
        )
    after = plan["aim"] if counts["relabeled"] else plan["n"] + plan["add"]
    was, now = (percent(n.to_numpy()[1::2].sum() / n.sum()) for n in (plan["n"], after))
    if was != now:
        yield f"The favorable share moves from {was} to {now}, and the model's scores follow it."


def weights(values: Floats, own: str | None) -> Iterator[str]:
    worth = values.mean() ** 2 / np.mean(values**2)
    named = "The weights" if own is None else f"The weights, times yours in {own!r},"
    yield (
        f"No row is added and no label changes. {named} run from {values.min():.2g} to "
        f"{values.max():.3g}, and leave as much evidence as {worth:.0%} of the rows would give."
    )


def shifts(found: pl.DataFrame) -> Iterator[str]:
    """The surest losses and gains. Bands near the cut always move, so one at most is named."""
    change = pl.col("after") - pl.col("before")
    is_band = pl.col("value").str.contains(r"^>=-?\d|<-?\d").fill_null(False)
    sides = {"falls": change < -_NOTABLE_SHIFT, "rises": change > _NOTABLE_SHIFT}
    for verb, has_moved in sides.items():
        moved = found.filter(has_moved).filter(~is_band | (is_band.cum_sum() == 1))
        largest = [
            f"{column} is {'missing' if value is None else value} "
            f"({before:.0%} to {after:.0%}, of {n:,} rows)"
            for column, value, n, before, after in moved.head(_MOST_SHIFTS).rows()
        ]
        if largest:
            yield f"The share accepted {verb} most where {'; where '.join(largest)}."


def worse(estimates: pl.DataFrame) -> Iterator[str]:
    """The measures that paid for the goal. They cannot all be met when base rates differ."""
    for name, before, after in estimates["measure", "before", "after"].drop_nulls().rows():
        loss = after - before if name.endswith("gap") else before - after
        if name in GOALS and loss > _NOTABLE_UNFAIRNESS:
            yield f"The {name} gets worse, from {before:.2f} to {after:.2f}."
        elif name not in (*GOALS, "selection_rate") and loss > _NOTABLE_LOSS:
            yield f"The {_word(name)} gets worse, from {before:.3f} to {after:.3f}."


def doubts(search: Search) -> Iterator[str]:
    census, n = search.study.census, len(search.study.cases)
    if excused := search.chosen.verdict.excused:
        yield (
            "Too small to count towards the goal or the estimates: "
            f"{counted(len(excused), 'group')} ({listing(excused, most=5)})."
        )
    if n < census.subgroups["n"].sum():
        yield f"The search ran on a stratified sample of {n:,} rows."


def _word(measure: str) -> str:
    return "AUC" if measure == "auc" else measure
