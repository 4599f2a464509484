"""What fairframe raises and warns, and the wording that its messages share."""

import inspect
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice


class FairframeError(ValueError):
    """The base of every error that fairframe raises. It names the cause and the way out."""


class FairnessCheckError(FairframeError):
    """An audit's `check` found groups outside the limits that it was given."""


class FairframeWarning(UserWarning):
    """The result is valid, but it holds something that the caller may not expect."""


def warn(message: str) -> None:
    """Warn from the line that called into fairframe."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fairframe"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FairframeWarning, stacklevel=level)


def printable(value: object) -> str:
    r"""Text on one line, which cannot steer a terminal or break a chart's XML.

    >>> print(printable("a\nb"))
    a\nb
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def listing(values: Collection[object], most: int = 10) -> str:
    """The first few values, quoted, for a message.

    >>> listing(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    shown = ", ".join(repr(v) if isinstance(v, str) else str(v) for v in islice(values, most))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggestion(wrong: object, choices: Iterable[str]) -> str:
    """A sentence that names the likeliest choice or, when none is close, lists them."""
    choices = list(choices)
    folded = {choice.lower().strip(): choice for choice in choices}
    if closest := get_close_matches(str(wrong).lower(), folded, n=1):
        return f"Closest match: {folded[closest[0]]!r}."
    return f"Choose from {listing(choices, most=20)}."


def require(holds: bool, option: str, value: object, expected: str) -> None:
    """Refuse an option's value unless `holds`."""
    if not holds:
        raise FairframeError(f"{option}={value!r} is not valid: it must be {expected}.")


def require_among(
    option: str, name: str, names: Collection[str], what: str = "a column of this table"
) -> None:
    if name not in names:
        raise FairframeError(f"{option}={name!r} is not {what}. {suggestion(name, names)}")
