"""`thresholds`: fairer decisions from the scores of a model that stays as it is."""

from typing import Any

from fairframe import _options as default
from fairframe._decisions.fitting import METHODS, fit_rule
from fairframe._decisions.rates import Costs
from fairframe._decisions.rule import DecisionRule
from fairframe._engines.engine import choose_engine
from fairframe._errors import require
from fairframe._groups.spec import Spec, as_spelled
from fairframe._options import Bins, Names, require_choice, require_count
from fairframe._tables.base import column_name


def thresholds(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    score: str,
    method: str,
    favorable: Any = None,
    cost_fp: float = Costs.cost_fp,
    cost_fn: float = Costs.cost_fn,
    equalize: str = Costs.equalize,
    seed: int = 0,
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    max_groups: int = default.MAX_GROUPS,
) -> DecisionRule:
    """Fit a rule that turns a model's scores into decisions, group by group.

    Parameters
    ----------
    data
        Rows that the model was not trained on, in any form that `audit` takes.
    sensitive, label, favorable, bins, categorical, unknown, max_groups
        As in `plan`.
    score
        A numeric column in which higher means more likely favorable. Rows with none are left out.
    method
        ``"parity"``, ``"equal_opportunity"`` or ``"equalized_odds"``, for scores on any scale;
        ``"cost"``, ``"reject_option"`` or ``"calibrated_odds"``, for probabilities.
    cost_fp, cost_fn
        The cost of favoring a row that is unfavorable, and that of the opposite mistake.
    equalize
        The error that ``"calibrated_odds"`` makes equal: ``"fnr"``, ``"fpr"`` or ``"weighted"``.
    seed
        Fixes the lottery, for the rules that need one.

    Examples
    --------
    >>> import polars as pl
    >>> loans = pl.DataFrame(
    ...     {"sex": list("FFMM"), "repaid": ["no", "yes", "no", "yes"], "points": [1, 3, 5, 9]}
    ... )
    >>> rule = thresholds(loans, "sex", "repaid", score="points", method="parity")
    >>> rule.groups.select("sex", "high").rows()
    [('F', 2.0), ('M', 7.0)]
    >>> rule.apply(pl.DataFrame({"sex": ["F", "M"], "points": [4, 4]}))["prediction"].to_list()
    ['yes', 'no']
    """
    options = dict(locals())
    require_choice("method", method, METHODS)
    costs = Costs(cost_fp, cost_fn, equalize)
    require_count("seed", seed)
    require(score is not None, "score", score, "a column's name")
    table = choose_engine(data, keys=as_spelled(**options)).table
    spec = Spec.of(table, **options)
    score = str(column_name(table, "score", score, numeric=True))
    return fit_rule(table, spec, score, method, costs, seed)
