"""`audit`: who is treated worse, by how much, and whether it is more than chance."""

from dataclasses import replace
from typing import Any

from fairframe import _options as default
from fairframe._audit.result import Audit, audit_of
from fairframe._audit.subject import BETA, OPPORTUNITY_GAP, Subject
from fairframe._engines.engine import choose_engine
from fairframe._errors import FairframeError
from fairframe._groups.keys import Key
from fairframe._groups.spec import Spec, as_spelled
from fairframe._options import Bins, Names, as_names
from fairframe._tables.base import column_name

__all__ = ["Audit", "audit"]


def audit(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    prediction: str | None = None,
    score: str | None = None,
    weight: str | None = None,
    strata: str | None = None,
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
    beta: float = BETA,
    opportunity_gap: float = OPPORTUNITY_GAP,
) -> Audit:
    """Measure how outcomes differ between groups, from one scan of the table.

    Parameters
    ----------
    data
        A Polars, pandas or Spark frame, an Arrow table, a DuckDB relation or a path.
    sensitive
        The column or columns whose values make the groups.
    label
        The true outcome or, without `prediction`, the decision to audit.
    favorable
        The label's favorable value or values. Not needed for 0/1, Boolean or yes/no labels.
    prediction
        The column of decisions, spelled like the label or as 0/1/Boolean with 1 for favorable.
    score
        A numeric column in which higher means more likely favorable.
    weight
        A column of sample weights.
    strata
        A column that may explain a gap, such as a department. Adds conditional parity.
    bins
        Edges that cut a numeric column into bands, as in ``{"age": [25, 60]}``.
    categorical
        Numeric columns that hold codes.
    unknown
        Sensitive values that mean "not known".
    min_share
        The least share of the table that the reference group must hold.
    max_groups
        More groups than this are refused.
    beta
        How many times recall counts for more than precision in `f_beta`.
    opportunity_gap
        The gap in true positive rates that `tp_to_gain` and `tp_to_lose` aim to get within.

    Examples
    --------
    >>> import polars as pl
    >>> hires = pl.DataFrame({"sex": list("FFFFMMMM"), "hired": [1, 0, 0, 0, 1, 1, 0, 0]})
    >>> audit(hires, "sex", "hired").groups.select("sex", "selection_rate", "impact_ratio").rows()
    [('F', 0.25, 0.5), ('M', 0.5, 1.0)]
    """
    table = choose_engine(data, keys=as_spelled(sensitive, label, favorable, bins)).table
    names, strata = as_names(sensitive), column_name(table, "strata", strata)
    if strata in (*names, str(label)):
        raise FairframeError(f"strata={strata!r} is sensitive or the label. Name another column.")
    # The strata take `bins` and `categorical` just as a sensitive column does.
    keys = names if strata is None or not names else (*names, strata)
    spec = Spec.of(
        table,
        keys,
        label,
        favorable=favorable,
        bins=bins,
        categorical=categorical,
        unknown=unknown,
        min_share=min_share,
        max_groups=max_groups,
    )
    prediction = column_name(table, "prediction", prediction)
    subject = Subject(
        spec=replace(spec, groups=spec.groups.only(names)),
        prediction=None if prediction is None else Key(prediction).on(table.schema[prediction]),
        score=column_name(table, "score", score, numeric=True),
        weight=column_name(table, "weight", weight, numeric=True),
        strata=None if strata is None else spec.groups.only([strata]),
        beta=beta,
        opportunity_gap=opportunity_gap,
    )
    return audit_of(table, subject)
