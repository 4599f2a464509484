"""Turns the trials so far into the pulls to try next."""

from itertools import pairwise

import numpy as np

from fairframe._models.encoding import Floats
from fairframe._tune.folds import LARGE_TABLE, Folds
from fairframe._tune.panel import LATER_AUDIT
from fairframe._tune.replay import THRESHOLDS, Pulls
from fairframe._tune.solver import Band, Solver
from fairframe._tune.trial import Trial

# A group aims inside the band by so many standard errors of a later audit, but by no more than this
# share of the band. It takes the first margin at any price, and the second as far as that is cheap.
_MARGINS = (0.5, 0.21), (1.5, 0.5)
_FIT_NOISE = 0.03  # Of the band, on top of those errors: no two fits of a model are the same.
_PASSES = 3
_LEAST_FOLLOWING, _MOST_FOLLOWING = 0.45, 3
_STRONGEST_PULL = 10
_STRONGEST_SMALL_PULL = 1  # Enough for any decision, where the model can tell the group.
_DECIMALS = 6  # So that a text file holds the very same pulls.


class Steering:
    """The solver knows what the fair rule would do. Trials show how far the model follows it."""

    def __init__(self, folds: Folds, first: Trial) -> None:
        self._panel, self._first = first.panel, first
        goal, chances = first.panel.goal, folds.chances
        # The guide's threshold is that at which it accepts as many people as the model does.
        threshold = np.quantile(chances.favorable, 1 - first.judged.selected.mean())
        self._threshold = round(float(np.clip(threshold, *THRESHOLDS)), _DECIMALS)
        self._solver = Solver(chances, goal.counted, self._threshold, goal.select)

    def pulls(self, dose: float, trials: list[Trial]) -> Pulls:
        """Those that should take the model from where the last trial left it to a `dose`."""
        last = trials[-1]
        band, lag = self._band(dose, last.rates), last.rates - self._by_rule(last.pulls.by_subgroup)
        found = self._solved(band, lag, last.pulls.by_subgroup)
        if len(trials) > 1:  # A model that follows only half of each step needs twice the step.
            step = self._step(last.pulls.by_subgroup, found)
            found = self._solved(band, lag - step * (1 / self._following(trials) - 1), found)
        rates = self._solver.rates(self._solver.accepted(found)).round(_DECIMALS)
        rates[~self._panel.is_counted] = np.nan
        named = dict(zip(self._panel.goal.rates, rates.T, strict=True))
        return Pulls(found.round(_DECIMALS) + 0, self._threshold, named)

    def foreseen(self, pulls: Pulls, trials: list[Trial]) -> Floats:
        """The rates that the model should come to under some pulls."""
        step = self._step(trials[-1].pulls.by_subgroup, pulls.by_subgroup)
        return trials[-1].rates + step * self._following(trials)

    def is_near(self, pulls: Pulls, trials: list[Trial]) -> bool:
        """Whether some pulls would move no large group from the last trial by more than noise."""
        panel, rates = self._panel, trials[-1].rates
        noise = panel.errors(rates) + self._width(panel.goal.allowance, rates) / 10
        # A small table is quick to train on, so it is worth another trial to come closer.
        noise *= 1 if len(panel.cases) >= LARGE_TABLE else 0.5
        return bool((np.abs(self.foreseen(pulls, trials) - rates) <= noise)[panel.is_firm].all())

    def _solved(self, band: Band, lag: Floats, pulls: Floats) -> Floats:
        misjudged = self._misjudged(pulls)
        for _ in range(_PASSES):  # The guide's error depends on the pulls, and they on it.
            pulls = self._solver.solve(band, lag + misjudged)
            misjudged = (misjudged + self._misjudged(pulls)) / 2
        return pulls

    def _band(self, dose: float, rates: Floats) -> Band:
        panel, goal = self._panel, self._panel.goal
        start = max(float(panel.unfairness(self._first.rates, panel.is_counted)), goal.allowance)
        allowance = float(np.interp(dose, [0, 1, 2], [start, goal.allowance, 0]))
        width, errors = self._width(allowance, rates), LATER_AUDIT * panel.errors(rates)
        needed, wanted = (
            min(dose, 1) * np.minimum(n_errors * errors + _FIT_NOISE * width, share * width)
            for n_errors, share in _MARGINS
        )
        strongest = np.where(panel.is_firm, _STRONGEST_PULL, _STRONGEST_SMALL_PULL)
        return Band(
            ratio=1 - allowance if goal.is_ratio else 1,
            gap=0 if goal.is_ratio else allowance,
            middle=panel.overall(rates),
            errors=errors,
            strongest=(strongest * panel.is_counted)[:, None],
            margins=needed,
            optional_margins=wanted - needed,
        )

    def _width(self, allowance: float, rates: Floats) -> Floats | float:
        """That of a band around the overall rate."""
        if self._panel.goal.is_ratio:
            return self._panel.overall(rates) * allowance / (1 - allowance / 2)
        return allowance

    def _by_rule(self, pulls: Floats) -> Floats:
        """The rates that the fair rule itself gives on the held-out rows."""
        return self._panel.rates(self._solver.accepted(pulls))

    def _misjudged(self, pulls: Floats) -> Floats:
        """How far those lie above the solver's own, for which it has to guess the groups."""
        return self._by_rule(pulls) - self._solver.rates(self._solver.accepted(pulls))

    def _step(self, earlier: Floats, later: Floats) -> Floats:
        return self._by_rule(later) - self._by_rule(earlier)

    def _following(self, trials: list[Trial]) -> Floats:
        """How far the model moves for each step of the rule. Later steps count for more.

        A linear model can move much less, where groups share its coefficients, or much more.
        """
        follows, noise = np.ones_like(trials[0].rates), self._panel.errors(trials[-1].rates) ** 2
        for earlier, later in pairwise(trials):
            rule = self._step(earlier.pulls.by_subgroup, later.pulls.by_subgroup)
            follows = ((later.rates - earlier.rates) * rule + follows * noise) / (rule**2 + noise)
            # What a model misses of the first, long step, it tends to miss of any other too.
            follows = follows.clip(_LEAST_FOLLOWING if earlier.pulls else 1, _MOST_FOLLOWING)
        return follows
