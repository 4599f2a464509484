import numpy as np
import polars as pl

METHODS = [
    "cost",
    "parity",
    "equal_opportunity",
    "equalized_odds",
    "reject_option",
    "calibrated_odds",
]


def scored(n, shifts=(0.6, 0.0, -0.7), seed=0):
    """Calibrated scores, for groups that differ in base rate and in how well they are ranked."""
    random = np.random.default_rng(seed)
    group = random.integers(len(shifts), size=n)
    score = 1 / (1 + np.exp(-np.array(shifts)[group] - (1.3 + 0.4 * group) * random.normal(size=n)))
    label = (random.random(n) < score).astype(int)
    return pl.DataFrame({"g": np.array(list("abcdef"))[group], "y": label, "s": score})


def expected_rates(rule, data):
    """Each group's rates with the lottery averaged out, read from the public table of the rule."""
    s, y, chance = pl.col("s"), pl.col("y"), pl.col("chance")
    middle = pl.when(s > pl.col("low")).then("chance_between").otherwise("chance_below")
    rows = data.join(rule.groups, "g").with_columns(
        chance=pl.when(s > pl.col("high")).then("chance_above").otherwise(middle)
    )
    return rows.group_by("g").agg(
        selection_rate=chance.mean(),
        tpr=chance.filter(y == 1).mean(),
        fpr=chance.filter(y == 0).mean(),
        right=(chance * y + (1 - chance) * (1 - y)).sum(),
    )


def spread(values):
    return values.max() - values.min()
