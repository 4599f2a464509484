"""SMOTE-NC as published (Chawla et al. 2002): one share for a row, and a vote per category."""

from dataclasses import replace

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Floats
from fairframe._growth.block import Block, Draft
from fairframe._growth.moves import between
from fairframe._growth.smote import circles, pick
from fairframe._neighbors.features import factorize
from fairframe._neighbors.jit import kernel
from fairframe._neighbors.leaves import Rows


def smote_nc(block: Block, parents: Rows, random: np.random.Generator, is_noise: Flags) -> Draft:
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
