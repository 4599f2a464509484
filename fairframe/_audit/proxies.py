"""The columns that give a sensitive one away."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.features import CodedColumn, RealRows
from fairframe._columns.roles import spread

Codes = NDArray[np.integer]
Row = tuple[str, str, float | None, str | None]

LEAST_STRENGTH = 0.005  # Noise stays below it.
_BANDS = (4, 16)
_SCHEMA = {"sensitive": pl.String, "column": pl.String, "strength": pl.Float64, "note": pl.String}
_SETTLED = 0.95  # A column that the group settles this far is the group, but for a few slips.
_TELLS = 0.5  # Of the decision. What follows from it gives it away, as a mere cause seldom does.
_LEFT_OVER = 0.25  # Of its strength, among people with one decision. A real proxy keeps most of it.
_EMBEDDED_ROWS = 20_000  # Enough to fit a thousand dimensions, in 160 MB.


def proxies(real: RealRows) -> pl.DataFrame:
    """An identifier that people share, such as a postcode, can be one. Others are not listed."""
    decisions = (real.sample["selected"] == side for side in (True, False))
    sides = [is_in.arg_true().to_numpy() for is_in in decisions if is_in.any()]
    columns = [*real.features, *map(real.coded, real.roles.identifiers)]
    rows = [row for column in columns for row in _of_column(real, column, sides)]
    found = pl.DataFrame([*rows, *_of_embeddings(real)], _SCHEMA, orient="row")
    is_identifier = pl.col("column").is_in(real.roles.identifiers)
    return found.filter(~is_identifier | (pl.col("strength") >= LEAST_STRENGTH)).sort(
        pl.col("sensitive").cast(pl.Enum(real.counts.sensitive.names)),
        -pl.col("strength").round(12),
        "column",
    )


def _of_column(real: RealRows, feature: CodedColumn, sides: list[Codes]) -> Iterator[Row]:
    """`sides` has the places of the sampled rows with each decision."""
    is_spelling = (_theils_u(real.sample["_ff_group"].to_numpy(), feature.codes) or 0) > _SETTLED
    is_one_sided = any((feature.codes[side] == len(feature.values)).all() for side in sides)
    views, decided = list(_views(feature)), real.sample["selected"].fill_null(False).to_numpy()
    tells = is_one_sided or any((_theils_u(v, decided.astype(int)) or 0) > _TELLS for v in views)
    for column in real.sensitive:
        rated = ((_theils_u(levels, column.codes), levels) for levels in views)
        strength, levels = max(rated, key=lambda pair: pair[0] or 0)
        note = "spells the group" if strength and is_spelling else None
        if strength and tells and not is_spelling:
            left = 0 if is_one_sided else _left(levels, column.codes, sides)
            note = "follows from the decision" if left < _LEFT_OVER * strength else None
        yield column.name, feature.name, strength, note


def _left(levels: Codes, codes: Codes, sides: list[Codes]) -> float:
    """The strength among people who had the same decision."""
    found = [(_theils_u(levels[side], codes[side]), len(side)) for side in sides]
    known = [(strength, n) for strength, n in found if strength is not None]
    return sum(strength * n for strength, n in known) / sum(n for _, n in known) if known else 0


def _of_embeddings(real: RealRows) -> Iterator[Row]:
    """An embedding's level is the group that a linear fit on the other rows takes it for."""
    for name, width in real.roles.embeddings.items():
        alias = real.aliases[name]
        sample = real.draw(_EMBEDDED_ROWS, pl.col("_ff_group", alias))
        values = np.nan_to_num(spread(sample[alias], width), copy=False, posinf=0, neginf=0)
        values -= values.mean(axis=0)
        values /= values.std(axis=0).clip(min=1e-12)
        is_first = np.random.default_rng(real.seed).permutation(len(values)) % 2 == 0
        for column in real.sensitive:
            codes = CodedColumn.of(column.name, column.source, sample, is_number=False).codes
            members = np.eye(codes.max() + 1, dtype=np.float32)[codes]
            guesses = members - members.mean(axis=0)
            fits = [_ridge(values[half], guesses[half]) for half in (is_first, ~is_first)]
            guesses = np.where(is_first[:, None], values @ fits[1], values @ fits[0])
            sureness = guesses.max(axis=1).argsort().argsort() * _BANDS[0] // len(codes)
            levels = guesses.argmax(axis=1) * _BANDS[0] + sureness
            yield column.name, name, _theils_u(levels, codes), None


def _ridge(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """With as much shrinkage as there are dimensions, it cannot learn the rows by heart."""
    width = values.shape[1]
    return np.linalg.solve(values.T @ values + width * np.eye(width), values.T @ targets)


def _views(column: CodedColumn) -> Iterator[Codes]:
    """Each row's level. A number may be a code or a measurement, so it is also tried in bands."""
    yield column.codes
    if column.is_number:
        counts = column.counts()
        twice_the_rank = 2 * counts.cumsum() - counts + 1
        for n_bands in _BANDS:
            bands = twice_the_rank * n_bands // (2 * len(column.codes) + 2)
            bands[-1] = n_bands  # Missing values have a band of their own.
            yield bands.take(column.codes)


def _theils_u(levels: Codes, codes: Codes) -> float | None:
    """The share of the uncertainty about `codes` that `levels` removes, if there is any.

    Each row is predicted from the other rows of its level, pulled a little toward the whole table,
    so an identifier or noise scores 0.
    """
    prior = np.bincount(codes) / len(codes)
    if prior.max() == 1:
        return None
    cells, n = np.unique(levels * np.int64(len(prior)) + codes, return_counts=True)
    level, code = np.divmod(cells, len(prior))
    predicted = (n - 1 + 2 * prior[code]) / (np.bincount(level, n)[level] + 1)
    seen = prior[prior > 0]
    u = 1 - (n * np.log(predicted)).sum() / (len(codes) * (seen * np.log(seen)).sum())
    return float(u) if u > 1e-12 else 0.0
