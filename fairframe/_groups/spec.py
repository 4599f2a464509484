"""The one description of what a job is about. It is made at the door, and passed inward."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from fairframe._errors import FairframeError
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._groups.outcome import Outcome, cut_off
from fairframe._options import Bins, Names, as_names, as_tuple
from fairframe._tables.base import AnyTable, column_name


@dataclass(frozen=True)
class NamedRoles:
    """The roles that the caller has set by name. `Roles` adds those that are found."""

    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # Taken as their dtype says, whatever they are called.
    carry: tuple[str, ...] = ()  # Left out of the distance, and copied from the parent.
    key: tuple[str, ...] = ()  # New rows get fresh combinations of these.
    move: tuple[str, ...] | None = None  # The only amounts that may move. None finds the free ones.
    # Rows that share its value are one person's. None looks for such a column, and False does not.
    person: str | Literal[False] | None = None
    weight: str | None = None
    count: str | None = None  # How many people each row stands for.

    @classmethod
    def of(cls, table: AnyTable, **options: Any) -> "NamedRoles":
        """The roles among a public function's arguments, checked against a table's schema."""
        named: dict[str, Any] = {}
        for role in ("categorical", "ignore", "keep", "carry", "key", "move"):
            if options.get(role) is not None:
                named[role] = as_names(options[role])
                for name in named[role]:
                    table.column(name, role)
        for role in ("weight", "count"):
            named[role] = column_name(table, role, options.get(role), numeric=True)
        person = options.get("person")
        named["person"] = False if person is False else column_name(table, "person", person)
        return cls(**named)


@dataclass(frozen=True)
class Spec:
    groups: Groups
    outcome: Outcome
    roles: NamedRoles = NamedRoles()

    @classmethod
    def of(
        cls, table: AnyTable, sensitive: Names, label: str, any_label: bool = False, **options: Any
    ) -> "Spec":
        """Check the shared options against a table's schema. No row is read.

        A public function passes all of its arguments, so that none of the shared ones can be
        forgotten on the way. Those that are its own are passed over. With `any_label`, no class
        has to be favorable, and `bins` may cut the label.
        """
        outcome = replace(Outcome.of(table, label, options.get("favorable")), any_label=any_label)
        if isinstance(bins := options.get("bins"), Mapping) and label in bins:
            if not any_label or outcome.favorable is not None:
                raise FairframeError(
                    f"bins cuts the label, {label!r}, into classes of which none is favorable. "
                    "For a favorable side, leave it out of bins and give a cut-off, as in "
                    "favorable='>=70'."
                )
            outcome = replace(outcome, label=Key(outcome.name, edges=as_tuple(bins[label])))
            options["bins"] = {name: edges for name, edges in bins.items() if name != label}
        groups = Groups.of(table, sensitive, **options)
        return cls(groups, outcome, NamedRoles.of(table, **options)).on(table)

    def on(self, table: AnyTable) -> "Spec":
        """The same job on a table whose dtypes may differ, once its columns are checked."""
        NamedRoles.of(table, **vars(self.roles))
        if self.outcome.name in self.groups.names:
            raise FairframeError(f"{self.outcome.name!r} is the label. Take it out of sensitive.")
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
        favorable, key = self.outcome.favorable, self.roles.key
        keys = (*self.groups.keys, self.outcome.label)
        return {
            "sensitive": self.groups.names,
            "label": self.outcome.name,
            "favorable": favorable[0] if favorable and len(favorable) == 1 else favorable,
            "bins": {key.name: key.edges for key in keys if key.edges} or None,
            "unknown": self.groups.unknown,
            **vars(self.roles),
            "key": key[0] if len(key) == 1 else key or None,
            "min_share": self.groups.min_share,
            "max_groups": self.groups.max_groups,
        }


def as_spelled(
    sensitive: Names,
    label: str | None = None,
    favorable: Any = None,
    bins: Bins = None,
    strata: str | None = None,
    **_: Any,
) -> list[str]:
    """The columns that keep a file's spelling, since `1.1` and `1.10` may be two groups."""
    grouped = () if isinstance(sensitive, Mapping) else as_names(sensitive)
    grouped += () if strata is None else as_names(strata)
    grouped += () if label is None or cut_off(as_tuple(favorable)) else (str(label),)
    return [name for name in grouped if not isinstance(bins, Mapping) or name not in bins]
