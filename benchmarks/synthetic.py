"""Made-up tables of any size, with the mix of columns and the correlations of a census."""

import numpy as np
import polars as pl

OPTIONS = {"sensitive": ["race", "sex"], "label": "approved"}


def people(n, seed=0):
    """`n` loan applicants in 12 columns. Every row is drawn afresh; none copies another."""
    random = np.random.default_rng(seed)

    def named(prefix, codes):
        return pl.Series([f"{prefix} {code}" for code in range(codes.max() + 1)]).gather(codes)

    race = random.choice(4, n, p=[0.7, 0.14, 0.1, 0.06])
    sex = random.integers(0, 2, n)
    age = np.clip(17 + random.gamma(3.2, 8, n), 17, 95).astype(np.int64)
    school = np.clip(random.normal(4.5 - 0.2 * race, 1.8), 0, 9).astype(np.int64)
    job = np.clip(random.normal(3 * school + 2 * sex, 4), 0, 29).astype(np.int64)
    hours = np.where(random.random(n) < 0.5, 40, np.clip(random.normal(40 - 4 * sex, 12), 1, 99))
    income = np.exp(random.normal(9 + 0.15 * school + 0.012 * hours + 0.006 * age, 0.5))
    odds = 1.6 * (np.log(income) - 10.6) - 0.6 * sex - 0.25 * race + random.logistic(size=n)
    return pl.DataFrame(
        {
            "race": named("race", race),
            "sex": pl.Series(["male", "female"]).gather(sex),
            "age": age,
            "school": named("level", school),
            "job": named("job", job),
            "region": named("region", np.minimum(random.geometric(0.18, n), 20)),
            "married": random.random(n) < np.clip((age - 15) / 50, 0, 0.7),
            "hours": hours.astype(np.int64),
            "income": income.round(2),
            "debt": np.where(random.random(n) < 0.6, 0, income * random.random(n)).round(2),
            "applied": pl.Series(random.integers(18_000, 20_000, n, dtype=np.int32)).cast(pl.Date),
            "approved": (odds > 0).astype(np.int8),
        }
    )
