"""What every tie can do."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairframe._columns.amounts import Flags
from fairframe._columns.ties.values import Values


@dataclass(frozen=True, eq=False)
class Tie:
    """Columns that depend on each other. `str` says how.

    This class itself stands for a tie whose form is not known, so that no change to it is safe.
    """

    columns: tuple[str, ...]
    kind: ClassVar[str] = "link"

    def __str__(self) -> str:
        return f"{', '.join(self.columns[:-1])} and {self.columns[-1]} nearly determine each other"

    @property
    def pinned(self) -> tuple[str, ...]:
        """The columns that it would be no use to move."""
        return self.columns

    def breaks(self, rows: Values) -> Flags:
        """The rows that surely break the tie."""
        return np.zeros(rows.height, dtype=bool)

    def keeps(self, new: Values, donors: Values) -> Flags:
        """The new rows that surely keep it, though they differ from their donors."""
        return np.zeros(new.height, dtype=bool)
