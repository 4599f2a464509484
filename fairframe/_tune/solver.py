"""The cheapest pulls that bring every rate into its band. No model is trained here.

Of all rules whose rates lie in bands, the most accurate accepts a person when their chance of the
favorable label, plus a pull, passes the threshold. The pulls are the prices of the bands' edges, so
they minimise the problem's dual, which is convex (Xian and Zhao 2024).

Saved targets are replayed through this solver, so a change here moves their rows.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from fairframe._columns.amounts import Floats, Numbers
from fairframe._growth.picks import new_labels
from fairframe._models.threads import one_thread
from fairframe._tune import ROWS
from fairframe._tune.goals import LEAST_PEOPLE, Goal
from fairframe._tune.guide import THRESHOLDS, Features, Guesses, Guide, Rule, weights_lead
from fairframe._tune.membership import Cases, over_labels
from fairframe._tune.study import Study

_BLUR = 0.01  # In log-odds. A decision is smoothed over so much, to give it a gradient.
_WEIGHTS_BLUR = 0.15  # Weights tilt the odds of every row, and draw no sharp line.
_GIVE = 60  # An edge gives way: leaving it by a standard error costs like 1 error in 60 people.
_ANCHOR = 0.1  # Holds a band near the table's own rates where moving it gains next to nothing.
_MARGIN = 3  # In standard errors. A rate is aimed so far inside its band, or at its middle.
# This share of a margin is kept only while it is cheap. Half of that goes where one standard error
# costs so much accuracy.
_OPTIONAL, _CHEAP = 0.7, 0.0004
_STRONGEST_PULL = 10  # A blind model needs more than 1, where few look like a group's members.


@dataclass(frozen=True)
class Bands:
    """Each rate must lie between `ratio * top - gap` and `top`, where its band's `top` is free."""

    ratio: float
    gap: float
    numbers: Numbers  # Each rate's band.
    middles: Floats  # By band: where its rates stand in the table as a whole.
    errors: Floats  # Each rate's standard error. The surer it is, the more firmly it is held.
    strongest: Floats  # (2, rates): the greatest pull up, and down.
    margins: Floats | float = 0  # How far inside its edges each rate is aimed.


class Solver:
    """`matrix` is a `Membership`'s, and `weights` are the rows' shares of the whole."""

    def __init__(
        self,
        guesses: Guesses,
        weights: Floats,
        matrix: sparse.csr_array,
        threshold: float,
        select: float | None,
        by_weights: bool = False,
    ) -> None:
        self._cells, self._weights, self._matrix = guesses.cells, weights, matrix
        self.threshold, self._leads, self._select = threshold, guesses.favorable - threshold, select
        slope = threshold * (1 - threshold)  # Of a chance against its log-odds.
        self._blur = slope * (_WEIGHTS_BLUR if by_weights else _BLUR)
        if by_weights:
            self._leads = weights_lead(guesses.favorable, threshold)
        self._to_cells, self._to_rates = guesses.cells.T, matrix.T
        self.shares = (self._to_rates @ (self._to_cells @ weights)).clip(min=1e-9)

    def accepted(self, pulls: Floats) -> Floats:
        """For each row, from 0 to 1: whether the rule accepts it under some pulls."""
        return expit((self._leads + self._cells @ pulls) / self._blur)

    def rates(self, accepted: Floats) -> Floats:
        """Going by the guide's guess of who counts in each."""
        return self._to_rates @ (self._to_cells @ (accepted * self._weights)) / self.shares

    def solve(self, bands: Bands, misses: Floats) -> Floats:
        """A pull for each cell. `misses` is how far the real rates lie above `rates`."""
        # In these units every price bends the dual about equally, whatever its group's size.
        units = np.append(np.sqrt([self.shares, self.shares]), self._select is not None)
        limits = (bands.strongest * np.sqrt(self.shares)).ravel()

        def dual(scaled: Floats) -> tuple[float, Floats]:
            value, gradient = self._dual(scaled * units, bands, misses)
            return value, gradient * units

        bounds = [*((0, limit) for limit in limits), (-1, 1)]
        precision = {"ftol": 0, "gtol": 2e-5, "maxiter": 500, "maxls": 50}
        with one_thread():
            found = minimize(dual, 0 * units, jac=True, bounds=bounds, options=precision)
        if not found.x[:-1].any():
            return np.zeros(self._matrix.shape[0])
        up, down, level = _parts(found.x * units)
        return self._matrix @ ((up - down) / self.shares) - level

    def _dual(self, prices: Floats, bands: Bands, misses: Floats) -> tuple[float, Floats]:
        """Its value and gradient. The gradient is the room that each rate has left at each edge."""
        up, down, level = _parts(prices)
        pulled = self._cells @ (self._matrix @ ((up - down) / self.shares))
        leads = (self._leads + pulled - level) / self._blur
        accepted, share = expit(leads), self._select or 0
        softplus = leads.clip(min=0) - np.log(np.maximum(accepted, 1 - accepted))
        value = self._blur * (softplus @ self._weights) + level * share

        # The top of a band goes where the prices of its two edges balance.
        surplus = np.bincount(bands.numbers, down - bands.ratio * up, len(bands.middles))
        usual_tops = (2 * bands.middles + bands.gap) / (1 + bands.ratio)
        tops = usual_tops + surplus / _ANCHOR
        value += surplus @ (usual_tops + tops) / 2

        edges, give = np.stack([up, down]), _GIVE * bands.errors**2
        offsets = np.stack([misses + bands.gap, -misses]) - bands.margins
        optional, cheap = _OPTIONAL * np.maximum(bands.margins, 0), _CHEAP / bands.errors.clip(1e-9)
        value += np.sum(edges * offsets + give * edges**2 / 2)
        value += np.sum(optional * (edges - cheap * np.log1p(edges / cheap)))
        given_way = give * edges + optional * edges / (edges + cheap)
        rates, top = self.rates(accepted), tops[bands.numbers]
        rooms = np.stack([rates - bands.ratio * top, top - rates]) + offsets + given_way
        return value, np.append(rooms, share - accepted @ self._weights)


def _parts(prices: Floats) -> tuple[Floats, Floats, float]:
    """The prices of the lower edges, of the upper edges, and of holding the share accepted."""
    up, down = prices[:-1].reshape(2, -1)
    return up, down, prices[-1]


@dataclass(frozen=True, eq=False)
class Aim:
    """What the search learns, and saved targets keep."""

    allowance: float  # The unfairness to come within.
    caution: float  # The share of the usual margins to keep from that.
    threshold: float  # The guide's chance at which it accepts as many people as the model does.
    misses: Floats  # By rate: how far the model ends above the rule that it is trained to follow.


class Steering:
    """From an aim to the fair rule for some rows. `sizes` says how sure each rate is, in people."""

    def __init__(
        self, study: Study, cases: Cases, goal: Goal, features: Features, sizes: Floats
    ) -> None:
        self.study, self.cases, self._goal, self._sizes = study, cases, goal, sizes
        self._numbers, self._matrix = study.membership.bands, study.membership.matrix
        self.is_large = sizes >= LEAST_PEOPLE
        self.guide = Guide.learn(cases, features, len(study.census), "tpr" in goal.rates)
        self.guesses = self.guide.guess(cases)

    def on(self, study: Study) -> "Steering":
        """The same guide, for another sample of the table."""
        other = copy(self)
        other.study, other.cases, other.guesses = study, study.cases, self.guide.guess(study.cases)
        return other

    def threshold(self, share: float) -> float:
        """The chance above which the guide accepts a share of the rows."""
        chances, weights = self.guesses.favorable, self.cases.shares
        cut = np.quantile(chances, 1 - share, weights=weights, method="inverted_cdf")
        return float(np.clip(cut, *THRESHOLDS))

    def plain(self, threshold: float) -> Floats:
        """The rates where nobody is pulled."""
        solver = self._solver(threshold)
        return solver.rates(solver.accepted(np.zeros(self._matrix.shape[0])))

    def rule(self, aim: Aim) -> tuple[Rule, Floats]:
        """The most accurate rule that should take the model to the aim, and its own rates."""
        solver = self._solver(aim.threshold)
        pulls = solver.solve(self._bands(aim), aim.misses)
        return Rule(pulls, solver.threshold), solver.rates(solver.accepted(pulls))

    def changed(self, rule: Rule) -> float:
        """For each real row, how many the rule adds or relabels."""
        if self.study.by_weights:
            return 0
        draws = rule.draws(self.guesses)
        changes = draws if self.study.way == ROWS else new_labels(draws, self.cases.subgroups)
        return float(np.abs(changes).mean())

    def errors(self, rates: Floats) -> Floats:
        """The standard errors of rates that have each come to the level of their band."""
        level = self._levels(rates)[self._numbers].clip(0.01, 0.99)
        return np.sqrt(level * (1 - level) / self._sizes.clip(min=1))

    def centred(self, rates: Floats) -> Floats:
        """How far each rate lies above the level of its band."""
        return rates - self._levels(rates)[self._numbers]

    def spread(self, rates: Floats) -> float:
        """How far the average person's rate lies from the level of its band."""
        return float(np.abs(self.centred(rates)) @ self._sizes / max(self._sizes.sum(), 1))

    def room(self, rates: Floats) -> float:
        """The standard errors by which the worst rate meets the goal, small groups aside."""
        errors, (ratio, gap) = self.errors(rates), self._edge(self._goal.allowance)
        may_lead, rooms = self.is_large & self.study.membership.is_ceiling, [np.inf]
        for band in np.unique(self._numbers[may_lead]):
            is_own = self.is_large & (self._numbers == band)
            top = np.argmax(np.where(is_own & may_lead, rates, -np.inf))
            is_own[top] = False
            to_spare = rates[is_own] - ratio * rates[top] + gap
            rooms += list(to_spare / np.hypot(errors[is_own], ratio * errors[top]))
        return float(min(rooms))

    def noise(self, rates: Floats) -> float:
        """The standard error of the average person's rate."""
        return float(self.errors(rates) @ self._sizes / max(self._sizes.sum(), 1))

    def standing(self, threshold: float) -> tuple[float, float]:
        """Where nobody is pulled: the share that gets the rarer decision, and the `spread`."""
        rates = self.plain(threshold)
        level = float(self._levels(rates)[0])
        return round(min(level, 1 - level), 6), round(self.spread(rates), 6)

    def _solver(self, threshold: float) -> Solver:
        select = self._goal.select
        threshold = threshold if select is None else self.threshold(select)
        given = self.cases.shares, self._matrix, threshold, select, self.study.by_weights
        return Solver(self.guesses, *given)

    def _levels(self, rates: Floats) -> Floats:
        numbers, sizes = self._numbers, self._sizes
        return np.bincount(numbers, rates * sizes) / np.bincount(numbers, sizes).clip(min=1)

    def _edge(self, allowance: float) -> tuple[float, float]:
        """The `ratio` and `gap` of `Bands`."""
        return (1 - allowance, 0) if self._goal.is_ratio else (1, allowance)

    def _bands(self, aim: Aim) -> Bands:
        plain, numbers, sizes = self.plain(aim.threshold), self._numbers, self._sizes
        levels, errors = self._levels(plain), self.errors(plain)
        ratio, gap = self._edge(aim.allowance)
        widths = gap + levels[numbers] * (1 - ratio) * 2 / (1 + ratio)
        margins = aim.caution * np.minimum(_MARGIN * errors, widths / 2)
        # A tiny group is steered only to within a standard error of its band.
        margins = np.where(self.is_large, margins, -errors)
        up = _STRONGEST_PULL * (sizes > 0)
        is_ceiling = self.study.membership.is_ceiling
        if self._goal.name == "impact_ratio":  # An audit holds nobody against a tiny group.
            is_ceiling = is_ceiling & self.is_large
        strongest = np.stack([up, up * is_ceiling])
        return Bands(ratio, gap, numbers, levels, errors, strongest, margins)


def held_apart(guesses: Guesses, rule: Rule, names: list[str], rates: Floats) -> Floats:
    """For targets of version 2: the pulls, corrected until groups lie as far apart as `rates`.

    Those are by group and by the `names` of rates, and NaN where a group is free.
    """
    pulls, n_rows, (n_groups, n_kinds) = rule.pulls, len(guesses.favorable), rates.shape
    is_held, wanted = ~np.isnan(rates).ravel(), np.nan_to_num(rates).ravel()
    pulled = Guesses(guesses.favorable + guesses.cells @ pulls, guesses.cells)
    matrix = sparse.kron(sparse.eye_array(n_groups), over_labels(names), format="csr")
    solver = Solver(pulled, np.full(n_rows, 1 / n_rows), matrix, rule.threshold, select=None)
    sizes, kinds = (n_rows * solver.shares).clip(min=1), np.arange(len(wanted)) % n_kinds
    surpluses, weights = solver.rates(solver.accepted(0 * pulls)) - wanted, sizes * is_held + 1e-9
    middles = np.bincount(kinds, surpluses * weights) / np.bincount(kinds, weights)
    # In a band of no width, every group is the same amount above the rate wanted for it.
    bands = Bands(1, 0, kinds, middles, 0.5 / np.sqrt(sizes), np.tile(is_held, (2, 1)))
    return pulls + solver.solve(bands, -wanted)
