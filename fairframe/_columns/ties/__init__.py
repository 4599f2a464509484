"""Ties: what real rows keep to across columns, and so new rows must."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.amounts import Amount, Flags
from fairframe._columns.ties.formula import Formula, Shift
from fairframe._columns.ties.grades import find_grades
from fairframe._columns.ties.lookups import discrete_lookups, lookups_of_amounts
from fairframe._columns.ties.orders import Order, find_orders
from fairframe._columns.ties.relations import discrete_formulas, find_formulas
from fairframe._columns.ties.sample import Sample, windows
from fairframe._columns.ties.sorting import find_followers
from fairframe._columns.ties.tie import Tie
from fairframe._columns.ties.values import Quantity, Values

__all__ = ["Formula", "Shift", "Tie", "Ties", "Values"]

SAMPLE_ROWS = 2_048


@dataclass(frozen=True)
class Ties:
    """What a sample shows of a table's amounts, and of the ties between its columns."""

    amounts: Mapping[str, Amount]
    of_amounts: tuple[Tie, ...]  # Those that moving an amount could break.
    _rows: pl.DataFrame
    _keys: tuple[str, ...]

    @classmethod
    def find(
        cls,
        sample: pl.DataFrame,
        numbers: Sequence[str],
        categories: Sequence[str],
        keys: Sequence[str] = (),
        move: Sequence[str] | None = None,
    ) -> "Ties":
        """`sample` is in random order. `keys` are the label and the sensitive columns."""
        wanted = {*numbers, *categories, *keys}
        columns = sample.head(SAMPLE_ROWS).get_columns()
        values = Values(c for c in columns if c.name in wanted and not c.dtype.is_nested())
        with np.errstate(all="ignore"):
            amounts = {name: Amount.of(values[name], values.numbers(name)) for name in numbers}
            for name in keys:
                if (
                    name not in numbers and name in values.columns and values.is_number(name)
                ):  # Such as a score that is the label.
                    amount = Amount.of(values[name], values.numbers(name))
                    amounts[name] = replace(amount, moves=False)
            if move is not None:
                amounts = {
                    n: replace(a, moves=n in move and len(a.levels) > 1) for n, a in amounts.items()
                }
                return cls(amounts, (), values.frame().clear(), ())
            values, keys = _without_copies(values, amounts), tuple(keys)
            ties = (tie for part in _parts(values, amounts, keys) for tie in _of_amounts(part))
            return cls(amounts, _distinct(ties), values.frame(), keys)

    @cached_property
    def all(self) -> tuple[Tie, ...]:
        """With those between discrete columns, which a row from one donor cannot break."""
        ties = list(self.of_amounts)
        with np.errstate(all="ignore"):
            for part in _parts(Values(self._rows), self.amounts, self._keys):
                sums = list(discrete_formulas(part))
                lookups = discrete_lookups(part)
                ties += sums
                ties += (t for t in lookups if not any({*t.columns} <= {*s.columns} for s in sums))
        return _distinct(ties)

    @cached_property
    def moving(self) -> tuple[str, ...]:
        """The amounts that a new row moves. Others stay, or are computed from these."""
        pinned = {name for tie in self.of_amounts for name in tie.pinned}
        return tuple(n for n, amount in self.amounts.items() if amount.moves and n not in pinned)

    @property
    def ordered(self) -> list[tuple[str, ...]]:
        """Pairs in which the first never exceeds the second."""
        return [t.columns for t in self.of_amounts if isinstance(t, Order) and "<" in t.sign]

    def breaks(self, frame: pl.DataFrame) -> Flags:
        """(ties of `all`, rows): which rows of any frame with these columns break each tie."""
        rows = Values(frame)
        with np.errstate(all="ignore"):
            broken = [tie.breaks(rows) for tie in self.all]
        return np.array(broken, dtype=bool).reshape(len(broken), frame.height)


def _of_amounts(sample: Sample) -> Iterator[Tie]:
    if not sample.movers:
        return
    formulas = find_formulas(sample)
    exact = [
        {*tie.columns} for tie in formulas if isinstance(tie, Formula | Shift) and tie.is_exact
    ]
    followers = [*find_followers(sample), *lookups_of_amounts(sample)]
    followers = [tie for tie in followers if {*tie.columns} not in exact]
    # Bands say more than that an age is nearly linear in a date of birth.
    known = [{*tie.columns} for tie in followers if tie.kind in ("bands", "curve")]
    known = [columns for columns in known if len(columns) == 2]
    yield from (tie for tie in formulas if {*tie.columns} not in known)
    yield from followers
    yield from find_grades(sample, {t.target.name for t in followers if t.kind != "limits"})
    yield from find_orders(sample)


def _without_copies(values: Values, amounts: Mapping[str, Amount]) -> Values:
    """Among copies of a row, every column follows from every other."""
    if sum(amount.moves for amount in amounts.values()) < 1:
        return values
    keys = np.zeros(values.height, dtype=np.uint64)
    for name in values.columns:
        keys = (keys ^ keys >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
        keys += values.hashes(Quantity(name))
    ranked = np.sort(keys)
    n_distinct = 1 + np.count_nonzero(ranked[1:] != ranked[:-1])
    # In a table of few columns with few values, rows repeat by chance.
    variety = sum(np.log(len(amount.levels)) for amount in amounts.values() if amount.moves)
    if n_distinct > 0.99 * len(keys) or variety < 1.8 * np.log(n_distinct):
        return values
    return Values(values.frame()[np.sort(np.unique(keys, return_index=True)[1])])


def _parts(
    values: Values, amounts: Mapping[str, Amount], keys: tuple[str, ...]
) -> Iterator[Sample]:
    for names in windows(list(values.columns)):
        wanted = {*names, *keys}
        is_whole = len(names) == len(values.columns)
        part = values if is_whole else Values(c for n, c in values.columns.items() if n in wanted)
        if part.height > 3:
            yield Sample(part, amounts, keys)


def _distinct(ties: Iterable[Tie]) -> tuple[Tie, ...]:
    """Windows overlap, and a curve is found from both of its ends."""
    by_key: dict[object, Tie] = {}
    for tie in ties:
        by_key.setdefault(frozenset(tie.columns) if tie.kind == "curve" else str(tie), tie)
    return tuple(by_key.values())
