"""Splits each gap into direct, indirect and spurious parts, and adjusts it in a fit of logs.

Three fits leave three gaps: one on nothing, one on the background, and one on every column. The
parts are the steps between them (Oaxaca and Blinder's split, with Plečko and Bareinboim's names).
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairframe._gaps.design import LOG, OUTCOME, Design, Floats, Rows
from fairframe._gaps.fits import Contrasts, Moments, Reader, Solver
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
_BLEND = 0.025


@dataclass(frozen=True)
class Split:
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
    ) -> "Split":
        """Read the table twice. The first `n_background` explaining columns are the background."""
        every, logged = Moments.read(reader, n_groups)
        owners = reader.design.owners
        fitter = _Fitter(every, reference, owners, n_background, is_pooled)
        fits = [fitter.fit(group) for group in range(n_groups)]
        residuals, levers, ranks, shares, overlaps = map(np.array, zip(*fits, strict=True))
        plain = Contrasts(every, reference, residuals, levers, ranks, is_pooled)
        logs = _log_contrasts(logged, reference, owners)
        variances, freedoms = _variances(reader, plain, logs if has_log else None)
        estimates = np.column_stack([plain.gaps @ _STEPS.T, logs.gaps])

        overlap = 1 / (1 + overlaps.sum(axis=1))
        has_split = (overlap >= LEAST_OVERLAP) & (plain.spare[:, -1] > 0)
        has_logs = has_log & (logged.n > 0) & (logged.n[reference] > 0) & (logs.spare[:, 0] > 0)
        estimates[~has_split, 1:] = estimates[~has_logs, -1] = shares[~has_split] = np.nan
        left_out = (every.n - logged.n).astype(np.int64) * has_log
        about = pl.DataFrame(
            {
                "group": np.arange(n_groups),
                "n": every.n.astype(np.int64),
                "overlap": overlap,
                "most_apart": overlaps.argmax(axis=1),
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


class _Fitter:
    """Fits each group, and weighs its columns against the reference's."""

    def __init__(
        self, moments: Moments, reference: int, owners: np.ndarray, n_background: int, pooled: bool
    ) -> None:
        self.moments, self.reference, self.owners, self.is_pooled = (
            moments,
            reference,
            owners,
            pooled,
        )
        self.is_background = (owners >= 0) & (owners < n_background)
        self.terms = np.flatnonzero(self.is_background), np.flatnonzero(owners >= 0)
        self.pooled = [Solver.of(moments.pooled, terms) for terms in self.terms]

    def fit(self, group: int) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The three fits' residuals, levers and ranks, then each column's amount and distance."""
        apart = self.moments.apart(self.reference)[group]
        is_shared = self.is_pooled or group == self.reference
        scatter = self.moments.scatter(group)
        back, full = self.pooled if is_shared else (Solver.of(scatter, t) for t in self.terms)
        outcome = np.eye(1, len(apart), OUTCOME)[0]
        # Starting from the pooled fit leaves its coefficient on a level that the group lacks.
        residual = full.refit(self.pooled[1].refit(outcome))
        # Each explaining term's effect, less what the background foretells of it.
        effects = np.diag(np.where(self.is_background, 0, outcome - residual))
        effects = back.refit(self.pooled[0].refit(effects))
        residuals = np.array([outcome, residual + effects.sum(axis=1), residual])
        amounts = np.where(self.is_background, -apart * residuals[1], apart @ effects)
        levers = np.array([0 * apart, back.solve(apart), full.solve(apart)])
        ranks = np.array([0, back.rank, full.rank], dtype=float)
        distances = self._distances(group, scatter, apart)
        return residuals, levers, ranks, self._by_column(amounts), self._by_column(distances)

    def _distances(self, group: int, scatter: Floats, apart: Floats) -> Floats:
        """Each term's part in the squared Mahalanobis distance from the group to the reference.

        A little of the reference's spread is blended in, so that the distance is finite even along
        a term in which the group does not vary.
        """
        per_weight = self.moments.per_weight
        own = scatter * per_weight[group]
        other = self.moments.scatter(self.reference) * per_weight[self.reference]
        blend = 0.5 if self.is_pooled else _BLEND
        spread = (1 - blend) * own + blend * other + _BLEND * np.outer(apart, apart)
        return apart * Solver.of(spread, self.terms[1]).solve(apart)

    def _by_column(self, values: Floats) -> Floats:
        return np.bincount(self.owners[self.terms[1]], values[self.terms[1]]).astype(float)


def _unusual(moments: Moments, design: Design, n_columns: int) -> Floats:
    """For each group and category, the rows outside its commonest level, if there are any."""
    counts = np.full((len(moments.n), n_columns), np.inf)
    for block in design.blocks:
        others = np.round(moments.n * (1 - moments.means[:, block].max(axis=1)), 6)
        counts[:, design.owners[block.start]] = np.where(others > 0, others, np.inf)
    return counts


def _log_contrasts(moments: Moments, reference: int, owners: np.ndarray) -> Contrasts:
    """One fit of the log outcome for everyone. The gap that it leaves is a group's coefficient."""
    solver, n_groups = Solver.of(moments.pooled, np.flatnonzero(owners >= 0)), len(moments.n)
    residuals = np.tile(solver.refit(np.eye(1, len(owners), LOG)[0]), (n_groups, 1, 1))
    levers = solver.solve(moments.apart(reference).T).T[:, None]
    ranks = np.full((n_groups, 1), float(solver.rank))
    return Contrasts(moments, reference, residuals, levers, ranks, is_pooled=True)


def _variances(reader: Reader, plain: Contrasts, logs: Contrasts | None) -> tuple[Floats, Floats]:
    """Of each part and of the log coefficient, with Satterthwaite's degrees of freedom."""
    n = plain.moments.n
    shape = (len(n), len(n), len(PARTS) + 1)  # Whose rows, whose gap, and which figure.

    def add(sums: Floats, rows: Rows) -> None:
        own = sums.reshape(shape)[rows.group]
        for group, moved in plain.influences(rows):
            own[group, :-1] += ((_STEPS @ moved) ** 2).sum(axis=1)
        for group, moved in logs.influences(rows) if logs and rows.is_positive else ():
            own[group, -1] += (moved**2).sum()

    shares = reader.add_up(int(np.prod(shape)), add).reshape(shape)
    spare = np.broadcast_to((n - 1)[:, None, None], shape).copy()
    if not plain.is_pooled:
        spare[np.arange(len(n)), np.arange(len(n)), 1:-1] = plain.spare[:, -1:]
    variances, doubt = shares.sum(axis=0), (shares**2 / np.maximum(spare, 1)).sum(axis=0)
    freedoms = np.divide(variances**2, doubt, out=np.ones_like(doubt), where=doubt > 0)
    variances[np.minimum(n, n[plain.reference]) < 2] = np.nan  # One row shows no spread.
    return variances, freedoms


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
