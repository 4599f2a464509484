"""Methods that start from the rows nearest a model's boundary: "preferential" and "massage"."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fairframe._neighbors.jit import in_parallel
from fairframe._rebalance.choice import Choice, Counts, Flags, Queue, Whole

if TYPE_CHECKING:
    from fairframe._learners.estimators import Fitted

_FITTED_ROWS = 50_000
_CHUNK_ROWS = 1 << 15


def preferential(whole: Whole) -> Choice:
    """Kamiran and Calders (2010)."""
    adds, drops = whole.planned("add"), whole.planned("drop")
    queue = _most_doubtful_first(whole, adds + drops)
    return Choice(draws=queue.take(adds), dropped=queue.take(drops) > 0)


def massage(whole: Whole) -> Choice:
    """Calders et al. (2009)."""
    quotas = whole.planned("relabel")
    picked = _most_doubtful_first(whole, quotas).take(quotas)
    return Choice(relabeled=np.where(whole.subgroups % 2, -picked, picked))


def _most_doubtful_first(whole: Whole, wanted: Counts) -> Queue:
    """Favorable rows from the lowest score, and unfavorable rows from the highest."""
    if not wanted.any():
        return whole.line_up(wanted)
    rows, is_favorable = whole.table.rows.collect(), whole.subgroups % 2 == 1
    ranker = fit_logistic(whole, rows, is_favorable, whole.subgroups >= 0)
    scores = in_chunks(ranker.score, rows)
    return whole.line_up(wanted, np.where(is_favorable, scores, -scores))


def fit_logistic(whole: Whole, rows: pl.DataFrame, favorable: Flags, labeled: Flags) -> "Fitted":
    """Fitted on a sample of bounded size, which holds each label however rare it is."""
    from fairframe._learners.estimators import make_model

    share = min(1, _FITTED_ROWS / np.count_nonzero(labeled))
    sides = [np.flatnonzero(labeled & (favorable == side)) for side in (False, True)]
    picks = [whole.random.choice(s, int(np.ceil(share * len(s))), replace=False) for s in sides]
    sample = np.sort(np.concatenate(picks))
    model = make_model("logistic", whole.census.grouping, whole.roles, seed=whole.seed)
    return model.fit(rows[sample], favorable[sample])


def in_chunks(predict: Callable[[pl.DataFrame], np.ndarray], rows: pl.DataFrame) -> np.ndarray:
    """The model's input is many times the size of the rows, so it is made a little at a time."""
    return np.concatenate(list(in_parallel(predict, rows.iter_slices(_CHUNK_ROWS))))
