"""Methods that start from the rows nearest a model's boundary: "preferential" and "massage"."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fairframe._groups.outcome import is_favorable
from fairframe._growth.picks import Counts, Flags, PlannedTable, Queue, RowPicks
from fairframe._growth.pulls import new_labels
from fairframe._neighbors.jit import in_parallel

if TYPE_CHECKING:
    from fairframe._models.estimators import Fitted

_FITTED_ROWS = 50_000
_CHUNK_ROWS = 1 << 15


def preferential(table: PlannedTable) -> RowPicks:
    """Kamiran and Calders (2010)."""
    adds, drops = table.by_subgroup("add"), table.by_subgroup("drop")
    queue = _most_doubtful_first(table, adds + drops)
    return RowPicks(draws=queue.take(adds), dropped=queue.take(drops) > 0)


def massage(table: PlannedTable) -> RowPicks:
    """Calders et al. (2009). Tuned targets say themselves which labels to change."""
    if table.lesson:
        draws = in_chunks(table.lesson.draws, table.source.rows.collect())
        return RowPicks(relabeled=new_labels(draws, table.subgroups))
    quotas = table.by_subgroup("relabel")
    picked = _most_doubtful_first(table, quotas).take(quotas)
    return RowPicks(relabeled=np.where(is_favorable(table.subgroups), -picked, picked))


def _most_doubtful_first(table: PlannedTable, wanted: Counts) -> Queue:
    """Favorable rows from the lowest score, and unfavorable rows from the highest."""
    if not wanted.any():
        return table.line_up(wanted)
    rows, favorable = table.source.rows.collect(), is_favorable(table.subgroups)
    ranker = fit_logistic(table, rows, favorable, table.subgroups >= 0)
    scores = in_chunks(ranker.score, rows)
    return table.line_up(wanted, np.where(favorable, scores, -scores))


def fit_logistic(
    table: PlannedTable, rows: pl.DataFrame, favorable: Flags, labeled: Flags
) -> "Fitted":
    """Fitted on a sample of bounded size, which holds each label however rare it is."""
    from fairframe._models.estimators import make_model

    share = min(1, _FITTED_ROWS / np.count_nonzero(labeled))
    sides = [np.flatnonzero(labeled & (favorable == side)) for side in (False, True)]
    picks = [table.random.choice(s, int(np.ceil(share * len(s))), replace=False) for s in sides]
    sample = np.sort(np.concatenate(picks))
    model = make_model("logistic", table.spec, table.roles, seed=table.seed)
    return model.fit(rows[sample], favorable[sample])


def in_chunks(predict: Callable[[pl.DataFrame], np.ndarray], rows: pl.DataFrame) -> np.ndarray:
    """The model's input is many times the size of the rows, so it is made a little at a time."""
    return np.concatenate(list(in_parallel(predict, rows.iter_slices(_CHUNK_ROWS))))
