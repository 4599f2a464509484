"""Values and numbers as people read them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

# Writes a value that is not null, as `percent` does. Text and codes have the kind `str`.
Kind = Callable[[Any], str]

DIGITS = 14  # A value that sits on its limit passes, whatever floating point made of it.
UNDEFINED = "\N{EN DASH}"
_HEADINGS = {"n": "Rows", "mae_ratio": "MAE ratio", "p_adjusted": "Adjusted p"}
_HEADINGS |= {name: name.upper() for name in ("auc", "fpr", "tpr", "mae", "rmse")}


def ratio_text(ratio: float | None, limit: float = 0.8) -> str:
    """Two decimals, or as many as it takes not to round a ratio up to the limit that it misses.

    >>> ratio_text(0.75), ratio_text(0.7996), ratio_text(0.8)
    ('0.75', '0.7996', '0.80')
    """
    if ratio is None:
        return UNDEFINED
    digits = 2
    while round(ratio, DIGITS) < limit <= round(ratio, digits):
        digits += 1
    return f"{ratio:.{digits}f}"


def percent(rate: float | None) -> str:
    return UNDEFINED if rate is None else f"{rate:z.1%}"


def rough_percent(share: float) -> str:
    """A rounded share, without a decimal that it does not have."""
    return percent(share).replace(".0%", "%")


def interval(row: Mapping[str, Any], name: str, write: Kind, sign: int = 1) -> str:
    """To follow the figure `name` in a sentence. It is empty if the row has no such interval."""
    if None in (ends := (row[f"{name}_low"], row[f"{name}_high"])):
        return ""
    low, high = sorted(sign * end for end in ends)
    return f" (95% interval {write(low)} to {write(high)})"


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def count(n: float) -> str:
    return f"{n:z,.0f}"


def amount(value: float) -> str:
    return f"{value:z,.2f}"


def signed(write: Kind) -> Kind:
    """With a plus sign for what shows as more than 0.

    >>> [signed(amount)(value) for value in (-1.5, -0.001, 0.001, 1.5)]
    ['-1.50', '0.00', '0.00', '+1.50']
    """
    return lambda value: ("+" if value > 0 and write(value) != write(0) else "") + write(value)


def number(value: float) -> str:
    """Any figure that has no kind of its own."""
    return f"{value:z,.3f}" if isinstance(value, float) else f"{value:,}"


def and_list(names: Iterable[str], most: int | None = None) -> str:
    """`a, b and c`. Of more than `most`, the last few are only counted."""
    names = list(names)
    if most is not None and len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def in_words(name: str) -> str:
    """A column's name as a heading."""
    return _HEADINGS.get(name) or name[:1].upper() + name[1:].replace("_", " ")
