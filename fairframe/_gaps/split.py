"""Splits each gap into direct, indirect and spurious parts, and adjusts it in a fit of logs.

Three fits leave three gaps: one on nothing, one on the background, and one on every column. The
parts are the steps between them (Oaxaca and Blinder's split, with Plečko and Bareinboim's names).

One read gives the sums of products, and so the fits. A fit is held as the coefficients that give a
row's residual: 1 for the outcome, and minus the slope for each other term. The gap that it leaves
is those coefficients times the difference between two groups' mean terms. A second read adds up how
far each row moves each gap, for the robust errors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._gaps.design import LOG, ONE, OUTCOME, Chunk, Design
from fairframe._gaps.question import Question
from fairframe._groups.sql import query
from fairframe._verdicts.chances import Floats

# Each part, from the gaps that the three fits leave.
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
_ROUNDING = 1e-10  # A spread below this share of its scale is that of a constant, or of a copy.
_BLEND = 0.025  # So much of the reference's spread keeps a distance finite where a group has none.
_USUAL = 0.1  # How much of the usual residual stands in for what a row's leverage hides.
_MANY_ROWS = 20_000  # With so many rows that overlap the reference's, no one row's leverage counts.


class _LeastSquares:
    """Least squares on some of the terms. Terms that copy one another share a coefficient."""

    def __init__(self, scatter: Floats, terms: NDArray[np.intp]) -> None:
        terms = terms[scatter.diagonal()[terms] > 0]
        scale = np.sqrt(scatter.diagonal()[terms])
        sizes, directions = np.linalg.eigh(scatter[np.ix_(terms, terms)] / np.outer(scale, scale))
        is_real = sizes > _ROUNDING * len(terms)
        self.scatter, self.rank = scatter, int(is_real.sum())
        # (rank, terms): it makes the terms uncorrelated, and its square is the scatter's inverse.
        self.root = np.zeros((self.rank, len(scatter)))
        self.root[:, terms] = (directions[:, is_real] / np.sqrt(sizes[is_real])).T / scale

    def solve(self, values: Floats) -> Floats:
        """The inverse of the scatter times `values`, with 0 for each term that is not fitted."""
        return self.root.T @ (self.root @ values)

    def refit(self, residual: Floats) -> Floats:
        """The residual, less what the terms explain of it."""
        return residual - self.solve(self.scatter @ residual)


class _Moments:
    """From each group's count of rows, followed by the weighted sums of their terms' products."""

    def __init__(self, sums: Floats, n_terms: int, reference: int) -> None:
        self.n, upper = sums[:, 0], sums[:, 1:].reshape(-1, n_terms, n_terms)
        self.products = np.triu(upper) + np.triu(upper, 1).mT
        totals = self.products[:, ONE, ONE]
        self.per_weight = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
        self.means, self.reference = self.products[:, ONE] * self.per_weight[:, None], reference
        apart = self.means - self.means[reference]
        self.apart = np.where(np.abs(apart) > _ROUNDING * np.abs(self.means), apart, 0)

    def scatter(self, group: int) -> Floats:
        """The sums of products about a group's own means."""
        products = self.products[group]
        scatter = products - np.outer(products[ONE], self.means[group])
        varies = scatter.diagonal() > _ROUNDING * products.diagonal()
        return scatter * np.outer(varies, varies)

    @cached_property
    def pooled(self) -> Floats:
        """The scatter of a fit in which each group has a level of its own."""
        return sum(map(self.scatter, range(len(self.n))), np.zeros_like(self.products[0]))

    def centred(self, rows: Chunk, coefficients: Floats) -> Floats:
        """`Chunk.times`, less what the group's mean row gives."""
        shifted = coefficients.copy()
        shifted[:, ONE] -= coefficients @ self.means[rows.group]
        return rows.times(shifted)

    def distances(self, group: int, terms: NDArray[np.intp], blend: float) -> Floats:
        """Each term's part in the squared Mahalanobis distance from a group to the reference."""
        own, other = (self.scatter(g) * self.per_weight[g] for g in (group, self.reference))
        apart = self.apart[group]
        spread = (1 - blend) * own + blend * other + _BLEND * np.outer(apart, apart)
        return apart * _LeastSquares(spread, terms).solve(apart)


@dataclass(frozen=True)
class _Fits:
    """Some fits for each group, and the gaps to the reference that they leave."""

    moments: _Moments
    residuals: Floats  # (groups, fits, terms)
    levers: Floats  # (groups, fits, terms): how far a row's residual moves the fit's gap.
    ranks: Floats  # (groups, fits)
    is_pooled: bool  # Whether the fits stand on all the rows, or on the group's own.
    roots: dict[int, Floats]  # Of the full fit, for the groups whose leverages count.

    @property
    def gaps(self) -> Floats:
        return np.einsum("gt,gft->gf", self.moments.apart, self.residuals)

    @cached_property
    def spare(self) -> Floats:
        """(groups, fits): how many more rows than coefficients each fit has."""
        beyond_means = np.maximum(self.moments.n - 1, 0)
        return (beyond_means.sum() if self.is_pooled else beyond_means[:, None]) - self.ranks

    def influences(self, rows: Chunk) -> Iterator[tuple[int, Floats]]:
        """For each group whose gaps these rows move, how far each row does: (fits, rows).

        The squares add up to the sandwich estimate of the variance. Residuals are smaller than the
        errors behind them, so they grow: all alike (HC1), or by each row's leverage (HC2).
        """
        moments, own, reference = self.moments, rows.group, self.moments.reference
        for group in range(len(moments.n)):
            is_fitted = self.is_pooled or group == own
            if group == reference or not (is_fitted or own == reference):
                continue
            residuals = moments.centred(rows, self.residuals[group])
            n = moments.n.sum() if self.is_pooled else moments.n[own]
            spare = self.spare[group, :, None] if is_fitted else n - 1
            moved = residuals * np.sqrt(n / np.maximum(spare, 1))
            if group == own and group in self.roots:
                moved[-1] = self._unshrunk(rows, residuals[-1])
            # A row moves its group's mean, and through the slopes it moves every fitted gap.
            pull = {group: 1, reference: -1}.get(own, 0) * moments.per_weight[own]
            moved *= pull - moments.centred(rows, self.levers[group]) if is_fitted else pull
            yield group, moved * rows.weights

    def _unshrunk(self, rows: Chunk, residuals: Floats) -> Floats:
        """Someone who is alone in a category has no residual, and so takes the usual one."""
        moments, group = self.moments, rows.group
        squares = (moments.centred(rows, self.roots[group]) ** 2).sum(axis=0)
        leverages = rows.by_person(rows.weights * (moments.per_weight[group] + squares)).clip(0, 1)
        if rows.starts is not None:
            leverages = leverages.repeat(np.diff(rows.starts, append=len(residuals)))
        fit = self.residuals[group, -1]
        usual = abs(fit @ moments.scatter(group) @ fit) * moments.per_weight[group]
        usual *= moments.n[group] / max(self.spare[group, -1], 1)
        squares = (residuals**2 + _USUAL * leverages * usual) / (1 - (1 - _USUAL) * leverages)
        return np.copysign(np.sqrt(squares), residuals)


def split(
    design: Design, question: Question, groups: pl.DataFrame, has_log: bool
) -> dict[str, pl.DataFrame]:
    """The tables `explained` and `contributions`, from the fitted rows of the table of groups."""
    people, reference = groups["n_people"].to_numpy(), groups["is_reference"].arg_true()[0]
    owners, n_terms = design.owners, len(design.owners)

    def add(sums: Floats, rows: Chunk) -> None:
        own = sums[int(rows.is_positive[0]), rows.group]
        own[0] += len(rows.weights)
        rows.add_products(own[1:], n_terms)

    others, positive = design.add_up((2, len(people), 1 + n_terms**2), add)
    every, logged = (_Moments(sums, n_terms, reference) for sums in (others + positive, positive))
    terms, names = np.flatnonzero(owners >= 0), np.array([key.name for key in question.columns])
    plain, amounts = _plain_fits(every, terms, owners >= len(question.explain), question.pooled)
    logs, by_column = _log_fit(logged, terms), owners[:, None] == np.arange(len(names))
    blend = 0.5 if question.pooled else _BLEND
    distances = np.array([every.distances(g, terms, blend) for g in range(len(people))]) @ by_column

    overlap = 1 / (1 + distances.sum(axis=1))
    has_split = (overlap >= LEAST_OVERLAP) & (plain.spare[:, -1] > 0)
    has_logs = has_log & (logged.n > 0) & (logged.n[reference] > 0) & (logs.spare[:, 0] > 0)
    estimates, amounts = np.column_stack([plain.gaps @ _STEPS.T, logs.gaps]), amounts @ by_column
    estimates[~has_split, 1:] = estimates[~has_logs, -1] = amounts[~has_split] = np.nan
    shares = every.means[:, len(design.numbers) :]
    rarest = (shares.min(axis=1, where=shares > _ROUNDING, initial=1) * every.n).round(6)
    parts = groups["group", "n"].with_columns(
        **_with_intervals(estimates, *_variances(design, plain, logs, people)),
        overlap=overlap,
        n_not_positive=((every.n - logged.n) * has_log).astype(np.int64),
        most_apart=names[distances.argmax(axis=1)],
        _ff_rarest=np.minimum(rarest, rarest[reference]),  # The rows of the rarest level.
    )
    columns = pl.concat(
        parts.select(
            "group",
            column=pl.lit(key.name),
            part=pl.lit("indirect" if key in question.explain else "spurious"),
            amount=pl.Series(own),
            share=pl.Series(own) / pl.col("difference").replace(0, None),
        )
        for key, own in zip(question.columns, amounts.T, strict=True)
    )
    parts = parts.with_columns(_ff_not_positive=pl.sum("n_not_positive"))
    is_other = pl.col("group") != groups["group"][reference]
    tables = {"explained": parts, "contributions": columns}
    return {name: rows.fill_nan(None).filter(is_other) for name, rows in tables.items()}


def _plain_fits(
    moments: _Moments, fitted: NDArray[np.intp], is_background: NDArray[np.bool_], is_pooled: bool
) -> tuple[_Fits, Floats]:
    """Each group's three fits, and how much of its difference each term accounts for."""
    choices = np.flatnonzero(is_background), fitted
    pooled = [_LeastSquares(moments.pooled, terms) for terms in choices]
    outcome = np.eye(1, len(is_background), OUTCOME)[0]
    residuals, levers, ranks, amounts, roots = [], [], [], [], {}
    for group, apart in enumerate(moments.apart):
        back, full = pooled
        if not is_pooled and group != moments.reference:
            back, full = (_LeastSquares(moments.scatter(group), terms) for terms in choices)
            if moments.n[group] < _MANY_ROWS:
                roots[group] = full.root
        # Starting from the pooled fit leaves its coefficient on a level that the group lacks.
        residual = full.refit(pooled[1].refit(outcome))
        # Each explaining term's effect, less what the background foretells of it.
        effects = np.diag(np.where(is_background, 0, outcome - residual))
        effects = back.refit(pooled[0].refit(effects))
        on_background = residual + effects.sum(axis=1)
        residuals.append([outcome, on_background, residual])
        levers.append([0 * apart, back.solve(apart), full.solve(apart)])
        ranks.append([0.0, back.rank, full.rank])
        amounts.append(np.where(is_background, -apart * on_background, apart @ effects))
    fits = _Fits(moments, np.array(residuals), np.array(levers), np.array(ranks), is_pooled, roots)
    return fits, np.array(amounts)


def _log_fit(moments: _Moments, terms: NDArray[np.intp]) -> _Fits:
    """One fit of the log outcome for everyone. The gap that it leaves is a group's coefficient."""
    solver, (n_groups, n_terms) = _LeastSquares(moments.pooled, terms), moments.means.shape
    residuals = np.tile(solver.refit(np.eye(1, n_terms, LOG)[0]), (n_groups, 1, 1))
    levers = solver.solve(moments.apart.T).T[:, None]
    return _Fits(moments, residuals, levers, np.full((n_groups, 1), float(solver.rank)), True, {})


def _variances(design: Design, plain: _Fits, logs: _Fits, people: Floats) -> tuple[Floats, Floats]:
    """Of each part and of the log coefficient, with Satterthwaite's degrees of freedom.

    A person's rows are one cluster, which is never worth more than as many strangers would be.
    """
    n, reference = plain.moments.n, plain.moments.reference

    def add(sums: Floats, rows: Chunk) -> None:
        for group, moved in plain.influences(rows):
            sums[:, rows.group, group, :-1] += _powers(_STEPS @ moved, rows)
        for group, moved in logs.influences(rows):
            sums[:, rows.group, group, -1:] += _powers(moved * rows.is_positive, rows)

    shape = (3, len(n), len(n), len(PARTS) + 1)  # Which sum, whose rows, whose gap, which figure.
    apart, together, fourths = design.add_up(shape, add, by_person=design.reader.has_repeats)
    spare = np.broadcast_to((n - 1)[:, None, None], apart.shape).copy()
    if not plain.is_pooled:
        spare[np.arange(len(n)), np.arange(len(n)), 1:-1] = plain.spare[:, -1:]
    spare *= (people / n)[:, None, None]
    # The influences allow for the number of rows, and clusters must allow for their own number.
    growth = np.where(people > 1, (1 - 1 / n) * people / np.maximum(people - 1, 1), 1)
    together *= growth[:, None, None]
    # A variance that rests on a few people has few degrees of freedom. The plain difference keeps
    # Welch's, as in the table of groups.
    fourths[..., 0] = 0
    doubt = np.maximum(together**2 / np.maximum(spare, 1), fourths).sum(axis=0)
    freedoms = np.divide(together.sum(axis=0) ** 2, doubt, out=np.ones_like(doubt), where=doubt > 0)
    variances = np.maximum(together.sum(axis=0), apart.sum(axis=0))
    variances[np.minimum(people, people[reference]) < 2] = np.nan  # One person shows no spread.
    return variances, np.maximum(freedoms, 1)


def _powers(moved: Floats, rows: Chunk) -> list[Floats]:
    """The sums of the rows' squares, and of the people's squares and fourth powers."""
    squares = rows.by_person(moved) ** 2
    apart, fourths = np.einsum("fr,fr->f", moved, moved), np.einsum("fr,fr->f", squares, squares)
    return [apart, squares.sum(axis=1), fourths]


def _with_intervals(estimates: Floats, variances: Floats, freedoms: Floats) -> dict[str, Floats]:
    errors = np.where(np.isnan(estimates), np.nan, np.sqrt(variances))
    given = pl.DataFrame({"freedom": freedoms.ravel()})
    spans = query("SELECT _fair_t(freedom) FROM given", given=given).to_numpy()
    margins, figures = errors * spans.reshape(errors.shape), dict[str, Floats]()
    for name, middle, margin in zip(PARTS, estimates.T, margins.T, strict=False):
        figures |= {name: middle, f"{name}_low": middle - margin, f"{name}_high": middle + margin}
    log, margin = estimates[:, -1], margins[:, -1]
    return figures | {
        "adjusted_gap": -np.expm1(log),
        "adjusted_gap_low": -np.expm1(log + margin),
        "adjusted_gap_high": -np.expm1(log - margin),
        "log_coefficient": log,
        "log_error": errors[:, -1],
    }
