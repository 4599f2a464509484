"""The table's real rows, for the questions that counts by group cannot answer."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.counts import Counts
from fairframe._columns.roles import Roles
from fairframe._errors import FairframeError
from fairframe._groups.tally import as_weight
from fairframe._options import FLAG, Names, as_names, require_count
from fairframe._tables.table import Table
from fairframe._verdicts.breakdown import is_synthetic

SAMPLE_ROWS = 100_000
_TEXT = (pl.String, pl.Categorical, pl.Enum)


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """A sampled column as small whole numbers, which NumPy can count whatever the dtype was.

    `codes` holds each sampled row's place in `values`, or `len(values)` where it is missing.
    """

    name: str
    source: pl.Expr  # Reads the column from any of the rows, sampled or not.
    is_number: bool
    values: pl.Series  # Distinct and sorted.
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, name: str, source: pl.Expr, sample: pl.DataFrame, is_number: bool) -> "CodedColumn":
        sampled = sample.select(source).to_series()
        if sampled.dtype.is_float():
            # Floats seldom repeat, so sorting beats looking up. NaN and null come last, as one
            # value, and adding 0 drops the sign of -0.0.
            floats, codes = np.unique(sampled.to_numpy() + 0.0, return_inverse=True)
            source, values = source.fill_nan(None), pl.Series(floats).drop_nans()
        else:
            values = sampled.unique().drop_nulls().sort()
            places = pl.int_range(len(values), eager=True)
            codes = sampled.replace_strict(values, places, default=len(values)).to_numpy()
        return cls(name, source, is_number, values, codes.astype(np.int32))

    def counts(self, weights: NDArray[np.float64] | None = None) -> np.ndarray:
        """The rows, or the sum of their weights, for each code."""
        return np.bincount(self.codes, weights, minlength=len(self.values) + 1)


@dataclass(frozen=True)
class RealRows:
    """`rows` has `_ff_group`, `favorable`, `selected`, `weight` and an alias for each feature.

    A feature is any column but the sensitive ones, the outcomes and the identifiers. `names` maps
    the aliases back. `embeddings` gives the alias and width of each list of floats, by its name.
    """

    rows: pl.LazyFrame
    counts: Counts
    seed: int
    names: dict[str, str]
    numbers: list[str]
    categories: list[str]
    embeddings: dict[str, tuple[str, int]]
    identifiers: dict[str, str]  # The alias of each, by its name. Only `proxies` reads them.

    @classmethod
    def of(cls, table: Table, counts: Counts, ignore: Names, seed: int) -> "RealRows":
        require_count("seed", seed)
        subject, meanings = counts.subject, counts.meanings
        for name in as_names(ignore):
            table.column(name, "ignore")
        n_real = counts.n_real
        if not n_real:
            raise FairframeError(f"Every row is flagged {FLAG}. Audit a table with people in it.")
        real = replace(table, rows=table.rows.filter(~is_synthetic(table)))
        hidden = (*subject.spec.groups.names, *subject.outcomes, *as_names(ignore))
        spec = replace(subject.spec, roles=replace(subject.spec.roles, ignore=hidden))
        roles = Roles.of(real, spec, n_real)
        numbers, categories = roles.numbers, roles.categories
        aliases = {name: f"feature{i}" for i, name in enumerate([*numbers, *categories])}
        features = {alias: table.column(name) for name, alias in aliases.items()}
        embeddings = {n: (f"embedding{i}", w) for i, (n, w) in enumerate(roles.embeddings.items())}
        features |= {alias: table.column(name) for name, (alias, _) in embeddings.items()}
        plain = (
            n for n in roles.identifiers if table.schema[n].is_integer() or table.schema[n] in _TEXT
        )
        identifiers = {name: f"identifier{i}" for i, name in enumerate(plain)}
        features |= {alias: table.column(name) for name, alias in identifiers.items()}
        keys = subject.columns(table, counts.lowest_selected)
        weight = as_weight(table, subject.spec.roles.weight)
        rows = real.rows.select(*keys, weight=weight, **features).join(
            meanings.select(*counts.keys, "_ff_group", "favorable", "selected").lazy(),
            counts.keys,
            nulls_equal=True,
            maintain_order="left",
        )
        return cls(
            rows=rows,
            counts=counts,
            seed=seed,
            names={alias: name for name, alias in aliases.items()},
            numbers=[aliases[name] for name in numbers],
            categories=[aliases[name] for name in categories],
            embeddings=embeddings,
            identifiers=identifiers,
        )

    def without(self, names: Collection[str]) -> "RealRows":
        """The same rows, with fewer `features`."""
        return replace(self, names={a: name for a, name in self.names.items() if name not in names})

    def draw(self, most: int, columns: pl.Expr) -> pl.DataFrame:
        """At most so many of the rows, drawn at random."""
        n_real, rows = self.counts.n_real, self.rows.select(columns)
        if n_real <= most:
            return rows.collect()
        chosen = np.random.default_rng(self.seed).choice(n_real, most, replace=False)
        drawn = pl.Series(np.sort(chosen), dtype=pl.get_index_type())
        is_drawn = pl.col("index").is_in(drawn.implode())
        return rows.with_row_index().filter(is_drawn).drop("index").collect()

    @cached_property
    def sample(self) -> pl.DataFrame:
        return self.draw(SAMPLE_ROWS, pl.exclude("^embedding.*$"))

    @cached_property
    def features(self) -> list[CodedColumn]:
        return [
            CodedColumn.of(name, pl.col(alias), self.sample, is_number=alias in self.numbers)
            for alias, name in self.names.items()
        ]

    @cached_property
    def sensitive(self) -> list[CodedColumn]:
        """Read from the group's number, so that spellings and bands are those of the audit."""
        census = self.counts.census
        sources = (pl.lit(values).gather(pl.col("_ff_group")) for values in census.values())
        return [
            CodedColumn.of(name, source, self.sample, is_number=False)
            for name, source in zip(census.groups.names, sources, strict=True)
        ]
