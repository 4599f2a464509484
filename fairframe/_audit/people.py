"""The table's real rows, for the questions that counts by group cannot answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np
import polars as pl

from fairframe._audit.columns import CodedColumn
from fairframe._audit.measures import Measures
from fairframe._audit.scan import is_synthetic, key_columns
from fairframe._columns.roles import Roles
from fairframe._errors import FairframeError
from fairframe._groups.tally import as_score, as_weight
from fairframe._options import FLAG, Names, as_names
from fairframe._tables.table import Table

SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class People:
    """`rows` has `_ff_group`, `favorable`, `selected`, `weight` and an alias for each feature.

    A feature is any column but the sensitive ones, the outcomes and the identifiers. `names` maps
    the aliases back.
    """

    rows: pl.LazyFrame
    measures: Measures
    seed: int
    names: dict[str, str]
    numbers: list[str]
    categories: list[str]

    @classmethod
    def of(cls, table: Table, measures: Measures, ignore: Names, seed: int) -> "People":
        subject, meanings = measures.subject, measures.meanings
        for name in as_names(ignore):
            table.column(name, "ignore")
        n_people = measures.n_people
        if not n_people:
            raise FairframeError(f"Every row is flagged {FLAG}. Audit a table with people in it.")
        real = replace(table, rows=table.rows.filter(~is_synthetic(table)))
        hidden = (*subject.spec.groups.names, *subject.outcomes, *as_names(ignore))
        spec = replace(subject.spec, roles=replace(subject.spec.roles, ignore=hidden))
        roles = Roles.of(real, spec, n_people)
        numbers, categories = roles.numbers, roles.categories
        aliases = {name: f"feature{i}" for i, name in enumerate([*numbers, *categories])}
        features = {alias: table.column(name) for name, alias in aliases.items()}
        keys = key_columns(table, subject)
        if subject.score is not None and subject.is_scored:
            lowest = measures.counts.lowest_selected
            is_picked = as_score(table.column(subject.score)) >= (inf if lowest is None else lowest)
            keys.append(is_picked.alias(measures.keys[-1]))
        weight = as_weight(table, subject.spec.roles.weight)
        rows = real.rows.select(*keys, weight=weight, **features).join(
            meanings.select(*measures.keys, "_ff_group", "favorable", "selected").lazy(),
            measures.keys,
            nulls_equal=True,
            maintain_order="left",
        )
        return cls(
            rows=rows,
            measures=measures,
            seed=seed,
            names={alias: name for name, alias in aliases.items()},
            numbers=[aliases[name] for name in numbers],
            categories=[aliases[name] for name in categories],
        )

    @cached_property
    def sample(self) -> pl.DataFrame:
        """At most SAMPLE_ROWS of the rows, drawn at random."""
        n_people = self.measures.n_people
        if n_people <= SAMPLE_ROWS:
            return self.rows.collect()
        drawn = pl.Series(draw(n_people, SAMPLE_ROWS, self.seed), dtype=pl.get_index_type())
        is_drawn = pl.col("index").is_in(drawn.implode())
        return self.rows.with_row_index().filter(is_drawn).drop("index").collect()

    @cached_property
    def features(self) -> list[CodedColumn]:
        return [
            CodedColumn.of(name, pl.col(alias), self.sample, is_number=alias in self.numbers)
            for alias, name in self.names.items()
        ]

    @cached_property
    def sensitive(self) -> list[CodedColumn]:
        """Read from the group's number, so that spellings and bands are those of the audit."""
        census = self.measures.census
        sources = (pl.lit(values).gather(pl.col("_ff_group")) for values in census.values())
        return [
            CodedColumn.of(name, source, self.sample, is_number=False)
            for name, source in zip(census.groups.names, sources, strict=True)
        ]


def draw(n: int, size: int, seed: int) -> np.ndarray:
    """Distinct positions below `n`, in order."""
    return np.sort(np.random.default_rng(seed).choice(n, min(n, size), replace=False))
