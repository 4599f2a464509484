"""`tune` on simulated populations, judged on 200,000 fresh people by their true groups.

`python -m benchmarks.populations` runs 30 of them, which differ in base rate, group sizes, proxies
and model. With `--probabilities`, `tune` knows each person's group only as probabilities.
`--constants` takes each constant of the search out in turn.
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from scipy.optimize import brentq, linprog
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import fairframe as ff

GOAL, BUDGET, FRESH = 0.8, 0.03, 200_000
HEADINGS = "Held, where met | Held | Cheap, where the best rule is | Points lost (its) | CPU s"
FEATURES = [f"x{place}" for place in range(6)]
MODELS = {
    "logistic": LogisticRegression,
    "boosting": lambda: HistGradientBoostingClassifier(random_state=0),
    "lightgbm": lambda: LGBMClassifier(n_estimators=60, num_leaves=15, n_jobs=1, verbose=-1),
}
# The value that takes each constant out, and the method on which it is tried.
WITHOUT = {
    "search._MOST_LANDINGS": (1, "weights"),
    "search._FLATTERY_LEFT": (0, "dbscan"),
    "search._NEAR": (np.inf, "dbscan"),
    "search._NEAR_AT_LAST": (np.inf, "weights"),
    "search._AMPLE": (0, "weights"),
    "search._MOST_TRIALS": (3, "weights"),
    "folds._LARGE_TABLE": (np.inf, "dbscan"),
    "solver._MARGIN": (0, "dbscan"),
    "solver._OPTIONAL": (0, "dbscan"),
    "solver._GIVE": (0, "dbscan"),
    "solver._ANCHOR": (0.001, "dbscan"),
    "solver._STRONGEST_PULL": (1, "weights"),
    "solver._WEIGHTS_BLUR": (0.01, "weights"),
    "guide._OUTVOTING": (1, "dbscan"),
    "guide._MOST_WEIGHT": (np.inf, "weights"),
    "guide._FOLLOWED": (1, "weights"),
    "guide._BARRIER": (0, "weights"),
}


@dataclass
class Population:
    """Each group's features are normal around its own means, so the best rule can be worked out."""

    seed: int

    def __post_init__(self):
        random = np.random.default_rng([self.seed, 1])
        self.base_rate = np.linspace(0.05, 0.95, 10)[self.seed % 10]
        self.model = list(MODELS)[self.seed % 3]
        self.n_rows = int(random.choice([6_000, 12_000, 25_000]))
        n_groups = random.integers(2, 5)
        self.shares = 0.06 + (1 - 0.06 * n_groups) * random.dirichlet(np.full(n_groups, 1.5))
        # Where nearly everyone is favored, a gap needs a set share to show.
        self.select = 0.7 if self.base_rate > 0.7 and random.random() < 0.6 else None
        self.means = random.uniform(0.3, 1.0) * random.normal(size=(n_groups, 6))
        self.means[:, :3] = -np.linspace(0, random.uniform(0.3, 0.8), n_groups)[:, None]
        self.slopes = np.append(random.uniform(0.6, 1.4, 3), np.zeros(3))
        self.bend = 0 if self.model == "logistic" else random.uniform(0, 0.6)
        self.surnames = random.uniform(1.2, 2.2)  # How much a name says of a group.
        scores = self._scores(self._features(20_000, random)[1])
        self.offset = brentq(lambda at: expit(scores + at).mean() - self.base_rate, -30, 30)

    def draw(self, n, seed):
        random = np.random.default_rng([self.seed, 2, seed])
        group, x = self._features(n, random)
        names = self.surnames * np.eye(len(self.shares))[group]
        names += random.normal(size=names.shape)
        chances = softmax(np.log(self.shares) + self.surnames * names, axis=1)
        return pl.DataFrame(x, FEATURES).with_columns(
            *(pl.Series(f"p{place}", own) for place, own in enumerate(chances.T)),
            group=pl.Series([f"g{number}" for number in range(len(self.shares))]).gather(group),
            label=random.random(n) < expit(self._scores(x) + self.offset),
        )

    def least_loss(self):
        """The accuracy that the best blind rule gives up for the goal, by a linear program."""
        n = 4_000
        x = self._features(n, np.random.default_rng(0))[1]
        gain = (2 * expit(self._scores(x) + self.offset) - 1) / n
        distances = ((x[:, None] - self.means) ** 2).sum(axis=2)
        members = softmax(np.log(self.shares) - distances / 2, axis=1)
        rates, top = (members / members.sum(axis=0)).T, np.ones((len(self.shares), 1))
        share = {"A_eq": [[1 / n] * n + [0]], "b_eq": [self.select]} if self.select else {}
        limits = np.block([[rates, -top], [-rates, GOAL * top]])
        fair = linprog(np.append(-gain, 0), limits, np.zeros(len(limits)), bounds=(0, 1), **share)
        best = np.sort(gain)[-round(self.select * n) :] if self.select else gain.clip(min=0)
        return best.sum() + fair.fun

    def _features(self, n, random):
        group = random.choice(len(self.shares), n, p=self.shares)
        return group, self.means[group] + random.normal(size=(n, 6))

    def _scores(self, x):
        return x @ self.slopes + self.bend * x[:, 0] * x[:, 1]


def judged(population, table, fresh):
    """The lowest selection rate over the highest, and the accuracy, with no part for fairframe."""
    weights = table["weight"].to_numpy() if "weight" in table else None
    model = MODELS[population.model]()
    model.fit(table[FEATURES].to_numpy(), table["label"].to_numpy(), sample_weight=weights)
    scores = model.predict_proba(fresh[FEATURES].to_numpy())[:, 1]
    cut = np.quantile(scores, 1 - population.select) if population.select else 0.5
    decided = fresh.with_columns(selected=scores > cut)
    rates = decided.group_by("group").agg(pl.mean("selected"))["selected"]
    return rates.min() / (rates.max() or 1), (decided["selected"] == decided["label"]).mean()


@cache
def untuned(seed, n_fresh):
    """The plain model's ratio and accuracy, and the best rule's loss."""
    population = Population(seed)
    train, fresh = population.draw(population.n_rows, 0), population.draw(n_fresh, 1)
    return *judged(population, train, fresh), population.least_loss()


def trial(seed, method, by_probabilities, n_fresh=FRESH, goal=GOAL):
    population = Population(seed)
    train, fresh = population.draw(population.n_rows, 0), population.draw(n_fresh, 1)
    chances = {f"g{place}": f"p{place}" for place in range(len(population.shares))}
    known = list(chances.values()) if by_probabilities else ["group"]
    start = time.process_time()
    tuning = ff.tune(
        train[[*FEATURES, *known, "label"]],
        chances if by_probabilities else "group",
        "label",
        model=MODELS[population.model](),
        blind=True,
        select=population.select,
        impact_ratio=goal,
        method=method,
    )
    table, seconds = tuning.data, time.process_time() - start
    before, plain, least_loss = untuned(seed, n_fresh)
    after, tuned = judged(population, table, fresh)
    return {
        "seed": seed,
        "base_rate": round(population.base_rate, 2),
        "rows": population.n_rows,
        "smallest": round(population.shares.min() * population.n_rows),
        "model": population.model,
        "select": population.select,
        "before": before,
        "estimate": tuning.estimates["after"][0],
        "after": after,
        "met": tuning.met,
        "loss": plain - tuned,
        "least_loss": least_loss,
        "seconds": seconds,
    }


def is_cheap(result):
    return result["after"] >= GOAL and result["loss"] <= BUDGET


def is_attainable(result, method, by_probabilities):
    """Whether any of a ladder of goals gives a cheap table. The fresh people pick among them."""
    goals = (0.77, 0.83, 0.74, 0.71) if result["least_loss"] <= BUDGET else ()
    others = (trial(result["seed"], method, by_probabilities, goal=goal) for goal in goals)
    return is_cheap(result) or any(map(is_cheap, others))


def summary(results):
    met = [result for result in results if result["met"]]
    possible = [result for result in results if result["least_loss"] <= BUDGET]
    loss, least = (100 * np.mean([r[name] for r in results]) for name in ("loss", "least_loss"))
    cells = [
        f"{sum(result['after'] >= GOAL for result in met)} of {len(met)}",
        f"{sum(result['after'] >= GOAL for result in results)} of {len(results)}",
        f"{sum(map(is_cheap, possible))} of {len(possible)}",
        f"{loss:.2f} ({least:.2f})",
        f"{sum(result['seconds'] for result in results):.0f}",
    ]
    return " | ".join(cells)


def constants_table(seeds):
    """Half of the fresh people are enough to compare runs."""
    print(f"| Method | Without | {HEADINGS} |")
    for method in ("weights", "dbscan"):
        results = [trial(seed, method, False, FRESH // 2) for seed in seeds]
        print(f"| {method} | | {summary(results)} |", flush=True)
        for name, value in ((n, v) for n, (v, own) in WITHOUT.items() if own == method):
            with patch(f"fairframe._tune.{name}", value):
                results = [trial(seed, method, False, FRESH // 2) for seed in seeds]
            print(f"| {method} | `{name}` | {summary(results)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="dbscan")
    parser.add_argument("--probabilities", action="store_true")
    parser.add_argument("--constants", action="store_true")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=500, help="That of the first population.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ff.FairframeWarning)
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    if arguments.constants:
        constants_table(seeds)
    else:
        how = arguments.method, arguments.probabilities
        results = [trial(seed, *how) for seed in seeds]
        with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_width_chars=160):
            print(pl.DataFrame(results, infer_schema_length=None))
        print(f"| {HEADINGS} |\n| {summary(results)} |")
        attainable = sum(is_attainable(result, *how) for result in results)
        print(f"With hindsight, a cheap table is known for {attainable}.")
