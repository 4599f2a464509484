"""Moves the amounts of copied rows, each within its own grid, and computes what follows."""

from decimal import Decimal

import numpy as np
import polars as pl

from fairframe._columns.amounts import EXACT, Amount, Flags, Floats, as_floats
from fairframe._columns.ties import Formula, Shift
from fairframe._growth.block import Block, Draft
from fairframe._neighbors.leaves import Rows

_WIDEST_GAP = 2.0**126  # A wider one could overflow 128 bits, so its rows stay.


def moved(block: Block, parents: Rows, towards: Rows, shares: Floats) -> Draft:
    """Copies of `parents`, whose amounts lie `shares` of the way to those of the rows `towards`.

    Both broadcast to (moving amounts, new rows).
    """
    draft, ties = Draft.of_copies(block, parents), block.traits.ties
    shape = len(ties.moving), len(parents)
    moves = zip(ties.moving, np.broadcast_to(towards, shape), shares, strict=True)
    for name, ends, share in moves:
        amount, values = ties.amounts[name], block.values.numbers(name)
        stretches = amount.stretch_of(values)
        is_free = (stretches[parents] == stretches[ends]) & (stretches[parents] > 0)
        if amount.held is None:
            column = block.values[name]
            new = between(column, values, parents, ends, share, amount.step, amount.decimals)
        else:
            levels, is_between = _level_between(amount, values, parents, ends, share)
            new, is_free = amount.held[pl.Series(levels)], is_free & is_between
        draft.change(name, new, is_free)
    for tie in ties.derived:
        _derive(draft, tie, ties.amounts[tie.columns[-1]])
    return draft


def _level_between(
    amount: Amount, values: Floats, starts: Rows, ends: Rows, shares: Floats
) -> tuple[np.ndarray, Flags]:
    """A share of the way through the real rows that lie between, so a rare value stays rare."""
    ladder = np.repeat(np.arange(len(amount.levels), dtype=np.uint32), amount.counts)
    middles = np.cumsum(amount.counts) - amount.counts / 2
    ranks = middles.take(amount.place_of(values), mode="clip")
    reached = ranks[starts] * (1 - shares) + ranks[ends] * shares
    levels = ladder.take(reached.astype(np.intp), mode="clip")
    new, a, b = amount.levels[levels], values[starts], values[ends]
    return levels, (np.minimum(a, b) <= new) & (new <= np.maximum(a, b)) & (new != a)


def _derive(draft: Draft, tie: Formula | Shift, amount: Amount) -> None:
    *inputs, name = tie.columns
    donor = draft.donors[name]
    if isinstance(tie, Shift):
        shift = draft.rows[inputs[0]] - draft.donors[inputs[0]]
        column = (donor + shift).cast(donor.dtype)
    else:
        column = as_column(tie.compute(draft.rows), donor.dtype)
    stretches = amount.stretch_of(draft.donors.numbers(name))
    is_free = (stretches > 0) & (amount.stretch_of(as_floats(column)) == stretches)
    draft.change(name, column, draft.differs(inputs) & is_free)


def as_column(values: Floats, dtype: pl.DataType) -> pl.Series:
    """The inverse of `as_floats`. A value that the dtype cannot hold becomes null."""
    if dtype.is_float():
        return pl.Series(values).cast(dtype)
    ticks = pl.Series(np.rint(values * 10.0 ** _scale(dtype)))
    return _from_ticks(ticks.cast(pl.Int64, strict=False), dtype)


def _scale(dtype: pl.DataType) -> int:
    return dtype.scale if isinstance(dtype, pl.Decimal) else 0


def _from_ticks(ticks: pl.Series, dtype: pl.DataType) -> pl.Series:
    """From whole numbers of a dtype's least unit, such as a Decimal's last digit."""
    if scale := _scale(dtype):
        ticks = ticks.cast(pl.Decimal(38, 0)) * pl.Series([Decimal(1).scaleb(-scale)])
    return ticks.cast(dtype, strict=False)


def between(
    column: pl.Series,
    values: Floats,
    starts: Rows,
    ends: Rows,
    shares: Floats,
    step: float,
    decimals: int | None,
) -> pl.Series:
    """From some rows of a column towards others, by whole steps. `values` is its `as_floats`.

    Where either end is null or not finite, the result means nothing.
    """
    dtype, a, b = column.dtype, values[starts], values[ends]
    unit = 10 ** _scale(dtype)
    if not dtype.is_float() and (np.abs(values) >= EXACT / unit).any():
        shares = np.where(abs(b - a) * unit < _WIDEST_GAP, shares, 0)
        return _between_wide(column, starts, ends, shares, max(round(step * unit), 1))
    mixed = a * (1 - shares) + b * shares
    if step:
        mixed = (a + np.rint((mixed - a) / step) * step).round(decimals or 0)
    return as_column(np.clip(mixed, np.minimum(a, b), np.maximum(a, b)), dtype)


def _between_wide(
    column: pl.Series, starts: Rows, ends: Rows, shares: Floats, step: int
) -> pl.Series:
    """Floats lose integers past 2**53, so only the number of steps is ever a float."""
    physical = column.to_physical()
    ticks = physical.cast(pl.Int128, wrap_numerical=True)
    near, far = ticks[pl.Series(starts)], ticks[pl.Series(ends)]
    gaps = (far - near).cast(pl.Float64).fill_null(0).to_numpy() / float(step)
    steps = np.trunc(np.clip(np.rint(shares * gaps), -abs(gaps), abs(gaps)))
    new = near + pl.Series(steps).cast(pl.Int128) * pl.Series([step], dtype=pl.Int128)
    return _from_ticks(new.cast(physical.dtype, wrap_numerical=True), column.dtype)
