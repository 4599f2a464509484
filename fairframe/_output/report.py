"""A report as a value: what a result has to say, apart from how it is shown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from fairframe._errors import printable
from fairframe._output.words import UNDEFINED, Kind, and_list, in_words, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PRINTED = 20
_ENDS = {"low": "95% from", "high": "to"}


@dataclass(frozen=True)
class Dots:
    """On a page, each row's `figure` as a dot on its interval. A flagged row's is red."""

    figure: str
    span: tuple[float, float]
    band: tuple[float, float] | None = None  # The stretch that counts as fair.


def span_of(groups: pl.DataFrame, figure: str, *more: float) -> tuple[float, float]:
    """The ends of a scale for `Dots`. A small group, with its wide interval, may run off it."""
    steady = groups.filter(~pl.col("is_small") | pl.col("is_reference") | pl.all("is_small"))
    reach = [*more, *steady.select(f"^{figure}(_low|_high)?$").unpivot()["value"].drop_nulls()]
    return min(reach), max(reach)


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of `rows` that `kinds` names. A page lists `most` rows, and a workbook all.

    Other columns may say whether a row `is_flagged` or `is_withheld`, and give it an `_ff_rank`:
    the lowest are listed. The figures of a withheld row must be null already.
    """

    rows: pl.DataFrame
    kinds: Mapping[str, Kind]
    title: str = ""
    note: str = ""
    headings: Mapping[str, str] = field(default_factory=dict)  # Where a name in words will not do.
    dots: Dots | None = None  # They are drawn after the first column.
    most: int = 100

    @classmethod
    def of(cls, frame: pl.DataFrame, kinds: Mapping[str, Kind] = {}, **options: Any) -> "Table":
        """Any frame. Where `kinds` is silent, a whole number may be a code, and stays as it is."""
        every = {c.name: kinds.get(c.name, number if c.dtype.is_float() else str) for c in frame}
        return cls(frame, every, headings={name: in_words(name) for name in every}, **options)

    def heading(self, name: str) -> str:
        """The ends of an interval follow their figure, and need not name it again."""
        figure, _, end = name.rpartition("_")
        is_end = figure in self.kinds and end in _ENDS
        return printable(self.headings.get(name, _ENDS[end] if is_end else in_words(name)))

    def listed(self, most: int) -> list[dict[str, Any]]:
        """The rows to show, in their own order."""
        rank = pl.col("_ff_rank").rank("ordinal") - 1 if "_ff_rank" in self.rows else pl.row_index()
        return self.rows.filter(rank < most).to_dicts()

    def cells(self, row: Mapping[str, Any]) -> list[tuple[Any, str]]:
        """Each value with its text. A withheld row says so in its first empty cell."""
        values = [(row[name], kind) for name, kind in self.kinds.items()]
        cells = [(v, UNDEFINED if v is None else printable(kind(v))) for v, kind in values]
        if row.get("is_withheld") and (None, UNDEFINED) in cells:
            cells[cells.index((None, UNDEFINED))] = "withheld", "withheld"
        return cells


def with_interval(name: str, kind: Kind) -> dict[str, Kind]:
    return dict.fromkeys([name, f"{name}_low", f"{name}_high"], kind)


def marked(marks: Mapping[str, pl.Expr]) -> pl.Expr:
    """For each row, those of the words that apply to it."""
    words = (pl.when(applies).then(pl.lit(word)) for word, applies in marks.items())
    return pl.concat_str(words, separator=", ", ignore_nulls=True)


@dataclass(frozen=True)
class Chart:
    draw: Callable[[], "Figure"]  # Only a page calls it.
    description: str  # For a reader who cannot see it.
    title: str = ""


@dataclass(frozen=True)
class Section:
    """Sentences, tables and charts. In a workbook, it is a sheet. An empty one is left out."""

    heading: str
    blocks: Sequence[str | Table | Chart]
    note: str = ""
    sheet: str | None = ""  # A shorter name for its tab, or None to leave it out of a workbook.


@dataclass(frozen=True)
class Report:
    """Print and a notebook show the `findings`, the `table` and the `notes`.

    A page shows the findings and the first section, which should fit one sheet of paper. The
    notes and the other sections follow. Only a page or a workbook calls `sections`.
    """

    title: str
    scope: str  # What was counted.
    findings: Sequence[str]  # The first is the headline.
    table: Table | None = None
    notes: Sequence[str] = ()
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
