"""How whole numbers lie: issued from a range, or bunched as amounts are."""

from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.repeats import Repeats

_WINDOW = 8  # Values over which a density is taken.
_LEAST_COLLISIONS = 8  # Chance avoids this many once in 3,000 columns.
_SECONDS = 9.4e8, 2.1e9  # From 1999 to 2036.


class Spacing:
    def __init__(self, repeats: Repeats) -> None:
        self.repeats = repeats
        by_size = repeats.values.arg_sort().to_numpy()
        self.rows = repeats.firsts[by_size]  # One for each value, from the smallest up.
        self.groups = repeats.groups[repeats.starts[by_size]]
        values = repeats.values.gather(by_size)
        self.values = values.cast(pl.Float64).to_numpy()
        # Floats lose the gaps between long numbers, so those are taken first.
        exact = values.cast(pl.Int128, strict=False)
        gaps = exact.diff().slice(1).cast(pl.Int64, strict=False).fill_null(2**62).to_numpy()
        self.step = int(np.gcd.reduce(gaps))
        self.places = np.append(0, np.cumsum(gaps / self.step))

    @cached_property
    def _collisions(self) -> tuple[float, float]:
        """If values were measured: how many two people would hold, and two of different groups."""
        window = min(_WINDOW, len(self.places) - 1)
        taken = window / (self.places[window:] - self.places[:-window]).clip(min=window)
        expected = float(np.mean(taken * (1 + taken) / 2)) * len(self.places)
        # People with neighbouring values show how often two with one value would differ in group.
        return expected, expected * float(np.mean(np.diff(self.groups) != 0))

    @property
    def is_issued(self) -> bool:
        """So close together that two people would often hold one value, though hardly any do."""
        repeats, (in_all, across_groups) = self.repeats, self._collisions
        return bool(
            repeats.n_rows - repeats.n_values <= 0.1 * (in_all - _LEAST_COLLISIONS)
            or repeats.is_shared.sum() <= 0.1 * (across_groups - _LEAST_COLLISIONS)
        )

    @property
    def collides(self) -> bool:
        """Whether different people hold one value about as often as chance has it."""
        return bool(self.repeats.is_shared.sum() >= max(1, self._collisions[1] / 3))

    @cached_property
    def is_bunched(self) -> bool:
        """One heap with thin tails. Issued numbers lie evenly, or in batches with gaps between."""
        n = len(self.places)
        low, first, third, high = np.quantile(self.places, [0.02, 0.25, 0.75, 0.98])
        if high - low < (2.1 + 3 / np.sqrt(n)) * (third - first):  # 1.92 if even, 3.04 if normal.
            return False
        run = max(n // 32, _WINDOW)
        widths = np.log(np.diff(self.places[::run]).clip(min=1))
        left, right = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
        deepest_valley = (widths - np.maximum(left, right)).max(initial=0)
        return bool(deepest_valley < 1.5 + 3 / np.sqrt(run))

    @property
    def is_round(self) -> bool:
        return self.step > 1 and bool(np.mean(self.values % 10 == 0) > 0.5)

    @property
    def n_digits(self) -> int:
        return len(str(int(np.median(np.abs(self.values)))))

    @property
    def are_days(self) -> bool:
        """Written as YYYYMMDD."""
        if not 1900_00_00 < self.values[0] <= self.values[-1] < 2100_00_00:
            return False
        text = pl.Series(self.values).cast(pl.Int64).cast(pl.String)
        return not text.str.to_date("%Y%m%d", strict=False).has_nulls()

    @property
    def are_moments(self) -> bool:
        """Seconds since 1970, or their thousandths, millionths or billionths."""
        low, high = _SECONDS
        return any(
            low < self.values[0] / 1e3**n < self.values[-1] / 1e3**n < high for n in range(4)
        )
