"""`audit`: who is treated worse, by how much, and whether it is more than chance."""

from typing import Any

from fairframe import _options as default
from fairframe._audit.doubts import backwards_score, counts_as_weights
from fairframe._audit.result import Audit
from fairframe._audit.scan import scan
from fairframe._audit.subject import BETA, OPPORTUNITY_GAP, Subject
from fairframe._engines.engine import open_any
from fairframe._errors import FairframeError, warn
from fairframe._groups.spec import as_spelled
from fairframe._options import Bins, Names, Person, Sensitive
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table
from fairframe._types import Data

__all__ = ["Audit", "audit"]


def audit(
    data: Data,
    sensitive: Sensitive,
    label: str | None = None,
    *,
    favorable: Any = None,
    prediction: str | None = None,
    score: str | None = None,
    risk: str | None = None,
    cutoff: float | None = None,
    select: float | None = None,
    weight: str | None = None,
    count: str | None = None,
    person: Person = None,
    reference: Any = None,
    intersect: bool = True,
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
        The column or columns whose values make the groups. A dict from each group's name to a
        column with the probability of being in it may stand for one of them.
    label
        The true outcome or, without `prediction` and `score`, the decision to audit.
    favorable
        The label's favorable value or values, or a cut-off such as ``">=70"``. Without it, 1, true
        or yes is assumed to be favorable, and a prediction of several classes is judged in each.
    prediction
        The column of decisions, spelled like the label or as 0/1/Boolean with 1 for favorable.
    score
        A numeric column in which higher means more likely favorable. Without `prediction` it makes
        the decision, by default at its median, and needs no label.
    risk
        In place of `score`, a column in which higher is worse.
    cutoff, select
        The decision is favorable for a score from this value up, or a risk up to this value. Or for
        this best share of the rows.
    weight
        A column of sample weights.
    count
        A column that says how many people each row stands for.
    person
        A column that names each row's person, whose rows then count as a cluster in intervals. By
        default, an identifier that repeats. With `False`, each row is a person.
    reference
        The group that others are held against: a value, or a dict for several columns.
    intersect
        Checks and findings cover each sensitive column alone, and their combinations. With `False`,
        only each alone.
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
    return audit_table(open_any(data, keys=as_spelled(**options)), **options)


def audit_table(table: AnyTable, sensitive: Any, label: str | None, **options: Any) -> Audit:
    """`audit` of an open table, with any of its options by name."""
    tables = scan(table, Subject.of(table, sensitive, label, **options))
    subject = tables.subject
    if not tables.cells["outcome"].count():
        raise FairframeError(
            "The probabilities are the same in every row, so they cannot tell the groups apart."
        )
    if doubt := counts_as_weights(tables):
        warn(doubt)
    if doubt := backwards_score(tables):
        if subject.is_scored:  # It would turn the verdict round.
            raise FairframeError(f"{doubt} To audit it as it is, leave the label out.")
        warn(doubt)
    # Only rows on this machine, each of one person in a known group, can be gone back to.
    is_plain = subject.breakdown.roles.count is None and subject.breakdown.chances is None
    return Audit(tables, table if isinstance(table, Table) and is_plain else None)
