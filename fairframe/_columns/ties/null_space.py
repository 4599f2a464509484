"""Finds columns that are nearly weighted sums of others. Points are (columns, rows)."""

from collections.abc import Iterator
from math import comb

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.amounts import Flags, Floats

Places = NDArray[np.intp]

LOOSE = 1e-3  # The share of a column's variance that a relation may leave unexplained.
_TIGHT = 1e-11
_KEPT_SHARES = (0.87, 0.75)  # Of the rows, as the oddest are set aside.


def complete_parts(points: Floats) -> Iterator[tuple[Places, Places]]:
    """Sets of columns, each with the rows in which none of them is null."""
    is_present = ~np.isnan(points)
    counts = is_present.sum(axis=1)
    least = min(max(60, 3 * len(points)), points.shape[1] // 3)
    is_left, n_parts = counts >= 4, 0
    while is_left.any() and n_parts < 8:
        rows = is_present[np.flatnonzero(is_left)[counts[is_left].argmin()]]
        n_shared = np.count_nonzero(is_present & rows, axis=1)
        is_in = n_shared == np.count_nonzero(rows)
        for at in np.argsort(-n_shared, kind="stable")[is_in.sum() :]:
            if np.count_nonzero(rows & is_present[at]) >= least:
                rows, is_in[at] = rows & is_present[at], True
        is_left, n_parts = is_left & ~is_in, n_parts + 1
        if is_in.sum() > 1:
            yield np.flatnonzero(is_in), np.flatnonzero(rows)


def ever_cleaner(points: Floats) -> Iterator[Floats]:
    """All rows, then ever fewer. A row that breaks a relation lies far out along its null space."""
    yield points
    n_rows = points.shape[-1]
    if n_rows < 20:
        return
    middles = np.partition(points, n_rows // 2, axis=-1)[..., [n_rows // 2]]
    for share in _KEPT_SHARES:
        scaled = standardized(points)
        inverse = np.linalg.inv(
            scaled @ scaled.swapaxes(-1, -2) + _TIGHT * np.eye(scaled.shape[-2])
        )
        leverage = ((inverse @ scaled) * scaled).sum(axis=-2, keepdims=True)
        points = np.take_along_axis(points, np.argsort(leverage)[..., : int(share * n_rows)], -1)
    # Two columns that are left with one odd row each would seem related.
    yield points * ((points != middles).sum(axis=-1, keepdims=True) >= min(20, n_rows / 4))


def standardized(points: Floats) -> Floats:
    """Each column with mean 0 and length 1, or all 0 if it is constant."""
    centred = points / 2 - points[..., :1] / 2
    centred /= np.maximum(np.abs(centred).max(axis=-1, keepdims=True), 1e-300)
    centred -= centred.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.sqrt((centred * centred).sum(axis=-1, keepdims=True)), 1e-300)


def correlations_of(points: Floats) -> Floats:
    """A constant column is related to nothing."""
    scaled = standardized(points)
    correlations = scaled @ scaled.swapaxes(-1, -2)
    diagonal = np.arange(points.shape[-2])
    correlations[..., diagonal, diagonal] = 1
    return correlations


def unexplained(correlations: Floats) -> Floats:
    """The share of each column's variance that the others leave."""
    inverse = np.linalg.inv(correlations + _TIGHT * np.eye(correlations.shape[-1]))
    return 1 / np.abs(np.diagonal(inverse, axis1=-2, axis2=-1))


def relations(correlations: Floats, is_wanted: Flags, n_rows: int) -> Iterator[Places]:
    """Small sets of columns in which a wanted one is nearly a weighted sum of the others."""
    live, is_wanted = np.arange(len(correlations)), is_wanted.copy()
    while len(live) > 1:
        among = correlations[np.ix_(live, live)]
        left = np.where(is_wanted[live], unexplained(among), 1)
        if left.min() > LOOSE:
            return
        at = len(left) - 1 - int(np.maximum(left, 100 * _TIGHT)[::-1].argmin())
        inputs = explain(among, at, n_rows)
        if inputs:
            yield live[sorted([*inputs, at])]
            live = np.delete(live, at)
        else:
            is_wanted[live[at]] = False


def explain(correlations: Floats, at: int, n_rows: int, most: int | None = None) -> list[int]:
    """The few columns that one follows from, or none."""
    inputs, residual = likely_inputs(correlations, at, n_rows, most)
    while inputs and residual < LOOSE:
        inverse = np.linalg.inv(correlations[np.ix_(inputs, inputs)])
        losses = (inverse @ correlations[at, inputs]) ** 2 / np.diagonal(inverse)
        if losses.min() > residual * max(20 / n_rows, 0.05) + 10 * _TIGHT:
            n_free = n_rows - len(inputs) - 1
            chance = residual ** (n_free / 2) * comb(len(correlations), min(len(inputs) + 1, 8))
            return inputs if chance < 1e-4 else []
        residual += losses.min()
        del inputs[int(losses.argmin())]
    return []


def likely_inputs(
    correlations: Floats, at: int, n_rows: int, most: int | None
) -> tuple[list[int], float]:
    """Columns added greedily to explain one, and the share of its variance that they leave."""
    left, shared = np.ones(len(correlations)), correlations[at].copy()
    basis, inputs = np.zeros((0, len(correlations))), list[int]()
    while left[at] > _TIGHT and len(inputs) < min(most or len(left), len(left) - 1, n_rows // 2):
        gains = np.where(left > 100 * _TIGHT, shared**2 / np.maximum(left, _TIGHT), 0)
        gains[at] = 0
        best = int(gains.argmax())
        if not gains[best] > (left[at] * min(20 / n_rows, 0.5) if left[at] < LOOSE else 0):
            break
        axis = (correlations[best] - basis[:, best] @ basis) / np.sqrt(left[best])
        basis, left, shared = np.vstack([basis, axis]), left - axis**2, shared - axis * axis[at]
        inputs.append(best)
    return inputs, max(left[at], _TIGHT)
