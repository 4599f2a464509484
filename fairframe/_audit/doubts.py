"""Signs that an audit was not asked what its caller meant. Each is a sentence, or None."""

import polars as pl

from fairframe._audit.measures import Measures
from fairframe._audit.one_sided import is_one_sided as is_one_sided
from fairframe._audit.scores import Scores
from fairframe._audit.scores import is_backwards as is_backwards
from fairframe._audit.subject import Subject
from fairframe._errors import printable
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table

_FEW_ROWS_A_GROUP = 30
_LEAST_MEAN_COUNT = 8
_ROWS_SEEN = 1_000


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
    floats = [name for name, dtype in table.schema.items() if dtype == pl.Float64]
    for name in floats if subject.spec.roles.weight is None else ():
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
    rows = table.rows.head(_ROWS_SEEN).select(*subject.spec.columns(table), it=table.column(name))
    seen = rows.collect()
    n_kinds = seen.drop("it").n_unique()
    return seen["it"].n_unique() > 1 and seen.n_unique() == n_kinds < seen.height / 4
