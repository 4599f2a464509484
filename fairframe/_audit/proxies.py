"""The columns that give a sensitive one away."""

import polars as pl

from fairframe._audit.measures import Measures
from fairframe._audit.people import People
from fairframe._groups.sql import query

_BANDS = (4, 16)
_SCHEMA = {"sensitive": pl.String, "column": pl.String, "strength": pl.Float64}


def proxies(people: People, measures: Measures) -> pl.DataFrame:
    if not people.names:
        return pl.DataFrame(schema=_SCHEMA)
    # A number may be a measurement or a code, so it is tried both in bands and value by value.
    views = [(alias, 0, pl.col(alias).rank("dense")) for alias in people.names]
    views += [
        (alias, bands, pl.col(alias).rank("average") * bands // (pl.len() + 1))
        for alias in people.numbers
        for bands in _BANDS
    ]
    values = measures.census.groups.select(pl.all().rank("dense"))[people.sample["_ff_group"]]
    rows = people.sample.select(*people.names).hstack(values.rename(lambda key: f"_{key}")).lazy()
    counts = pl.concat(
        rows.select(level=level.cast(pl.Int64), value=f"_{key}")
        .group_by("level", "value")
        .len("n")
        .with_columns(sensitive=place, candidate=pl.lit(people.names[alias]), view=view)
        for place, key in enumerate(values.columns)
        for alias, view, level in views
    )
    found = query(
        "FROM _fair_proxies('counts') ORDER BY sensitive, round(strength, 12) DESC, candidate",
        counts=counts.collect(),
    )
    names = pl.Series(measures.subject.grouping.sensitive).gather(found["sensitive"])
    return found.select(sensitive=names, column="candidate", strength="strength")
