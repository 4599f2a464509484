"""A frame's feature columns as a matrix, on the scales and categories of the training rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from fairframe._columns.amounts import Floats, Hashes
from fairframe._columns.roles import comparable, spread


@dataclass(frozen=True)
class Encoding:
    """Nulls are a category like any other. Unseen and rare categories share the last code."""

    widths: dict[str, int | None]  # For each column of numbers: its length, if it is an embedding.
    scales: list[tuple[float, float, float]]  # Largest size, then mean and deviation in those.
    gappy: list[int]  # The places of the numbers that were missing in some training row,
    empty: list[int]  # and of those that were missing in all.
    levels: dict[str, pl.Series]

    @classmethod
    def learn(
        cls, rows: pl.DataFrame, numbers: Sequence[str], categories: Sequence[str], most: int
    ) -> "Encoding":
        """Keep the `most` commonest values of each category. `numbers` may name embeddings."""
        widths = {name: _width(rows.get_column(name).alias("")) for name in numbers}
        scales, gappy, empty, levels = [], [], [], {}
        for place, values in enumerate(_amounts(rows, widths)):
            known = values[np.isfinite(values)]
            if len(known) < len(values):
                gappy.append(place)
            if not len(known):
                empty.append(place)
                known = np.zeros(1)
            size = np.abs(known).max() or 1.0  # The square of a finite float can overflow.
            scales.append((size, (known / size).mean(), (known / size).std() or 1.0))
        for name in categories:
            keys = _keys(rows.get_column(name))
            order = np.argsort(-keys.unique_counts().to_numpy().astype(np.int64), kind="stable")
            levels[name] = keys.unique(maintain_order=True).gather(order[:most])
        return cls(widths, scales, gappy, empty, levels)

    @property
    def is_category(self) -> list[bool]:
        """For each column of `codes`."""
        return [False] * len(self.scales) + [True] * len(self.levels)

    def codes(self, rows: pl.DataFrame) -> Floats:
        """For trees: z-scores with NaN where missing, then one code for each category."""
        codes = np.column_stack([*self._z_scores(rows), *self._codes(rows)])
        codes[:, self.empty] = 0  # scikit-learn cannot bin a column that has no value at all.
        return codes

    def one_hot(self, rows: pl.DataFrame) -> sparse.csr_array:
        """Z-scores with 0 where missing, a flag for each gap, then a column for each category."""
        numbers, codes = list(self._z_scores(rows)), self._codes(rows)
        plain = [*map(np.nan_to_num, numbers), *(np.isnan(numbers[at]) for at in self.gappy)]
        starts = np.cumsum([0, *[1] * len(plain), *(len(v) + 1 for v in self.levels.values())])
        values = np.ones((rows.height, len(starts) - 1))
        places = np.tile(starts[:-1].astype(np.int32), (rows.height, 1))
        for at, column in enumerate(plain):
            values[:, at] = column
        for at, code in enumerate(codes, start=len(plain)):
            places[:, at] += code.astype(np.int32)
        ends = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        return sparse.csr_array((values.ravel(), places.ravel(), ends), (rows.height, starts[-1]))

    def dense(self, rows: pl.DataFrame) -> Floats:
        """`one_hot`, for estimators that refuse a sparse matrix."""
        return self.one_hot(rows).toarray()

    def _z_scores(self, rows: pl.DataFrame) -> Iterator[Floats]:
        amounts = _amounts(rows, self.widths)
        for values, (size, mean, deviation) in zip(amounts, self.scales, strict=True):
            with np.errstate(over="ignore"):
                scores = ((values / size - mean) / deviation).clip(-1e6, 1e6)
            yield np.where(np.isfinite(values), scores, np.nan)

    def _codes(self, rows: pl.DataFrame) -> list[Floats]:
        return [
            _keys(rows.get_column(name))
            .replace_strict(known, range(len(known)), default=len(known), return_dtype=pl.Float64)
            .to_numpy()
            for name, known in self.levels.items()
        ]


def _width(column: pl.Series) -> int | None:
    if not column.dtype.is_nested():
        return None
    return int(column.cast(pl.List(pl.Float64)).list.len().fill_null(1).to_numpy().max(initial=1))


def _amounts(rows: pl.DataFrame, widths: Mapping[str, int | None]) -> Iterator[Floats]:
    """Each column of numbers, and each place of an embedding."""
    for name, width in widths.items():
        column = rows.get_column(name)
        yield from [comparable(column)] if width is None else spread(column, width).T


def _keys(column: pl.Series) -> pl.Series:
    """One number for each value of any dtype, the same in every frame."""
    column = column.alias("key")  # Polars would read a name like * as a pattern.
    return (column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column).hash()


def row_keys(columns: Sequence[pl.Series]) -> Hashes:
    """One number for each combination of values."""
    keys = [_keys(column).alias(str(place)) for place, column in enumerate(columns)]
    return pl.DataFrame(keys).hash_rows().to_numpy()
