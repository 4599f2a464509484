"""What an audit is about, in words."""

from collections.abc import Sequence

from fairframe._audit.tables import Tables
from fairframe._errors import printable
from fairframe._output.words import counted

_MOST_FILES = 5


def and_list(names: Sequence[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def title(results: Tables) -> str:
    options = results.options
    decision = (
        results.subject.score
        if results.subject.is_scored
        else options["prediction"] or options["label"]
    )
    return printable(f"Audit of {decision} by {and_list(options['sensitive'])}")


def scope(results: Tables) -> str:
    """What was counted, and what counts as favorable."""
    options, groups = results.options, results.table("groups")
    n = int(groups["n"].sum())
    size = f"{n:,} people" if options.get("count") else counted(n, "row")
    weighted = f", weighted by {options['weight']}" if options["weight"] else ""
    clustered = f", clustered by {options['person']}" if options.get("person") else ""
    said = f"{size} in {counted(groups.height, 'group')}{weighted}{clustered}."
    if options["label"] is not None:
        wanted = " or ".join(map(str, options["favorable"] or ["1, true or yes"]))
        said += f" Favorable: {options['label']} is {wanted}."
    return printable(said)


def provenance(results: Tables) -> str:
    """When the audit was made, and from which files. Version 1 of the JSON says neither."""
    if not results.origin["made_at"]:
        return ""
    files = results.origin["input"]["files"]
    sources = [
        file["name"] + ("" if file["size"] is None else f" ({file['size']:,} bytes)")
        for file in files[:_MOST_FILES]
    ]
    sources += [f"{len(files) - _MOST_FILES:,} more files"] * (len(files) > _MOST_FILES)
    day, time = results.origin["made_at"][:16].split("T")
    return printable(
        f"Audited on {day} at {time} UTC{' from ' + and_list(sources) if files else ''}."
    )
