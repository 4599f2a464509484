"""The group that others are held against, when the caller names it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, listing, require
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups


@dataclass(frozen=True)
class Reference:
    """A value for each sensitive column, in any spelling. A band goes by its name, as in `<25`."""

    values: Mapping[str, Any]

    @classmethod
    def of(cls, reference: Any, groups: Groups) -> "Reference | None":
        """From a value, or a dict of them if there are several columns. No row is read."""
        if reference is None:
            return None
        names = groups.names
        given = reference if isinstance(reference, Mapping) else {names[0]: reference}
        values = {str(name): value for name, value in given.items()}
        is_whole = values.keys() == set(names) and not any(
            isinstance(value, list | tuple | set) for value in values.values()
        )
        example = "{" + ", ".join(f"{name!r}: ..." for name in names) + "}"
        require(is_whole, "reference", reference, f"one value for each column, as in {example}")
        return cls({name: values[name] for name in names})

    def only(self, names: Iterable[str]) -> "Reference":
        return Reference({name: self.values[name] for name in names})

    def number_in(self, found: GroupSet) -> int:
        """The group's number among those that a table holds."""
        groups = found.groups
        named = pl.DataFrame(dict(zip(groups.aliases, zip(self.values.values()), strict=True)))
        # The command line gives text, which Polars does not cast to Booleans.
        texts = [name for name, dtype in named.schema.items() if dtype == pl.String]
        values = found.values()
        values = values.cast(
            {name: pl.String for name in texts if values[name].dtype == pl.Boolean}
        )
        matches = groups.look_up(values, named)["group"]
        if matches.is_empty():
            raise FairframeError(
                f"reference={' / '.join(map(str, self.values.values()))!r} is not a group of this "
                f"table. Choose from {listing(found.names())}."
            )
        return matches[0]
