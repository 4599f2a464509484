"""Weights in place of new rows: the table stays as it is, and a model is told what counts."""

from typing import Any, Literal

from fairframe import _options as default
from fairframe._engines.engine import open_any
from fairframe._errors import require
from fairframe._groups.spec import Spec, as_spelled
from fairframe._groups.targets import Target
from fairframe._groups.weights import WEIGHT_RULES, weighted
from fairframe._options import Bins, Names, Sensitive
from fairframe._tune import as_recorded
from fairframe._types import EagerData, Frame, Targets


def reweigh(
    data: Frame | EagerData,
    sensitive: Sensitive,
    label: str,
    *,
    favorable: Any = None,
    target: Literal["independence", "class"] | Targets = "independence",
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    weight: str | None = None,
    name: str = default.WEIGHT,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
) -> Frame:
    """Add a `weight` column under which every group has the same share of each label.

    Pass it to a model as `sample_weight`. A row with a null label has weight 1.

    Parameters
    ----------
    data, sensitive, label, favorable, bins, categorical, unknown, min_share, max_groups
        As in `rebalance`.
    weight
        A column of sample weights. The new weights are those, corrected.
    name
        What to call the new column.
    target
        `"independence"` (Calders et al. 2009) keeps each group's total weight, and gives it the
        whole table's shares. Any target of `rebalance` weights up the rows that it would add to.
        `"class"` gives every label the same total weight, whatever the groups. Targets that
        `tune` saved with `method="weights"` give the weights that keep their goal.

    Returns
    -------
    polars.DataFrame or polars.LazyFrame
        A LazyFrame gives a LazyFrame, and nothing is read before it runs.
        A Spark frame gives a Spark frame.

    Examples
    --------
    >>> import polars as pl
    >>> loans = pl.DataFrame({"sex": list("FFFMMM"), "repaid": [1, 0, 0, 1, 1, 0]})
    >>> reweigh(loans, "sex", "repaid")["weight"].to_list()
    [1.5, 0.75, 0.75, 0.75, 0.75, 1.5]
    """
    options = as_recorded(dict(locals()))
    table = open_any(data, keys=as_spelled(**options))
    require(isinstance(name, str), "name", name, "a name for the new column")
    table.require_free(
        name, f"Give the weights another, as in name={table.spare_name('fair_weight')!r}."
    )
    spec = Spec.of(table, any_label=True, **options)
    goal = Target.of(target, spec.groups, WEIGHT_RULES)
    if not goal.is_tuned:
        return weighted(table, spec, goal, name)
    from fairframe._tune.saved import reweighed  # It loads scikit-learn.

    return reweighed(table, spec, goal, name)
