"""Moves the amounts of copied rows, each within its own grid, and computes what follows."""

from decimal import Decimal

import numpy as np
import polars as pl

from fairframe._columns.amounts import EXACT, Amount, Flags, Floats, as_floats
from fairframe._columns.ties import Formula, Shift
from fairframe._growth.block import Block, Draft
from fairframe._neighbors.features import rise
from fairframe._neighbors.leaves import Rows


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
    for tie in _inputs_first(ties.derived):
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


def _inputs_first(ties: list[Formula | Shift]) -> list[Formula | Shift]:
    """A total comes before the tax on it. In a cycle any order will do: the check decides."""
    ordered: list[Formula | Shift] = []
    while ties:
        results = {tie.columns[-1] for tie in ties}
        ready = [tie for tie in ties if results.isdisjoint(tie.columns[:-1])] or ties[:1]
        ordered, ties = ordered + ready, [tie for tie in ties if tie not in ready]
    return ordered


def _derive(draft: Draft, tie: Formula | Shift, amount: Amount) -> None:
    *inputs, name = tie.columns
    changes = [draft.changed[other] for other in inputs if other in draft.changed]
    if not changes:
        return
    if isinstance(tie, Shift):
        shift = draft.rows[inputs[0]] - draft.donors[inputs[0]]
        column = (draft.donors[name] + shift).cast(draft.donors[name].dtype)
        stretches = amount.stretch_of(draft.donors.numbers(name))
        is_free = (stretches > 0) & (amount.stretch_of(as_floats(column)) == stretches)
        draft.change(name, column, changes[0] & is_free)
    else:
        results, stretches = tie.compute(draft.rows), amount.stretch_of(draft.donors.numbers(name))
        is_free = (
            np.any(changes, axis=0) & (stretches > 0) & (amount.stretch_of(results) == stretches)
        )
        draft.change(name, as_column(results, draft.rows[name].dtype), is_free)


def as_column(values: Floats, dtype: pl.DataType) -> pl.Series:
    """The inverse of `as_floats`. A value that the dtype cannot hold becomes null."""
    if dtype.is_float():
        return pl.Series(values).cast(dtype)
    scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
    whole = pl.Series(np.rint(values * 10.0**scale)).cast(pl.Int64, strict=False)
    return _scaled(whole, dtype) if scale else whole.cast(dtype, strict=False)


def _scaled(ticks: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Whole numbers of a Decimal's last digit, as that Decimal."""
    assert isinstance(dtype, pl.Decimal)
    unit = pl.Series([Decimal(1).scaleb(-dtype.scale)])
    return (ticks.cast(pl.Decimal(38, 0)) * unit).cast(dtype, strict=False)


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
    dtype = column.dtype
    ticks = 10 ** (dtype.scale if isinstance(dtype, pl.Decimal) else 0)
    if not dtype.is_float() and (np.abs(values) >= EXACT / ticks).any():
        near, far = (column[pl.Series(rows)] for rows in (starts, ends))
        return _between_wide(near, far, shares, max(round(step * ticks), 1))
    a, b = values[starts], values[ends]
    mixed = a * (1 - shares) + b * shares
    if step:
        mixed = (a + np.rint((mixed - a) / step) * step).round(decimals or 0)
    return as_column(np.clip(mixed, np.minimum(a, b), np.maximum(a, b)), dtype)


def _between_wide(starts: pl.Series, ends: pl.Series, shares: Floats, step: int) -> pl.Series:
    """Floats lose integers past 2**53, so only the way from the nearer end is ever a float."""
    dtype, low_first = starts.dtype, (starts <= ends).fill_null(True)
    lows, highs = starts.zip_with(low_first, ends), ends.zip_with(low_first, starts)
    upward = np.where(low_first.to_numpy(), shares, 1 - shares)
    span = np.nan_to_num(rise(lows.to_physical(), highs.to_physical()).to_numpy())
    steps = pl.Series(np.round(span / float(step) * np.minimum(upward, 1 - upward)))
    if isinstance(dtype, pl.Decimal):
        steps = _scaled(steps.cast(pl.Int128) * pl.Series([step], dtype=pl.Int128), dtype)
    else:
        lows, highs = lows.to_physical(), highs.to_physical()
        steps = steps.cast(lows.dtype) * pl.Series([step], dtype=lows.dtype)
    from_low = pl.Series(upward < 0.5)
    none = steps - steps
    nearer = lows.zip_with(from_low, highs)
    return (nearer + steps.zip_with(from_low, none) - none.zip_with(from_low, steps)).cast(dtype)
