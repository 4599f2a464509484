"""Whether people who are alike get the same decision."""

from math import sqrt
from statistics import NormalDist

import numpy as np
import polars as pl

from fairframe._audit.people import People, draw
from fairframe._errors import FairframeError
from fairframe._neighbors.features import Features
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
    # Of equally near rows the search prefers the earliest, and a table may be sorted by outcome.
    rows = rows[np.random.default_rng(seed).permutation(rows.height)]
    asked = draw(rows.height, sample or rows.height, seed)
    points = Features.of(rows, people.numbers, people.categories).points()
    selected = rows["selected"].to_numpy()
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
