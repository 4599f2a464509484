"""SMOTE (Chawla et al. 2002): a new row between a parent and one of its neighbours."""

from dataclasses import replace

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Floats
from fairframe._growth.block import N_NEIGHBORS, Block, Draft
from fairframe._growth.moves import between, moved
from fairframe._neighbors.features import factorize
from fairframe._neighbors.jit import kernel
from fairframe._neighbors.leaves import Rows


def interpolate(
    block: Block, parents: Rows, random: np.random.Generator, is_noise: Flags | None = None
) -> Draft:
    """One new row for each of `parents`. Noise rows are never its neighbours.

    With one share for a whole row, new rows would lie on lines that cross at the real rows, which
    could then be read off (Ganev et al. 2025). So each amount has its own.
    """
    circle, sizes = circles(block, parents, is_noise)
    neighbors = pick(circle, sizes, random.random(len(parents)))
    shares = random.random((len(block.traits.ties.moving), len(parents)))
    return replace(moved(block, parents, neighbors, shares), neighbors=neighbors)


def circles(block: Block, parents: Rows, is_noise: Flags | None) -> tuple[Rows, Rows]:
    """Each parent's neighbours, nearest first: (parents, N_NEIGHBORS). And how many it has."""
    circle = np.empty((len(parents), N_NEIGHBORS), dtype=np.int32)
    sizes = np.empty_like(parents)
    is_noise = np.zeros(len(block), dtype=bool) if is_noise is None else is_noise
    _fill_circles(block.neighbors.rows, is_noise, parents, circle, sizes)
    return circle, sizes


def pick(circle: Rows, sizes: Rows, chances: np.ndarray) -> Rows:
    return circle.take(np.arange(0, circle.size, N_NEIGHBORS) + (chances * sizes).astype(np.intp))


@kernel
def _fill_circles(nearest: Rows, is_noise: Flags, parents: Rows, circle: Rows, sizes: Rows) -> None:
    for new, parent in enumerate(parents):
        size, circle[new, 0] = 0, parent  # A row that is alone can only be copied.
        for rank in range(nearest.shape[1]):
            row = nearest[parent, rank]
            if row != parent and not is_noise[row] and (rank < N_NEIGHBORS or size == 0):
                circle[new, size] = row
                size += 1
        sizes[new] = max(size, 1)


def smote_nc(block: Block, parents: Rows, random: np.random.Generator, is_noise: Flags) -> Draft:
    """SMOTE-NC as published: one share for a whole row, and a vote for each category."""
    traits, features = block.traits, block.features
    chances, shares = random.random((2, len(parents)))
    circle, sizes = circles(block, parents, is_noise)
    neighbors, draft = pick(circle, sizes, chances), Draft.of_copies(block, parents)

    winners = np.empty_like(parents)
    for name, codes in zip(traits.roles.categories, features.codes, strict=True):
        _vote(codes, circle, sizes, winners)
        draft.change(name, block.values[name][pl.Series(winners)], np.ones(len(parents), bool))

    for name, values in zip(traits.roles.numbers, features.numbers, strict=True):
        column, ends = block.values[name], neighbors.copy()
        if name in traits.roles.stepped:
            _snap(values, *_held(block, values), parents, shares, ends)
            new = column[pl.Series(ends)]
        else:
            grid = (1.0, 0) if name in traits.roles.whole else (0.0, None)
            new = between(column, block.values.numbers(name), parents, ends, shares, *grid)
        draft.change(name, new, ~np.isnan(values[parents]) & ~np.isnan(values[neighbors]))

    # Rounding and nulls can put a start after its end. Such a row keeps its parent's values.
    crossed = [np.greater(*map(draft.rows.comparable, pair)) for pair in traits.ties.ordered]
    for name in {name for pair in traits.ties.ordered for name in pair} & set(draft.changed):
        draft.change(name, draft.rows[name], draft.changed[name] & ~np.any(crossed, axis=0))
    return replace(draft, neighbors=neighbors)


@kernel
def _vote(codes: Rows, circle: Rows, sizes: Rows, winners: Rows) -> None:
    """Fill in a neighbour that holds the commonest value. The nearest wins a tie."""
    for new, size in enumerate(sizes):
        most = 0
        for place in range(size):
            votes = 1
            for later in range(place + 1, size):
                votes += codes[circle[new, later]] == codes[circle[new, place]]
            if votes > most:
                most, winners[new] = votes, circle[new, place]
            if most >= size - place - 1:
                break


def _held(block: Block, values: Floats) -> tuple[Rows, Rows, np.ndarray]:
    """A row for each value of each part, in order; each row's part; and where each part starts."""
    parts = block.parts.of_rows
    codes, _ = factorize(values.view(np.uint64))
    _, held = factorize(codes.astype(np.uint64) << np.uint64(32) | parts.astype(np.uint64))
    held = held[np.lexsort((values[held], parts[held]))]  # NaN sorts last, where no search ends.
    return held, parts, np.append(0, np.cumsum(block.parts.count(held)))


@kernel
def _snap(
    values: Floats,
    held: Rows,
    parts: Rows,
    edges: np.ndarray,
    parents: Rows,
    shares: Floats,
    ends: Rows,
) -> None:
    """Replace each end with a row that holds the value nearest to the interpolated one."""
    for new, parent in enumerate(parents):
        start, end = values[parent], values[ends[new]]
        if not abs(end - start) > 0:
            continue
        wanted = start * (1 - shares[new]) + end * shares[new]
        low, stop = edges[parts[parent]], edges[parts[parent] + 1]
        size = stop - low
        while size > 1:
            half = size // 2
            low += half * (values[held[low + half]] <= wanted)
            size -= half
        if low + 1 < stop and values[held[low + 1]] - wanted < wanted - values[held[low]]:
            low += 1
        # At either end, keep that very row: another may differ by less than a float can show.
        if start < values[held[low]] < end or end < values[held[low]] < start:
            ends[new] = held[low]
        elif shares[new] < 0.5:
            ends[new] = parent
