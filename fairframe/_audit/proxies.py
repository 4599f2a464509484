"""The columns that give a sensitive one away."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.features import CodedColumn, RealRows

_BANDS = (4, 16)
_SCHEMA = {"sensitive": pl.String, "column": pl.String, "strength": pl.Float64}


def proxies(real: RealRows) -> pl.DataFrame:
    shares = [column.counts() / len(column.codes) for column in real.sensitive]
    rows = []
    for feature in real.features:
        views = list(_views(feature))
        for column, prior in zip(real.sensitive, shares, strict=True):
            strength = None  # A column with one value leaves nothing to give away.
            if prior.max() < 1:
                strength = max(_theils_u(levels, column.codes, prior) for levels in views)
            rows.append((column.name, feature.name, strength))
    return pl.DataFrame(rows, _SCHEMA, orient="row").sort(
        pl.col("sensitive").cast(pl.Enum(column.name for column in real.sensitive)),
        -pl.col("strength").round(12),
        "column",
    )


def _views(column: CodedColumn) -> Iterator[NDArray[np.integer]]:
    """Each row's level. A number may be a code or a measurement, so it is also tried in bands."""
    yield column.codes
    if column.is_number:
        counts = column.counts()
        twice_the_rank = 2 * counts.cumsum() - counts + 1
        for n_bands in _BANDS:
            bands = twice_the_rank * n_bands // (2 * len(column.codes) + 2)
            bands[-1] = n_bands  # Missing values have a band of their own.
            yield bands.take(column.codes)


def _theils_u(
    levels: NDArray[np.integer], codes: NDArray[np.int32], prior: NDArray[np.float64]
) -> float:
    """The share of the uncertainty about `codes` that `levels` removes. `prior` is their shares.

    Each row is predicted from the other rows of its level, pulled a little toward the whole table,
    so an identifier or noise scores 0.
    """
    cells, n = np.unique(levels * np.int64(len(prior)) + codes, return_counts=True)
    level, code = np.divmod(cells, len(prior))
    predicted = (n - 1 + 2 * prior[code]) / (np.bincount(level, n)[level] + 1)
    seen = prior[prior > 0]
    u = 1 - (n * np.log(predicted)).sum() / (len(codes) * (seen * np.log(seen)).sum())
    return float(u) if u > 1e-12 else 0.0
