"""`tune`: rebalance until the caller's model meets a goal."""

from typing import Any

from tqdm import tqdm

from fairframe import _options as default
from fairframe._errors import warn
from fairframe._groups.spec import Spec, as_spelled
from fairframe._growth.job import Job
from fairframe._models.containers import container_of
from fairframe._options import Bins, Names, require_count
from fairframe._tables.table import open_table
from fairframe._tune import SAMPLE
from fairframe._tune.folds import Folds
from fairframe._tune.goals import Goal
from fairframe._tune.search import MOST_TRIALS, Search
from fairframe._tune.study import Study
from fairframe._tune.tuning import Tuning

__all__ = ["Tuning", "tune"]


def tune(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    model: Any = "logistic",
    blind: bool = False,
    impact_ratio: float | None = None,
    opportunity_gap: float | None = None,
    odds_gap: float | None = None,
    select: float | None = None,
    max_loss: float | None = None,
    method: Any = default.METHOD,
    sample: int | None = SAMPLE,
    seed: int = 0,
    bins: Bins = None,
    ignore: Names = (),
    categorical: Names = (),
    unknown: Any = None,
    keep: Names = (),
    carry: Names = (),
    key: str | None = None,
    rules: Any = (),
    person: str | None = None,
    distance: str = default.DISTANCE,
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
        The training part of a table, in any form that `rebalance` takes.
    model
        `"logistic"`, `"boosting"`, or a scikit-learn classifier or pipeline. It is never changed.
    blind
        Never give the model the sensitive columns.
    impact_ratio
        The least that the lowest selection rate may be of the highest. With no goal given, 0.8.
    opportunity_gap
        Or the widest gap allowed between two groups' true positive rates.
    odds_gap
        Or the widest gap allowed in either the true or the false positive rates.
    select
        The share of people that you accept, from the highest score down. By default the model's
        own threshold decides.
    max_loss
        The most accuracy to give up or, with `select`, the most AUC. With no goal given, the table
        is made as fair as that allows.
    method
        How rows are made: `"dbscan"`, `"dbscan-strict"`, `"smote"`, `"duplicate"` or a function.
        `"massage"` adds none, and relabels real rows instead.
    person
        The column that names each row's person, whose rows then stay in one fold.
    sample
        A larger table is searched on a stratified sample of this many rows. `None` uses all.
    progress
        Show a progress bar on stderr.
    sensitive, label, favorable, seed, bins, ignore, categorical, unknown, keep, distance
        As in `rebalance`. The model sees no identifier and no ignored column.
    carry, key, rules, min_share, max_groups, max_growth
        As in `rebalance`.

    Returns
    -------
    Tuning
        With `.data`, `.targets`, `.met`, `.estimates` and `.frontier`. A missed goal also warns.

    Examples
    --------
    >>> from fairframe.datasets import adult
    >>> tuning = tune(adult()[:4000], "sex", "income", favorable=">50K", impact_ratio=0.8)
    >>> tuning.met, tuning.data.height > 4000
    (True, True)
    """
    options = dict(locals())
    limits = {
        "impact_ratio": impact_ratio,
        "opportunity_gap": opportunity_gap,
        "odds_gap": odds_gap,
    }
    goal = Goal.of(select, max_loss, **limits)
    table = open_table(data, keys=as_spelled(**options))
    spec = Spec.of(table, **options)
    job = Job.of(table, spec, **options | {"progress": False})
    study = Study.of(table, job, model, blind, container_of(data))
    tuning = tune_study(study, goal, sample, progress)
    if not tuning.met:
        warn(tuning.notes[0])
    return tuning


def tune_study(study: Study, goal: Goal, sample: int | None, progress: bool = False) -> Tuning:
    if sample is not None:
        require_count("sample", sample, least=100)
    study.job.method.require_tunable()
    with tqdm(total=MOST_TRIALS, unit=" trials", leave=False, disable=not progress) as bar:
        search = Search(Folds(study, sample, by_label=not goal.is_ratio), goal)
        bar.update()
        for _ in search.run():
            bar.update()
    return Tuning(search)
