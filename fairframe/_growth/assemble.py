"""Turns recipes into rows, with every column in its own dtype and at its own precision."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.roles import comparable
from fairframe._growth.block import Block, Recipe
from fairframe._neighbors.features import factorize, rise
from fairframe._neighbors.jit import kernel
from fairframe._neighbors.leaves import Rows
from fairframe._tables.table import values_of

Floats = NDArray[np.float64]


def assemble(grown: Sequence[tuple[Block, Recipe]]) -> pl.DataFrame:
    """The new rows of several blocks at once: Polars' overhead would swamp a small one."""
    roles = grown[0][0].roles
    source = pl.concat([block.rows for block, _ in grown], rechunk=True)
    starts = np.cumsum([0, *(len(block) for block, _ in grown)])

    def in_source(rows: Sequence[Rows]) -> NDArray[np.uint32]:
        shifted = [part + start for part, start in zip(rows, starts, strict=False)]
        return np.concatenate(shifted, axis=-1, dtype=np.uint32, casting="unsafe")

    parents = pl.Series(in_source([recipe.parents for _, recipe in grown]))
    donors = in_source([recipe.donors for _, recipe in grown])
    donors_of = dict(zip(roles.categories, donors, strict=True))
    moves = [_moves(block, recipe) for block, recipe in grown]
    towards = in_source([rows for rows, _ in moves])
    shares = np.concatenate([share for _, share in moves], axis=1)
    moves_of = {name: (towards[at], shares[at]) for at, name in enumerate(roles.numbers)}

    def make(name: str) -> pl.Series:
        column = values_of(source, name)
        if name in roles.identifiers or name in roles.ignored:
            return column.clear(len(parents))
        if name in donors_of:
            return column[pl.Series(donors_of[name])]
        if name not in moves_of:
            return column[parents]
        ends = column[pl.Series(moves_of[name][0])]
        if name in roles.stepped:
            return ends
        return _between(column[parents], ends, moves_of[name][1], name in roles.whole)

    columns = {name: make(name) for name in source.columns}
    # Rounding and nulls can put a start after its end. Such a row keeps its parent's values.
    if roles.ordered:
        crossed = [comparable(columns[a]) > comparable(columns[b]) for a, b in roles.ordered]
        is_crossed = pl.Series(np.any(crossed, axis=0))
        for name in {name for pair in roles.ordered for name in pair}:
            inherited = values_of(source, name)[parents]
            columns[name] = inherited.zip_with(is_crossed, columns[name])
    return pl.DataFrame(columns)


def _moves(block: Block, recipe: Recipe) -> tuple[Rows, Floats]:
    """For each number of each new row: the row that it moves towards, and how far."""
    numbers, parents = block.features.numbers, recipe.parents
    shape = len(numbers), len(parents)
    towards = np.broadcast_to(recipe.towards, shape).astype(np.int32, order="C")
    shares = np.broadcast_to(recipe.shares, shape).astype(np.float64, order="C")
    for name, values, ends, share in zip(
        block.roles.numbers, numbers, towards, shares, strict=True
    ):
        is_missing = np.isnan(values)
        if is_missing.any():
            np.copyto(ends, parents, where=is_missing[parents] | is_missing[ends])
        if name in block.roles.stepped:
            _, held = factorize(values.view(np.uint64))
            held = held[np.argsort(values[held])]  # NaN sorts last, where no search ends.
            _snap(values, held, values[held], parents, share, ends)
    return towards, shares


@kernel
def _snap(
    values: Floats, held: Rows, levels: Floats, parents: Rows, shares: Floats, ends: Rows
) -> None:
    """Replace each end with a row that holds the value nearest to the interpolated one."""
    for new in range(len(parents)):
        start, end = values[parents[new]], values[ends[new]]
        if not abs(end - start) > 0:
            continue
        wanted = start * (1 - shares[new]) + end * shares[new]
        low, size = 0, len(levels)
        while size > 1:
            half = size // 2
            low += half * (levels[low + half] <= wanted)
            size -= half
        if low + 1 < len(levels) and levels[low + 1] - wanted < wanted - levels[low]:
            low += 1
        # At either end, keep that very row: another may differ by less than a float can show.
        if start < levels[low] < end or end < levels[low] < start:
            ends[new] = held[low]
        elif shares[new] < 0.5:
            ends[new] = parents[new]


def _between(starts: pl.Series, ends: pl.Series, shares: Floats, whole: bool) -> pl.Series:
    """Interpolate. Where a start is null or not finite, so is its end, and it stays."""
    dtype = starts.dtype
    if dtype.is_float():
        a, b = starts.cast(pl.Float64).to_numpy(), ends.cast(pl.Float64).to_numpy()
        with np.errstate(all="ignore"):
            mixed = a * (1 - shares) + b * shares
        mixed = np.clip(mixed.round() if whole else mixed, np.minimum(a, b), np.maximum(a, b))
        return pl.Series(mixed).cast(dtype).zip_with(pl.Series(np.isfinite(a)), starts)

    # Floats lose integers past 2**53, so only the step from the nearer end is ever a float.
    low_first = (starts <= ends).fill_null(True)
    lows, highs = starts.zip_with(low_first, ends), ends.zip_with(low_first, starts)
    upward = np.where(low_first.to_numpy(), shares, 1 - shares)
    scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
    span = rise(lows.to_physical(), highs.to_physical()).to_numpy() / (10**scale if whole else 1)
    steps = pl.Series(np.round(np.nan_to_num(span) * np.minimum(upward, 1 - upward)))
    if isinstance(dtype, pl.Decimal):
        unit = pl.Series([Decimal(1).scaleb(0 if whole else -scale)])
        steps = (steps.cast(pl.Int128).cast(pl.Decimal(38, 0)) * unit).cast(dtype)
    else:
        lows, highs = lows.to_physical(), highs.to_physical()
        steps = steps.cast(lows.dtype)
    from_low = pl.Series(upward < 0.5)
    none = steps - steps
    nearer = lows.zip_with(from_low, highs)
    return (nearer + steps.zip_with(from_low, none) - none.zip_with(from_low, steps)).cast(dtype)
