"""`tune`: change a training table until the caller's model meets a goal."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import polars as pl
from tqdm import tqdm

from fairframe import _options as default
from fairframe._errors import FairframeError, listing, warn
from fairframe._groups.census import Census
from fairframe._groups.spec import as_spelled
from fairframe._models.encoding import row_keys
from fairframe._options import Bins, Distance, Names, Person, Sensitive, Tunable
from fairframe._tables.table import open_table
from fairframe._tune import SAMPLE, as_recorded
from fairframe._tune.goals import Goal
from fairframe._tune.membership import Cases
from fairframe._tune.search import Search
from fairframe._tune.study import Study, people_of
from fairframe._tune.tuning import Tuning
from fairframe._types import LocalData, Model, Rules

_MOST_SHARED = 0.1  # Of the test rows. A few may match through a placeholder, or by luck.


def tune(
    data: LocalData,
    sensitive: Sensitive,
    label: str,
    *,
    favorable: Any = None,
    model: Model = "logistic",
    blind: bool = False,
    impact_ratio: float | None = None,
    equal_opportunity_ratio: float | None = None,
    opportunity_gap: float | None = None,
    odds_gap: float | None = None,
    intersect: bool = True,
    reference: Any = None,
    select: float | None = None,
    max_loss: float | None = None,
    method: Literal[Tunable, "weights"] | Callable[..., LocalData] = default.METHOD,
    test: LocalData | None = None,
    sample: int | None = SAMPLE,
    seed: int = 0,
    bins: Bins = None,
    ignore: Names = (),
    categorical: Names = (),
    unknown: Any = None,
    weight: str | None = None,
    keep: Names = (),
    carry: Names = (),
    move: Names | None = None,
    key: Names | None = None,
    rules: Rules = (),
    person: Person = None,
    distance: Distance = default.DISTANCE,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
    max_growth: float = default.MAX_GROWTH,
    progress: bool = False,
) -> Tuning:
    """Find the training table on which a model meets a fairness goal most accurately.

    Tables are judged by cross-validation, on real rows that the model did not train on.

    Parameters
    ----------
    data
        The training part of a table, in any form that `rebalance` takes but a Spark frame.
    sensitive, intersect, reference
        As in `audit`: the goal must hold in every comparison that an audit would make. A dict such
        as `{"White": "p_white", ...}` names groups that are known as probabilities.
    model
        `"logistic"`, `"boosting"`, or your own classifier or pipeline. It is never changed.
    blind
        Never give the model the sensitive columns.
    impact_ratio
        The least that the lowest selection rate may be of the highest. With no goal given, 0.8.
    equal_opportunity_ratio
        Or the least that the lowest true positive rate may be of the highest.
    opportunity_gap
        Or the widest gap allowed between two groups' true positive rates.
    odds_gap
        Or the widest gap allowed in either the true or the false positive rates.
    select
        The share of people that you accept, from the highest score down. Ties at the cut fall by
        lot. By default the model's own threshold decides.
    max_loss
        The most accuracy to give up or, with `select`, the most AUC. With no goal given, the table
        is made as fair as that allows.
    method
        `"weights"` keeps the real rows and labels, and adds a `weight` column. `"dbscan"`,
        `"dbscan-strict"`, `"smote"`, `"duplicate"` and functions add rows, of which some have
        another label than their parent. `"massage"` relabels real rows.
    test
        Rows that the search never sees. `met` then needs the goal to hold on them too.
    person
        The column that names each row's person, whose rows then stay in one fold.
    sample
        A larger table is searched on a stratified sample of this many rows. `None` uses all.
    progress
        Show a progress bar on stderr.
    label, favorable, seed, bins, ignore, categorical, unknown, weight, keep, distance
        As in `rebalance`. The model sees no identifier and no ignored column.
    carry, move, key, rules, min_share, max_groups, max_growth
        As in `rebalance`.

    Returns
    -------
    Tuning
        With `.data`, `.targets`, `.met`, `.estimates` and `.shifts`. A missed goal also warns.

    Examples
    --------
    >>> from fairframe.datasets import adult
    >>> tuning = tune(adult()[:4000], "sex", "income", favorable=">50K", impact_ratio=0.8)
    >>> tuning.met, tuning.data.height > 4000
    (True, True)
    """
    options = dict(locals())
    goal, study = Goal.of(**options), Study.of(**options).using(method)
    if not study.by_weights:
        study.table.require_free(default.RELABELED)
    elif weight != default.WEIGHT:
        study.table.require_free(default.WEIGHT, "Rename it, since the weights get that name.")
    tested = None if test is None else _test_cases(test, study, options)
    with tqdm(unit=" trials", leave=False, disable=not progress) as bar:
        tuning = Tuning(Search(study, goal).run(bar.update), tested)
    if not tuning.met:
        warn(tuning.notes[0])
    return tuning


def _test_cases(test: Any, study: Study, options: dict[str, Any]) -> Cases:
    """The labelled test rows. Their subgroups go by a census of their own."""
    table, spec = open_table(test, keys=as_spelled(**as_recorded(options))), study.job.spec
    people, rows = people_of(study.breakdown), table.rows.collect()
    if lacking := [name for name in study.table.schema if name not in table.schema]:
        raise FairframeError(f"test lacks {listing(lacking)}. Give it the same columns as data.")
    census = Census.count(open_table(rows), replace(spec, groups=spec.groups.on(table)))
    cases = Cases.of(rows, census, study.breakdown.chances, spec.roles.weight).labelled(people)
    if cases.favorable.all() or not cases.favorable.any():
        raise FairframeError("test needs both favorable and unfavorable rows.")

    # Rows of few values may all be equal by chance, but then the training rows repeat as well.
    names = [people.column] if people.column else study.model.columns
    ours, theirs = (
        pl.Series(row_keys([part.get_column(name) for name in names]))
        for part in (study.cases.rows, cases.rows)
    )
    by_chance = 0 if people.column else ours.is_duplicated().to_numpy().mean()
    if (shared := theirs.is_in(ours.implode()).to_numpy().mean()) > by_chance + _MOST_SHARED:
        raise FairframeError(
            f"{shared:.0%} of the test rows are of people who are in data too, so they can confirm "
            "nothing. Part the two with ff.split."
        )
    return cases
