"""A user's own generator as a method. What it gives back is checked, and put in its subgroup."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.amounts import as_floats
from fairframe._errors import FairframeError, listing
from fairframe._groups.spec import Spec
from fairframe._growth.block import Block, Draft, nulls_like
from fairframe._growth.moves import as_column
from fairframe._neighbors.features import Features
from fairframe._neighbors.leaves import Rows
from fairframe._tables.table import open_table, values_of

_CANDIDATES = 128  # For a donor. The nearest of so many is similar enough, and they vary.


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

    def __call__(self, block: Block, random: np.random.Generator) -> Draft:
        parts, roles, named = block.parts, block.traits.roles, self.spec.roles
        # It could only leak identifiers, and what is carried comes from the donor.
        hidden = {*roles.identifiers, *roles.ignored, *named.carry, *named.key, named.weight}
        names = (n for n in block.rows.columns if n not in hidden and not n.startswith("_ff_"))
        shown = block.values.frame(names)
        runs = zip(parts.edges.tolist(), parts.sizes.tolist(), parts.quotas.tolist(), strict=False)
        made = pl.concat(
            self._ask(shown.slice(start, size), quota, block, random) for start, size, quota in runs
        )
        draft = Draft.of_copies(block, _donors(block, made, random))
        for name in made.columns:
            column, is_usable = values_of(made, name), np.ones(made.height, dtype=bool)
            if name in roles.numbers and name not in self.spec.names:
                column, is_usable = _on_grid(column, block, name)
            draft.change(name, column, is_usable & column.ne_missing(draft.donors[name]).to_numpy())
        return replace(draft, parents=None)

    def _ask(
        self, shown: pl.DataFrame, quota: int, block: Block, random: np.random.Generator
    ) -> pl.DataFrame:
        """One part's rows, with the columns and the dtypes that the generator was shown."""
        seed = {"seed": int(random.integers(2**31))} if self.takes_seed else {}
        made, roles = _as_frame(self.function(shown, quota, **seed), quota), block.traits.roles
        keys = {key.name: key for key in (*self.spec.groups.keys, self.spec.outcome.label)}
        needed = (*roles.numbers, *roles.categories)
        if missing := [name for name in needed if name not in made.columns and name not in keys]:
            raise FairframeError(f"The generator's rows lack {listing(missing)}. Return those too.")
        stand_ins = random.integers(shown.height, size=quota)

        def finish(own: pl.Series) -> pl.Series:
            name = own.name
            if name not in made.columns:
                return own[stand_ins] if name in keys else nulls_like(own, quota)
            new = _cast(made.get_column(name), own.dtype)
            if name not in keys:
                return new
            # A value from outside the subgroup would undo the plan.
            values, held = pl.lit(new), pl.lit(own)
            fits = values.is_in(held.implode())
            if keys[name].edges:
                new = _on_grid(new.alias(""), block, name)[0].alias(name) if name in needed else new
                fits = pl.lit(new).is_between(held.min(), held.max())
            return new.zip_with(pl.select(fits.fill_null(False)).to_series(), own[stand_ins])

        return pl.DataFrame({column.name: finish(column) for column in shown})


def _donors(block: Block, made: pl.DataFrame, random: np.random.Generator) -> Rows:
    """For each made row, the most similar of some real rows from its part."""
    parts, roles = block.parts, block.traits.roles
    real = block.values.frame(made.columns)
    points = Features.of(pl.concat([real, made]), roles.numbers, roles.categories).points()
    starts, sizes = parts.edges[parts.of_new_rows], parts.sizes[parts.of_new_rows]
    turns = random.integers(sizes)
    donors, least = starts + turns, np.full(made.height, np.inf)
    shuffled = parts.grouped(random.permutation(len(block)))
    for turn in range(min(_CANDIDATES, int(sizes.max()))):
        rows = shuffled[starts + (turns + turn) % sizes]
        gaps = np.minimum(np.abs(points[:, rows] - points[:, len(block) :]), 1).sum(axis=0)
        donors, least = np.where(gaps < least, rows, donors), np.minimum(gaps, least)
    return donors.astype(np.int32)


def _on_grid(column: pl.Series, block: Block, name: str) -> tuple[pl.Series, np.ndarray]:
    """Values of the column's own kind, and where they do not lie in one of its wide gaps."""
    amount = block.traits.ties.amounts[name]
    values, levels = as_floats(column), amount.levels
    if not len(levels):
        return column, np.ones(len(column), dtype=bool)
    is_real = np.isin(values, block.values.numbers(name)) | np.isin(values, levels)
    # Beyond the real values is not wrong, unless the last of them is a placeholder.
    is_open = amount.stretch_of(levels[[0, -1]]) > 0
    is_beyond = ((values < levels[0]) & is_open[0]) | ((values > levels[-1]) & is_open[1])
    is_free = is_beyond | (amount.stretch_of(values) > 0)
    if amount.step:
        origin, step = levels[amount.counts.argmax()], amount.step
        points = (origin + np.rint((values - origin) / step) * step).round(amount.decimals or 0)
        is_off = ~is_real & (np.abs(points - values) > 0)
        column = as_column(points, column.dtype).zip_with(pl.Series(is_off), column)
    if amount.held is None:
        return column, is_real | is_free | np.isnan(values)
    nearest = np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, values).astype(np.uint32)
    stays = is_real | (is_beyond & amount.is_regular) | np.isnan(values)
    return column.zip_with(pl.Series(stays), amount.held[pl.Series(nearest)]), np.ones_like(stays)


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
