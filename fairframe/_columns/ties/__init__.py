"""Ties: what real rows keep to across columns, and so new rows must.

An exact tie lets its amounts move, since it can be computed or checked. Whatever else the other
columns predict stays as it is, along with the amounts that predict it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from fairframe._columns.amounts import Amount, Flags, Numbers, mixed
from fairframe._columns.identifiers import first_of_each
from fairframe._columns.roles import Roles
from fairframe._columns.ties.formulas import Formula, Formulas
from fairframe._columns.ties.pairs import (
    Bands,
    Limits,
    Lookup,
    Order,
    find_followers,
    find_orders,
    kind_of,
)
from fairframe._columns.ties.prediction import RARE, Links, Predictor
from fairframe._columns.ties.values import Quantity, Sample, Tie, Values, with_inputs
from fairframe._groups.spec import Spec
from fairframe._options import ADDED_COLUMNS

__all__ = ["Formula", "Shift", "Tie", "Ties", "Values"]

SAMPLE_ROWS = 4_096  # What so many rows do not show is broken in under one new row in a thousand.


@dataclass(frozen=True, eq=False)
class Shift(Tie):
    """Two moments that lie close together. The second moves just as far as the first does."""

    gaps: tuple[float, float]  # The least and the greatest, in days.
    kind: ClassVar[str] = "shift"

    def __str__(self) -> str:
        return f"{self.columns[1]} stays near {self.columns[0]}"

    @property
    def gap(self) -> Quantity:
        return Quantity(self.columns, "sum", (-1, 1))

    @property
    def pinned(self) -> tuple[str, ...]:
        return ()

    def breaks(self, rows: Values) -> Flags:
        """Beyond the real gaps by as much again, since a sample misses the extremes."""
        (least, most), gaps = self.gaps, rows.measure(self.gap)
        return abs(gaps - (least + most) / 2) > 1.5 * (most - least) + 1e-6

    def keeps(self, new: Values, donors: Values) -> Flags:
        first, second = self.columns
        gaps = [rows[second] - rows[first] for rows in (new, donors)]
        return gaps[0].eq_missing(gaps[1]).to_numpy()


class Study(NamedTuple):
    """The rows that were searched, of which the first `n_seen` were not held out."""

    rows: pl.DataFrame
    n_seen: int
    combined: Sequence[Quantity] = ()


@dataclass(frozen=True)
class Ties:
    """What a sample shows of a table's amounts, and of the ties between its columns."""

    amounts: Mapping[str, Amount]
    of_amounts: tuple[Tie, ...] = ()  # Those that moving an amount could break.
    limits: Limits | None = None
    study: Study | None = None
    keys: tuple[str, ...] = ()

    @classmethod
    def find(cls, sample: pl.DataFrame, roles: Roles, spec: Spec) -> "Ties":
        """`sample` is in random order."""
        sample, named = sample.head(SAMPLE_ROWS), spec.roles
        blank = {*roles.identifiers, *roles.ignored, *named.key, *ADDED_COLUMNS}
        values = Values(column for column in sample if column.name not in blank)
        people = roles.people.numbers(sample)
        with np.errstate(all="ignore"):
            amounts = _amounts(values, roles, people)
            if named.move is not None:
                amounts = {n: a.as_declared(n in named.move) for n, a in amounts.items()}
                stay = [n for n in roles.numbers if n not in named.move]
                return cls(amounts, tuple(Tie((name,)) for name in stay))
            values, people, n_seen = _for_study(values, people)
            if values.height < 4:
                return cls(amounts)
            ties = cls(amounts, study=Study(values.frame(), n_seen), keys=tuple(spec.names))
            if not any(amount.moves for amount in amounts.values()):
                return ties
            return ties._searched(values, people, n_seen)

    def _searched(self, values: Values, people: Numbers | None, n_seen: int) -> "Ties":
        amounts, movers = self.amounts, {name for name, a in self.amounts.items() if a.moves}
        formulas, shifts = Formulas(values, amounts, movers), list(_shifts(values, amounts))
        orders, gaps = list(find_orders(values, amounts)), [shift.gap for shift in shifts]
        combined = _combined(values, formulas, shifts)
        more = [*gaps, *combined]
        spare = [q for q in _differences(values, movers) if q not in more]
        sample = Sample(values, amounts, self.keys, [*more, *spare], people, fixed=gaps)
        followers = [
            *find_followers(sample, sample.changes, np.ones_like(sample.changes)),
            *find_followers(sample, ~sample.changes, sample.changes),
        ]
        exact = _plainest([*formulas.found, *shifts, *followers])
        cases = formulas.by_category(sample)
        limits = Limits.find(sample, sample.changes & [q not in spare for q in sample.quantities])
        # Exceptions to a tie may be dirt, or a rule of their own. If so, they can be predicted.
        exceptions = [(tie.columns[-1], tie.breaks(values)) for tie in exact]
        if exceptions := [(name, flags) for name, flags in exceptions if flags.sum() >= RARE]:
            sample = Sample(values, amounts, self.keys, [*more, *spare], people, gaps, exceptions)
        complete = {name for tie in cases for name in tie.columns}
        links = Links(Predictor(sample, n_seen, exact), complete).find(_unexplained(sample, exact))
        ties = _distinct([*exact, *cases, *orders, *links])
        return Ties(
            amounts, ties, limits, Study(values.frame(), n_seen, [*more, *spare]), self.keys
        )

    @cached_property
    def all(self) -> tuple[Tie, ...]:
        """With those between discrete columns, which a row from one donor cannot break."""
        if self.study is None:
            return self.of_amounts
        values = Values(self.study.rows)
        fixed = {name: amount for name, amount in self.amounts.items() if not amount.moves}
        with np.errstate(all="ignore"):
            sums = Formulas(values, fixed, {*fixed}).found
            sample = Sample(values, self.amounts, self.keys)
            lookups = list(find_followers(sample, ~sample.changes, ~sample.changes))
        lookups = [tie for tie in lookups if not any({*tie.columns} <= {*s.columns} for s in sums)]
        return _distinct([*self.of_amounts, *sums, *lookups])

    @cached_property
    def derived(self) -> list[Formula | Shift]:
        """The ties whose last column a new row computes from the others."""
        return [tie for tie in self._computable if tie.columns[-1] not in self._pinned]

    @property
    def _computable(self) -> list[Formula | Shift]:
        return [t for t in self.of_amounts if isinstance(t, Formula | Shift) and not t.pinned]

    @cached_property
    def moving(self) -> tuple[str, ...]:
        """The amounts that a new row moves. Others stay, or are computed from these."""
        settled = self._pinned | {tie.columns[-1] for tie in self.derived}
        return tuple(n for n, amount in self.amounts.items() if amount.moves and n not in settled)

    @cached_property
    def _pinned(self) -> set[str]:
        """A result cannot stay unless its inputs do."""
        return with_inputs((n for tie in self.of_amounts for n in tie.pinned), self._computable)

    @property
    def listed(self) -> list[Tie]:
        """All ties, for the record."""
        limits = self.limits.ties().values() if self.limits else ()
        return [tie for tie in (*self.all, *limits) if len(tie.columns) > 1 or tie.kind != "link"]

    @property
    def free(self) -> list[str]:
        """The amounts that are in no tie at all, and so are safe to name in `move`."""
        tied = {name for tie in self.listed for name in tie.columns}
        return [name for name in self.moving if name not in tied]

    @property
    def ordered(self) -> list[tuple[str, ...]]:
        """Pairs in which the first never exceeds the second."""
        return [t.columns for t in self.of_amounts if isinstance(t, Order) and "<" in t.sign]


def _amounts(values: Values, roles: Roles, people: Numbers | None) -> dict[str, Amount]:
    """Of every number. One that is no feature, such as the label, never moves."""
    amounts = {}
    for name in filter(values.is_number, values.columns):
        column, numbers = values[name], values.numbers(name)
        if people is not None:  # A person's own amount is no commoner for their many rows.
            is_first = first_of_each(people, column)
            column, numbers = column.filter(is_first), numbers[is_first]
        amount = Amount.of(column, numbers)
        amounts[name] = amount if name in roles.numbers else replace(amount, moves=False)
    return amounts


def _for_study(values: Values, people: Numbers | None) -> tuple[Values, Numbers | None, int]:
    """The distinct rows, with their people, and how many come before the quarter that is held out.

    Columns are sorted by what they hold, so that neither their order nor their names have a say.
    """
    plain = {n: values.numbers(n) for n, c in values.columns.items() if not c.dtype.is_nested()}
    names = sorted(values.columns, key=lambda n: (plain.get(n, np.empty(0))[:256].tobytes(), n))
    mixers = mixed(np.arange(len(plain), dtype=np.uint64)) | np.uint64(1)
    bits = np.array([plain[name] for name in names if name in plain]).view(np.uint64)
    contents = np.einsum("i,ij", mixers, bits ^ bits >> np.uint64(32))
    rows = pl.Series(contents).is_first_distinct().arg_true().to_numpy()
    n_seen = len(rows) * 3 // 4
    if people is not None and len(np.unique(people)) >= 40:  # Then ten or so are held out.
        is_held = mixed(people[rows].astype(np.uint64)) % 4 == 0
        rows, n_seen = rows[np.argsort(is_held, kind="stable")], int((~is_held).sum())
    elif len(rows) == values.height:
        values.columns = {name: values.columns[name] for name in names}
        return values, people, n_seen
    return Values(values.frame(names)[rows]), None if people is None else people[rows], n_seen


def _shifts(values: Values, amounts: Mapping[str, Amount]) -> Iterator[Shift]:
    """Moments follow the earliest one that they lie close to."""
    names = [n for n in values.columns if values[n].dtype.is_temporal() and amounts[n].moves]
    leaders: list[str] = []
    for name in sorted(names, key=lambda name: np.nanmean(values.comparable(name))):
        for leader in leaders:
            gaps = values.comparable(name) - values.comparable(leader)
            gaps = gaps[~np.isnan(gaps)]
            is_alike = values[name].dtype == values[leader].dtype and amounts[name].is_regular
            is_alike &= amounts[leader].step % amounts[name].step == 0 and len(gaps) > 3
            # Then either predicts nine tenths of the other, and both would have to stay.
            if is_alike and gaps.std() < np.nanstd(values.comparable(leader)) / 3:
                yield Shift((leader, name), (gaps.min(), gaps.max()))
                break
        else:
            leaders.append(name)


def _combined(values: Values, formulas: Formulas, shifts: list[Shift]) -> list[Quantity]:
    """The sums and ratios that a limit or a flag is likeliest to be about."""
    leaders = {shift.columns[1]: shift.columns[0] for shift in shifts}

    def makes_sense(quantity: Quantity) -> bool:
        kinds = {kind_of(values[name].dtype) for name in quantity.columns}
        is_fixed = len({leaders.get(name, name) for name in quantity.columns}) == 1
        is_alike = kinds == {"number"} or (quantity.part == "sum" and len(kinds) == 1)
        return is_alike and not is_fixed and not formulas.wanted.isdisjoint(quantity.columns)

    return list(filter(makes_sense, dict.fromkeys(formulas.near)))


def _differences(values: Values, movers: set[str]) -> list[Quantity]:
    """Trees need a thousand rows or two to learn a - b. In a smaller table they are given it."""
    names = [name for name in values.columns if name in movers and values[name].dtype.is_numeric()]
    if values.height >= 2_000 or len(names) > 12:  # Pairs cost the square.
        return []
    spreads = {name: np.nanstd(values.numbers(name)) for name in names}
    alike = (
        pair for pair in combinations(names, 2) if 1 / 3 < spreads[pair[0]] / spreads[pair[1]] < 3
    )
    return [Quantity(pair, "sum", (1, -1)) for pair in alike]


def _plainest(ties: list[Tie]) -> list[Tie]:
    """Of several ties between two columns, the one that lets most move.

    A lookup only knows the values that it saw, and an inexact formula lets nothing move.
    """

    def rank(tie: Tie) -> int:
        if isinstance(tie, Formula | Shift):
            return 2 if tie.pinned else 0
        return 1 if isinstance(tie, Bands) or (isinstance(tie, Lookup) and tie.source.part) else 3

    def is_about_nulls(tie: Tie) -> bool:
        return isinstance(tie, Lookup) and "null" in (tie.source.part, tie.target.part)

    best: dict[frozenset[str], int] = {}
    for tie in ties:
        if not isinstance(tie, Lookup) or not (
            tie.target.part or tie.source.part in ("null", "is")
        ):
            best[frozenset(tie.columns)] = min(rank(tie), best.get(frozenset(tie.columns), 3))
    derived = [{*tie.columns} for tie in ties if rank(tie) == 0]
    return [
        tie
        for tie in ties
        if (is_about_nulls(tie) or rank(tie) <= best.get(frozenset(tie.columns), 3))
        and not (tie.kind == "link" and any({*tie.columns} <= columns for columns in derived))
    ]


def _unexplained(sample: Sample, exact: list[Tie]) -> Flags:
    """The quantities to test. One that follows from an amount is tested through that amount."""
    lookups = [tie for tie in exact if isinstance(tie, Lookup)]
    sources = sample.movers - {name for tie in lookups for name in tie.pinned}
    explained = {tie.target for tie in lookups if tie.columns[0] in sources}
    parts = zip(sample.quantities, sample.changes, strict=True)
    return np.array([q not in explained and not (q.part and changes) for q, changes in parts])


def _distinct(ties: Iterable[Tie]) -> tuple[Tie, ...]:
    return tuple({str(tie): tie for tie in ties}.values())
