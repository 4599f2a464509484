"""`--config`: a TOML file of options, which become a command's defaults."""

import tomllib
from collections.abc import Collection
from typing import IO, Any

import click

from fairframe._cli import values
from fairframe._errors import suggestion

_KEYS = {"as_json": "json"}  # Where the file has another name than the command's function.


def _read(context: click.Context, _option: click.Parameter, file: IO[bytes] | None) -> None:
    """The options under `[the command's name]` win over those at the top."""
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
    parse = getattr(option, "parse", None)
    if not option.multiple:
        if isinstance(value, list | dict):
            raise click.BadParameter(f"{key} takes one value.")
        return "" if value is False and parse is values.person else _text(value)
    items = value if isinstance(value, list) else [value]
    if option.nargs == 2:
        return list(value.items()) if isinstance(value, dict) else items
    texts = [text for item in items for text in _settings(item)]
    if parse is values.columns:
        return [",".join('"' + name.replace('"', '""') + '"' for name in texts)]
    return texts or ([""] if parse is values.unknown else [])


def _settings(item: Any) -> list[str]:
    """`{ age = [25, 60] }` is `age=25,60`."""
    is_table = isinstance(item, dict)
    return [f"{name}={_text(part)}" for name, part in item.items()] if is_table else [_text(item)]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


CONFIG = click.Option(
    ["--config"],
    type=click.File("rb"),
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_read,
    help="A TOML file of options, by their Python names. Flags win over it.",
)
