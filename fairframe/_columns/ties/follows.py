"""Ties in which one column follows from another: bands, lookups, curves and limits."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.ties.tie import Tie
from fairframe._columns.ties.values import Hashes, Quantity, Values


@dataclass(frozen=True, eq=False)
class Follows(Tie):
    """A row in which either side is null neither breaks nor needs it."""

    source: Quantity
    target: Quantity

    def __str__(self) -> str:
        return f"{self.target} follows from {self.source}"

    @property
    def pinned(self) -> tuple[str, ...]:
        return () if self.target.part else self.target.columns

    def breaks(self, rows: Values) -> Flags:
        is_known, is_right = self._judge(rows)
        return is_known & ~is_right & ~self._is_null(rows)

    def keeps(self, new: Values, donors: Values) -> Flags:
        is_known, is_right = self._judge(new)
        return (is_known & is_right) | self._is_null(new)

    def _judge(self, rows: Values) -> tuple[Flags, Flags]:
        """Where the sample tells what the target should be, and where it is that."""
        raise NotImplementedError

    def _is_null(self, rows: Values) -> Flags:
        return rows.is_null(self.source) | rows.is_null(self.target)


@dataclass(frozen=True, eq=False)
class Bands(Follows):
    """The target is constant over runs of the source. Nothing is known between two runs."""

    firsts: Floats
    lasts: Floats
    answers: Hashes
    kind: ClassVar[str] = "bands"

    def _judge(self, rows: Values) -> tuple[Flags, Flags]:
        values = rows.measure(self.source)
        runs = np.searchsorted(self.firsts, values, "right") - 1
        is_inside = (runs >= 0) & (values <= self.lasts[runs])
        return is_inside, rows.hashes(self.target) == self.answers[runs]


@dataclass(frozen=True, eq=False)
class Lookup(Follows):
    keys: Hashes  # Sorted.
    answers: Hashes
    is_partial: bool = False  # Whether the other values of the source leave the target free.
    kind: ClassVar[str] = "lookup"

    def __str__(self) -> str:
        return super().__str__() + (", for some of its values" if self.is_partial else "")

    def keeps(self, new: Values, donors: Values) -> Flags:
        return ~self.breaks(new) if self.is_partial else super().keeps(new, donors)

    def _judge(self, rows: Values) -> tuple[Flags, Flags]:
        places, is_known = _look_up(self.keys, rows.hashes(self.source))
        return is_known, rows.hashes(self.target) == self.answers[places]


@dataclass(frozen=True, eq=False)
class Curve(Follows):
    """One amount is a smooth function of another, such as its logarithm or a tax on it."""

    knots: Floats
    lows: Floats  # Of the target, from each knot to the next.
    highs: Floats
    kind: ClassVar[str] = "curve"

    @property
    def pinned(self) -> tuple[str, ...]:
        return self.columns

    def keeps(self, new: Values, donors: Values) -> Flags:
        return self._is_null(new)

    def _judge(self, rows: Values) -> tuple[Flags, Flags]:
        values, results = rows.measure(self.source), rows.measure(self.target)
        at = np.searchsorted(self.knots, values, "right") - 1
        is_inside = (at >= 0) & (values <= self.knots[-1])
        return is_inside, (self.lows[at] <= results) & (results <= self.highs[at])


@dataclass(frozen=True, eq=False)
class Limits(Follows):
    """Some values of the source bound the target, as a licence bounds an age."""

    keys: Hashes  # Sorted.
    lows: Floats
    highs: Floats
    margin: float  # The sample's edge is not the table's: a real row may lie this far beyond it.
    spikes: Floats  # Of the target. No limit applies to them.
    kind: ClassVar[str] = "limits"

    def __str__(self) -> str:
        return f"{self.target} has limits that depend on {self.source}"

    @property
    def pinned(self) -> tuple[str, ...]:
        return ()

    def keeps(self, new: Values, donors: Values) -> Flags:
        return ~replace(self, margin=0).breaks(new)

    def _judge(self, rows: Values) -> tuple[Flags, Flags]:
        at, is_known = _look_up(self.keys, rows.hashes(self.source))
        values = rows.measure(self.target)
        is_within = (self.lows[at] - self.margin <= values) & (
            values <= self.highs[at] + self.margin
        )
        return is_known, is_within | np.isin(values, self.spikes)


def _look_up(keys: Hashes, wanted: Hashes) -> tuple[np.ndarray, Flags]:
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return places, keys[places] == wanted


def columns_of(source: Quantity, target: Quantity) -> tuple[str, ...]:
    return (*source.columns, *target.columns)
