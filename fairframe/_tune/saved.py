"""Saved targets on tonight's table, with no model. docs/tune.md has the format."""

import json
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.amounts import Floats
from fairframe._columns.roles import Roles
from fairframe._errors import FairframeError, FairframeWarning, listing, require
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._groups.targets import DAMAGED, TUNED_COLUMNS, Target, look_up, require_same_groups
from fairframe._groups.weights import weighted
from fairframe._growth.job import Job
from fairframe._models.estimators import Model, estimator_of
from fairframe._tables.base import AnyTable, Extension
from fairframe._tune import WEIGHTS
from fairframe._tune.goals import Goal
from fairframe._tune.guide import THRESHOLDS, Features, Guide, Rule
from fairframe._tune.membership import RATES
from fairframe._tune.replay import (
    GUIDE_ROWS,
    Replay,
    TunedFor,
    favored_in,
    filled_shares,
    guide_cases,
)
from fairframe._tune.search import Search
from fairframe._tune.solver import Steering, held_apart
from fairframe._tune.study import Study, audit_options, breakdown_of, sensitive_columns

# A table whose level or gap has moved by more than this share, and by more than noise, is another
# table. What the model missed of the rule on the first says little of it.
_MOST_DRIFT = 0.2


def learn(table: AnyTable, job: Job, census: Census, roles: Roles | None = None) -> Replay:
    """The replay of a job's targets. Only those of version 2 need `roles`."""
    require_same_groups(job.target, census)
    if job.target.tuned_for is None:
        return _of_version_2(table, job, census, roles or Roles.of(table, job.spec, census.n_rows))
    tuned = _tuned_for(job.target)
    if tuned.favored not in (None, favored_in(census)):
        raise FairframeError(
            f"The targets were tuned to favor {tuned.favored!r}, not {favored_in(census)!r}. "
            "Give the label and favorable that tune was given."
        )
    if tuned.weight and not job.spec.roles.weight:
        raise FairframeError(f"The targets were tuned with weight={tuned.weight!r}. Give it too.")
    study = _study(table, job, census, tuned)
    by_rate = _by_rate(job.target, study)
    steering = Steering(study, study.cases, tuned.goal, tuned.features, by_rate[1])
    noise = 3 * steering.noise(steering.plain(tuned.threshold))
    if np.allclose(steering.standing(tuned.threshold), tuned.standing, _MOST_DRIFT, noise):
        return Replay.of(steering, tuned, by_rate)

    with warnings.catch_warnings(action="ignore", category=FairframeWarning):
        search = Search(study, tuned.goal).run()
    if search.chosen.is_evened or (tuned.is_met and not search.chosen.verdict.holds):
        raise FairframeError(
            f"This table has drifted from the one that was tuned, and the targets cannot bring it "
            f"to {tuned.goal}. Tune again."
        )
    return search.replay(search.landed)


def reweighed(
    table: AnyTable, spec: Spec, target: Target, name: str, known: Replay | None = None
) -> Any:
    """The table with a column of weights, for any target. `known` is the replay of a tuned one."""
    if not target.is_tuned:
        return weighted(table, spec, target, name)
    target.require_replay_by(WEIGHTS)
    features = _tuned_for(target).features
    _require_features(table, features)

    def prepare() -> Extension:
        replay = known or learn(table, Job(spec, target=target), Census.take(table, spec))
        return lambda rows, _: pl.DataFrame({name: replay.weights(rows, spec.roles.weight)})

    needed = {*spec.names, *spec.roles.carry, *features.columns, spec.roles.weight}
    reads = [column for column in table.schema if column in needed]
    return table.extended(reads, {name: pl.Float64()}, prepare)


def _tuned_for(target: Target) -> TunedFor:
    try:
        saved = target.tuned_for or {}
        numbers, categories, *rest = saved["features"]
        features = Features(tuple(numbers), tuple(categories), *rest)
        return replace(TunedFor(**saved), goal=Goal(**saved["goal"]), features=features)
    except (KeyError, TypeError, ValueError) as error:
        raise FairframeError(DAMAGED) from error


def _study(table: AnyTable, job: Job, census: Census, tuned: TunedFor) -> Study:
    """That of a sample of the table, with one of our own models on the columns that were tuned."""
    _require_features(table, features := tuned.features)
    breakdown = breakdown_of(table, audit_options(job.spec, **tuned.compared))
    cases = guide_cases(table, census, tuned.n_rows, breakdown)
    shares = filled_shares(cases, features)
    if empty := [name for name in tuned.filled if not shares[name]]:
        raise FairframeError(
            f"The targets were tuned for a model that reads {listing(empty)}, which has no value "
            "in this table. Bring back what is missing, or tune again."
        )
    sensitive, hidden = sensitive_columns(breakdown), tuple({*table.schema} - {*features.columns})
    model = Model(*estimator_of(tuned.stand_in), *features[:2], sensitive, hidden)
    job, by_weights = replace(job, provenance=False), tuned.replay_by == WEIGHTS
    return Study(table, job, census, breakdown, model, cases, by_weights, tuned.goal.rates)


def _require_features(table: AnyTable, features: Features) -> None:
    if lost := [name for name in features.columns if name not in table.schema]:
        raise FairframeError(
            f"The targets were tuned for a model that reads {listing(lost)}, which this table "
            "lacks. Bring back what is missing, or tune again."
        )
    is_text = (pl.String, pl.Categorical, pl.Enum)
    if worded := [name for name in features.numbers if table.schema[name] in is_text]:
        raise FairframeError(
            f"{listing(worded)} held numbers when the targets were tuned, and now text. Cast back."
        )


def _by_rate(target: Target, study: Study) -> Floats:
    """(2, rates): the saved misses and sizes, which are 0 for a group that the targets lack."""
    saved, table = np.zeros((2, len(study.membership.bands))), target.table
    places = look_up(table.with_row_index("place"), "place", study.census).cast(pl.Int64)
    for rates, text in zip(study.membership.by_group, table["misses"].gather(places), strict=True):
        try:
            if text is not None and rates:
                saved[:, rates] = json.loads(text)
        except ValueError as error:
            raise FairframeError(f"{DAMAGED} Give the same sensitive= and unknown=.") from error
    return saved


def _of_version_2(table: AnyTable, job: Job, census: Census, roles: Roles) -> Replay:
    """Such targets hold pulls, and the rates at which those left the groups."""
    saved = job.target.table
    try:
        ((text, names),) = saved.select("pull_threshold", "hidden_columns").unique().rows()
        threshold, hidden = float(text), list(map(str, json.loads(names)))
    except (ValueError, TypeError) as error:
        raise FairframeError(DAMAGED) from error
    least, most = THRESHOLDS
    require(least <= threshold <= most, "pull_threshold", threshold, f"from {least} to {most}")
    kinds = [kind for kind in RATES if f"rule_{kind}" in saved.columns]
    sides = {name: look_up(saved, name, census) for name in TUNED_COLUMNS[:2]}
    rates = {f"rule_{kind}": look_up(saved, f"rule_{kind}", census) for kind in kinds}
    columns = pl.DataFrame(sides).fill_nan(0).fill_null(0)
    pulls = columns["pull_unfavorable", "pull_favorable"].to_numpy().ravel()
    columns = columns.with_columns(**rates, pull_threshold=threshold, hidden_columns=pl.lit(names))
    if not pulls.any():
        nothing = np.zeros((3, len(pulls)), dtype=np.int64)
        return Replay(census, None, None, Rule(pulls, threshold), (), nothing, columns)

    groups = job.spec.groups
    categories = (*roles.categories, *(key.name for key in groups.keys if not key.edges))
    features = Features(
        tuple(name for name in roles.numbers if name not in hidden),
        tuple(name for name in categories if name not in hidden),
        has_groups=not set(groups.names) & set(hidden),
    )
    cases = guide_cases(table, census, GUIDE_ROWS)
    guide = Guide.learn(cases, features, len(census), by_label="tpr" in kinds, stride=1)
    guesses = guide.guess(cases)
    if kinds:
        pulls = held_apart(guesses, Rule(pulls, threshold), kinds, pl.DataFrame(rates).to_numpy())
    replay = Replay(census, None, guide, Rule(pulls, threshold), saved=columns)
    return replay.counted(cases, guesses, job)
