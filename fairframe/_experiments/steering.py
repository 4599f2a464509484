"""Turns the trials so far into the pulls to try next."""

import numpy as np

from fairframe._experiments.folds import LARGE_TABLE, Folds
from fairframe._experiments.panel import LATER_AUDIT
from fairframe._experiments.trial import Trial
from fairframe._growth.pulls import THRESHOLDS, Pulls
from fairframe._models.encoding import Floats
from fairframe._models.solver import Band, Solver

# A group aims inside the band by so many standard errors of a later audit, but by no more than this
# share of the band. It takes the first margin at any price, and the second as far as that is cheap.
_MARGINS = (0.5, 0.18), (1.5, 0.5)
_FIT_NOISE = 0.03  # Of the band, on top of those errors: no two fits of a model are the same.
_PASSES = 3
_LEAST_FOLLOWING = 0.45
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
        """Those that should take the model to a `dose`, if it misses the rule as it did before."""
        band, lag = self._band(dose, trials[-1].rates), self._lag(dose, trials)
        last = trials[-1].pulls.by_subgroup
        found = self._solved(band, lag, last)
        if ((follows := self._following(dose, trials)) < 1).any():
            # Where the model follows only part of each step, the rule has to go further.
            step = self._by_rule(found) - self._by_rule(last)
            found = self._solved(band, lag - step * (1 / follows - 1), found)
        rates = self._solver.rates(self._solver.accepted(found)).round(_DECIMALS)
        rates[~self._panel.is_counted] = np.nan
        named = dict(zip(self._panel.goal.rates, rates.T, strict=True))
        return Pulls(found.round(_DECIMALS) + 0, self._threshold, named)

    def is_near(self, trial: Trial, pulls: Pulls) -> bool:
        """Whether other pulls would move no large group by more than noise."""
        panel = self._panel
        moves = np.abs(self._by_rule(pulls.by_subgroup) - self._by_rule(trial.pulls.by_subgroup))
        noise = panel.errors(trial.rates) + self._width(panel.goal.allowance, trial.rates) / 10
        # A small table is quick to train on, so it is worth another trial to come closer.
        noise *= 1 if len(panel.cases) >= LARGE_TABLE else 0.5
        return bool((moves <= noise)[panel.is_firm].all())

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

    def _lag(self, dose: float, trials: list[Trial]) -> Floats:
        """How far the model's rates lay above the rule's, in the latest trials around a dose."""
        lags = {
            trial.dose: trial.rates - self._by_rule(trial.pulls.by_subgroup) for trial in trials
        }
        doses = sorted(lags)
        weights = [np.interp(dose, doses, unit) for unit in np.eye(len(doses))]
        return np.tensordot(weights, [lags[known] for known in doses], axes=1)

    def _following(self, dose: float, trials: list[Trial]) -> Floats:
        """The share of the rule's last step that the model followed. Within noise, presume all.

        A linear model follows little for a small group, whose coefficients it shares with others.
        """
        alike = [trial for trial in trials if trial.dose == dose][-2:] or trials[:1]
        rule = np.subtract(*(self._by_rule(t.pulls.by_subgroup) for t in (alike[-1], alike[0])))
        model, noise = alike[-1].rates - alike[0].rates, self._panel.errors(alike[-1].rates) ** 2
        return ((model * rule + noise) / (rule**2 + noise)).clip(_LEAST_FOLLOWING, 1)
