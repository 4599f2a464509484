"""The table's real rows, for the questions that counts by group cannot answer."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fairframe._audit.measures import Measures
from fairframe._audit.scan import is_synthetic, key_columns, weight
from fairframe._errors import FairframeError
from fairframe._options import FLAG, Names, as_names
from fairframe._tables.roles import Overrides, Roles
from fairframe._tables.table import Table

SAMPLE_ROWS = 100_000
_PROVENANCE = ("parent_row", "neighbor_row")


@dataclass(frozen=True)
class People:
    """`rows` has `_ff_group`, `favorable`, `selected`, `weight` and an alias for each feature.

    A feature is any column but the sensitive ones, the outcomes and the identifiers. `names` maps
    the aliases back. `sample` holds at most SAMPLE_ROWS of the rows, drawn at random.
    """

    rows: pl.LazyFrame
    sample: pl.DataFrame
    names: dict[str, str]
    numbers: list[str]
    categories: list[str]

    @classmethod
    def of(cls, table: Table | None, measures: Measures, ignore: Names, seed: int) -> "People":
        if table is None:
            raise FairframeError("This audit holds only counts. Audit a local sample of the rows.")
        subject, meanings = measures.subject, measures.meanings
        for name in as_names(ignore):
            table.column(name, "ignore")
        n_people = measures.n_people
        if not n_people:
            raise FairframeError(f"Every row is flagged {FLAG}. Audit a table with people in it.")
        real = replace(table, rows=table.rows.filter(~is_synthetic(table)))
        keys = (*subject.grouping.sensitive, *subject.outcomes, FLAG, *_PROVENANCE)
        named = Overrides(keys, as_names(ignore), subject.grouping.categorical, keep=())
        roles = Roles.of(real, named, n_people)
        numbers, categories = roles.numbers, roles.categories
        aliases = {name: f"feature{i}" for i, name in enumerate([*numbers, *categories])}
        features = {alias: table.column(name) for name, alias in aliases.items()}
        rows = real.rows.select(
            *key_columns(table, subject), weight=weight(table, subject), **features
        ).join(meanings.lazy(), meanings.columns[:-3], nulls_equal=True, maintain_order="left")
        sample = rows
        if n_people > SAMPLE_ROWS:
            drawn = pl.Series(draw(n_people, SAMPLE_ROWS, seed), dtype=pl.get_index_type())
            sample = rows.with_row_index().filter(pl.col("index").is_in(drawn.implode()))
        return cls(
            rows=rows,
            sample=sample.collect(),
            names={alias: name for name, alias in aliases.items()},
            numbers=[aliases[name] for name in numbers],
            categories=[aliases[name] for name in categories],
        )


def draw(n: int, size: int, seed: int) -> np.ndarray:
    """Distinct positions below `n`, in order."""
    return np.sort(np.random.default_rng(seed).choice(n, min(n, size), replace=False))
