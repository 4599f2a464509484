"""From the text of an option to the value that the library takes, and back for `--config`."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import click

_NAME = re.compile(r' *"((?:[^"]|"")*)" *(?:,|\Z)| *([^,]+)')


class ColumnName(str):
    """A name that the user typed, which may differ from the table's in letter case."""


def person(name: str) -> str | bool:
    return ColumnName(name) if name else False


def columns(lists: Sequence[str]) -> list[str]:
    """Names between commas. As in CSV, quotes protect a comma in a name."""
    found = (name for names in lists for name in _NAME.findall(names))
    names = (quoted.replace('""', '"') or bare for quoted, bare in found)
    return [ColumnName(name) for name in names if name.strip()]


def bins(settings: Sequence[str]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for setting in settings:
        name, _, text = setting.rpartition("=")
        parsers = (int, float, date.fromisoformat, datetime.fromisoformat)
        edges = [parsed(edge.strip(), *parsers) for edge in text.split(",")]
        if not name or any(isinstance(edge, str) for edge in edges):
            raise click.BadParameter(f"{setting!r} is not like age=25,60 or born=1990-01-31.")
        found.setdefault(ColumnName(name), []).extend(edges)
    return found


def unknown(given: Sequence[str]) -> list[str]:
    return [text for text in given if text]


def reference(given: Sequence[str]) -> str | dict[str, str]:
    """One value, or a setting for each column. The `=` in a band such as `>=60` sets nothing."""
    settings = [text.partition("=") for text in given]
    if all(sign and name and name[-1] not in "<>" for name, sign, _ in settings):
        return {ColumnName(name): value for name, _, value in settings}
    if len(given) > 1:
        raise click.BadParameter("give one value, or COLUMN=VALUE for each sensitive column.")
    return given[0]


def row_limit(text: str) -> int | str | None:
    return None if text.lower() == "none" else parsed(text, int)


def storage_options(given: Sequence[str]) -> dict[str, str]:
    """Flags add to the file's, or a secret that is given as a flag would drop the endpoint."""
    settings = [*(click.get_current_context().lookup_default("storage_options") or ()), *given]
    if not all("=" in setting for setting in settings):
        raise click.BadParameter("give each as NAME=VALUE.")  # It may be a secret, so is not shown.
    return dict(setting.split("=", 1) for setting in settings)


def parsed(text: str, *parsers: Any) -> Any:
    """The first reading that works, or else the text."""
    for parse in parsers:
        with suppress(ValueError):
            return parse(text)
    return text


def respell(value: Any, names: Collection[str]) -> Any:
    """An option's value, with each column name in it as the table spells it, if that is clear."""
    if isinstance(value, dict):
        return {respell(name, names): item for name, item in value.items()}
    if isinstance(value, list):
        return [respell(item, names) for item in value]
    if not isinstance(value, ColumnName):
        return value
    # A header's line break may be typed as a space.
    alike = [name for name in names if name.casefold().split() == value.casefold().split()]
    return alike[0] if len(alike) == 1 else str(value)


def groups(sensitive: list[str], names: Collection[str]) -> list[Any]:
    """The sensitive columns, then a dict of the probabilities that are given as GROUP=COLUMN."""
    plain = [text for text in sensitive if text in names or "=" not in text]
    settings = (text.rpartition("=") for text in sensitive if text not in plain)
    chances = {group: respell(ColumnName(column), names) for group, _, column in settings}
    return [*plain, chances] if chances else plain


def as_typed(value: Any, option: click.Parameter) -> Any:
    """A value from TOML as the text that the command line would hold, so both are checked alike."""
    parse = getattr(option, "parse", None)
    if not option.multiple:
        if isinstance(value, list | dict):
            raise click.BadParameter(f"{option.name} takes one value.")
        return "" if value is False and parse is person else _text(value)
    items = value if isinstance(value, list) else [value]
    if option.nargs == 2:
        return list(value.items()) if isinstance(value, dict) else items
    texts = [text for item in items for text in _settings(item)]
    if parse is columns:
        return [",".join('"' + name.replace('"', '""') + '"' for name in texts)]
    return texts or ([""] if parse is unknown else [])


def _settings(item: Any) -> list[str]:
    """`{ age = [25, 60] }` is `age=25,60`."""
    is_table = isinstance(item, dict)
    return [f"{name}={_text(part)}" for name, part in item.items()] if is_table else [_text(item)]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
