"""Whether people who are alike get the same decision."""

from math import sqrt
from statistics import NormalDist

import numpy as np
import polars as pl

from fairframe._audit.alike import Alike
from fairframe._audit.people import People

_NEIGHBORS = 5


def consistency(people: People, sample: int | None, seed: int) -> pl.DataFrame:
    """A sampled row still finds its neighbours among all the rows, so sampling adds no bias."""
    alike = Alike.of(people, seed)
    selected = alike.rows["selected"].to_numpy()
    n_rows = len(selected)
    asked = np.random.default_rng(seed).choice(n_rows, min(sample or n_rows, n_rows), replace=False)
    nearby = selected[alike.nearest(asked, _NEIGHBORS).rows].mean(axis=1)
    agreement = 1 - np.abs(selected[asked] - nearby)
    mean, unseen = float(agreement.mean()), 1 - len(asked) / n_rows
    margin = NormalDist().inv_cdf(0.975) * sqrt(agreement.var(ddof=1) / len(asked) * unseen)
    return pl.DataFrame(
        {
            "consistency": mean,
            "consistency_low": max(0.0, mean - margin),
            "consistency_high": min(1.0, mean + margin),
            "n": n_rows,
            "n_sampled": len(asked),
        }
    )
