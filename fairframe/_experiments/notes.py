"""What a tuning came to, and what a reader should know before relying on it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from fairframe._errors import listing
from fairframe._experiments.goals import GOALS, LEAST_PEOPLE
from fairframe._experiments.search import Trial
from fairframe._experiments.steering import FARTHEST_SHIFT
from fairframe._experiments.study import Numbers, Study
from fairframe._output.words import counted, ratio_text

_NOTABLE = 0.02  # The least worsening of another measure that is pointed out.


def notes(study: Study, trials: list[Trial], chosen: Trial) -> list[str]:
    first = trials[0]
    found = [_outcome(study, trials, chosen), *_costs(first, chosen), *_doubts(study, chosen)]
    spent = np.abs(chosen.shifts) > FARTHEST_SHIFT - 1
    if spent.any() and study.job.method.name != "duplicate":
        found.append(
            f"New rows have all but stopped moving the model for {_names(study, spent)}. "
            "method='duplicate' often reaches further, at less cost in accuracy."
        )
    if (n := chosen.folds.rows.height) < study.census.cells.drop_nulls("favorable")["_ff_n"].sum():
        found.append(f"The search ran on a stratified sample of {n:,} rows.")
    return found


def _outcome(study: Study, trials: list[Trial], chosen: Trial) -> str:
    goal, first, estimate = chosen.goal, trials[0], chosen.estimate
    added = "Nothing is added." if chosen is first else "The targets are the nearest found."
    if chosen.is_one_sided:
        return (
            f"The goal, {goal}, is not met in any useful way: the model accepts "
            f"{chosen.selected.mean():.1%} of people. {added} Try another model."
        )
    if estimate is None:
        return (
            f"The groups are too small to tell whether {goal} holds: that needs two with "
            f"{LEAST_PEOPLE} people under each rate. "
            + (added if chosen is first else "The targets are the plain ones.")
        )
    value = ratio_text(estimate.value, goal.limit) if goal.is_ratio else f"{estimate.value:.3f}"
    if chosen.is_met:
        how = f"already holds, at {value}. {added}" if chosen is first else f"is met, at {value}."
        return f"The goal, {goal}, {how}"
    missed = f"The goal, {goal}, is not met: it stands at {value}."
    if chosen.shortfall(chosen.among_large) <= 0:
        return f"{missed} It holds among the groups that are large enough to tell."
    sizes = _sizes(chosen)
    if (lacking := goal.counts(sizes) & (sizes.min(axis=1) < 3)).any():
        return f"{missed} {added} Too few rows of one label to grow: {_names(study, lacking)}."
    if len(GOALS[goal.name]) > 1:
        cause = "One target per group cannot always match two rates."
    else:
        cause = (
            "Targets move a model only if it sees the sensitive columns, and is in doubt about "
            "some people."
        )
    return f"{missed} {added} {cause} A low max_growth also holds the search back."


def _costs(first: Trial, chosen: Trial) -> Iterator[str]:
    """The other measures that got worse. They cannot all be met when base rates differ."""
    for name in GOALS:
        other = replace(chosen.goal, name=name)
        before, after = other.measure(first.audit.groups), other.measure(chosen.audit.groups)
        if before and after and other.shortfall(after[0]) > other.shortfall(before[0]) + _NOTABLE:
            yield f"The {name} gets worse, from {before.value:.2f} to {after.value:.2f}."


def _doubts(study: Study, chosen: Trial) -> Iterator[str]:
    goal, estimate = chosen.goal, chosen.estimate
    sizes = _sizes(chosen)
    counts, is_large = goal.counts(sizes), goal.can_tell(sizes)
    if estimate and chosen.is_met and max(map(goal.shortfall, estimate)) > 0:
        yield (
            f"The 95% interval, {estimate.low:.2f} to {estimate.high:.2f}, reaches outside the "
            "goal: the groups are too small to be sure that it holds on new people."
        )
    if (unsure := counts & ~is_large).any():
        yield f"Too small to tell, so held near the plain targets: {_names(study, unsure)}."
    if estimate and (n := np.count_nonzero(~counts)):
        yield (
            f"Too small to measure, so left at the plain targets and out of the estimates: "
            f"{counted(int(n), 'group')} ({_names(study, ~counts)})."
        )


def _sizes(trial: Trial) -> Numbers:
    return np.bincount(trial.folds.subgroups, minlength=2 * len(trial.shifts)).reshape(-1, 2)


def _names(study: Study, is_named: np.ndarray) -> str:
    return listing(study.census.names(pl.Series(np.flatnonzero(is_named))), most=5)
