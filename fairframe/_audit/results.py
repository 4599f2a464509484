"""An audit's tables as users see them. Checks and reports read nothing else.

So they work alike on an audit that was just made and on one that was saved.
"""

from abc import ABC, abstractmethod
from typing import Any

import polars as pl

from fairframe._audit.subject import ALPHA
from fairframe._errors import FairframeError
from fairframe._groups.groups import Groups

# Each table, and what an audit needs in order to have it.
TABLES = {
    "summary": "all the sensitive columns, once it is saved",
    "groups": "",
    "real_groups": "synthetic rows",
    "pairs": "all the sensitive columns and at most 1,000 groups, once it is saved",
    "calibration": "score= and a label",
    "curve": "score=",
    "strata": "strata=",
    "periods": "over=",
    "classes": "a label or a prediction with 3 to 20 values",
}
# In these, the first column says which part a row is about. The sensitive columns follow it.
IN_PARTS = ("curve", "periods", "classes")


class Results(ABC):
    sensitive: Groups
    options: dict[str, Any]
    origin: dict[str, Any]  # When the audit was made, and from which input.

    @abstractmethod
    def get(self, name: str) -> pl.DataFrame | None:
        """One of the `TABLES`, if the audit has it and it is small enough for a report."""

    @abstractmethod
    def findings(self) -> list[str]:
        """The main finding, then the other gaps, then what the reader must know about the rows."""

    @abstractmethod
    def by(self, names: list[str]) -> "Results": ...

    @property
    def is_scored(self) -> bool:
        """Whether the score made the decision. In version 1 of the JSON it never did."""
        options = self.options
        return "cutoff" in options and options["score"] is not None and not options["prediction"]

    def table(self, name: str) -> pl.DataFrame:
        if (table := self.get(name)) is None:
            raise FairframeError(f"This audit has no {name}. That needs {TABLES[name]}.")
        return table

    def apart(self, name: str = "groups") -> tuple[pl.DataFrame, pl.DataFrame]:
        """A table's sensitive columns, under the key aliases, and the rest, with any `part`."""
        columns = self.table(name).get_columns()
        part = [columns.pop(0).alias("part")] if name in IN_PARTS else []
        keys = map(pl.Series.alias, columns, self.sensitive.aliases)
        return pl.DataFrame(list(keys)), pl.DataFrame(part + columns[len(self.sensitive.keys) :])

    def named(self, name: str = "groups") -> pl.DataFrame:
        """A table with each group's `name` in place of its sensitive columns."""
        keys, rest = self.apart(name)
        return rest.with_columns(name=pl.Series(self.sensitive.describe(keys), dtype=pl.String))

    def ranked(self, name: str = "groups") -> pl.DataFrame:
        """The named groups with `is_significant`: the lowest rate first, and the unknown last."""
        order = ["is_unknown", "selection_rate", "is_reference"]
        groups = self.named(name).sort(order, nulls_last=True, maintain_order=True)
        if self.is_scored:  # The decision's own rate is the one to show.
            groups = groups.drop("scoring_rate", strict=False)
        return groups.with_columns(is_significant=(pl.col("p_adjusted") < ALPHA).fill_null(False))
