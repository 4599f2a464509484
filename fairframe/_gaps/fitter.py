"""Fits each group on nothing, on the background and on every column, beside the reference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._gaps.design import LOG, OUTCOME, Floats
from fairframe._gaps.fits import Contrasts, LeastSquares, Moments

_BLEND = 0.025
_MANY_ROWS = 20_000  # With so many rows that overlap the reference's, no one row's leverage counts.


class _Fit(NamedTuple):
    """The first three go by fit, as in `Contrasts`. The others go by explaining column."""

    residuals: Floats
    levers: Floats
    ranks: Floats
    amounts: Floats
    distances: Floats


class Fitter:
    """`owners` has each term's column, and the first `n_background` columns are the background."""

    def __init__(
        self, moments: Moments, reference: int, owners: NDArray[np.intp], n_background: int
    ) -> None:
        self.moments, self.reference, self.owners = moments, reference, owners
        self.is_background = (owners >= 0) & (owners < n_background)
        self.terms = np.flatnonzero(self.is_background), np.flatnonzero(owners >= 0)
        self.pooled = [LeastSquares.of(moments.pooled, terms) for terms in self.terms]

    def contrasts(self, is_pooled: bool) -> tuple[Contrasts, Floats, Floats]:
        """With each group's columns' amounts of the difference, and their parts of its distance."""
        fits, forms = [], {}
        for group, n in enumerate(self.moments.n):
            scatter, solvers = self.moments.scatter(group), self.pooled
            if not is_pooled and group != self.reference:
                solvers = [LeastSquares.of(scatter, terms) for terms in self.terms]
                if n < _MANY_ROWS:
                    forms[group] = self.moments.leverage_form(group, solvers[1])
            fits.append(self._fit(group, solvers, blend=0.5 if is_pooled else _BLEND))
        fit = _Fit(*map(np.array, zip(*fits, strict=True)))
        found = Contrasts(
            self.moments, self.reference, fit.residuals, fit.levers, fit.ranks, is_pooled, forms
        )
        return found, fit.amounts, fit.distances

    def _fit(self, group: int, solvers: list[LeastSquares], blend: float) -> _Fit:
        apart, (back, full) = self.moments.apart(self.reference)[group], solvers
        outcome = np.eye(1, len(apart), OUTCOME)[0]
        # Starting from the pooled fit leaves its coefficient on a level that the group lacks.
        residual = full.refit(self.pooled[1].refit(outcome))
        # Each explaining term's effect, less what the background foretells of it.
        effects = np.diag(np.where(self.is_background, 0, outcome - residual))
        effects = back.refit(self.pooled[0].refit(effects))
        residuals = np.array([outcome, residual + effects.sum(axis=1), residual])
        amounts = np.where(self.is_background, -apart * residuals[1], apart @ effects)
        return _Fit(
            residuals,
            levers=np.array([0 * apart, back.solve(apart), full.solve(apart)]),
            ranks=np.array([0, back.rank, full.rank], dtype=float),
            amounts=self._by_column(amounts),
            distances=self._by_column(self._distances(group, apart, blend)),
        )

    def _distances(self, group: int, apart: Floats, blend: float) -> Floats:
        """Each term's part in the squared Mahalanobis distance from the group to the reference.

        A little of the reference's spread is blended in, so that the distance is finite even along
        a term in which the group does not vary.
        """
        per_weight = self.moments.per_weight
        own = self.moments.scatter(group) * per_weight[group]
        other = self.moments.scatter(self.reference) * per_weight[self.reference]
        spread = (1 - blend) * own + blend * other + _BLEND * np.outer(apart, apart)
        return apart * LeastSquares.of(spread, self.terms[1]).solve(apart)

    def _by_column(self, values: Floats) -> Floats:
        return np.bincount(self.owners[self.terms[1]], values[self.terms[1]]).astype(float)


def log_contrasts(moments: Moments, reference: int, owners: np.ndarray) -> Contrasts:
    """One fit of the log outcome for everyone. The gap that it leaves is a group's coefficient."""
    solver, n_groups = LeastSquares.of(moments.pooled, np.flatnonzero(owners >= 0)), len(moments.n)
    residuals = np.tile(solver.refit(np.eye(1, len(owners), LOG)[0]), (n_groups, 1, 1))
    levers = solver.solve(moments.apart(reference).T).T[:, None]
    ranks = np.full((n_groups, 1), float(solver.rank))
    return Contrasts(moments, reference, residuals, levers, ranks, is_pooled=True, forms={})
