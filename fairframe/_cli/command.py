"""What every command shares: its exit codes, its messages, its help and `--config`."""

import re
import traceback
import warnings
from typing import Any

import click

from fairframe._cli.config import CONFIG
from fairframe._errors import FairframeError, FairnessCheckError

CHECK_FAILED, BAD_INPUT, BUG, INTERRUPTED = 1, 2, 3, 130
_VALUE = r"""'[^']*'|"[^"]*"|-?\d+(?:\.\d+)?"""


class Command(click.Command):
    """Turns errors into exit codes, and warnings into single lines."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params.append(CONFIG)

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
