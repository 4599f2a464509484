"""SMOTE (Chawla et al. 2002) and DBSCAN-SMOTE: new rows between a parent and a neighbour."""

from dataclasses import replace

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Floats
from fairframe._growth.block import N_NEIGHBORS, Block, Draft
from fairframe._growth.moves import between, moved
from fairframe._neighbors.density import Density
from fairframe._neighbors.features import codes_of
from fairframe._neighbors.jit import kernel
from fairframe._neighbors.leaves import Rows

_MOST_NOISE = 0.05  # As published, most of a real subgroup can be noise, and never a parent.
_BORDER_ODDS = 2  # With the border alone, a small quota would be nothing like its subgroup.


def smote(block: Block, random: np.random.Generator) -> Draft:
    parents = block.weighed(block.parents(random), random)
    return _interpolate(block, parents, random, np.zeros(len(block), dtype=bool))


def dbscan(block: Block, random: np.random.Generator) -> Draft:
    """With guards, since a real subgroup can be mostly noise, lack a border, or be tiny."""
    density = block.density(_MOST_NOISE)
    rows = np.flatnonzero(~density.is_noise)
    waits = random.exponential(size=len(rows)) / np.where(density.is_core[rows], 1, _BORDER_ODDS)
    # No row is a parent twice while another could be one: a pile of near copies is easy to spot.
    parents = block.weighed(block.parts.first(rows[np.argsort(waits)]), random)
    return _with_findings(_interpolate(block, parents, random, density.is_noise), block, density)


def dbscan_strict(block: Block, random: np.random.Generator) -> Draft:
    """Deiana (2024): parents are a part's border rows or, where there are none, its core rows."""
    parts, density = block.parts, block.density()
    is_border = ~density.is_core & ~density.is_noise
    is_parent = np.where((parts.total(is_border) > 0)[parts.of_rows], is_border, density.is_core)
    is_parent |= (parts.total(is_parent) == 0)[parts.of_rows]
    parents = block.weighed(parts.first(random.permutation(np.flatnonzero(is_parent))), random)
    return _with_findings(_smote_nc(block, parents, random, density.is_noise), block, density)


def _with_findings(draft: Draft, block: Block, density: Density) -> Draft:
    n_core, n_noise = block.parts.total(density.is_core), block.parts.total(density.is_noise)
    kinds = {"core": n_core, "border": block.parts.sizes - n_core - n_noise, "noise": n_noise}
    return replace(draft, findings={"eps": density.eps} | kinds)


def _interpolate(
    block: Block, parents: Rows, random: np.random.Generator, is_noise: Flags
) -> Draft:
    """One new row for each of `parents`.

    With one share for a whole row, new rows would lie on lines that cross at the real rows, which
    could then be read off (Ganev et al. 2025). So each amount has its own.
    """
    neighbors, _, _ = _circles(block, parents, random, is_noise)
    shares = random.random((len(block.traits.ties.moving), len(parents)))
    return replace(moved(block, parents, neighbors, shares), neighbors=neighbors)


def _circles(
    block: Block, parents: Rows, random: np.random.Generator, is_noise: Flags
) -> tuple[Rows, Rows, Rows]:
    """For each parent: a random neighbour, all of them from the nearest, and how many there are."""
    circle, sizes = np.empty((len(parents), N_NEIGHBORS), dtype=np.int32), np.empty_like(parents)
    _fill_circles(block.neighbors.rows, is_noise, parents, circle, sizes)
    ranks = (random.random(len(parents)) * sizes).astype(np.intp)
    return circle.take(np.arange(0, circle.size, N_NEIGHBORS) + ranks), circle, sizes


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


def _smote_nc(block: Block, parents: Rows, random: np.random.Generator, is_noise: Flags) -> Draft:
    """SMOTE-NC as published: one share for a whole row, and a vote for each category."""
    roles, ordered = block.traits.roles, block.traits.ties.ordered
    neighbors, circle, sizes = _circles(block, parents, random, is_noise)
    draft, shares = Draft.of_copies(block, parents), random.random(len(parents))

    winners = np.empty_like(parents)
    for name in roles.categories:
        _vote(codes_of(block.values[name]), circle, sizes, winners)
        draft.change(name, block.values[name][pl.Series(winners)], np.ones(len(parents), bool))

    for name in roles.numbers:
        column, values = block.values[name], block.values.numbers(name)
        if name in roles.stepped:
            new = column[pl.Series(_nearest_held(block, values, parents, neighbors, shares))]
        else:
            grid = (1.0, 0) if name in roles.whole else (0.0, None)
            new = between(column, values, parents, neighbors, shares, *grid)
        draft.change(name, new, ~np.isnan(values[parents]) & ~np.isnan(values[neighbors]))

    # Rounding and nulls can put a start after its end. Such a row keeps its parent's values.
    crossed = [np.greater(*map(draft.rows.comparable, pair)) for pair in ordered]
    draft.go_back({name for pair in ordered for name in pair}, np.logical_or.reduce(crossed))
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


def _nearest_held(block: Block, values: Floats, starts: Rows, ends: Rows, shares: Floats) -> Rows:
    """The rows whose values lie nearest to the interpolated ones, among those of the same part."""
    span = np.fmax.reduce(values) - np.fmin.reduce(values)
    apart = values + 2 * span * block.parts.of_rows  # So that one search serves every part.
    levels, holders = np.unique(apart, return_index=True)
    wanted = apart[starts] * (1 - shares) + apart[ends] * shares
    nearest = holders[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, wanted)]
    # At either end, keep that very row: another may differ by less than a float can show.
    is_between = (values[nearest] - values[starts]) * (values[ends] - values[nearest]) > 0
    return np.where(is_between, nearest, np.where(shares < 0.5, starts, ends))
