"""The one description of what a job is about. It is made at the door, and passed inward."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fairframe._errors import FairframeError
from fairframe._groups.groups import Groups
from fairframe._groups.outcome import Outcome, cut_off
from fairframe._options import MAX_GROUPS, MIN_SHARE, Bins, Names, as_names, as_tuple
from fairframe._tables.base import AnyTable, column_name


@dataclass(frozen=True)
class NamedRoles:
    """The roles that the caller has set by name. `Roles` adds those that are found."""

    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # Taken as their dtype says, whatever they are called.
    carry: tuple[str, ...] = ()  # Left out of the distance, and copied from the parent.
    key: str | None = None  # New rows get fresh values of it.
    person: str | None = None  # Rows that share its value are one person's.
    weight: str | None = None
    count: str | None = None  # How many people each row stands for.


_SINGLE = ("key", "person", "weight", "count")


@dataclass(frozen=True)
class Spec:
    groups: Groups
    outcome: Outcome
    roles: NamedRoles = NamedRoles()

    @classmethod
    def of(
        cls,
        table: AnyTable,
        sensitive: Names,
        label: str,
        *,
        favorable: Any = None,
        bins: Bins = None,
        categorical: Names = (),
        max_groups: int = MAX_GROUPS,
        min_share: float = MIN_SHARE,
        unknown: Any = None,
        **roles: Any,
    ) -> "Spec":
        """Check the shared options against a table's schema. No row is read."""
        groups = Groups.of(table, sensitive, bins, categorical, min_share, max_groups, unknown)
        named: dict[str, Any] = {
            role: column_name(table, role, names) if role in _SINGLE else as_names(names)
            for role, names in roles.items()
        }
        outcome = Outcome.of(table, label, favorable)
        return cls(groups, outcome, NamedRoles(as_names(categorical), **named)).on(table)

    def on(self, table: AnyTable) -> "Spec":
        """The same job on a table whose dtypes may differ, once its columns are checked."""
        for role, names in vars(self.roles).items():
            for name in [names] if role in _SINGLE else names:
                column_name(table, role, name, numeric=role in ("weight", "count"))
        if self.outcome.name in self.groups.names:
            raise FairframeError(
                f"{self.outcome.name!r} is the label, so leave it out of sensitive."
            )
        for name in {*self.names, *self.roles.keep}.intersection(self.roles.ignore):
            raise FairframeError(f"{name!r} is used by another option, so leave it out of ignore.")
        banded = [key.name for key in self.groups.keys if key.edges]
        codes = [*self.roles.categorical, *(name for name in table.coded if name not in banded)]
        roles = replace(self.roles, categorical=as_names(codes))
        return Spec(self.groups.on(table), self.outcome.on(table), roles)

    @property
    def names(self) -> list[str]:
        """The columns that decide a row's subgroup."""
        return [*self.groups.names, self.outcome.name]

    def columns(self, table: AnyTable) -> list[pl.Expr]:
        """Those columns encoded: the key aliases, then `label`."""
        return [*self.groups.columns(table), self.outcome.column(table)]

    def options(self) -> dict[str, Any]:
        """The options that made it, for a stored record."""
        favorable = self.outcome.favorable
        return {
            "sensitive": self.groups.names,
            "label": self.outcome.name,
            "favorable": favorable[0] if favorable and len(favorable) == 1 else favorable,
            "bins": {key.name: key.edges for key in self.groups.keys if key.edges} or None,
            "unknown": self.groups.unknown,
            **vars(self.roles),
            "min_share": self.groups.min_share,
            "max_groups": self.groups.max_groups,
        }


def as_spelled(sensitive: Names, label: str | None, favorable: Any, bins: Bins) -> list[str]:
    """The columns that keep a file's spelling, since `1.1` and `1.10` may be two groups."""
    names = [
        name for name in as_names(sensitive) if not isinstance(bins, Mapping) or name not in bins
    ]
    return names if label is None or cut_off(as_tuple(favorable)) else [*names, str(label)]
