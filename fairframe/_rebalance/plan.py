"""`plan`: what `rebalance` would add."""

from typing import Any

import polars as pl

from fairframe import _options as default
from fairframe._engines.engine import choose_engine
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec, as_spelled
from fairframe._groups.targets import Target
from fairframe._options import Bins, Names
from fairframe._tune import as_recorded


def plan(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    target: Any = default.TARGET,
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    weight: str | None = None,
    count: str | None = None,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
) -> pl.DataFrame:
    """What `rebalance` would add: one row per group, with its counts, ratio and target.

    The options are those of `rebalance`. With `count`, each row stands for so many people. The
    table is read once.

    >>> loans = pl.DataFrame({"sex": list("FFFFFFMMMM"), "repaid": [1, 1, 0, 0, 0, 0, 1, 1, 0, 0]})
    >>> plan(loans, "sex", "repaid").select("sex", "add_favorable", "add_unfavorable").rows()
    [('F', 1, 0), ('M', 0, 1)]
    """
    options = as_recorded(dict(locals()))
    table = choose_engine(data, keys=as_spelled(**options)).table
    spec = Spec.of(table, **options)
    goal = Target.of(target, spec.groups)
    census = Census.take(table, spec)
    if goal.is_tuned:
        from fairframe._growth.job import Job
        from fairframe._tune.saved import learn

        relabels = (goal.tuned_for or {}).get("replay_by") == "massage"
        job = Job.of(table, spec, target=target, method="massage" if relabels else default.METHOD)
        return census.show(learn(table, job, census).plan(relabels))
    return census.show(goal.plan(census))
