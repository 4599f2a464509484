"""Files of cells (CSV, JSON and workbooks) as one table of values."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from fairframe._errors import FairframeError, suggestion
from fairframe._tables.deferred import stream
from fairframe._tables.files.judging import judge
from fairframe._tables.files.paths import Partitions, blaming, require_same_columns
from fairframe._tables.files.reading import TYPED, Cells, Reading, named
from fairframe._tables.files.survey import Survey

_MOST_KEPT = 800_000_000  # Bytes of cells that are parsed once. More are parsed at each read.


class TextTable:
    """Opening one reads every row, so that the last has as much of a say as the first."""

    def __init__(self, parts: dict[Path, Cells], folders: Partitions, reading: Reading) -> None:
        self.parts, self._folders = parts, folders
        self._names = {
            file: list(dict.fromkeys([*named(cells.names), *folders[file]]))
            for file, cells in parts.items()
        }
        require_same_columns(self._names)
        self.path, self.cells = next(iter(parts.items()))
        names, delimiter = self._names[self.path], getattr(self.cells.dialect, "delimiter", None)
        for option in ("text", "numbers"):
            for name in set(getattr(reading, option)) - set(names):
                hint = suggestion(name, names)
                raise FairframeError(f"{option}={name!r} is not a column of this table. {hint}")
        surveys = [Survey(name, at, reading) for at, name in enumerate(names)]
        self.kept: list[tuple[str, pl.DataFrame]] = []
        self.kept = self._survey(surveys)
        unnamed = {str(at) for at, name in enumerate(self.cells.names) if not name}
        self.columns = [
            column
            for column in judge(surveys, self.batches, delimiter)
            if column.text not in unnamed or column.has_typed or len(column.seen)
        ]
        self.schema = pl.Schema({column.name: column.dtype for column in self.columns})

    def notes(self) -> Iterator[str]:
        for cells in self.parts.values():
            yield from sorted(cells.notes)
        for column in self.columns:
            if column.note:
                yield f"Column {column.name!r} of {self.path} {column.note}"

    def _survey(self, surveys: list[Survey]) -> list[tuple[str, pl.DataFrame]]:
        """Show the surveys each batch, and return the batches if they are few enough to keep."""
        kept: list[tuple[str, pl.DataFrame]] = []
        size, least = 0, 3 * sum(file.stat().st_size for file in self.parts)
        for file, cells in self.batches():
            for survey in surveys:
                survey.add(cells, file)
            size += int(cells.estimated_size()) + 12 * cells.height * cells.width
            kept = [*kept, (file, cells)] if max(size, least) <= _MOST_KEPT else []
        if not size:
            raise FairframeError(f"{self.path} has a header but no rows. Check what made it.")
        return kept

    def batches(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each file's cells, in the first file's order of columns, while the next are parsed."""
        if self.kept:
            yield from self.kept
            return
        batches, thread = self._parse(), ThreadPoolExecutor(1)  # It ends when it is dropped.
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield batch

    def _parse(self) -> Iterator[tuple[str, pl.DataFrame]]:
        order = {name: at for at, name in enumerate(self._names[self.path])}
        for file, cells in self.parts.items():
            places = list(enumerate(self._names[file]))
            moves = {f"{kind}{at}": f"{kind}{order[n]}" for at, n in places for kind in ("", TYPED)}
            added = [(str(at), self._folders[file][n]) for at, n in places[len(cells.names) :]]
            with blaming(file):
                for batch in filter(len, cells.batches()):
                    batch = batch.with_columns(pl.lit(v, pl.String).alias(k) for k, v in added)
                    yield str(file), batch.rename(moves, strict=False)

    def values(self, cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        columns = {column.name: column for column in self.columns}
        return cells.select(columns[name].read(cells) for name in names)

    def rows(self) -> pl.LazyFrame:
        return stream(self.schema, lambda names: (self.values(c, names) for _, c in self.batches()))

    def require_settled(self, names: list[str]) -> None:
        """A doubt stops only a job that needs the column, and an audit needs few."""
        for column in self.columns:
            if column.doubt and column.name in names:
                raise FairframeError(f"Column {column.name!r} {column.doubt}")
