"""What an audit is asked to look at, checked against a table."""

from dataclasses import dataclass
from math import inf
from numbers import Real

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._groups.grouping import Grouping
from fairframe._groups.keys import Key
from fairframe._tables.table import Table

BETA = 2.0
OPPORTUNITY_GAP = 0.1
# A difference is called more than chance when its adjusted p-value is below this.
ALPHA = 0.05


@dataclass(frozen=True)
class Subject:
    """The columns under audit, and the options of the measures."""

    grouping: Grouping
    prediction: Key | None
    score: str | None
    weight: str | None
    strata: Key | None
    min_share: float
    beta: float
    opportunity_gap: float

    def __post_init__(self) -> None:
        require_share("min_share", self.min_share)
        require_share("opportunity_gap", self.opportunity_gap)
        require(isinstance(self.beta, Real) and 0 < self.beta < inf, "beta", self.beta, "above 0")

    @property
    def outcomes(self) -> list[str]:
        """The columns that say what happened to a row, or how much it counts."""
        prediction = self.prediction.name if self.prediction else None
        names = (self.grouping.label.name, prediction, self.score, self.weight)
        return [name for name in names if name is not None]


def require_share(option: str, value: object) -> None:
    """Refuse an option that is not a number from 0 to 1."""
    require(isinstance(value, Real) and 0 <= float(value) <= 1, option, value, "between 0 and 1")


def column_name(table: Table, option: str, name: object, numeric: bool = False) -> str | None:
    """An optional column's name, once the table is known to have it."""
    if name is None:
        return None
    if not isinstance(name, str | int):
        raise FairframeError(
            f"{option} is a {type(name).__name__}, not a column's name. "
            "Add the values to the table as a column, and name that."
        )
    name = str(name)
    table.column(name, option)
    dtype = table.schema[name]
    if numeric and not (dtype.is_numeric() or dtype == pl.Boolean):
        raise FairframeError(f"{option}={name!r} holds {dtype}, not numbers. Cast it first.")
    return name
