"""The table's real rows, for the questions that counts by group cannot answer."""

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

SAMPLE_ROWS = 100_000  # Enough to show a gap of a point or two in a tenth of the rows.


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
    """`rows` has `_ff_group`, `favorable`, `selected`, `weight` and the columns that have `roles`.

    Those go by their `aliases`. The sensitive columns and the outcomes are not among them.
    """

    rows: pl.LazyFrame
    counts: Counts
    seed: int
    roles: Roles
    aliases: dict[str, str]

    @classmethod
    def of(cls, table: Table, counts: Counts, ignore: Names, seed: int) -> "RealRows":
        require_count("seed", seed)
        for name in as_names(ignore):
            table.column(name, "ignore")
        if not counts.n_real:
            raise FairframeError(f"Every row is flagged {FLAG}. Audit a table with people in it.")
        subject, spec = counts.subject, counts.subject.spec(table)
        real = replace(table, rows=table.rows.filter(~is_synthetic(table)))
        used = [*spec.names, subject.prediction, subject.ranking, subject.breakdown.people.column]
        hidden = replace(spec.roles, ignore=(*filter(None, used), *as_names(ignore)))
        roles = Roles.of(real, replace(spec, roles=hidden), counts.n_real)
        codes = [name for name in roles.identifiers if _is_code(table.schema[name])]
        names = [*roles.numbers, *roles.categories, *codes]
        aliases = {name: f"column{place}" for place, name in enumerate(names)}
        aliases |= {name: f"embedding{place}" for place, name in enumerate(roles.embeddings)}
        rows = real.rows.select(
            *subject.columns(table),
            *(table.column(name).alias(alias) for name, alias in aliases.items()),
            weight=as_weight(table, spec.roles.weight),
        )
        keys = [*spec.groups.aliases, *subject.deciding]
        cells = counts.split(*subject.deciding).unique(keys)
        meanings = cells.select(*keys, "_ff_group", "favorable", "selected").lazy()
        rows = rows.join(meanings, keys, nulls_equal=True, maintain_order="left")
        return cls(rows, counts, seed, replace(roles, identifiers=tuple(codes)), aliases)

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

    def coded(self, name: str) -> CodedColumn:
        source = pl.col(self.aliases[name])
        return CodedColumn.of(name, source, self.sample, name in self.roles.numbers)

    @cached_property
    def features(self) -> list[CodedColumn]:
        return list(map(self.coded, (*self.roles.numbers, *self.roles.categories)))

    @cached_property
    def sensitive(self) -> list[CodedColumn]:
        """Read from the group's number, so that spellings and bands are those of the audit."""
        sources = (pl.lit(values).gather("_ff_group") for values in self.counts.found.values())
        return [
            CodedColumn.of(name, source, self.sample, is_number=False)
            for name, source in zip(self.counts.sensitive.names, sources, strict=True)
        ]


def _is_code(dtype: pl.DataType) -> bool:
    """Whether several people might share an identifier, as they do a postcode."""
    return dtype.is_integer() or dtype in (pl.String, pl.Categorical, pl.Enum)
