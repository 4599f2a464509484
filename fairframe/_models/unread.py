"""Finds the columns that a pipeline is given, but leaves out."""

import numpy as np
import polars as pl

from fairframe._models.estimators import Fitted, Model

_ROWS = 1_000


def unread_columns(
    model: Model, fitted: Fitted, training: pl.DataFrame, others: pl.DataFrame
) -> list[str]:
    """Those whose values can be shuffled among some `others` without moving any score."""
    if model.feed != "frame":
        return []
    training, others = (
        rows.sample(min(_ROWS, rows.height), shuffle=True, seed=0) for rows in (training, others)
    )
    scores = fitted.score(others)

    def is_read(name: str) -> bool:
        if _moves(fitted, others, name, scores):
            return True
        if name not in model.sensitive:
            return False
        # A tree may have had no use for the column. It does, where the label is that column.
        ranks = training.get_column(name).hash().rank("ordinal").to_numpy()
        tempted = model.fit(training, ranks > len(ranks) / 2)
        return _moves(tempted, others, name, tempted.score(others))

    names = (*model.numbers, *model.categories)
    unread = [name for name in names if not is_read(name)]
    return unread if len(unread) < len(names) else []  # A constant score tells nothing.


def _moves(fitted: Fitted, rows: pl.DataFrame, name: str, scores: np.ndarray) -> bool:
    shuffled = rows.with_columns(rows.get_column(name).reverse())
    return not np.allclose(fitted.score(shuffled), scores, rtol=0, atol=1e-9)
