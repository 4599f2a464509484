"""Commands that take a table: its opening, and the files that they read and write beside it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

import click

import fairframe as ff
from fairframe._cli import values
from fairframe._cli.command import Command
from fairframe._cli.options import GROUPS, READING, SHARED, STORAGE, Option

if TYPE_CHECKING:
    from fairframe._tables.files.places import Place


def table_command(*own: Option | str) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command with its `own` options, of which a text names shared ones.

    The function is given the opened `Source`, then the options that the user gave or that have a
    default. So the rest keep the defaults that they have in Python.
    """
    listed = (
        [SHARED[n] for n in part.split()] if isinstance(part, str) else [part] for part in own
    )
    options = [*GROUPS, *(option for part in listed for option in part), STORAGE, *READING]

    def decorate(function: Callable[..., None]) -> click.Command:
        def run(data: str, **settings: Any) -> None:
            source_of = click.get_current_context().get_parameter_source
            unset = click.core.ParameterSource.DEFAULT
            given = {k: v for k, v in settings.items() if v or source_of(k) is not unset}
            _run(function, data, given, {option.name: option.use for option in options})

        name = function.__name__.replace("_", "-")
        parameters = [click.Argument(["data"], metavar="INPUT"), *options]
        return Command(name, callback=run, params=parameters, help=function.__doc__)

    return decorate


def take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove and return some options, which are for another call than the rest."""
    return {name: given.pop(name) for name in names if name in given}


def _run(
    function: Callable[..., None], data: str, given: dict[str, Any], uses: dict[Any, Any]
) -> None:
    from fairframe._groups.spec import as_spelled
    from fairframe._tables.files.paths import check_outputs
    from fairframe._tables.files.places import Remote, locate
    from fairframe._tables.files.reading import Reading
    from fairframe._tables.files.scan import open_source

    storage = given.pop("storage_options", None)
    paths = {name: locate(given[name], storage) for name in given if uses[name]}
    if isinstance(goal := given.get("target"), str) and ("://" in goal or Path(goal).is_file()):
        paths["target"] = locate(goal, storage)
    outputs = {name: path for name, path in paths.items() if uses[name] in ("table", "write")}
    inputs = {"data": locate(data, storage)} | {n: paths[n] for n in paths if n not in outputs}
    for path in inputs.values():
        check_outputs(list(outputs.values()), path)
    _check_kinds(given | outputs)

    reading = Reading(**take(given, *(str(o.name) for o in READING)), keys=as_spelled(**given))
    with _loading(function.__name__):
        source = open_source(inputs["data"], reading)
    names = source.rows.collect_schema().names()
    given = {name: values.respell(value, names) for name, value in given.items()}
    given["sensitive"] = values.groups(given["sensitive"], names)
    with ExitStack() as stack:
        for name, path in paths.items():
            if name == "test":
                given[name] = open_source(path, reading).rows
            elif uses[name] == "table":
                given[name] = path
            elif not isinstance(path, Remote):
                given[name] = path.path
            else:
                given[name] = path.local if name in inputs else stack.enter_context(_uploaded(path))
        function(source, **given)


def _check_kinds(given: dict[str, Any]) -> None:
    """Refuse an output of the wrong kind now, rather than after minutes of work."""
    from fairframe._tables.files.writing import output_format

    if "output" in given:
        output_format(given["output"], given.get("partition_by", ()), given.get("mode"))
    if "targets" in given:
        output_format(given["targets"])
    if "plot" in given:
        from fairframe._tune.plots import check_picture

        check_picture(str(given["plot"]))


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Import the library's function of a name on another thread, while the block reads a file."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(5e-4)  # Or each of the reader's calls to Polars waits 5 ms for its turn.
    thread = Thread(target=getattr, args=(ff, name))
    thread.start()
    try:
        yield
    finally:
        thread.join()
        sys.setswitchinterval(usual)


@contextmanager
def _uploaded(file: "Place") -> Iterator[Path]:
    """A path on this machine for a report, which goes to its URL even if a check then fails."""
    with file.staging() as folder:
        draft = folder / file.path.name
        try:
            yield draft
        finally:
            if draft.exists():
                file.put(draft)
