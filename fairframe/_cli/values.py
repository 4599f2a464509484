"""From the text of an option to the value that the library takes."""

import csv
import sys
from collections.abc import Collection
from datetime import date, datetime
from typing import Any

import click


class ColumnName(str):
    """A name that the user typed, which may differ from the table's in letter case."""


def column(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    return None if name is None else ColumnName(name)


def columns(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    """Each use of the option is a row of CSV, so quotes protect a comma in a name."""
    rows = csv.reader(lists, skipinitialspace=True)
    return [ColumnName(name) for row in rows for name in row if name]


def bins(
    _context: click.Context, _option: click.Parameter, settings: tuple[str, ...]
) -> dict[str, list[Any]] | None:
    found: dict[str, list[Any]] = {}
    for setting in settings:
        name, _, text = setting.rpartition("=")
        edges = [_parse(edge.strip(), int, float, *_DATES) for edge in text.split(",")]
        if not name or any(isinstance(edge, str) for edge in edges):
            raise click.BadParameter(
                f"{setting!r} is not of the form age=25,60 or born=1990-01-31."
            )
        found.setdefault(ColumnName(name), []).extend(edges)
    return found or None


def unknown(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...] | None:
    return tuple(filter(None, given)) if given else None


def target(_context: click.Context, _option: click.Parameter, text: str) -> str | float:
    return _parse(text, float)


def row_limit(_context: click.Context, _option: click.Parameter, text: str) -> int | str | None:
    return None if text.lower() == "none" else _parse(text, int)


def progress(_context: click.Context, _option: click.Parameter, shown: bool | None) -> bool:
    return sys.stderr.isatty() if shown is None else shown


def delimiter(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    return "\t" if text in (r"\t", "tab") else text


def respell(value: Any, names: Collection[str]) -> Any:
    """An option's value, with each column name in it as the table spells it, if that is clear."""
    if isinstance(value, dict):
        return {respell(name, names): edges for name, edges in value.items()}
    if isinstance(value, list):
        return [respell(item, names) for item in value]
    if not isinstance(value, ColumnName):
        return value
    alike = [name for name in names if name.strip().casefold() == value.strip().casefold()]
    return alike[0] if len(alike) == 1 else str(value)


_DATES = (date.fromisoformat, datetime.fromisoformat)


def _parse(text: str, *parsers: Any) -> Any:
    """The first reading that works, or else the text."""
    for parse in parsers:
        try:
            return parse(text)
        except ValueError:
            continue
    return text
