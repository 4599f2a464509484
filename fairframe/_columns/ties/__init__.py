"""Ties: what real rows keep to across columns, and so new rows must.

An exact tie lets its amounts move, since it can be computed or checked. Whatever else the other
columns predict stays as it is, along with the amounts that predict it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from fairframe._columns.amounts import Amount, Numbers, mixed
from fairframe._columns.identifiers import first_of_each
from fairframe._columns.roles import Roles
from fairframe._columns.sample import LEAST_ROWS
from fairframe._columns.ties.formulas import Formula, Formulas
from fairframe._columns.ties.limits import Limits
from fairframe._columns.ties.pairs import (
    Lookup,
    Order,
    Shift,
    find_followers,
    find_orders,
    find_shifts,
)
from fairframe._columns.ties.prediction import RARE, Predictor, find_links
from fairframe._columns.ties.values import Quantity, Sample, Tie, Values, with_inputs
from fairframe._groups.spec import Spec
from fairframe._options import ADDED_COLUMNS

__all__ = ["Formula", "Limits", "Shift", "Study", "Tie", "Ties", "Values"]

_LEAST_PEOPLE = 40  # With fewer, rows are held out rather than people: ten or so must be.
_ROWS_FOR_TREES = 2_000  # Trees need so many to learn a - b. In a smaller table they are given it,
_MOST_PAIRED = 24  # if it has no more amounts than this. Pairs cost the square.


class Study(NamedTuple):
    """The rows that were searched, of which the first `n_seen` were not held out."""

    rows: pl.DataFrame
    n_seen: int
    keys: Sequence[str]  # The label and the sensitive columns.
    combined: Sequence[Quantity] = ()


@dataclass(frozen=True)
class Ties:
    """What a sample shows of a table's amounts, and of the ties between its columns."""

    amounts: Mapping[str, Amount]
    of_amounts: tuple[Tie, ...] = ()  # Those that moving an amount could break.
    limits: Limits | None = None
    study: Study | None = None

    @classmethod
    @np.errstate(all="ignore")
    def find(cls, sample: pl.DataFrame, roles: Roles, spec: Spec) -> "Ties":
        """`sample` is in random order."""
        sample, named = sample.head(LEAST_ROWS), spec.roles
        blank = {*roles.identifiers, *roles.ignored, *named.key, *ADDED_COLUMNS}
        values = Values(column for column in sample if column.name not in blank)
        people = roles.people.numbers(sample)
        amounts = _amounts(values, roles, people)
        if named.move is not None:
            amounts = {name: a.as_declared(name in named.move) for name, a in amounts.items()}
            return cls(amounts, tuple(Tie((n,)) for n in roles.numbers if n not in named.move))
        values, people, n_seen = _for_study(values, people)
        if values.height < 4:
            return cls(amounts)
        study = Study(values.frame(), n_seen, spec.names)
        if not any(amount.moves for amount in amounts.values()):
            return cls(amounts, study=study)
        return _search(values, amounts, people, study)

    @cached_property
    @np.errstate(all="ignore")
    def all(self) -> tuple[Tie, ...]:
        """With those between discrete columns, which a row from one donor cannot break."""
        if self.study is None:
            return self.of_amounts
        values = Values(self.study.rows)
        fixed = {name: amount for name, amount in self.amounts.items() if not amount.moves}
        sums = Formulas(values, fixed, {*fixed}).found
        sample = Sample(values, self.amounts, self.study.keys)
        lookups = _beside(sums, find_followers(sample, ~sample.changes, ~sample.changes))
        return _distinct([*self.of_amounts, *sums, *lookups])

    @cached_property
    def derived(self) -> list[Formula | Shift]:
        """The ties whose last column a new row computes from the others, inputs first."""
        return [tie for tie in self._computable if tie.columns[-1] not in self._pinned]

    @cached_property
    def moving(self) -> tuple[str, ...]:
        """The amounts that a new row moves. Others stay, or are computed from these."""
        settled = self._pinned | {tie.columns[-1] for tie in self.derived}
        return tuple(n for n, amount in self.amounts.items() if amount.moves and n not in settled)

    @property
    def listed(self) -> list[Tie]:
        """All ties, for the record."""
        ties = [*self.all, *(tie for _, tie in self.limits.ties())] if self.limits else self.all
        return [tie for tie in ties if len(tie.columns) > 1 or tie.kind != "link"]

    @property
    def free(self) -> list[str]:
        """The amounts that are in no tie at all, and so are safe to name in `move`."""
        tied = {name for tie in self.listed for name in tie.columns}
        return [name for name in self.moving if name not in tied]

    @property
    def ordered(self) -> list[tuple[str, ...]]:
        """Pairs in which the first never exceeds the second."""
        return [t.columns for t in self.of_amounts if isinstance(t, Order) and "<" in t.sign]

    @property
    def _computable(self) -> list[Formula | Shift]:
        return [t for t in self.of_amounts if isinstance(t, Formula | Shift) and not t.pinned]

    @cached_property
    def _pinned(self) -> set[str]:
        """A result cannot stay unless its inputs do."""
        return with_inputs((n for tie in self.of_amounts for n in tie.pinned), self._computable)


def _search(
    values: Values, amounts: Mapping[str, Amount], people: Numbers | None, study: Study
) -> Ties:
    """The exact ties first, and then the test of whatever they leave."""
    movers = {name for name, amount in amounts.items() if amount.moves}
    formulas, shifts = Formulas(values, amounts, movers), list(find_shifts(values, amounts))
    orders = list(find_orders(values, amounts))
    timed = [order for order in orders if values[order.columns[0]].dtype.is_temporal()]
    limited = [*formulas.near_misses(), *(Quantity(o.columns, "sum", (-1, 1)) for o in timed)]
    combined = [*dict.fromkeys([*limited, *(s.gap for s in shifts), *_differences(values, movers)])]
    more = [(quantity, values.measure(quantity)) for quantity in combined]
    sample = Sample(values, amounts, study.keys, more, people)
    # Between two columns, a shift or a band may let an amount move that a rough formula would not.
    # A formula never reads the result of one that was found before it.
    computed = [*shifts, *(f for f in formulas.found[::-1] if f.is_exact or len(f.columns) > 2)]
    followers = [*find_followers(sample, sample.changes, np.ones_like(sample.changes))]
    followers += find_followers(sample, ~sample.changes, sample.changes)
    followers = _beside([tie for tie in computed if not tie.pinned], followers)
    exact = [*computed, *followers]

    # Exceptions to a tie may be dirt, or a rule of their own. If so, they can be predicted.
    breaks = [(Quantity(tie.columns[-1:], "exception"), tie.breaks(values)) for tie in exact]
    if exceptions := [(quantity, flags) for quantity, flags in breaks if flags.sum() >= RARE]:
        sample = Sample(values, amounts, study.keys, [*more, *exceptions], people)
    # What follows cleanly from an amount that still moves is tested through that amount.
    lookups = [tie for tie in followers if isinstance(tie, Lookup) and tie.is_clean]
    sources = movers - {name for tie in lookups for name in tie.pinned}
    explained = {tie.target for tie in lookups if tie.columns[0] in sources}
    parts = zip(sample.quantities, sample.changes, strict=True)
    wanted = np.array([q not in explained and not (q.part and changes) for q, changes in parts])
    joining = [tie for tie in exact if not isinstance(tie, Lookup) or tie.is_reversible]
    predictor = Predictor(sample, study.n_seen, values.height, joining)
    ties = _distinct([*exact, *formulas.cases(sample), *orders, *find_links(predictor, wanted)])
    is_limited = [len(q.columns) == 1 or q in limited for q in sample.quantities]
    limits = Limits.find(sample, sample.changes & is_limited, predictor.correlations)
    return Ties(amounts, ties, limits, study._replace(combined=combined))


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
    names = sorted(values.columns, key=lambda name: (values.numbers(name)[:256].tobytes(), name))
    values.columns = {name: values.columns[name] for name in names}
    rows = values.frame().hash_rows().is_first_distinct().arg_true().to_numpy()
    n_seen = len(rows) * 3 // 4
    if people is not None and len(np.unique(people)) >= _LEAST_PEOPLE:
        is_held = mixed(people[rows].astype(np.uint64)) % 4 == 0
        rows, n_seen = rows[np.argsort(is_held, kind="stable")], int((~is_held).sum())
    elif len(rows) == values.height:
        return values, people, n_seen
    return Values(values.frame()[rows]), None if people is None else people[rows], n_seen


def _differences(values: Values, movers: set[str]) -> list[Quantity]:
    """Of amounts whose spreads are alike, so that both have a say in the difference."""
    names = [name for name in values.columns if name in movers and values[name].dtype.is_numeric()]
    if values.height >= _ROWS_FOR_TREES or len(names) > _MOST_PAIRED:
        return []
    spreads = {name: np.nanstd(values.numbers(name)) for name in names}
    alike = [(a, b) for a, b in combinations(names, 2) if 1 / 3 < spreads[a] / spreads[b] < 3]
    return [Quantity(pair, "sum", (1, -1)) for pair in alike]


def _beside(formulas: Sequence[Tie], followers: Iterable[Tie]) -> list[Tie]:
    """The followers that say more than a formula does. They only know the values that they saw."""

    def says_more(tie: Tie) -> bool:
        has_parts = isinstance(tie, Lookup) and bool(tie.source.part or tie.target.part)
        return has_parts or not any({*tie.columns} <= {*known.columns} for known in formulas)

    return list(filter(says_more, followers))


def _distinct(ties: Iterable[Tie]) -> tuple[Tie, ...]:
    return tuple({str(tie): tie for tie in ties}.values())
