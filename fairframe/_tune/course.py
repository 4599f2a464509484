"""From what a model did under one aim to the next aim. No model is trained here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairframe._columns.amounts import Floats
from fairframe._tune.solver import Aim, Steering

DECIMALS = 6  # Of what is saved, so that a text file gives the very same table.
Pair = tuple[Floats, Floats]


class Course:
    """The rules for an aim, one for each steering. The model's rates should come to `aimed`.

    A model moves less or more than its rule does, and not alike in all groups. Broyden's method
    learns that from each step: the rule must move by `u * (v @ change)` more than the `change` that
    is wanted, for each `(u, v)` in `lessons`. `earlier` has the rates of the last rule and model.
    """

    def __init__(
        self,
        aim: Aim,
        steerings: Sequence[Steering],
        lessons: Sequence[Pair] = (),
        earlier: Pair | None = None,
    ) -> None:
        self.aim = replace(aim, misses=aim.misses.round(DECIMALS))
        self.steerings, self.lessons, self._earlier = steerings, lessons, earlier
        self.rules, rates = zip(*(steering.rule(self.aim) for steering in steerings), strict=True)
        self.rule_rates: Floats = np.mean(rates, axis=0)
        self.aimed = self.rule_rates + self.aim.misses

    def overshoot(self, rates: Floats) -> float:
        """The standard errors by which a model's rates are more even than was aimed."""
        steering = self.steerings[0]
        return (steering.spread(self.aimed) - steering.spread(rates)) / steering.noise(rates)

    def corrected(self, rates: Floats) -> "Course":
        """The next course, given the rates that the model came to on this one."""
        steering, lessons = self.steerings[0], list(self.lessons)

        def extra(change: Floats) -> Floats:
            return sum((u * (v @ change) for u, v in lessons), start=0 * change)

        if self._earlier is not None:
            step = steering.centred(self.rule_rates - self._earlier[0])
            moved = steering.centred(rates - self._earlier[1])
            counted = moved * steering.is_large
            # A move that is no larger than noise teaches little.
            noise = np.sum(steering.errors(rates) ** 2, where=steering.is_large, initial=1e-12)
            lessons.append((step - moved - extra(moved), counted / (counted @ moved + noise)))
        misses = rates - self.rule_rates + extra(steering.centred(rates - self.aimed))
        aim = replace(self.aim, misses=misses)
        return Course(aim, self.steerings, lessons, (self.rule_rates, rates))
