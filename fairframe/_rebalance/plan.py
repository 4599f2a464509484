"""`plan`: what `rebalance` would add."""

from typing import Any

import polars as pl

from fairframe import _options as default
from fairframe._engines.engine import open_any
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec, as_spelled
from fairframe._groups.targets import Target, shown
from fairframe._options import Bins, Names, Sensitive
from fairframe._tune import as_recorded
from fairframe._types import Data, Targets


def plan(
    data: Data,
    sensitive: Sensitive,
    label: str,
    *,
    favorable: Any = None,
    target: Targets = default.TARGET,
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    weight: str | None = None,
    count: str | None = None,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
) -> pl.DataFrame:
    """What `rebalance` would add: one row per group, with its counts, ratio and target.

    Where no class is favorable, it has a row for each group and class. The options are those of
    `rebalance`. With `count`, each row stands for so many people. The table is read once.

    Examples
    --------
    >>> loans = pl.DataFrame({"sex": list("FFFFFFMMMM"), "repaid": [1, 1, 0, 0, 0, 0, 1, 1, 0, 0]})
    >>> plan(loans, "sex", "repaid").select("sex", "add_favorable", "add_unfavorable").rows()
    [('F', 1, 0), ('M', 0, 1)]
    """
    options = as_recorded(dict(locals()))
    table = open_any(data, keys=as_spelled(**options))
    spec = Spec.of(table, any_label=True, **options)
    goal = Target.of(target, spec.groups)
    census = Census.take(table, spec)
    if goal.is_tuned:
        from fairframe._growth.job import Job
        from fairframe._tune.saved import learn

        relabels = (goal.tuned_for or {}).get("replay_by") == "massage"
        job = Job.of(table, spec, target=target, method="massage" if relabels else default.METHOD)
        replay = learn(table, job, census)
        return replay.targets(replay.plan(relabels))
    return shown(goal.plan(census), census)
