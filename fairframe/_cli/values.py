"""From the text of an option, or from a file of options, to the value that the library takes."""

import re
import sys
import tomllib
from collections.abc import Collection
from datetime import date, datetime
from typing import IO, Any

import click

from fairframe._errors import suggestion

_NAME = re.compile(r' *"((?:[^"]|"")*)" *(?:,|\Z)| *([^,]+)')
_KEYS = {"path": "data", "as_json": "json"}  # Where a file of options has another name.


class ColumnName(str):
    """A name that the user typed, which may differ from the table's in letter case."""


def column(_context: click.Context, option: click.Parameter, name: str | None) -> str | bool | None:
    """`--person ''` is Python's `person=False`."""
    if name == "" and option.name == "person":
        return False
    return None if name is None else ColumnName(name)


def columns(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    """Names between commas. As in CSV, quotes protect a comma in a name."""
    found = (name for names in lists for name in _NAME.findall(names))
    names = (quoted.replace('""', '"') or bare for quoted, bare in found)
    return [ColumnName(name) for name in names if name.strip()]


def columns_if_given(
    context: click.Context, option: click.Parameter, lists: tuple[str, ...]
) -> list[str] | None:
    """For an option whose default differs from no columns, which is `''`."""
    return columns(context, option, lists) if lists else None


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


def storage_options(
    context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """Flags add to the file's, or a secret that is given as a flag would drop the endpoint."""
    settings = [*(context.default_map or {}).get("storage_options", ()), *given]
    if not all("=" in setting for setting in settings):
        raise click.BadParameter("give each as NAME=VALUE.")  # It may be a secret, so is not shown.
    return dict(setting.split("=", 1) for setting in settings)


def respell(value: Any, names: Collection[str]) -> Any:
    """An option's value, with each column name in it as the table spells it, if that is clear."""
    if isinstance(value, dict):
        return {respell(name, names): edges for name, edges in value.items()}
    if isinstance(value, list):
        return [respell(item, names) for item in value]
    if not isinstance(value, ColumnName):
        return value
    alike = [name for name in names if _folded(name) == _folded(value)]
    return alike[0] if len(alike) == 1 else str(value)


def _folded(name: str) -> list[str]:
    """A header's line break may be typed as a space."""
    return name.casefold().split()


def read_config(context: click.Context, _option: click.Parameter, file: IO[bytes] | None) -> None:
    """Make a file's options the command's defaults. Those under `[its name]` come first."""
    if file is None:
        return
    try:
        shared = tomllib.loads(file.read().decode("utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{file.name} is not TOML in UTF-8: {error}") from error
    commands = getattr(context.find_root().command, "commands", {})
    options = {name: _by_key(command) for name, command in commands.items()}
    sections = {name: shared.pop(name) for name in commands if isinstance(shared.get(name), dict)}
    for name, section in sections.items():
        _require_known(section, options[name], f"fairframe {name}")
    _require_known(shared, {key for keys in options.values() for key in keys}, "any command")
    own = _by_key(context.command)
    if "partition_by" not in own:  # The output is the training table, which no plan may replace.
        shared.pop("output", None)
    given = shared | sections.get(context.command.name or "", {})
    context.default_map = {
        own[key].name: _as_flags(key, value, own[key]) for key, value in given.items() if key in own
    }


def _by_key(command: click.Command) -> dict[str, Any]:
    return {_KEYS.get(p.name or "", p.name or ""): p for p in command.params if p.expose_value}


def _require_known(given: Collection[str], known: Collection[str], taker: str) -> None:
    for key in given:
        if key not in known:
            hint = suggestion(key, sorted(known))
            raise click.BadParameter(f"{key!r} is not an option of {taker}. {hint}")


def _as_flags(key: str, value: Any, option: click.Parameter) -> Any:
    """A value from TOML as the text that the command line would hold, so both are checked alike."""
    if not option.multiple:
        if isinstance(value, list | dict):
            raise click.BadParameter(f"{key} takes one value.")
        return "" if value is False and option.callback is column else _text(value)
    if isinstance(value, dict):
        pairs = [(name, _text(item)) for name, item in value.items()]
        items: list[Any] = pairs if option.nargs == 2 else ["=".join(pair) for pair in pairs]
    else:
        items = value if isinstance(value, list) else [value]
        items = items if option.nargs == 2 else list(map(_text, items))
    if option.callback in (columns, columns_if_given):
        items = ['"' + name.replace('"', '""') + '"' for name in items]
    return [""] if option.callback in (unknown, columns_if_given) and not items else items


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


_DATES = (date.fromisoformat, datetime.fromisoformat)


def _parse(text: str, *parsers: Any) -> Any:
    """The first reading that works, or else the text."""
    for parse in parsers:
        try:
            return parse(text)
        except ValueError:
            continue
    return text
