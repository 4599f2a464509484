"""A user's own generator as a method. What it gives back is checked, and put in its subgroup."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fairframe._errors import FairframeError, listing
from fairframe._groups.spec import Spec
from fairframe._growth.block import Block, ReadyRows
from fairframe._tables.table import open_table


@dataclass(frozen=True)
class Generator:
    function: Callable[..., Any]
    spec: Spec
    takes_seed: bool

    @classmethod
    def of(cls, function: Callable[..., Any], spec: Spec) -> "Generator":
        signature = inspect.signature(function)
        takes_seed = "seed" in signature.parameters
        try:
            signature.bind("rows", "quota", **{"seed": 0} if takes_seed else {})
        except TypeError as error:
            raise FairframeError(
                f"method takes {signature}, but a generator must take (rows, quota) or "
                "(rows, quota, seed), and give back a table of quota rows."
            ) from error
        return cls(function, spec, takes_seed)

    def __call__(self, block: Block, quota: int, random: np.random.Generator) -> ReadyRows:
        roles = block.roles
        blank = {*roles.identifiers, *roles.ignored}  # A generator could only leak these.
        shown = pl.DataFrame([column for column in block.rows if column.name not in blank])
        seed = {"seed": int(random.integers(2**31))} if self.takes_seed else {}
        made = _as_frame(self.function(shown, quota, **seed), quota)
        keys = {key.name: key for key in (*self.spec.groups.keys, self.spec.outcome.label)}
        needed = (*roles.numbers, *roles.categories)
        if missing := [name for name in needed if name not in made.columns and name not in keys]:
            raise FairframeError(f"The generator's rows lack {listing(missing)}. Return those too.")
        stand_ins = random.integers(len(block), size=quota)

        def finish(own: pl.Series) -> pl.Series:
            name, is_given = own.name, own.name in made.columns
            if name in blank or not (is_given or name in keys):
                return own.clear(quota)
            if not is_given:
                return own[stand_ins]
            new = _cast(made.get_column(name), own.dtype)
            if name not in keys:
                return new
            # A value from outside the subgroup would undo the plan.
            values, held = pl.lit(new), pl.lit(own)
            fits = values.is_in(held.implode())
            if keys[name].edges:
                fits = values.is_between(held.min(), held.max())
            return new.zip_with(pl.select(fits.fill_null(False)).to_series(), own[stand_ins])

        return ReadyRows(pl.DataFrame([finish(column) for column in block.rows]))


def _as_frame(made: Any, quota: int) -> pl.DataFrame:
    try:
        rows = open_table(made).rows.collect()
    except FairframeError as error:
        raise FairframeError(f"The generator must give back a table. As it is, {error}") from error
    if rows.height != quota:
        raise FairframeError(
            f"The generator was asked for {quota:,} rows and gave {rows.height:,}. "
            "It must meet its quota exactly."
        )
    return rows


def _cast(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Models give floats for whole numbers, and a cast alone would truncate them."""
    name, values = values.name, values.alias("values")  # A name such as ^a$ reads as a pattern.
    try:
        if values.dtype.is_float() and dtype.is_integer():
            values = values.fill_nan(None).round()
        return values.cast(dtype).alias(name)
    except pl.exceptions.PolarsError as error:
        raise FairframeError(
            f"The generator's {name!r} does not fit that column's type, {dtype}: {error}"
        ) from error
