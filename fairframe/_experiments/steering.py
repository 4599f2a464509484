"""From held-out scores to the moves that would meet a goal at the least cost in accuracy.

Multiplying a group's imbalance ratio by `exp(shift)` adds about `shift` to its log-odds. So the
scores of one trial show what any other would do, near enough to choose the next.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from fairframe._audit.one_sided import LEAST_SHARE_OF_LABELS, is_one_sided
from fairframe._experiments.goals import Goal
from fairframe._experiments.study import Numbers
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Flags

MOVES = np.arange(-400, 401) / 50  # In log-odds.
STAY = len(MOVES) // 2

# The margin is what lets 3 later audits in 4 pass, each on 3 new rows for every 7 of ours.
_SHARE_OF_AUDITS = 0.75
_LATER_AUDIT = np.sqrt(1 + 7 / 3)  # Our standard error and the audit's, in units of ours.
_MARGINS = (1, 1.5, 2, 3, 6)  # The ones to try, in standard errors.
_CLOSE_ENOUGH = 0.7  # Standard errors.
_ROW_COST = 0.001  # Errors per row added: all else equal, add fewer.
_MISS_COST = 0.5  # Errors per person and unit by which such an audit would miss the goal.
# A subgroup grows at most 150-fold. Long before that, its new rows only repeat one another.
FARTHEST_SHIFT = 5.0
_PEOPLE_PER_SHIFT = 12  # So many of the rarer label let a group leave its plain shift by 1.
_LEAST_GAIN = 0.15


@dataclass(frozen=True)
class Course:
    """What one trial says of the steered groups."""

    shifts: Floats  # Those to try next.
    is_ignored: bool  # Whether the model takes no notice of some large group's shift.
    is_settled: bool  # Whether the groups already stand to each other as they should.


class Steering:
    """Steers the groups that are large enough. It learns what errors cost from the first trial."""

    @classmethod
    def of(
        cls, goal: Goal, subgroups: Numbers, plain: Floats, scores: Floats, selected: Flags
    ) -> "Steering | None":
        """None unless there are two groups to steer."""
        sizes = np.bincount(subgroups, minlength=2 * len(plain)).reshape(-1, 2)
        if np.count_nonzero(goal.counts(sizes)) < 2:
            return None
        return cls(goal, subgroups, sizes, plain, scores, selected)

    def __init__(
        self,
        goal: Goal,
        subgroups: Numbers,
        sizes: Numbers,
        plain: Floats,
        scores: Floats,
        selected: Flags,
    ) -> None:
        self.goal, self.groups = goal, np.flatnonzero(goal.counts(sizes))
        self.sizes = sizes[self.groups]
        self._reach = _reach(self.sizes, plain[self.groups])
        # The noise of a group too small to tell about is no reason to move the others.
        self._can_tell = goal.can_tell(sizes)[self.groups]
        shape = goal.over(self.sizes[self._can_tell]).shape
        self._noise = np.random.default_rng(0).normal(size=(400, *shape))
        self._is_steered = np.isin(subgroups // 2, self.groups)
        places = np.searchsorted(self.groups, subgroups // 2)
        self._cells = (2 * places + subgroups % 2)[self._is_steered]
        # Calibrated chances price a decision with far less noise than the labels would.
        odds = _log_odds(scores)[:, None]
        chances = LogisticRegression().fit(odds, subgroups % 2).predict_proba(odds)[:, 1]
        self._prices = (1 - 2 * chances)[self._is_steered]
        self._at_first = self._by_move(_first_accepting_move(scores, selected)).sum(axis=1)

    def course(self, scores: Floats, selected: Flags, shifts: Floats) -> Course:
        """From a trial in which the steered groups had these `shifts`."""
        goal, each = self.goal, np.arange(len(shifts))
        firsts = _first_accepting_move(scores, selected)
        accepted = self._by_move(firsts)
        people = goal.over(self.sizes)[..., None]
        rates = goal.over(accepted) / people
        levels, errors = goal.levels(rates, people), goal.errors(rates, people)
        accepted = accepted.sum(axis=1)

        moved = MOVES[np.abs(self._at_first - accepted[:, [STAY]]).argmin(axis=1)]
        # The log-odds gained per unit of shift.
        gains = (moved * shifts + 1) / (shifts**2 + 1)  # Until a shift is large, presume 1.
        needed = shifts[:, None] + MOVES / gains.clip(0.3, 1.5)[:, None]
        possible = needed.clip(self._reach[:, :1], self._reach[:, 1:])
        added = np.expm1(np.abs(possible)) * np.where(possible < 0, *self.sizes.T[..., None])
        costs = self._by_move(firsts, self._prices).sum(axis=1) + _ROW_COST * added
        overshoots = np.abs(needed - possible)
        costs[overshoots > overshoots.min(axis=1, keepdims=True)] = np.inf
        picks = self._cheapest(levels, errors, costs, accepted)

        aims, noise = levels[each, :, picks], errors[each, :, picks]
        misses, slack = aims - levels[..., STAY], _CLOSE_ENOUGH * noise + goal.width / 20
        is_in_line = ((misses - slack).max(axis=0) <= (misses + slack).min(axis=0)).all()
        riskier = self._excess(levels[..., STAY], noise) - self._excess(aims, noise)
        is_settled = is_in_line and riskier <= goal.width / 40
        is_ignored = gains[self._can_tell].min() < _LEAST_GAIN
        return Course(possible[each, picks], bool(is_ignored), bool(is_settled))

    def _by_move(self, firsts: Numbers, weights: Floats | None = None) -> Floats:
        """Sums over the people whom each move accepts: (groups, 2, MOVES)."""
        width = len(MOVES) + 1
        cells = self._cells * width + firsts[self._is_steered]
        sums = np.bincount(cells, weights, self.sizes.size * width).reshape(-1, 2, width)
        return sums.cumsum(axis=-1, dtype=float)[..., :-1]

    def _cheapest(self, levels: Floats, errors: Floats, costs: Floats, accepted: Floats) -> Numbers:
        """Slide the goal's band along the largest group's levels. Each group takes its best move.

        A group keeps a margin from both edges, so a small one aims for the very middle.
        """
        half, n, each = self.goal.width / 2, self.sizes.sum(), np.arange(len(levels))
        largest, base_rate = self.sizes.sum(axis=1).argmax(), self.sizes[:, 1].sum() / n
        anchors = np.unique(accepted[largest], return_index=True)[1][::2]
        # With two rates, the middle need not lie on the largest group's curve.
        sides = list(product((-1, 0, 1), repeat=2)) if levels.shape[1] == 2 else [(0,)]
        best, least = np.full(len(levels), STAY), np.inf
        for margin in _MARGINS:
            rooms = (half - margin * errors).clip(min=0)
            for move, side in product(anchors, sides):
                middle = levels[largest, :, move] + np.multiply(side, rooms[largest, :, move])
                outside = (np.abs(levels - middle[:, None]) - rooms).max(axis=1).clip(min=0)
                picks = (costs + 1e3 * n * outside).argmin(axis=1)
                cost, share = costs[each, picks].sum(), accepted[each, picks].sum() / n
                if cost >= least or is_one_sided(share, base_rate, 1.5 * LEAST_SHARE_OF_LABELS):
                    continue
                cost += (
                    _MISS_COST * n * self._excess(levels[each, :, picks], errors[each, :, picks])
                )
                if cost < least:
                    best, least = picks, cost
        return best

    def _excess(self, levels: Floats, errors: Floats) -> float:
        """By how much a later audit may well miss the goal, if the groups had these levels."""
        told, width = self._can_tell, self.goal.width
        seen = levels[told] + self._noise * _LATER_AUDIT * errors[told].clip(max=width / 2)
        return max(0.0, np.quantile(np.ptp(seen, axis=1).max(axis=1), _SHARE_OF_AUDITS) - width)


def _reach(sizes: Numbers, plain: Floats) -> Floats:
    """Each group's least and greatest shift. The less that it shows, the nearer to `plain`."""
    leeway = sizes.prod(axis=1) / sizes.sum(axis=1) / _PEOPLE_PER_SHIFT
    limits = np.where(sizes >= 3, FARTHEST_SHIFT, 0)  # Then every fold has two to interpolate.
    return (plain[:, None] + leeway[:, None] * [-1, 1]).clip(-limits[:, :1], limits[:, 1:])


def _first_accepting_move(scores: Floats, selected: Flags) -> Numbers:
    """For each row, the place in MOVES from which it is accepted."""
    odds = _log_odds(scores)
    # A model may have a threshold of its own, and it lies among the scores that it parted.
    cut = np.quantile(odds, 1 - selected.mean()) if 0 < selected.mean() < 1 else 0.0
    firsts = np.searchsorted(MOVES, cut - odds, side="right")
    return np.where(selected, firsts.clip(max=STAY), firsts.clip(min=STAY + 1))


def _log_odds(scores: Floats) -> Floats:
    """Ties are spread a little: a tree has few scores, and resampling does part its leaves."""
    return logit(scores.clip(1e-3, 1 - 1e-3)) + np.random.default_rng(0).normal(
        0, 0.02, len(scores)
    )
