"""`gaps`: how far a number differs between groups, and how much of that other columns explain."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from fairframe import _options as default
from fairframe._columns.names import is_named_as_code
from fairframe._engines.engine import choose_engine
from fairframe._errors import FairframeError, require
from fairframe._gaps.measures import measure
from fairframe._gaps.result import Gaps
from fairframe._gaps.subject import Question
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._groups.periods import Periods
from fairframe._groups.reference import Reference
from fairframe._groups.spec import as_spelled
from fairframe._options import Bins, Names, as_names
from fairframe._tables.base import AnyTable, column_name

__all__ = ["Gaps", "gaps"]

_MOST_CHANCES = 50


def gaps(
    data: Any,
    sensitive: Names | Mapping[str, str],
    outcome: Names,
    *,
    reference: Any = None,
    explain: Names = (),
    background: Names = (),
    pooled: bool = False,
    hours: str | None = None,
    variable: Names = (),
    weight: str | None = None,
    person: str | None = None,
    strata: str | None = None,
    over: str | None = None,
    period: str | None = None,
    unknown: Any = None,
    bins: Bins = None,
    categorical: Names = (),
    min_cell: int = default.MIN_CELL,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
) -> Gaps:
    """Measure how a number, such as pay, differs between groups.

    Parameters
    ----------
    data
        A Polars, pandas or Spark frame, an Arrow table, a DuckDB relation or a path.
    sensitive
        The column or columns whose values make the groups. Or a dict from each group's name to a
        column with the probability of being in it.
    outcome
        A column of numbers, Booleans or durations. Several are added up.
    reference
        The group that others are held against. By default, the one with the highest mean.
    explain
        Columns that the group may affect, such as a job level.
    background
        Columns that merely go with the group, such as age.
    pooled
        Split by one fit of everyone, instead of a fit of each group.
    hours
        A column of the hours that the outcome pays for. The outcome is divided by it.
    variable
        The column or columns of bonuses and other variable pay. Makes a pay report.
    weight
        A column of sample weights.
    person
        The column that says whose row it is, if a person can have several. By default, an
        identifier whose rows share a group and have like amounts.
    strata
        A column within whose values the groups are compared too, such as a category of workers.
    over, period
        A column of periods, or one of dates and a length such as ``"month"``.
    unknown
        Sensitive values that mean "not known". By default null and some usual spellings.
    bins
        Edges that cut a numeric column into bands, as in ``{"age": [25, 60]}``.
    categorical
        Numeric columns that hold codes.
    min_cell
        What is printed or saved withholds the figures of fewer people than this.
    min_share
        The least share of the table for a group to count as large.
    max_groups
        More groups than this are refused.

    Examples
    --------
    >>> import polars as pl
    >>> staff = pl.DataFrame({"sex": list("FFMM"), "pay": [14, 16, 15, 25]})
    >>> gaps(staff, "sex", "pay").groups.select("sex", "mean", "mean_gap").rows()
    [('F', 15.0, 0.25), ('M', 20.0, 0.0)]
    """
    names = () if isinstance(sensitive, Mapping) else as_names(sensitive)
    spelled = as_spelled([*names, *as_names(strata or ())], None, None, bins)
    table = choose_engine(data, keys=spelled).table
    chances = _chances(table, sensitive) if isinstance(sensitive, Mapping) else {}
    require(bool(names or chances), "sensitive", sensitive, "one column or more")
    is_duration = all(table.schema.get(name) == pl.Duration for name in as_names(outcome))
    amounts = as_names(outcome) if is_duration else _amounts(table, "outcome", outcome)
    strata = column_name(table, "strata", strata)
    require(bool(amounts), "outcome", outcome, "a column of numbers")
    require(strata not in (*names, *amounts), "strata", strata, "neither sensitive nor the outcome")
    fitted = {"explain": as_names(explain), "background": as_names(background)}
    others = [column_name(table, option, name) for option in fitted for name in fitted[option]]
    # The other columns take `bins` and `categorical` just as a sensitive one does.
    keys = [name for name in (*names, strata, *others) if name is not None]
    keyed = Groups.of(table, keys or amounts, bins, categorical, min_share, max_groups, unknown)
    groups = keyed.only(names)
    if chances:
        groups = replace(keyed, keys=(Key("group", pl.String()),))
    subject = Question(
        groups=groups,
        chances=chances,
        reference=Reference.of(reference, groups),
        outcome=amounts,
        is_duration=is_duration,
        hours=column_name(table, "hours", hours, numeric=True),
        variable=_amounts(table, "variable", variable),
        weight=column_name(table, "weight", weight, numeric=True),
        person=column_name(table, "person", person),
        strata=None if strata is None else keyed.as_strata(strata),
        periods=Periods.of(table, over, period),
        background=_explaining(keyed, fitted["background"]),
        explain=_explaining(keyed, fitted["explain"]),
        pooled=bool(pooled),
        min_cell=min_cell,
    )
    return Gaps(measure(table, subject))


def _explaining(keyed: Groups, names: tuple[str, ...]) -> tuple[Key, ...]:
    """A straight line through job codes would explain nothing, so they are categories."""
    return tuple(
        replace(key, is_code=True) if key.dtype.is_numeric() and is_named_as_code(key.name) else key
        for key in keyed.only(names).keys
    )


def _chances(table: AnyTable, sensitive: Mapping[str, str]) -> dict[str, str]:
    expected = (
        f"a dict from the names of 2 to {_MOST_CHANCES} groups to their probabilities' columns"
    )
    require(2 <= len(sensitive) <= _MOST_CHANCES, "sensitive", sensitive, expected)
    return {
        str(name): _amounts(table, "sensitive", [column])[0] for name, column in sensitive.items()
    }


def _amounts(table: AnyTable, option: str, columns: Names) -> tuple[str, ...]:
    """Columns that hold numbers, or nothing at all, as an empty column of a file does."""
    for name in as_names(columns):
        table.column(name, option)
        dtype = table.schema[name]
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            raise FairframeError(
                f"{option}={name!r} holds {dtype}, not numbers. In a file, look for a cell with a "
                "word in it. A label such as 'hired' is for audit, or can be made 0 and 1."
            )
    return as_names(columns)
