"""Splits each gap into direct, indirect and spurious parts, and adjusts it in a fit of logs.

Three fits leave three gaps: one on nothing, one on the background, and one on every column. The
parts are the steps between them (Oaxaca and Blinder's split, with Plečko and Bareinboim's names).
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairframe._gaps.design import Design, Floats, Rows
from fairframe._gaps.fits import Contrasts, Moments, Reader
from fairframe._gaps.fitter import Fitter, log_contrasts
from fairframe._groups.sql import query

PARTS = {
    "difference": (1, 0, 0),
    "direct": (0, 0, 1),
    "indirect": (0, 1, -1),
    "spurious": (1, -1, 0),
}
_STEPS = np.array(list(PARTS.values()), dtype=float)
# Below this, two groups' means lie about 2.7 standard deviations apart, or a fifth of the reference
# is in categories that hold nobody of the group.
LEAST_OVERLAP = 0.12


@dataclass(frozen=True)
class Decomposition:
    """`parts` has a row for each group but the reference, and `columns` for each column too."""

    parts: pl.DataFrame
    columns: pl.DataFrame
    n_not_positive: int  # Rows that the fit of logs cannot take.

    @classmethod
    def of(
        cls,
        reader: Reader,
        n_groups: int,
        reference: int,
        n_background: int,
        is_pooled: bool,
        has_log: bool,
        designs: Floats,
    ) -> "Decomposition":
        """Read the table twice. The first `n_background` explaining columns are the background."""
        every, logged = Moments.read(reader, n_groups)
        owners = reader.design.owners
        plain, shares, distances = Fitter(every, reference, owners, n_background).contrasts(
            is_pooled
        )
        logs = log_contrasts(logged, reference, owners)
        variances, freedoms = _variances(reader, plain, logs if has_log else None, designs)
        estimates = np.column_stack([plain.gaps @ _STEPS.T, logs.gaps])

        overlap = 1 / (1 + distances.sum(axis=1))
        has_split = (overlap >= LEAST_OVERLAP) & (plain.spare[:, -1] > 0)
        has_logs = has_log & (logged.n > 0) & (logged.n[reference] > 0) & (logs.spare[:, 0] > 0)
        estimates[~has_split, 1:] = estimates[~has_logs, -1] = shares[~has_split] = np.nan
        left_out = (every.n - logged.n).astype(np.int64) * has_log
        about = pl.DataFrame(
            {
                "group": np.arange(n_groups),
                "n": every.n.astype(np.int64),
                "overlap": overlap,
                "most_apart": distances.argmax(axis=1),
                "n_not_positive": left_out,
            }
        )
        group, column = np.indices(shares.shape).reshape(2, -1)
        unusual = _unusual(every, reader.design, shares.shape[1])
        columns = pl.DataFrame(
            {
                "group": group,
                "column": column,
                "amount": pl.Series(shares.ravel()).fill_nan(None),
                "n_unusual": np.minimum(unusual, unusual[reference]).ravel(),
            }
        )
        is_other = pl.col("group") != reference
        parts = about.hstack(_with_intervals(estimates, variances, freedoms))
        return cls(parts.filter(is_other), columns.filter(is_other), int(left_out.sum()))


def _unusual(moments: Moments, design: Design, n_columns: int) -> Floats:
    """For each group and category, the rows outside its commonest level, if there are any."""
    counts = np.full((len(moments.n), n_columns), np.inf)
    for block in design.blocks:
        others = np.round(moments.n * (1 - moments.means[:, block].max(axis=1)), 6)
        counts[:, design.owners[block.start]] = np.where(others > 0, others, np.inf)
    return counts


def _variances(
    reader: Reader, plain: Contrasts, logs: Contrasts | None, designs: Floats
) -> tuple[Floats, Floats]:
    """Of each part and of the log coefficient, with Satterthwaite's degrees of freedom.

    Each group's rows borrow the design effect of its mean.
    """
    n = plain.moments.n
    shape = (2, len(n), len(n), len(PARTS) + 1)  # The power, whose rows, whose gap, which figure.

    def add(sums: Floats, rows: Rows) -> None:
        own = sums.reshape(shape)[:, rows.group]
        for group, moved in plain.influences(rows):
            own[:, group, :-1] += _powers(_STEPS @ moved)
        for group, moved in logs.influences(rows) if logs and rows.is_positive else ():
            own[:, group, -1:] += _powers(moved)

    shares, fourths = reader.add_up(int(np.prod(shape)), add).reshape(shape)
    spare = np.broadcast_to((n - 1)[:, None, None], shares.shape).copy()
    if not plain.is_pooled:
        spare[np.arange(len(n)), np.arange(len(n)), 1:-1] = plain.spare[:, -1:]
    effects = designs[:, None, None]
    shares, fourths, spare = shares * effects, fourths * effects**3, spare / effects
    # A variance that rests on a few rows has few degrees of freedom. The plain difference keeps
    # Welch's, as in the table of groups.
    fourths[..., 0] = 0
    doubt = np.maximum(shares**2 / np.maximum(spare, 1), fourths).sum(axis=0)
    variances = shares.sum(axis=0)
    freedoms = np.divide(variances**2, doubt, out=np.ones_like(doubt), where=doubt > 0)
    variances[np.minimum(n, n[plain.reference]) < 2] = np.nan  # One row shows no spread.
    return variances, freedoms


def _powers(values: Floats) -> list[Floats]:
    """The sums of the squares and of the fourth powers."""
    squares = values * values
    return [squares.sum(axis=1), np.einsum("fr,fr->f", squares, squares)]


def _with_intervals(estimates: Floats, variances: Floats, freedoms: Floats) -> pl.DataFrame:
    errors = np.where(np.isnan(estimates), np.nan, np.sqrt(variances))
    spans = query(
        "SELECT _fair_t(freedom) FROM given", given=pl.DataFrame({"freedom": freedoms.ravel()})
    )
    margins = errors * spans.to_numpy().reshape(errors.shape)
    figures: dict[str, Floats] = {}
    for place, name in enumerate(PARTS):
        middle, margin = estimates[:, place], margins[:, place]
        figures |= {name: middle, f"{name}_low": middle - margin, f"{name}_high": middle + margin}
    log, margin = estimates[:, -1], margins[:, -1]
    figures |= {
        "adjusted_gap": -np.expm1(log),
        "adjusted_gap_low": -np.expm1(log + margin),
        "adjusted_gap_high": -np.expm1(log - margin),
        "log_coefficient": log,
        "log_error": errors[:, -1],
    }
    return pl.DataFrame(figures).fill_nan(None)
