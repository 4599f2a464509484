"""How far a column's distribution in the new rows is from that in the real ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairframe._columns.amounts import Numbers
from fairframe._errors import printable

_DRAWS = 10
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_MOST_BARS = 6
_LEAST_NAMED = 5  # A category of fewer real rows could point to a person.


@dataclass(frozen=True)
class Drift:
    column: str
    moved: float
    moved_real: float  # For as many rows drawn from the real ones: what chance alone gives.
    bars: list[tuple[str, float, float]]  # Some values in words, and their share of each side.

    @classmethod
    def of(
        cls, name: str, values: pl.Series, n_real: int, is_number: bool, random: np.random.Generator
    ) -> "Drift":
        """`values` are those of the real rows, then those of the new ones."""
        values = values.fill_nan(None) if values.dtype.is_float() else values
        keys = values if is_number else values.hash().set(values.is_null(), None)
        codes = keys.rank("dense").fill_null(0).to_numpy().astype(np.int64)  # 0 is null.
        real, new = (np.bincount(s, minlength=codes.max() + 1) for s in np.split(codes, [n_real]))
        drawn = random.multinomial(new.sum(), real / n_real, _DRAWS)
        gaps = np.vstack([new, drawn]) / new.sum() - real / n_real
        # Kolmogorov-Smirnov for numbers, and total variation for categories.
        moved = abs(gaps.cumsum(axis=1)).max(axis=1) if is_number else abs(gaps).sum(axis=1) / 2

        examples = np.zeros(len(real), dtype=np.int64)
        examples[codes] = np.arange(len(codes))
        bars = (_ranges if is_number else _commonest)(real, values.gather(examples))
        shares = [
            (words, real[held].sum() / n_real, new[held].sum() / new.sum())
            for words, held in [*bars, ("missing", np.array([0]))]
        ]
        return cls(name, moved[0], moved[1:].mean(), [bar for bar in shares if any(bar[1:])])


def _commonest(real: Numbers, levels: pl.Series) -> list[tuple[str, Numbers]]:
    order = 1 + np.argsort(-real[1:], kind="stable")
    named = [code for code in order[: _MOST_BARS - 1] if real[code] >= _LEAST_NAMED]
    bars = [(_words(levels[int(code)]), np.array([code])) for code in named]
    return [*bars, ("other", order[len(named) :])]


def _ranges(real: Numbers, levels: pl.Series) -> list[tuple[str, Numbers]]:
    codes, n_known = np.arange(1, len(real)), real[1:].sum()
    if len(codes) <= _MOST_BARS and real[1:].min(initial=n_known) >= _LEAST_NAMED:
        return [(_words(levels[int(code)]), np.array([code])) for code in codes]
    if n_known < _LEAST_NAMED:
        return [("known", codes)]
    ends = np.unique(1 + np.searchsorted(real[1:].cumsum(), np.array(_QUANTILES) * n_known))
    edges = levels.gather(ends)
    if edges.dtype == pl.Datetime and edges.dt.date().n_unique() == len(edges) > 1:
        edges = edges.dt.date()
    words = [*(f"up to {_words(edge)}" for edge in edges), f"over {_words(edges[-1])}"]
    return list(zip(words, np.split(codes, ends), strict=True))


def _words(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"
    return printable(value)
