"""What every command shares: its exit codes, its messages, its help and `--config`."""

import re
import tomllib
import traceback
import warnings
from itertools import chain
from typing import IO, Any

import click

from fairframe._cli.values import as_typed
from fairframe._errors import FairframeError, FairnessCheckError, suggestion

CHECK_FAILED, BAD_INPUT, BUG, INTERRUPTED = 1, 2, 3, 130
_VALUE = r"""'[^']*'|"[^"]*"|-?\d+(?:\.\d+)?"""


class Command(click.Command):
    """Turns errors into exit codes, and warnings into single lines."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        said = "A TOML file of options, by their Python names. Flags win over it."
        early: dict[str, Any] = {"is_eager": True, "expose_value": False, "callback": _configure}
        click.option("--config", type=click.File("rb"), metavar="FILE", help=said, **early)(self)

    def invoke(self, ctx: click.Context) -> None:
        from polars.exceptions import PanicException, PolarsError

        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: self._say(f"Warning: {message}")
            try:
                super().invoke(ctx)
            except FairnessCheckError as error:
                self._say(str(error))
                ctx.exit(CHECK_FAILED)
            except (FairframeError, PolarsError, OSError) as error:
                # Below its first line, an error from Polars shows the query's plan.
                is_ours = isinstance(error, FairframeError)
                self._say("Error: " + (str(error) if is_ours else str(error).partition("\n")[0]))
                ctx.exit(BAD_INPUT)
            except KeyboardInterrupt:
                ctx.exit(INTERRUPTED)
            except (click.ClickException, click.exceptions.Exit):
                raise
            except (Exception, PanicException):
                # Python's own exit code would pass for a failed fairness check.
                click.echo(traceback.format_exc(), err=True, nl=False)
                ctx.exit(BUG)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (entry := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "section", "Options"), []).append(entry)
        for title, entries in sections.items():
            with formatter.section(title):
                formatter.write_dl(entries)

    def _say(self, message: str) -> None:
        """Print a message with its Python options as flags: `text=['a']` is `--text 'a'`."""
        flags = {p.name: max(p.opts, key=len) for p in self.params if isinstance(p, click.Option)}

        def as_flag(found: re.Match[str]) -> str:
            flag, value = flags.get(found["name"]), found["value"] or found["item"]
            return f"{flag} {value or ''}".rstrip() if flag else found[0]

        message = re.sub(r"bins=\{'([^']*)': \[([-\d.]+)\]\}", r"--bins '\1=\2'", message)
        setting = rf"=(?:(?P<value>{_VALUE})|\[(?P<item>{_VALUE})\]|(?=[ .,]|$))"
        message = re.sub(rf"(?<!\S)(?P<name>\w+){setting}", as_flag, message)
        message = re.sub(r"(?<=raise )\w+", lambda name: flags.get(name[0], name[0]), message)
        click.echo(message, err=True)


def _configure(context: click.Context, _option: click.Parameter, file: IO[bytes] | None) -> None:
    """Make a file's options the defaults. Those under `[the command's name]` win over the rest."""
    if file is None:
        return
    try:
        shared = tomllib.loads(file.read().decode("utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{file.name} is not TOML in UTF-8: {error}") from error
    commands = getattr(context.find_root().command, "commands", {})
    options = {name: _by_key(command) for name, command in commands.items()}
    sections = {name: shared.pop(name) for name in commands if isinstance(shared.get(name), dict)}
    takers = [(sections[name], options[name], f"fairframe {name}") for name in sections]
    for keys, known, taker in [*takers, (shared, set(chain(*options.values())), "any command")]:
        for key in keys.keys() - known:
            hint = suggestion(key, sorted(known))
            raise click.BadParameter(f"{key!r} is not an option of {taker}. {hint}")
    own = _by_key(context.command)
    if "partition_by" not in own:  # The output is the training table, which no plan may replace.
        shared.pop("output", None)
    given = shared | sections.get(context.command.name or "", {})
    context.default_map = {p.name: as_typed(given[k], p) for k, p in own.items() if k in given}


def _by_key(command: click.Command) -> dict[str, Any]:
    """Its options, by their names in a file. There, `as_json` is `json`."""
    return {str(p.name).removeprefix("as_"): p for p in command.params if p.expose_value}
