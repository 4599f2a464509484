"""Signs that an audit was not asked what its caller meant. Each is a sentence, or None."""

from math import sqrt
from typing import Any

import polars as pl

from fairframe._audit.counts import Counts
from fairframe._audit.scores import Scores
from fairframe._audit.subject import Subject
from fairframe._errors import printable
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table

# A model that gives either decision less than this often, relative to the labels, gives nearly
# everyone the same one. That is fair by any measure, and of no use.
LEAST_SHARE_OF_LABELS = 0.2
_ROWS_SEEN = 1_000


def is_one_sided(selection_rate: Any, base_rate: Any, least: float = LEAST_SHARE_OF_LABELS) -> Any:
    """Whether a model accepts nearly everyone or nearly no one. Takes arrays and expressions."""
    return (selection_rate < least * base_rate) | (1 - selection_rate < least * (1 - base_rate))


def is_backwards(auc: float, n_favorable: float, n_unfavorable: float) -> bool:
    """Whether an AUC is three standard errors below that of a score that knows nothing."""
    pairs = n_favorable * n_unfavorable
    return auc < 0.5 - 3 * sqrt((n_favorable + n_unfavorable + 1) / (12 * pairs))


def counts_as_weights(counts: Counts) -> str | None:
    roles = counts.subject.breakdown.roles
    if roles.weight is None or roles.count is not None or not counts.rates["is_tally"].any():
        return None
    return (
        f"weight={roles.weight!r} holds whole numbers on only {counts.census.n_rows:,} rows, and "
        "the tests count rows. If each row stands for that many people, pass "
        f"count={roles.weight!r} instead."
    )


def backwards_score(counts: Counts, scores: Scores | None) -> str | None:
    subject, n, is_favorable = counts.subject, pl.col("_ff_n"), pl.col("favorable")
    if scores and scores.has_truth:
        auc, cells = scores.overall["auc"].item(), scores.cells
    elif subject.is_scored and subject.has_label:  # Its decisions rank too, in two steps.
        auc, cells = counts.summary["balanced_accuracy"].item(), counts.cells
    else:
        return None
    sides = cells.select(p=n.filter(is_favorable).sum(), u=n.filter(~is_favorable).sum())
    if auc is None or not is_backwards(auc, *sides.row(0)):
        return None
    given, other = ("risk", "score") if subject.is_risk else ("score", "risk")
    side, meaning = ("higher", "less") if subject.is_risk else ("lower", "more")
    return (
        f"{given}={subject.score!r} is {side} for favorable rows (its AUC is {auc:.2f}), and "
        f"higher must mean {meaning} favorable. Pass it as {other}={subject.score!r}, or check "
        "favorable."
    )


def unused_weight(table: AnyTable, subject: Subject) -> str | None:
    """`reweigh` changes no row, so without its weights an audit shows the old gap."""
    roles = subject.breakdown.roles
    used = {*subject.outcomes, *subject.breakdown.groups.names, roles.count}
    floats = [name for name, dtype in table.schema.items() if dtype == pl.Float64]
    for name in floats if roles.weight is None else ():
        is_last = name == table.schema.names()[-1]
        if name not in used and (
            "weight" in name.lower() or (is_last and _follows(table, name, subject))
        ):
            return printable(
                f"The column {name!r} was not used. If it holds sample weights, such as those "
                f"from reweigh, pass weight={name!r}."
            )
    return None


def _follows(table: AnyTable, name: str, subject: Subject) -> bool:
    """Whether group and label settle a column in the first rows, if those are cheap to read."""
    if not isinstance(table, Table) or table.is_lazy or not subject.has_label:
        return False
    keys = [*subject.breakdown.recorded.columns(table), subject.outcome.column(table)]
    seen = table.rows.head(_ROWS_SEEN).select(*keys, it=table.column(name)).collect()
    n_kinds = seen.drop("it").n_unique()
    return seen["it"].n_unique() > 1 and seen.n_unique() == n_kinds < seen.height / 4
