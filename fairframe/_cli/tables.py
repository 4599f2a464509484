"""Commands that take a table: its opening, and the files that they read and write beside it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click

import fairframe as ff
from fairframe._cli import values
from fairframe._cli.command import Command
from fairframe._cli.options import GROUPS, READING, SHARED, STORAGE, Option

_READ = ("data", "baseline", "target", "test")
_WRITTEN = ("output", "targets", "record", "html", "excel", "plot")


def table_command(*own: Option | str) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command with its `own` options, of which a text names shared ones.

    The function is given the opened `Source`, then the options that the user gave or that have a
    default. So the rest keep the defaults that they have in Python. Each path is a `Place`,
    but for `output`, which is an `Output`.
    """
    parameters = [click.Argument(["data"], metavar="INPUT"), *GROUPS]
    for part in own:
        parameters += [SHARED[name] for name in part.split()] if isinstance(part, str) else [part]

    def decorate(function: Callable[..., None]) -> click.Command:
        def run(**settings: Any) -> None:
            source_of = click.get_current_context().get_parameter_source
            unset = click.core.ParameterSource.DEFAULT
            given = {k: v for k, v in settings.items() if v or source_of(k) is not unset}
            function(**_opened(_located(given), function.__name__))

        name, every = function.__name__.replace("_", "-"), [*parameters, STORAGE, *READING]
        return Command(name, callback=run, params=every, help=function.__doc__)

    return decorate


def take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove and return some options, which are for another call than the rest."""
    return {name: given.pop(name) for name in names if name in given}


def _located(given: dict[str, Any]) -> dict[str, Any]:
    """With paths as places. An unfit output is refused now, rather than after minutes of work."""
    from fairframe._tables.files.paths import check_outputs
    from fairframe._tables.files.places import locate
    from fairframe._tables.files.writing import Output

    storage, target = given.pop("storage_options", None), str(given.get("target"))
    paths = {name: locate(str(given[name]), storage) for name in given.keys() & {*_READ, *_WRITTEN}}
    if "://" not in target and not Path(target).is_file():
        paths.pop("target", None)
    for name in paths.keys() & _READ:
        check_outputs([paths[output] for output in _WRITTEN if output in paths], paths[name])
    writing = take(given, "partition_by", "mode")
    if "targets" in paths:
        Output(paths["targets"])
    if "plot" in paths:
        from fairframe._tune.plots import check_picture

        check_picture(paths["plot"])
    if "output" in paths:
        given["output"] = Output(paths.pop("output"), **writing)
    return given | paths


def _opened(given: dict[str, Any], command: str) -> dict[str, Any]:
    """With the `source` in place of its path and reading options, and columns as it spells them."""
    from fairframe._groups.spec import as_spelled
    from fairframe._tables.files.reading import Reading
    from fairframe._tables.files.scan import open_source

    reading = Reading(**take(given, *(str(o.name) for o in READING)), keys=as_spelled(**given))
    with ThreadPoolExecutor(1) as beside:
        beside.submit(getattr, ff, command)  # The library's function loads while the input is read.
        source = open_source(given.pop("data"), reading)
    names = source.rows.collect_schema().names()
    given = {name: values.respell(value, names) for name, value in given.items()}
    if "test" in given:
        given["test"] = open_source(given["test"], reading).rows
    return given | {"source": source, "sensitive": values.groups(given["sensitive"], names)}
