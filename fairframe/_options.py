"""The options' defaults and types, shared by the Python API and the command line.

This module imports nothing heavy, so that `fairframe --help` stays quick.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Final, Literal, TypeAlias, get_args

from fairframe._errors import FairframeError, require, suggestion

Names: TypeAlias = str | Sequence[str]
Sensitive: TypeAlias = str | Mapping[str, str] | Sequence[str | Mapping[str, str]]
Person: TypeAlias = str | Literal[False] | None
Bins: TypeAlias = Mapping[str, Sequence[Any]] | None

FLAG = "is_synthetic"
RELABELED = "is_relabeled"
WEIGHT = "weight"
PROVENANCE = ("parent_row", "neighbor_row")
ADDED_COLUMNS = (FLAG, RELABELED, *PROVENANCE)  # They describe a row's making, never a person.

# `_growth/methods` says what each name stands for.
Tunable: TypeAlias = Literal["dbscan", "dbscan-strict", "smote", "duplicate", "massage"]
_Drawing: TypeAlias = Literal["borderline", "adasyn", "kmeans"]
_Resizing: TypeAlias = Literal["undersample", "uniform", "preferential", "fair-smote", "remedy"]
MethodName: TypeAlias = Literal[Tunable, _Drawing, _Resizing]
ModelName: TypeAlias = Literal["logistic", "boosting"]
Distance: TypeAlias = Literal["gower", "hvdm"]
METHODS, MODELS, DISTANCES = map(get_args, (MethodName, ModelName, Distance))

METHOD: Final = "dbscan"
DISTANCE: Final = "gower"
TARGET: Final = "overall"
MIN_SHARE = 0.01
MIN_CELL = 5
MAX_GROUPS = 100_000
MAX_GROWTH = 20.0
BLOCK_ROWS = 16_384
TEST_SIZE = 0.3


def as_names(names: Names) -> tuple[str, ...]:
    """One column name or several, without repeats. pandas' numeric names become text."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return (str(names),)
    return tuple(dict.fromkeys(map(str, names)))


def as_tuple(values: Any) -> tuple[Any, ...]:
    """One value or several."""
    many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return tuple(values) if many else (values,)


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise FairframeError(f"{option}={value!r} is unknown. {suggestion(value, choices)}")


def require_count(option: str, value: object, least: int = 0) -> None:
    """Refuse an option that is not a whole number of at least `least`."""
    holds = isinstance(value, Integral) and int(value) >= least
    require(holds, option, value, f"a whole number, {least} or more")


def require_share(option: str, value: object) -> None:
    """Refuse an option that is not a number from 0 to 1."""
    require(isinstance(value, Real) and 0 <= float(value) <= 1, option, value, "between 0 and 1")
