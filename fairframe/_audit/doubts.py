"""Signs that an audit was not asked what its caller meant. Each is a sentence, or None."""

import polars as pl

from fairframe._audit.measures import Measures
from fairframe._audit.scores import Scores
from fairframe._errors import printable
from fairframe._tables.base import AnyTable

_FEW_ROWS_A_GROUP = 30
_LEAST_MEAN_COUNT = 8


def counts_as_weights(measures: Measures) -> str | None:
    """A handful of rows with large whole weights is a table of counts."""
    roles, cells = measures.subject.spec.roles, measures.cells
    if roles.weight is None or roles.count is not None:
        return None
    n, weights = cells["_ff_n"].sum(), cells["_ff_w"]
    is_handful = n < _FEW_ROWS_A_GROUP * len(measures.census)
    if not (is_handful and weights.sum() >= _LEAST_MEAN_COUNT * n and (weights % 1 == 0).all()):
        return None
    return (
        f"weight={roles.weight!r} holds whole numbers on only {n:,} rows, and the tests count "
        f"rows. If each row stands for that many people, pass count={roles.weight!r} instead."
    )


def backwards_score(measures: Measures, scores: Scores | None) -> str | None:
    if scores is None or (auc := scores.backwards_auc()) is None:
        return None
    return (
        f"score={measures.subject.score!r} is lower for favorable rows (its AUC is {auc:.2f}), and "
        "higher must mean more favorable. Turn it round, as in 1 - probability, or check favorable."
    )


def unused_weight(table: AnyTable, measures: Measures) -> str | None:
    """`reweigh` changes no row, so without its weights an audit shows the old gap."""
    subject = measures.subject
    used = {*subject.outcomes, *subject.spec.groups.names, subject.spec.roles.count}
    for name, dtype in table.schema.items() if subject.spec.roles.weight is None else ():
        if dtype == pl.Float64 and "weight" in name.lower() and name not in used:
            return printable(
                f"The column {name!r} was not used. If it holds sample weights, such as those "
                f"from reweigh, pass weight={name!r}."
            )
    return None
