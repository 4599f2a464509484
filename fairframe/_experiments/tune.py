"""`tune`: rebalance until the caller's model meets a goal."""

from typing import Any

import numpy as np
from tqdm import tqdm

from fairframe import _options as default
from fairframe._errors import FairframeError, listing, warn
from fairframe._experiments.defaults import SAMPLE
from fairframe._experiments.folds import Folds
from fairframe._experiments.goals import Goal
from fairframe._experiments.search import MOST_TRIALS, search
from fairframe._experiments.study import Study
from fairframe._experiments.tuning import Tuning
from fairframe._groups.spec import Spec, as_spelled
from fairframe._growth.job import Job
from fairframe._growth.methods import METHODS, Method, find_method
from fairframe._options import Bins, Names, require_count
from fairframe._tables.pandas import is_pandas
from fairframe._tables.table import open_table

__all__ = ["Tuning", "tune"]


def tune(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    model: Any = "logistic",
    impact_ratio: float | None = None,
    opportunity_gap: float | None = None,
    odds_gap: float | None = None,
    method: Any = default.METHOD,
    sample: int | None = SAMPLE,
    seed: int = 0,
    bins: Bins = None,
    ignore: Names = (),
    categorical: Names = (),
    unknown: Any = None,
    keep: Names = (),
    distance: str = default.DISTANCE,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
    max_growth: float = default.MAX_GROWTH,
    progress: bool = False,
) -> Tuning:
    """Find the target ratio for each group at which a model meets a goal most accurately.

    Targets are judged by cross-validation, on real rows that the model did not train on.

    Parameters
    ----------
    data
        The training part of a table, in any form that `rebalance` takes.
    model
        `"logistic"`, `"boosting"`, or a scikit-learn classifier or pipeline. It is never changed.
    impact_ratio
        The least that the lowest selection rate may be of the highest. With no goal given, 0.8.
    opportunity_gap
        Or the widest gap allowed between two groups' true positive rates.
    odds_gap
        Or the widest gap allowed in either the true or the false positive rates.
    method
        How rows are made: `"dbscan"`, `"dbscan-strict"`, `"smote"`, `"duplicate"` or a function.
    sample
        A larger table is searched on a stratified sample of this many rows. `None` uses all.
    progress
        Show a progress bar on stderr.
    sensitive, label, favorable, seed, bins, ignore, categorical, unknown, keep, distance
        As in `rebalance`. The model sees no identifier and no ignored column.
    min_share, max_groups, max_growth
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
    goal = Goal.of(impact_ratio=impact_ratio, opportunity_gap=opportunity_gap, odds_gap=odds_gap)
    table = open_table(data, keys=as_spelled(sensitive, label, favorable, bins))
    spec = Spec.of(
        table,
        sensitive,
        label,
        favorable=favorable,
        bins=bins,
        categorical=categorical,
        unknown=unknown,
        min_share=min_share,
        max_groups=max_groups,
        ignore=ignore,
        keep=keep,
    )
    job = Job(spec, find_method(method, spec), seed=seed, distance=distance, max_growth=max_growth)
    tuning = tune_study(Study.of(table, job, model, is_pandas(data)), goal, sample, progress)
    if not tuning.met:
        warn(tuning.notes[0])
    return tuning


def tune_study(study: Study, goal: Goal, sample: int | None, progress: bool = False) -> Tuning:
    if sample is not None:
        require_count("sample", sample, least=100)
    if not _only_grows(study.job.method):
        usable = [name for name, method in METHODS.items() if _only_grows(method)]
        raise FairframeError(
            f"method={study.job.method.name!r} cannot be tuned. Choose from {listing(usable)}."
        )
    plan = study.job.target.plan(study.census)
    sizes = plan.select("n_unfavorable", "n_favorable").to_numpy()
    with np.errstate(divide="ignore"):
        plain = np.log((plan["target_ratio"] / plan["imbalance_ratio"]).to_numpy())
    trials = search(Folds(study, sample), goal, sizes, np.where(np.isfinite(plain), plain, 0))
    bar = tqdm(trials, total=MOST_TRIALS, unit=" trials", leave=False, disable=not progress)
    return Tuning(study, plan, list(bar))


def _only_grows(method: Method) -> bool:
    """Whether a method adds the rows that a target asks for, a block at a time."""
    return method.is_blockwise and method.sizes is None
