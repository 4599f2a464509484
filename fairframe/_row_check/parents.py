"""The real rows that each new row came from."""

import numpy as np

from fairframe._columns.amounts import Numbers
from fairframe._neighbors.features import Features
from fairframe._neighbors.lanes import RANKS
from fairframe._neighbors.search import nearest
from fairframe._options import PROVENANCE
from fairframe._row_check.mixed import Mixed


def recorded_parents(mixed: Mixed) -> Numbers | None:
    """(2, rows): the places of a new row's parent and neighbour, if `provenance` gave them.

    They count the rows of the input, so they are void once rows have been dropped or sorted.
    """
    schema, real = mixed.rows.schema, np.flatnonzero(~mixed.is_new)
    if not all(name in schema and schema[name].is_numeric() for name in PROVENANCE):
        return None
    parents, neighbors = (mixed.rows[name].filter(mixed.is_new) for name in PROVENANCE)
    inputs = np.stack([parents.to_numpy(), neighbors.fill_null(parents).to_numpy()])
    if not ((inputs >= 0) & (inputs < len(real))).all():
        return None
    places = np.full((2, mixed.rows.height), -1)
    places[:, mixed.is_new] = real[inputs.astype(np.int64)]
    is_kin = mixed.subgroups[places[:, mixed.is_new]] == mixed.subgroups[mixed.is_new]
    return places if is_kin.all() else None


def nearest_parents(mixed: Mixed, real: Numbers, new: Numbers, seed: int) -> Numbers:
    """(2, new rows): the places of the two nearest real rows, which stand in for the parents."""
    rows = mixed.rows[np.concatenate([real, new])]
    points = Features.of(rows, mixed.numbers, mixed.categories).points()
    found = np.empty((2, len(new)), dtype=np.int64)
    # The search knows no sides, so new rows join the real ones a few at a time. One that finds
    # only its siblings tries again among fewer, and at last among too few to crowd it.
    waiting, n_joining = np.random.default_rng(seed).permutation(len(new)), len(real)
    while len(waiting):
        n_joining, crowded = max(n_joining // 2, RANKS - 1), []
        for part in np.array_split(waiting, -(-len(waiting) // n_joining)):
            pooled = np.hstack([points[:, : len(real)], points[:, len(real) + part]])
            near = nearest(pooled, RANKS, len(real) + np.arange(len(part))).rows
            is_real = near < len(real)
            firsts = np.argsort(~is_real, axis=1, kind="stable")[:, [0, min(1, len(real) - 1)]]
            found[:, part] = np.take_along_axis(near, firsts, axis=1).T
            crowded.append(part[is_real.sum(axis=1) < min(2, len(real))])
        waiting = np.concatenate(crowded)
    return real[found]
