"""What every command shares: its exit codes, its messages, `--config`, and a short start."""

import atexit
import gc
import io
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import click

import fairframe as ff
from fairframe._cli.values import read_config
from fairframe._errors import FairframeError, FairnessCheckError

CHECK_FAILED, BAD_INPUT, BUG, INTERRUPTED = 1, 2, 3, 130
_VALUE = r"""'[^']*'|"[^"]*"|-?\d+(?:\.\d+)?"""

# The last collection would walk every object, only for the process to end.
atexit.register(gc.freeze)


class Program(click.Group):
    """The commands together."""

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, Click would expand even a quoted glob into several arguments.
        return super().main(*args, **options, windows_expand_args=False)


class Command(click.Command):
    """Turns errors into exit codes, and warnings into single lines."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        config = click.Option(
            ["--config"],
            type=click.File("rb"),
            metavar="FILE",
            is_eager=True,
            expose_value=False,
            callback=read_config,
            help="A TOML file of options, by their Python names. Flags win over it.",
        )
        self.params.append(config)

    def invoke(self, ctx: click.Context) -> None:
        import polars as pl

        if isinstance(sys.stdout, io.TextIOWrapper):
            # A file or a pipe gets UTF-8 on every system. A terminal may lack some letters.
            encoding = None if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        with _collecting_seldom(), warnings.catch_warnings():
            warnings.filterwarnings("always", category=UserWarning)
            warnings.showwarning = lambda message, *_, **__: self._say("Warning: ", message)
            try:
                super().invoke(ctx)
            except FairnessCheckError as error:
                self._say("", error)
                ctx.exit(CHECK_FAILED)
            except FairframeError as error:
                self._say("Error: ", error)
                ctx.exit(BAD_INPUT)
            except (pl.exceptions.PolarsError, OSError) as error:
                # A file that is damaged, or unlike the rest of its glob, fails only in mid-scan.
                self._say("Error: ", str(error).partition("\n")[0])
                ctx.exit(BAD_INPUT)
            except KeyboardInterrupt:
                ctx.exit(INTERRUPTED)
            except (click.ClickException, click.exceptions.Exit):
                raise
            except (Exception, pl.exceptions.PanicException):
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

    def _say(self, prefix: str, message: object) -> None:
        click.echo(prefix + self._in_flags(str(message)), err=True)

    def _in_flags(self, message: str) -> str:
        """A library message with its Python options as flags: `text=['a']` is `--text 'a'`."""
        flags = {p.name: max(p.opts, key=len) for p in self.params if isinstance(p, click.Option)}

        def as_flag(found: re.Match[str]) -> str:
            flag, value = flags.get(found["name"]), found["value"] or found["item"]
            return f"{flag} {value or ''}".rstrip() if flag else found[0]

        message = re.sub(r"bins=\{'([^']*)': \[([-\d.]+)\]\}", r"--bins '\1=\2'", message)
        setting = rf"=(?:(?P<value>{_VALUE})|\[(?P<item>{_VALUE})\]|(?=[ .,]|$))"
        message = re.sub(rf"(?<!\S)(?P<name>\w+){setting}", as_flag, message)
        return re.sub(r"(?<=raise )\w+", lambda name: flags.get(name[0], name[0]), message)


class Option(click.Option):
    """An option that `--help` lists under a heading."""

    def __init__(self, *args: Any, section: str = "Options", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Imports make many objects and next to no garbage, and each collection walks them again."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def loading(command: str) -> Iterator[None]:
    """Loads what a command will need, on another thread, while the block reads its input."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(5e-4)  # Or each of the reader's calls to Polars waits 5 ms for its turn.
    try:
        with ThreadPoolExecutor(1) as thread:
            loaded = thread.submit(_load, command)
            yield
            loaded.result()
    finally:
        sys.setswitchinterval(usual)


def _load(command: str) -> None:
    getattr(ff, command)  # Each command runs the function of its name, which loads on first use.
    if command == "rebalance":
        from fairframe._neighbors.jit import warm_up

        warm_up()
