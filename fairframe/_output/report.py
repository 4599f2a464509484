"""A report as a value: what a result has to say, apart from how it is shown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from fairframe._errors import printable
from fairframe._output.words import UNDEFINED, and_list, in_words, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Writes a value that is not null, as `percent` does. A workbook's number format follows from it.
Kind = Callable[[Any], str]
Values = Sequence[Any] | pl.Series

MOST_PRINTED = 20


@dataclass(frozen=True, eq=False)
class Column:
    """By default its values are text or codes, which are shown as they are.

    A column `beside` it shares its cells, in the given `form`, except in a workbook.
    """

    heading: str
    values: Values
    kind: Kind = str
    beside: "Column | None" = None
    form: str = "{} ({})"

    @classmethod
    def interval(cls, rows: pl.DataFrame, name: str, kind: Kind) -> "Column":
        """From the columns `name_low` and `name_high`."""
        high = cls("up to", rows[f"{name}_high"], kind)
        return cls("95% interval", rows[f"{name}_low"], kind, high, "{} to {}")

    def text(self, row: int) -> str:
        if (value := self.values[row]) is None:
            return UNDEFINED
        text = printable(self.kind(value))
        if self.beside is None or self.beside.values[row] is None:
            return text
        return self.form.format(text, self.beside.text(row))


@dataclass(frozen=True)
class Bars:
    """A bar for each row of a table, on a page. With `ends` it is a dot on its interval."""

    values: Values
    span: tuple[float, float]
    kind: Kind  # Writes the ticks.
    colors: Sequence[str]
    ends: tuple[Values, Values] | None = None
    band: tuple[float, float] | None = None  # The stretch that counts as fair.


@dataclass(frozen=True)
class Table:
    """A page lists `most` rows, those of lowest `rank`, and a workbook lists all.

    A row that is `withheld` says so in its first empty cell: its figures must be null already.
    """

    columns: Sequence[Column]
    title: str = ""
    note: str = ""
    flagged: Values | None = None
    withheld: Values | None = None
    bars: Sequence[Bars] = ()  # They are drawn after the first column, on one scale.
    rank: Values | None = None
    most: int = 100

    @classmethod
    def of(cls, frame: pl.DataFrame, kinds: Mapping[str, Kind] = {}, **options: Any) -> "Table":
        """Any frame. Where `kinds` is silent, a whole number may be a code, and stays as it is."""
        columns = []
        for values in frame:
            kind = kinds.get(values.name, number if values.dtype.is_float() else str)
            columns.append(Column(in_words(values.name), values, kind))
        return cls(columns, **options)

    def __len__(self) -> int:
        return len(self.columns[0].values) if self.columns else 0

    @property
    def apart(self) -> list[Column]:
        """The columns, with those that stand beside another on their own."""
        return [each for column in self.columns for each in (column, column.beside) if each]

    def listed(self, most: int) -> list[int]:
        """The places of the rows to show, in order."""
        ranks = range(len(self)) if self.rank is None else list(self.rank)
        return sorted(sorted(range(len(self)), key=ranks.__getitem__)[:most])

    def is_flagged(self, row: int) -> bool:
        return self.flagged is not None and bool(self.flagged[row])

    def is_withheld(self, row: int) -> bool:
        return self.withheld is not None and bool(self.withheld[row])

    def cells(self, row: int) -> list[str]:
        cells = [column.text(row) for column in self.columns]
        if self.is_withheld(row) and UNDEFINED in cells:
            cells[cells.index(UNDEFINED)] = "withheld"
        return cells


@dataclass(frozen=True)
class Chart:
    """`draw` is given a width in inches. Only a page calls it, and does so in `chart_style`."""

    draw: Callable[[float], "Axes"]
    description: str  # For a reader who cannot see it.
    title: str = ""


@dataclass(frozen=True)
class Section:
    """Sentences, tables and charts, `across` to a line. In a workbook, it is a sheet."""

    heading: str
    blocks: Sequence[str | Table | Chart]
    note: str = ""
    across: int = 1
    sheet: str | None = ""  # A shorter name for its tab, or None to leave it out of a workbook.


@dataclass(frozen=True)
class Tile:
    label: str
    value: float | None
    kind: Kind
    note: str = ""
    is_flagged: bool = False


@dataclass(frozen=True)
class Report:
    """Print and a notebook show the `findings`, the `table` and the `notes`.

    A page shows the findings, the tiles and the first section, which should fit one sheet of
    paper. The notes and the other sections follow. Only a page or a workbook calls `sections`.
    """

    title: str
    scope: str  # What was counted.
    findings: Sequence[str]  # The first is the headline.
    table: Table | None = None
    notes: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    sections: Callable[[], Iterable[Section]] = tuple
    is_flagged: bool = False
    origin: Mapping[str, Any] | None = None  # As `origin` gives it.
    caveat: str = ""  # What the report is not.

    @property
    def dateline(self) -> str:
        """When the figures were made, and from which files, as far as that is known."""
        if not (self.origin and self.origin["made_at"]):
            return f"Reported on {datetime.now(UTC):%Y-%m-%d}."
        files = [file["name"] for file in self.origin["input"]["files"]]
        source = f" from {and_list(files, most=6)}" if files else ""
        return f"Measured on {self.origin['made_at'][:10]}{source}."
