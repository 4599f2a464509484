"""Signs that an audit was not asked what its caller meant. Each is a sentence, or None."""

from math import sqrt
from typing import Any

from fairframe._audit.tables import Tables

# A model that gives either decision less than this often, relative to the labels, gives nearly
# everyone the same one. That is fair by any measure, and of no use.
LEAST_SHARE_OF_LABELS = 0.2


def is_one_sided(selection_rate: Any, base_rate: Any, least: float = LEAST_SHARE_OF_LABELS) -> Any:
    """Whether a model accepts nearly everyone or nearly no one. Takes arrays and expressions."""
    return (selection_rate < least * base_rate) | (1 - selection_rate < least * (1 - base_rate))


def is_backwards(auc: float, n_favorable: float, n_unfavorable: float) -> bool:
    """Whether an AUC is three standard errors below that of a score that knows nothing."""
    pairs = n_favorable * n_unfavorable
    return auc < 0.5 - 3 * sqrt((n_favorable + n_unfavorable + 1) / (12 * pairs))


def counts_as_weights(tables: Tables) -> str | None:
    weight, sql = tables.options["weight"], "SELECT bool_or(is_tally) FROM rates"
    if weight is None or tables.options["count"] or not tables.measure(sql, tables.cells).item():
        return None
    return (
        f"weight={weight!r} holds whole numbers on only {tables.found.n_rows:,} rows, and the "
        f"tests count rows. If each row stands for that many people, pass count={weight!r} instead."
    )


def backwards_score(tables: Tables) -> str | None:
    subject, scores = tables.subject, tables.scores
    if scores and scores.has_truth:
        auc, cells = scores.overall["auc"].item(), scores.cells
    elif tables.has_counts and subject.is_scored and subject.label:  # Its decisions rank too.
        auc, cells = tables.table("summary")["balanced_accuracy"].item(), tables.cells
    else:
        return None
    sides = (float(cells.filter(favorable=side)["_ff_n"].sum()) for side in (True, False))
    if auc is None or not is_backwards(auc, *sides):
        return None
    given, other = ("score", "risk") if subject.risk is None else ("risk", "score")
    side, meaning = ("lower", "more") if subject.risk is None else ("higher", "less")
    return (
        f"{given}={subject.ranking!r} is {side} for favorable rows (its AUC is {auc:.2f}), and "
        f"higher must mean {meaning} favorable. Pass it as {other}={subject.ranking!r}, or check "
        "favorable."
    )
