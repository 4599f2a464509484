"""Made-up people, for columns to be made up about."""

import numpy as np
import polars as pl

_SYLLABLES = [c + v for c in "bdfghklmnprstvz" for v in "aeiou"]


class Population:
    """`n` rows in random order, with about `rows_each` for a person. Arrays are by row."""

    def __init__(self, n, rows_each=1, seed=0):
        self.n, self.random = n, np.random.default_rng(seed)
        self.n_people = n // rows_each
        drawn = self.random.integers(self.n_people, size=n)
        self.person = self.random.permutation(n) if rows_each == 1 else drawn
        self.sex = self.own(self.random.integers(2, size=n))
        self.race = self.own(self.random.choice(3, n, p=[0.7, 0.2, 0.1]))
        self.age = self.own(self.random.integers(18, 80, n))
        self.merit = self.random.normal(size=n) + (self.age - 50) / 40
        self.label = self.merit + 0.6 * self.sex + self.random.normal(size=n) > 0.8

    def own(self, values):
        """The same value in all of a person's rows."""
        return pl.Series(values).gather(self.person).to_numpy()

    def between(self, low, high):
        return self.random.integers(low, high, self.n)

    def issued(self, low, high):
        """As `between`, but no value twice."""
        return low + self.random.choice(high - low, self.n, replace=False)

    def amount(self, typical, spread=0.5, step=1):
        """Skewed, and higher with merit."""
        logs = spread * (0.5 * self.merit + 0.8 * self.random.normal(size=self.n))
        return (typical * np.exp(logs) / step).round().astype(np.int64) * step

    def popular(self, n_values):
        """Numbers below `n_values`, of which a few are common and most are rare."""
        shares = 1 / np.arange(3, n_values + 3)
        return self.random.choice(n_values, self.n, p=shares / shares.sum())

    def words(self, numbers):
        """A made-up word for each number."""
        mixed = (np.asarray(numbers) * 7919 + 13) % 75**4
        syllables = [pl.Series(_SYLLABLES).gather(mixed // 75**at % 75) for at in range(4)]
        return self.text("{}{}{}{}", *syllables).str.to_titlecase()

    def text(self, pattern, *parts):
        return pl.select(pl.format(pattern, *(pl.lit(pl.Series(p)) for p in parts))).to_series()

    def hexadecimal(self, n_bytes):
        return pl.Series([self.random.bytes(n_bytes).hex() for _ in range(self.n)])

    def sometimes(self, share, values, otherwise=None):
        is_given = pl.Series(self.random.random(self.n) < share)
        return pl.select(pl.when(is_given).then(pl.Series(values)).otherwise(otherwise)).to_series()

    def days(self, first, n_days):
        return pl.Series(np.datetime64(first) + self.between(0, n_days))

    def table(self, **columns):
        known = {name: getattr(self, name) for name in ("sex", "race", "age", "merit", "label")}
        return pl.DataFrame(known | {name: _series(values) for name, values in columns.items()})


def _series(values):
    is_boxed = isinstance(values, np.ndarray) and values.dtype == object
    return pl.Series(values.tolist() if is_boxed else values)
