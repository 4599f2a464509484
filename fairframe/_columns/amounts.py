"""The values that a numeric or temporal column can take: its grid, its spikes and its gaps."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]
Counts = NDArray[np.int64]
Places = NDArray[np.intp]
Hashes = NDArray[np.uint64]

FEW_LEVELS = 20  # A number with no more values is a code or a count, and stays.
_MOST_DECIMALS = 8
EXACT = 2.0**50  # Below this, a float holds a whole number with digits to spare.
_DIVISORS = np.array([2, 3, 4, 5, 7, 8, 12, 25, 100, 1_000])  # Of packs, weeks and round sums.
_LEAST_FILLED, _LEAST_USUAL = 1 / 50, 1 / 10  # Of the rows, or a sample shows too little.
# Distinct values for each row, up to which they are a set. Whole numbers that repeat may be codes.
_SET_OF_WHOLE, _SET_OF_FRACTIONS = 0.9, 0.5
_SPIKE_HEIGHT, _SPIKE_SHARE = 3, 1 / 200  # Times the count of a value beside it, and of all rows.
_ON_GRID = 0.97  # Of the values. The rest may be strays, such as a mean that fills a gap.
_MOST_ENDINGS = 0.65  # Of the last two digits that chance would show. With fewer, some are barred.
_DATE_FORMS = ("%Y%m%d", "%d%m%Y", "%m%d%Y")
_TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


@dataclass(frozen=True)
class Amount:
    """What a sample shows of one column. Values are in the units of `as_floats`."""

    moves: bool  # If not, the column is discrete, or too seldom filled to be understood.
    step: float  # Between neighbouring points of the grid, or 0 if there is none.
    decimals: int | None  # Of those points.
    divisors: list[int]  # Numbers of steps that values are far too often multiples of.
    spikes: Floats
    stretches: Floats  # (2, n): the first and last value of each run that has no wide gap.
    levels: Floats  # The distinct values, sorted.
    counts: NDArray[np.intp]  # Of each level, but 0 for a spike.
    # The levels in the column's own dtype, if a new row may take no other value.
    held: pl.Series | None
    is_regular: bool  # Whether each point of the grid is a value of the right kind.

    @classmethod
    def of(cls, column: pl.Series, values: Floats) -> "Amount":
        """`values` is `as_floats(column)`."""
        present = np.flatnonzero(~np.isnan(values))
        levels, counts = np.unique(values[present], return_counts=True)
        is_spike = _spikes(levels, counts)
        usual, n_usual = levels[~is_spike], int(counts[~is_spike].sum())
        step, decimals = _grid(column, usual)
        is_blurred = not column.dtype.is_float() and np.abs(levels).max(initial=0) >= EXACT
        n_hidden = column.drop_nulls().n_unique() - len(levels) if is_blurred else 0
        is_discrete = len(levels) + n_hidden <= min(FEW_LEVELS, len(present) / 2)
        is_rare = len(present) < _LEAST_FILLED * len(values)
        is_rare |= n_usual < _LEAST_USUAL * len(present)
        is_written = column.dtype.is_numeric() and step >= 1 and are_written_dates(usual)
        is_regular = not is_written and _is_regular(column, usual, step)
        most_distinct = _SET_OF_WHOLE if step >= 1 else _SET_OF_FRACTIONS
        repeats = len(usual) + n_hidden <= most_distinct * n_usual
        has_divisors = step and column.dtype.is_numeric()
        divisors = _divisors(usual / step, counts[~is_spike]) if has_divisors else []
        held = None
        if len(levels) and (is_discrete or repeats or divisors or not is_regular):
            rows = np.empty(len(levels), dtype=np.uint32)
            rows[np.searchsorted(levels, values[present])] = present
            held = column[pl.Series(rows)]
        return cls(
            moves=len(usual) > 0 and not (is_discrete or is_rare or is_written),
            step=step,
            decimals=decimals,
            divisors=divisors,
            spikes=levels[is_spike],
            stretches=_stretches(usual),
            levels=levels,
            counts=np.where(is_spike, 0, counts),
            held=held,
            is_regular=is_regular,
        )

    def as_declared(self, moves: bool) -> "Amount":
        """For `move`, which can let a number of few values move too."""
        return replace(self, moves=moves and bool(self.counts.any()))

    @cached_property
    def placeholders(self) -> Floats:
        """Spikes such as -999, which lie beyond the other values and stand for "none"."""
        if not self.moves:
            return self.spikes[:0]
        is_beyond = (self.spikes < self.stretches[0, 0]) | (self.spikes > self.stretches[1, -1])
        return self.spikes[is_beyond & (self.spikes != 0)]

    def usual(self, values: Floats) -> Floats:
        """With NaN for a placeholder."""
        for placeholder in self.placeholders:
            values = np.where(values == placeholder, np.nan, values)
        return values

    def place_of(self, values: Floats) -> NDArray[np.intp]:
        """The first level that is not below each value."""
        low, span = self.levels[0], self.levels[-1] - self.levels[0]
        if self.step < 1 or not span / self.step < len(values):
            return np.searchsorted(self.levels, values)
        # A search for each point of a short grid is far less work than one for each value.
        places = np.searchsorted(self.levels, low + self.step * np.arange(span / self.step + 1))
        return places.take(np.nan_to_num((values - low) / self.step).astype(np.intp), mode="clip")

    def stretch_of(self, values: Floats) -> NDArray[np.int16]:
        """Each value's stretch, from 1. It is 0 for a spike, a null, and a value in no stretch."""
        found = np.zeros(len(values), dtype=np.int16)
        for number, (first, last) in enumerate(self.stretches.T, start=1):
            found += ((first <= values) & (values <= last)) * np.int16(number)
        for spike in self.spikes:
            found *= values != spike
        return found

    def is_odd(self, values: Floats) -> Flags:
        """Marks values that are off the grid, in a wide gap, or between a few levels."""
        if len(self.levels) < 2:
            return np.zeros(len(values), dtype=bool)
        is_inside = (self.levels[0] < values) & (values < self.levels[-1])
        if len(self.levels) <= min(FEW_LEVELS, self.counts.sum() / 10):
            return is_inside & ~np.isin(values, self.levels)
        steps = (values - self.levels[self.counts.argmax()]) / self.step
        is_off_grid = abs(steps - np.rint(steps)) > 1e-3 + 1e-7 * abs(values / self.step)
        is_in_gap = is_inside & (self.stretch_of(values) == 0)
        return (is_off_grid | is_in_gap) & ~np.isin(values, self.spikes)


def as_floats(column: pl.Series) -> Floats:
    """Numbers as they are, and dates and times as ticks. NaN where null or infinite."""
    values = column.cast(pl.Float64).to_numpy()
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def is_whole(column: pl.Series) -> bool:
    """Whether no finite number has a fraction."""
    numbers = np.empty(0) if column.dtype.is_integer() else as_floats(column)
    return not (numbers > np.floor(numbers)).any()


def are_written_dates(levels: Floats) -> bool:
    """Whether sorted numbers are dates such as 20140305, 5032014 or 201403051230."""
    if len(levels) < 3 or not 10**6 < levels[0] <= levels[-1] < 10**14:
        return False
    some = pl.Series(levels[:: len(levels) // 64 + 1]).cast(pl.Int64).cast(pl.String).str.zfill(8)
    days = (some.str.head(8).str.to_date(form, strict=False) for form in _DATE_FORMS)
    are_days = any(day.dt.year().is_between(1900, 2100).all(ignore_nulls=False) for day in days)
    return are_days and some.str.slice(8).str.contains("^([0-2][0-9]([0-5][0-9]){1,2})?$").all()


def mixed(bits: Hashes) -> Hashes:
    """SplitMix64: numbers that look random, however alike those given are."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def ticks_per_day(dtype: pl.DataType) -> int:
    """1 for a Date, and for what is not temporal."""
    unit = "ns" if dtype == pl.Time else getattr(dtype, "time_unit", "")
    return _TICKS_PER_DAY.get(unit, 1)


def _spikes(levels: Floats, counts: NDArray[np.intp]) -> Flags:
    """Values far commoner than those around them, and those that stand for "none" by their sign."""
    if len(levels) < 3:
        return np.zeros(len(levels), dtype=bool)
    padded = np.concatenate([counts[1:2], counts, counts[-2:-1]])
    beside = np.minimum(padded[2:], padded[:-2])
    is_spike = counts >= np.maximum(_SPIKE_HEIGHT * beside, _SPIKE_SHARE * counts.sum())
    is_spike &= counts - beside >= min(5, counts.sum() / 8) * np.sqrt(beside)  # Standard errors.
    n_negative = np.searchsorted(levels, 0)
    if n_negative == 0 or (n_negative <= 3 and n_negative <= len(levels) / 20):
        is_spike |= levels <= 0
    return is_spike


def _divisors(steps: Floats, counts: NDArray[np.intp]) -> list[int]:
    """Those that divide more of some whole numbers than chance would, by four standard errors."""
    if len(steps) <= FEW_LEVELS or max(-steps[0], steps[-1]) >= EXACT:
        return []
    quotients = np.rint(steps) / _DIVISORS[:, None]
    by_chance = counts.sum() / _DIVISORS
    found = np.einsum("ij,j", quotients == np.floor(quotients), counts)
    return _DIVISORS[found > by_chance + 4 * np.sqrt(by_chance) + 1].tolist()


def _stretches(levels: Floats) -> Floats:
    """Cut at each gap that is several times as wide as the ten gaps to either side of it."""
    if len(levels) < 4:
        return np.array([levels[:1], levels[-1:]])
    halves = levels / 2  # The gap between two finite floats can overflow.
    n_beside = min(10, len(levels) - 2)
    widths = np.zeros(len(levels) + n_beside)
    widths[n_beside:-n_beside] = halves[n_beside:] - halves[:-n_beside]
    around = np.maximum(widths[: len(levels) - 1], widths[n_beside + 1 :])
    factor = max(3, 1000 ** (1 / n_beside))  # So that chance seldom makes such a gap.
    cuts = np.flatnonzero((np.diff(halves) / factor > around) & (around > 0))
    return np.array([levels[[0, *cuts + 1]], levels[[*cuts, -1]]])


def _grid(column: pl.Series, levels: Floats) -> tuple[float, int | None]:
    """The widest step that fits all but a few stray values, and the decimals that it has."""
    dtype = column.dtype
    if dtype.is_temporal() and dtype != pl.Date:
        ticks = column.drop_nulls().cast(pl.Int64).to_numpy()
        return float(np.gcd.reduce(ticks, initial=ticks_per_day(dtype))), 0
    scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
    precision = 1e-3 if dtype == pl.Float16 else 1.2e-7 if dtype == pl.Float32 else 1e-15
    decimals = np.arange(_MOST_DECIMALS + 1 if dtype.is_float() else scale + 1)
    decimals = decimals[np.abs(levels).max(initial=0) < EXACT / 10.0**decimals]

    def fits(scaled: Floats) -> Flags:
        return abs(scaled - np.rint(scaled)) <= np.minimum(2 * precision * abs(scaled), 0.1)

    some = levels[:: len(levels) // 256 + 1]
    n_fitting = fits(some * 10.0 ** decimals[:, None]).sum(axis=1)
    for n in decimals[n_fitting >= max(_ON_GRID * len(some), 1)].tolist():
        points = np.rint(levels * 10**n)[fits(levels * 10**n)].astype(np.int64)
        # A few values can share any difference by chance, but seldom a round one.
        step = np.gcd.reduce(np.diff(points) if len(points) > 5 else np.append(points, 10**15))
        return max(int(step), 1) / 10**n, n
    return (0.0, None) if dtype.is_float() else (10.0**-scale, scale)


def _is_regular(column: pl.Series, levels: Floats, step: float) -> bool:
    """Not so for working days, office hours, month ends, YYYYMMDD, HHMM or prices like 4.99."""
    if len(levels) < 2:
        return True
    if column.dtype in (pl.Date, pl.Datetime):
        day = ticks_per_day(column.dtype)
        days = (levels // day).astype(np.int64)
        dates = days.astype("datetime64[D]")
        cycles = [(days % 7, 7), ((dates - dates.astype("datetime64[M]")).astype(np.int64), 28)]
        if step < day:
            cycles.append(((levels // (day / 24) % 24).astype(np.int64), 24))
        return all(np.count_nonzero(np.bincount(parts)) >= n for parts, n in cycles)
    if not step or levels[0] < 0 or levels[-1] >= EXACT * step:
        return True
    unit = 1 if step >= 1 else 0.01
    hundreds, endings = np.divmod(np.rint(levels / unit).astype(np.int64), 100)
    if hundreds[0] == hundreds[-1] or step < unit or column.dtype.is_temporal():
        return True
    n_possible = 100 // math.gcd(round(step / unit), 100)
    by_chance = n_possible * -math.expm1(-len(levels) / n_possible)
    is_clock = step == 1 and endings.max() < 60
    return not is_clock and int(np.count_nonzero(np.bincount(endings))) > _MOST_ENDINGS * by_chance
