"""Least squares from sums of products, and robust errors from a second read.

A fit is held as its residual: coefficients over all the terms, with 1 for the outcome itself. The
gap that a fit leaves is then the difference of two groups' mean terms, times that residual.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._gaps.design import ONE, Design, Floats, Rows
from fairframe._tables.base import AnyTable

# A spread below this share of its scale is rounding: the column is constant, or a copy.
_ROUNDING = 1e-10
_USUAL = 0.1  # How much of the usual residual stands in for what a row's leverage hides.


@dataclass(frozen=True)
class Reader:
    """Adds up arrays over a table's rows, on whichever engine holds them."""

    table: AnyTable
    keys: list[pl.Expr]
    weight: pl.Expr | None
    groups: pl.DataFrame  # The keys, then `group`. Rows of other groups are left out.
    design: Design

    def add_up(self, size: int, add: Callable[[Floats, Rows], None]) -> Floats:
        """`add` adds a chunk's sums to a flat array of `size`."""
        groups, design = self.groups, self.design  # Spark ships these, so not `self`.

        def count(rows: pl.LazyFrame) -> pl.DataFrame:
            sums = np.zeros(size)
            for chunk in design.chunks(rows, groups):
                add(sums, chunk)
            slots = np.flatnonzero(sums)
            return pl.DataFrame({"slot": slots, "total": sums[slots]})

        weight = (pl.lit(1.0) if self.weight is None else self.weight).alias("weight")
        columns = [*self.keys, *design.sources, weight, pl.lit(0).alias("slot")]
        found, sums = self.table.tally(columns, count), np.zeros(size)
        sums[found["slot"].to_numpy()] = found["total"].to_numpy()
        return sums


@dataclass(frozen=True)
class Moments:
    """Each group's rows, and the weighted sums of the products of their terms."""

    n: Floats  # (groups,)
    products: Floats  # (groups, terms, terms)

    @classmethod
    def read(cls, reader: Reader, n_groups: int) -> tuple["Moments", "Moments"]:
        """Of all the rows, and of those whose outcome has a logarithm."""
        n_terms = len(reader.design.owners)
        shape = (2, n_groups, 1 + n_terms**2)

        def add(sums: Floats, rows: Rows) -> None:
            own = sums.reshape(shape)[int(rows.is_positive), rows.group]
            own[0] += len(rows.weights)
            own[1:] += rows.products(n_terms).ravel()

        others, positive = reader.add_up(int(np.prod(shape)), add).reshape(shape)
        every, logged = (
            cls(sums[:, 0], sums[:, 1:].reshape(n_groups, n_terms, n_terms))
            for sums in (others + positive, positive)
        )
        return every, logged

    @cached_property
    def per_weight(self) -> Floats:
        """1 over each group's total weight, or 0 for a group with no rows."""
        totals = self.products[:, ONE, ONE]
        return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)

    @cached_property
    def means(self) -> Floats:
        return self.products[:, ONE] * self.per_weight[:, None]

    def apart(self, reference: int) -> Floats:
        """Each group's means less the reference's, and exactly 0 where only rounding differs."""
        apart = self.means - self.means[reference]
        return apart * (np.abs(apart) > _ROUNDING * np.abs(self.means))

    def scatter(self, group: int) -> Floats:
        """The sums of products about a group's own means."""
        products = self.products[group]
        scatter = products - np.outer(products[ONE], self.means[group])
        varies = scatter.diagonal() > _ROUNDING * products.diagonal()
        return scatter * np.outer(varies, varies)

    def centred(self, rows: Rows, coefficients: Floats) -> Floats:
        """`Rows.times`, less what the group's mean row gives."""
        shifted = coefficients.copy()
        shifted[:, ONE] -= coefficients @ self.means[rows.group]
        return rows.times(shifted)

    def leverage_form(self, group: int, solver: "LeastSquares") -> Floats:
        """The form whose `Rows.squares`, times a row's weight, is its leverage in a group's fit."""
        centring = np.eye(len(solver.scatter))
        centring[:, ONE] -= self.means[group]
        form = centring[solver.terms].T @ solver.inverse @ centring[solver.terms]
        form[ONE, ONE] += self.per_weight[group]
        return form

    @cached_property
    def pooled(self) -> Floats:
        """The scatter of a fit in which each group has a level of its own."""
        return sum(map(self.scatter, range(len(self.n))), np.zeros_like(self.products[0]))


@dataclass(frozen=True)
class LeastSquares:
    """Least squares on some of the terms. Terms that copy one another share a coefficient."""

    scatter: Floats
    terms: NDArray[np.intp]
    inverse: Floats
    rank: int

    @classmethod
    def of(cls, scatter: Floats, terms: NDArray[np.intp]) -> "LeastSquares":
        terms = terms[scatter.diagonal()[terms] > 0]
        scale = np.sqrt(scatter.diagonal()[terms])
        sizes, directions = np.linalg.eigh(scatter[np.ix_(terms, terms)] / np.outer(scale, scale))
        is_real = sizes > _ROUNDING * len(terms)
        directions = directions[:, is_real] / scale[:, None]
        return cls(scatter, terms, directions / sizes[is_real] @ directions.T, int(is_real.sum()))

    def solve(self, values: Floats) -> Floats:
        """The inverse of the scatter times `values`, with 0 for each term that is not fitted."""
        solved = np.zeros_like(values)
        solved[self.terms] = self.inverse @ values[self.terms]
        return solved

    def refit(self, residual: Floats) -> Floats:
        """The residual, less what the terms explain of it."""
        return residual - self.solve(self.scatter @ residual)


@dataclass(frozen=True)
class Contrasts:
    """The gaps between each group and the reference that some nested fits leave."""

    moments: Moments
    reference: int
    residuals: Floats  # (groups, fits, terms)
    levers: Floats  # (groups, fits, terms): how far a row's residual moves the fit's gap.
    ranks: Floats  # (groups, fits)
    is_pooled: bool  # Whether the fits stand on all the rows, or on the group's own.
    forms: Mapping[int, Floats]  # From `Moments.leverage_form`, for the groups that need it.

    @cached_property
    def gaps(self) -> Floats:
        """(groups, fits)."""
        return np.einsum("gt,gft->gf", self.moments.apart(self.reference), self.residuals)

    @cached_property
    def spare(self) -> Floats:
        """(groups, fits): how many more rows than coefficients each fit has."""
        beyond_means = np.maximum(self.moments.n - 1, 0)
        return (beyond_means.sum() if self.is_pooled else beyond_means[:, None]) - self.ranks

    def influences(self, rows: Rows) -> Iterator[tuple[int, Floats]]:
        """For each group whose gaps these rows move, how far each row does: (fits, rows).

        The squares add up to the sandwich estimate of the variance. Residuals are smaller than the
        errors behind them, so they grow: all alike (HC1), or by each row's leverage (HC2).
        """
        moments, own = self.moments, rows.group
        for group in range(len(moments.n)):
            is_fitted = self.is_pooled or group == own
            if group == self.reference or not (is_fitted or own == self.reference):
                continue
            residuals = moments.centred(rows, self.residuals[group])
            n = moments.n.sum() if self.is_pooled else moments.n[own]
            spare = self.spare[group, :, None] if is_fitted else n - 1
            moved = residuals * np.sqrt(n / np.maximum(spare, 1))
            if group == own and group in self.forms:
                moved[-1] = self._unshrunk(rows, residuals[-1])
            pull = ((own == group) - (own == self.reference)) * moments.per_weight[own]
            moved *= pull - moments.centred(rows, self.levers[group]) if is_fitted else pull
            yield group, moved * rows.weights

    def _unshrunk(self, rows: Rows, residuals: Floats) -> Floats:
        """A row that is alone in its category has no residual, so it takes the usual one."""
        moments, group = self.moments, rows.group
        leverages = np.clip(rows.weights * rows.squares(self.forms[group]), 0, 1)
        fit = self.residuals[group, -1]
        usual = abs(fit @ moments.scatter(group) @ fit) * moments.per_weight[group]
        usual *= moments.n[group] / max(self.spare[group, -1], 1)
        squares = (residuals**2 + _USUAL * leverages * usual) / (1 - (1 - _USUAL) * leverages)
        return np.copysign(np.sqrt(squares), residuals)
