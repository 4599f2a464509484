"""Whether people who are alike get the same decision."""

from math import sqrt
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.people import People, draw
from fairframe._errors import FairframeError
from fairframe._neighbors.features import Features
from fairframe._neighbors.leaves import Points
from fairframe._neighbors.search import nearest

_NEIGHBORS = 5


def consistency(people: People, sample: int | None, seed: int) -> pl.DataFrame:
    """A sampled row still finds its neighbours among all the rows, so sampling adds no bias."""
    rows = people.rows.drop_nulls("selected").select("selected", *people.names).collect()
    if not people.names or rows.height < 2:
        raise FairframeError(
            "Consistency needs two rows or more, and a column to compare them by that is not "
            "sensitive, an outcome or an identifier."
        )
    asked = draw(rows.height, sample or rows.height, seed)
    # Of equally near rows the search prefers the earliest, and a table may be sorted by outcome.
    order = np.random.default_rng(seed).permutation(rows.height)
    points, selected = _points(people, rows, order), rows["selected"].to_numpy()[order]
    nearby = selected[nearest(points, _NEIGHBORS, asked).rows].mean(axis=1)
    agreement = 1 - np.abs(selected[asked] - nearby)
    mean, unseen = float(agreement.mean()), 1 - len(asked) / rows.height
    margin = NormalDist().inv_cdf(0.975) * sqrt(agreement.var(ddof=1) / len(asked) * unseen)
    return pl.DataFrame(
        {
            "consistency": mean,
            "consistency_low": max(0.0, mean - margin),
            "consistency_high": min(1.0, mean + margin),
            "n": rows.height,
            "n_sampled": len(asked),
        }
    )


def _points(people: People, rows: pl.DataFrame, order: NDArray[np.integer]) -> Points:
    """A column at a time, which takes a fraction of the memory and shuffles only small numbers."""
    roles: list[tuple[list[str], list[str]]] = [([name], []) for name in people.numbers]
    roles += [([], [name]) for name in people.categories]
    points = np.empty((len(roles), rows.height), dtype=np.float32)
    for column, role in zip(points, roles, strict=True):
        column[:] = Features.of(rows, *role).points()[0].take(order)
    return points
