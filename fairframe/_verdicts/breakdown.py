"""How a table is broken down for a verdict: by which groups, against whom, and counting whom."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import polars as pl

from fairframe._columns.people import People
from fairframe._errors import FairframeError, listing, require, require_among
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._groups.periods import Periods
from fairframe._groups.spec import NamedRoles
from fairframe._options import FLAG, Names, as_names, as_tuple
from fairframe._tables.base import AnyTable, column_name
from fairframe._verdicts.chances import Chances

FOUR_FIFTHS = 0.8
ALPHA = 0.05  # A difference is called more than chance when its adjusted p-value is below this.
_MOST_COMBINED = 8  # So many columns make 255 comparisons, and each one more doubles that.


@dataclass(frozen=True)
class Breakdown:
    """With `chances`, the last key of `groups` is a made-up column that holds their names."""

    groups: Groups
    roles: NamedRoles
    people: People
    chances: Chances | None = None
    intersect: bool = True
    reference: Mapping[str, Any] | None = None  # A value, in any spelling, for some columns.
    strata: Groups | None = None
    periods: Periods | None = None

    @classmethod
    def of(
        cls, table: AnyTable, sensitive: Any, outcomes: Sequence[str], /, **options: Any
    ) -> "Breakdown":
        """From a public function's arguments. `outcomes` are the columns that it measures."""
        given = [sensitive] if isinstance(sensitive, Mapping) else as_tuple(sensitive)
        names = as_names([name for name in given if not isinstance(name, Mapping)])
        chances = Chances.of(table, [group for group in given if isinstance(group, Mapping)])
        require(bool(names or chances), "sensitive", sensitive, "one column or more")
        intersect = options.get("intersect", True)
        require(isinstance(intersect, bool), "intersect", intersect, "True or False")
        strata = column_name(table, "strata", options.get("strata"))
        periods = Periods.of(table, options.get("over"), options.get("period"))
        over = None if periods is None else periods.name
        for option, name in {"strata": strata, "over": over}.items():
            if name in (*names, *outcomes[:1]):
                raise FairframeError(
                    f"{option}={name!r} is sensitive or the outcome. Name another column."
                )
        if outcomes[0] in names:
            raise FairframeError(f"{outcomes[0]!r} is the outcome, so leave it out of sensitive.")

        # The strata take `bins` and `categorical` just as a sensitive column does.
        keyed_names = names if strata is None else (*names, strata)
        keyed = Groups.of(table, keyed_names or outcomes, **options)
        groups, roles = keyed.only(names), NamedRoles.of(table, **options)
        used, telling = [*outcomes, *filter(None, (strata, over))], groups
        if chances:
            used += chances.columns.values()
            # Without any other sensitive column, everyone is in one band of a probability.
            bins = {used[-1]: [0]} if table.schema[used[-1]].is_numeric() else None
            telling = groups if names else Groups.of(table, used[-1], bins)
        if roles.count is not None:  # Then a row is no one person's, unless the caller says so.
            people = People(roles.person or None)
        else:
            people = People.find(table, telling, roles, tuple(used))
        if chances:  # A fit cannot add up each person's rows, as a count does.
            chances, people = chances.with_people(table, people), People()
            guessed = Key("group_" if "group" in names else "group", pl.String())
            groups = replace(groups, keys=(*groups.keys, guessed))
        return cls(
            groups,
            roles,
            people,
            chances,
            intersect,
            _reference(options.get("reference"), groups, chances),
            None if strata is None else keyed.as_strata(strata),
            periods,
        )

    @property
    def comparisons(self) -> list[list[str]]:
        """The choices of columns that a verdict covers: each alone, then their combinations.

        Each is judged over every row in which its own columns are known.
        """
        names = self.groups.names
        sizes = range(1, len(names) + 1) if len(names) <= _MOST_COMBINED else [1, len(names)]
        return [
            list(choice)
            for size in (sizes if self.intersect else [1])
            for choice in combinations(names, size)
        ]

    def by(self, sensitive: Names) -> "Breakdown":
        """The same by some of the sensitive columns."""
        names, known = list(as_names(sensitive)), self.groups.names
        require(bool(names), "sensitive", sensitive, "one column or more")
        for name in names:
            require_among("sensitive", name, known, "one of the sensitive columns")
        chances = self.chances if known[-1] in names else None
        if chances:
            names.sort(key=known[-1].__eq__)
        reference = {name: value for name, value in (self.reference or {}).items() if name in names}
        return replace(
            self, groups=self.groups.only(names), chances=chances, reference=reference or None
        )

    @property
    def recorded(self) -> Groups:
        """The sensitive columns that the table itself holds."""
        return replace(self.groups, keys=self.groups.keys[:-1]) if self.chances else self.groups

    def parts(self, table: AnyTable) -> list[pl.Expr]:
        """The encoded `stratum` and `period`, where there are any."""
        strata = [self.strata.columns(table)[0].alias("stratum")] if self.strata else []
        return [*strata, self.periods.column(table)] if self.periods else strata

    def reference_in(self, found: GroupSet) -> int | None:
        """The number of the group that the caller named, if they gave a value for every column."""
        if self.reference is None or len(self.reference) < len(self.groups.keys):
            return None
        wanted = [self.reference[name] for name in self.groups.names]
        named = pl.DataFrame(dict(zip(self.groups.aliases, zip(wanted), strict=True)))
        # The command line gives text, which Polars does not cast to Booleans.
        texts = [name for name, dtype in named.schema.items() if dtype == pl.String]
        values = found.values()
        values = values.cast({n: pl.String for n in texts if values[n].dtype == pl.Boolean})
        matches, said = self.groups.look_up(values, named)["group"], " / ".join(map(str, wanted))
        if matches.is_empty():
            raise FairframeError(
                f"reference={said!r} is not a group of this table. "
                f"Choose from {listing(found.names())}."
            )
        if found.is_unknown[matches[0]]:
            raise FairframeError(
                f"reference={said!r} means that the group is not known. "
                "Name another, or say which values are not known with unknown=."
            )
        return matches[0]

    def options(self) -> dict[str, Any]:
        """The options that made it, for a stored record. `person` may have been found."""
        keys = (*self.groups.keys, *(self.strata.keys if self.strata else ()))
        return {
            "sensitive": self.groups.names,
            "probabilities": self.chances and self.chances.columns,
            "intersect": self.intersect,
            "reference": self.reference,
            "weight": self.roles.weight,
            "count": self.roles.count,
            "person": self.people.column,
            "unknown": self.groups.unknown,
            "strata": self.strata and self.strata.names[0],
            "over": self.periods and self.periods.name,
            "period": self.periods and self.periods.period,
            "bins": {key.name: key.edges for key in keys if key.edges},
            "min_share": self.groups.min_share,
        }

    @classmethod
    def restored(cls, options: Mapping[str, Any], dtypes: Mapping[str, pl.DataType]) -> "Breakdown":
        """From stored `options` of any release, and the dtypes that its columns came back in."""

        def key(name: str) -> Key:
            if edges := options["bins"].get(name):
                return Key(name, pl.Float64(), tuple(edges))
            return Key(name, dtypes.get(name, pl.String()), is_code=True)

        unknown, strata, over = map(options.get, ("unknown", "strata", "over"))
        groups = Groups(
            tuple(map(key, options["sensitive"])),
            options["min_share"],
            max_groups=2**31,  # They were counted against the caller's limit when they were saved.
            unknown=None if unknown is None else tuple(unknown),
        )
        return cls(
            groups,
            NamedRoles(weight=options["weight"], count=options.get("count")),
            People(options.get("person")),
            Chances(chances) if (chances := options.get("probabilities")) else None,
            options.get("intersect", True),
            options.get("reference"),
            None if strata is None else replace(groups, keys=(key(strata),)).as_strata(strata),
            None if over is None else Periods(key(over), options["period"]),
        )


def _reference(given: Any, groups: Groups, chances: Chances | None) -> dict[str, Any] | None:
    """A bare value is about the only column, or about the groups of the probabilities."""
    if given is None:
        return None
    names = groups.names
    if not isinstance(given, Mapping):
        given = {names[-1]: given} if chances or len(names) == 1 else {}
    values = {str(name): value for name, value in given.items()}
    are_plain = not any(isinstance(value, list | tuple | set) for value in values.values())
    if not (values and are_plain and values.keys() <= set(names)):
        example = ", ".join(f"{name!r}: ..." for name in names)
        raise FairframeError(f"reference needs one value for each column, as in {{{example}}}.")
    return values


def is_synthetic(table: AnyTable) -> pl.Expr:
    """Whether a row is made up. The flag may have been through a text file."""
    if FLAG not in table.schema:
        return pl.lit(False).alias("_ff_synthetic")
    flag, dtype = table.column(FLAG), table.schema[FLAG]
    if dtype.is_numeric():
        flag = flag.cast(pl.Float64).fill_nan(None) != 0
    elif dtype != pl.Boolean:
        flag = flag.cast(pl.String).str.contains(r"(?i)^\s*(true|t|yes|y|1|1\.0)\s*$")
    return flag.fill_null(False).alias("_ff_synthetic")
