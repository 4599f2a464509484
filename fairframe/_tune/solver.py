"""The cheapest pulls that bring every group's rates into one band. No model is trained here.

Of all rules whose rates lie in a band, the most accurate accepts a person when their chance of the
favorable label, plus a pull, passes the threshold. The pulls are the prices of the band's edges, so
they minimise the problem's dual, which is convex (Xian and Zhao 2024).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from fairframe._models.encoding import Floats
from fairframe._tune.guide import Chances

_BLUR = 0.01  # In log-odds. A decision is smoothed over so much, to give it a gradient.
_GIVE = 60  # An edge gives way: leaving it by a standard error costs like 1 error in 60 people.
_ANCHOR = 0.1  # Holds the band near the table's own rates where moving it gains next to nothing.
_BUDGET = 1.5e-4  # Half of the accuracy that one edge's optional margin may cost.
_MOST_CORRECTION = 1


@dataclass(frozen=True)
class Band:
    """Every rate must lie between `ratio * top - gap` and `top`, for a `top` that is free.

    The arrays are (groups, kinds of rate).
    """

    ratio: float
    gap: float
    middle: Floats  # For each kind of rate: where it stands in the table as a whole.
    errors: Floats  # Standard errors. The surer a rate, the more firmly it is held.
    strongest: Floats  # The greatest pull allowed.
    margins: Floats | float = 0  # How far inside the edges to aim,
    optional_margins: Floats | float = 0  # and how much further, as far as that is cheap.


class Solver:
    """`counted` says for each kind of rate if it is over unfavorable and over favorable rows."""

    def __init__(
        self, chances: Chances, counted: Floats, threshold: float, select: float | None
    ) -> None:
        self._chances, self._counted, self._select = chances, counted, select
        self._leads = chances.favorable - threshold
        self._blur = _BLUR * threshold * (1 - threshold)
        each_group = sparse.eye_array(chances.subgroups.shape[1] // 2)
        # Each row's chance of being counted in each rate of each group.
        self._members = (chances.subgroups @ sparse.kron(each_group, counted.T)).tocsr()
        self.shares = self._members.mean(axis=0).reshape(-1, len(counted)).clip(min=1e-9)

    def accepted(self, pulls: Floats) -> Floats:
        """For each row, from 0 to 1: whether the rule accepts it under some pulls."""
        return expit((self._leads + self._chances.pulled(pulls)) / self._blur)

    def rates(self, accepted: Floats) -> Floats:
        """Each group's rates, going by the guide's guess of who is in it."""
        return (accepted @ self._members).reshape(self.shares.shape) / len(accepted) / self.shares

    def solve(self, band: Band, misses: Floats) -> Floats:
        """A pull for each subgroup. `misses` is how far the real rates lie above `rates`."""
        # In these units every price bends the dual about equally, whatever its group's size.
        units = np.append(np.sqrt([self.shares, self.shares]), self._select is not None)
        limits = np.tile((band.strongest * np.sqrt(self.shares)).ravel(), 2)

        def dual(scaled: Floats) -> tuple[float, Floats]:
            value, gradient = self._dual(scaled * units, band, misses)
            return value, gradient * units

        bounds = [*((0, limit) for limit in limits), (-1, 1)]
        precision = {"ftol": 0, "gtol": 2e-5, "maxiter": 500, "maxls": 50}
        found = minimize(dual, 0 * units, jac=True, bounds=bounds, options=precision)
        up, down, level = self._parts(found.x * units)
        return ((up - down) / self.shares @ self._counted).ravel() - level

    def _dual(self, prices: Floats, band: Band, misses: Floats) -> tuple[float, Floats]:
        """Its value and gradient. The gradient is the room that each rate has left at each edge."""
        up, down, level = self._parts(prices)
        pulled = self._members @ ((up - down) / self.shares).ravel()
        leads = (self._leads + pulled - level) / self._blur
        accepted, share = expit(leads), self._select or 0
        softplus = leads.clip(min=0) - np.log(np.maximum(accepted, 1 - accepted))
        value = self._blur * softplus.mean() + level * share

        # The top of the band goes where the prices of its two edges balance.
        surplus = down.sum(axis=0) - band.ratio * up.sum(axis=0)
        usual_top = (2 * band.middle + band.gap) / (1 + band.ratio)
        top = usual_top + surplus / _ANCHOR
        value += surplus @ (usual_top + top) / 2

        edges, give = np.stack([up, down]), _GIVE * band.errors**2
        offsets = np.stack([misses + band.gap, -misses]) - band.margins
        expense = edges * band.optional_margins / _BUDGET
        value += np.sum(edges * offsets + give * edges**2 / 2 - _BUDGET * np.log1p(expense))
        rates = self.rates(accepted)
        rooms = np.stack([rates - band.ratio * top, top - rates]) + offsets
        rooms += give * edges - band.optional_margins / (1 + expense)
        return value, np.append(rooms, share - accepted.mean())

    def _parts(self, prices: Floats) -> tuple[Floats, Floats, float]:
        """The prices of the lower edges, of the upper edges, and of holding the share accepted."""
        up, down = prices[:-1].reshape(2, *self.shares.shape)
        return up, down, prices[-1]


def held_apart(
    chances: Chances, pulls: Floats, threshold: float, counted: Floats, rates: Floats
) -> Floats:
    """The pulls, corrected until the groups' rates lie as far apart as `rates`, but for NaN."""
    is_held, wanted = ~np.isnan(rates), np.nan_to_num(rates)
    pulled = Chances(chances.favorable + chances.pulled(pulls), chances.subgroups)
    solver = Solver(pulled, counted, threshold, select=None)
    sizes = (len(chances.favorable) * solver.shares).clip(min=1)
    surpluses = solver.rates(solver.accepted(0 * pulls)) - wanted
    middle = np.average(surpluses, axis=0, weights=sizes * is_held + 1e-9)
    # In a band of no width, every group is the same amount above the rate wanted for it.
    band = Band(1, 0, middle, 0.5 / np.sqrt(sizes), _MOST_CORRECTION * is_held)
    return pulls + solver.solve(band, -wanted)
