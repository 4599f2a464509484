"""`audit`: who is treated worse, by how much, and whether it is more than chance."""

from dataclasses import replace
from typing import Any

import polars as pl

from fairframe import _options as default
from fairframe._audit.result import Audit, audit_of
from fairframe._audit.subject import BETA, OPPORTUNITY_GAP, Subject
from fairframe._engines.engine import choose_engine
from fairframe._errors import FairframeError
from fairframe._groups.keys import Key
from fairframe._groups.outcome import Outcome
from fairframe._groups.periods import Periods
from fairframe._groups.reference import Reference
from fairframe._groups.spec import Spec, as_spelled
from fairframe._options import Bins, Names, as_names
from fairframe._tables.base import AnyTable, column_name

__all__ = ["Audit", "audit"]


def audit(
    data: Any,
    sensitive: Names,
    label: str | None = None,
    *,
    favorable: Any = None,
    prediction: str | None = None,
    score: str | None = None,
    cutoff: float | None = None,
    select: float | None = None,
    weight: str | None = None,
    count: str | None = None,
    person: str | None = None,
    reference: Any = None,
    strata: str | None = None,
    over: str | None = None,
    period: str | None = None,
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
        The true outcome or, without `prediction` and `score`, the decision to audit.
    favorable
        The label's favorable value or values, or a cut-off such as ``">=70"``. Without it, 1, true
        or yes is assumed to be favorable.
    prediction
        The column of decisions, spelled like the label or as 0/1/Boolean with 1 for favorable.
    score
        A numeric column in which higher means more likely favorable. Without `prediction` it makes
        the decision, by default at its median, and needs no label.
    cutoff, select
        The decision is a score from this value up, or in this top share of the rows.
    weight
        A column of sample weights.
    count
        A column that says how many people each row stands for.
    person
        A column that names each row's person, whose rows then count as a cluster in intervals.
    reference
        The group that others are held against: a value, or a dict for several columns.
    strata
        A column that may explain a gap, such as a department. Adds conditional parity.
    over, period
        A column of periods, or one of dates with ``"day"``, ``"week"``, ``"month"``, ``"quarter"``
        or ``"year"``. Adds `Audit.periods`.
    bins
        Edges that cut a numeric column into bands, as in ``{"age": [25, 60]}``.
    categorical
        Numeric columns that hold codes.
    unknown
        Sensitive values that mean "not known". Such groups are shown, but neither lead nor fail.
    min_share
        The least share of the table that a group needs in order not to be small.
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
    options = dict(locals())
    return audit_table(choose_engine(data, keys=as_spelled(**options)).table, **options)


def audit_table(table: AnyTable, sensitive: Any, label: str | None, **options: Any) -> Audit:
    """`audit` of an open table, with any of its options by name."""
    favorable, score, prediction = map(options.get, ("favorable", "score", "prediction"))
    names, strata = as_names(sensitive), column_name(table, "strata", options.get("strata"))
    score = column_name(table, "score", score, numeric=True)
    prediction = column_name(table, "prediction", prediction)
    periods = Periods.of(table, options.get("over"), options.get("period"))
    if label is None and prediction is not None:  # The decisions alone are audited.
        label, prediction = prediction, None
        if score is not None:
            raise FairframeError("Without a label, give prediction= or score=, and not both.")
    if label is None and score is None:
        raise FairframeError("There is no decision to audit. Name a column with label= or score=.")
    if label is None and favorable is not None:
        raise FairframeError("favorable= needs a label. A higher score is always more favorable.")
    for option, name in {"strata": strata, "over": periods and periods.name}.items():
        if name is not None and name in (*names, str(label)):
            raise FairframeError(f"{option}={name!r} is sensitive or the label. Name another one.")
    # The strata take `bins` and `categorical` just as a sensitive column does.
    spec = Spec.of(
        table,
        names if strata is None or not names else (*names, strata),
        str(score if label is None else label),
        **options,
    )
    groups = spec.groups.only(names)
    outcome = Outcome(Key(str(score), pl.Boolean())) if label is None else spec.outcome
    subject = Subject(
        spec=replace(spec, groups=groups, outcome=outcome),
        prediction=None if prediction is None else Key(prediction).on(table.schema[prediction]),
        score=score,
        cutoff=options.get("cutoff"),
        select=options.get("select"),
        has_label=label is not None,
        strata=None if strata is None else spec.groups.as_strata(strata),
        periods=periods,
        reference=Reference.of(options.get("reference"), groups),
        beta=options.get("beta", BETA),
        opportunity_gap=options.get("opportunity_gap", OPPORTUNITY_GAP),
    )
    return audit_of(table, subject)
