"""Ties to plant in a table. Each gives its columns, and a condition that every row meets.

The last column is the one that follows from the others.
"""

from decimal import Decimal

import numpy as np
import polars as pl
from polars import col

from tests.rebalance.bound import BOUND

PLANTS = {}


def plant(function):
    PLANTS[function.__name__] = function
    return function


def cents(random, n, high=5_000):
    return random.uniform(high / 50, high, n).round(2)


def dates(random, n, years=6):
    return pl.Series(15_000 + random.integers(365 * years, size=n)).cast(pl.Date)


def follows(name, formula, **columns):
    return pl.DataFrame(columns).with_columns(formula.alias(name)), col(name) == formula


@plant
def whole_sum(random, n):
    base, bonus = random.integers(20_000, 90_000, n), random.integers(9_000, size=n)
    return follows("total", col("base") + col("bonus"), base=base, bonus=bonus)


@plant
def float_sum(random, n):
    parts = {name: random.lognormal(size=n) for name in ("rent", "food", "fuel")}
    return follows("spent", col("rent") + col("food") + col("fuel"), **parts)


@plant
def decimal_sum(random, n):
    gross, withheld = (
        pl.Series(
            [Decimal(int(c)) / 100 for c in random.integers(*span, n)], dtype=pl.Decimal(9, 2)
        )
        for span in ((200_000, 900_000), (100, 90_000))
    )
    return follows("net", col("gross") - col("withheld"), gross=gross, withheld=withheld)


@plant
def sum_with_zeros(random, n):
    tip = cents(random, n, 50) * (random.random(n) < 0.4)
    return follows("paid", (col("meal") + col("tip")).round(2), meal=cents(random, n, 300), tip=tip)


@plant
def sum_with_nulls(random, n):
    extra = pl.Series(cents(random, n, 900)).scatter(np.flatnonzero(random.random(n) < 0.4), None)
    formula = (col("wage") + col("extra").fill_null(0)).round(2)
    return follows("earned", formula, wage=cents(random, n), extra=extra)


@plant
def weighted_sum(random, n):
    formula = (0.35 * col("exam") + 0.65 * col("essay") + 2).round(2)
    return follows("mark", formula, exam=cents(random, n, 100), essay=cents(random, n, 100))


@plant
def product(random, n):
    formula = (col("quantity") * col("price")).round(2)
    return follows("cost", formula, quantity=random.integers(1, 9, n), price=cents(random, n, 90))


@plant
def product_of_amounts(random, n):
    formula = (col("hours") * col("hourly")).round(2)
    hours = random.uniform(5, 60, n).round(1)
    return follows("weekly", formula, hours=hours, hourly=cents(random, n, 90))


@plant
def ratio(random, n):
    formula = (col("debt") / col("income")).round(3)
    income = random.integers(20_000, 90_000, n)
    return follows("burden", formula, debt=cents(random, n, 40_000), income=income)


@plant
def rate_by_state(random, n):
    formula = (
        col("sale") * col("region").replace_strict({"n": 0.05, "s": 0.0825, "w": 0.2})
    ).round(2)
    return follows("duty", formula, region=random.choice(list("nsw"), n), sale=cents(random, n))


@plant
def sum_of_products(random, n):
    formula = (col("units") * col("each") + col("postage")).round(2)
    columns = {"each": cents(random, n, 60), "postage": cents(random, n, 30)}
    return follows("billed", formula, units=random.integers(1, 7, n), **columns)


@plant
def distance(random, n):
    guess, truth = random.integers(500, size=(2, n))
    return follows("miss", (col("guess") - col("truth")).abs(), guess=guess, truth=truth)


@plant
def shortfall(random, n):
    formula = (col("need") - col("have")).clip(lower_bound=0).round(2)
    return follows("lack", formula, need=cents(random, n), have=cents(random, n))


@plant
def annuity(random, n):
    monthly = col("rate") / 1_200
    formula = (col("principal") * monthly / (1 - (1 + monthly) ** -col("term"))).round(2)
    columns = {"rate": random.uniform(3, 25, n).round(2), "term": random.choice([12, 36, 60], n)}
    return follows("instalment", formula, principal=cents(random, n, 40_000), **columns)


@plant
def logarithm(random, n):
    return follows("log_assets", col("assets").log1p(), assets=random.lognormal(8, 1, n).round(2))


@plant
def days_between(random, n):
    start = dates(random, n)
    end = (start.cast(pl.Int32) + random.integers(1, 200, n)).cast(pl.Date)
    return follows("stay", (col("left") - col("came")).dt.total_days(), came=start, left=end)


@plant
def due_date(random, n):
    return follows("due", col("sent").dt.offset_by("30d"), sent=dates(random, n))


@plant
def age_band(random, n):
    formula = (col("age") // 15).cast(pl.String)
    return follows("age_band", formula, age=random.integers(18, 80, n))


@plant
def month(random, n):
    return follows("month", col("opened").dt.month(), opened=dates(random, n))


@plant
def weekday(random, n):
    moments = pl.Series(random.integers(16 * 10**8, 17 * 10**8, n) * 1_000).cast(pl.Datetime("ms"))
    return follows("on_weekend", col("called").dt.weekday() > 5, called=moments)


@plant
def birth_date(random, n):
    formula = ((pl.date(2075, 1, 1) - col("born")).dt.total_days() // 365.25).cast(pl.Int64)
    return follows("years", formula, born=dates(random, n, years=50))


@plant
def flag(random, n):
    claim = cents(random, n) * (random.random(n) < 0.5)
    return follows("has_claim", col("claim") > 0, claim=claim)


@plant
def comparison(random, n):
    return follows("is_over", col("used") > col("cap"), used=cents(random, n), cap=cents(random, n))


@plant
def city(random, n):
    town = pl.Series(random.integers(12, size=n)).cast(pl.String)
    return follows("state", (col("town").cast(int) % 4).cast(pl.String), town=town)


@plant
def price_list(random, n):
    prices = {f"item {at}": price for at, price in enumerate(cents(random, 40))}
    item = random.choice(list(prices), n)
    return follows("list_price", col("item").replace_strict(prices), item=item)


@plant
def dummies(random, n):
    chosen = random.integers(4, size=n)
    columns = {f"job_{at}": (chosen == at).astype(np.int8) for at in range(4)}
    return pl.DataFrame(columns), pl.sum_horizontal(*columns) == 1


@plant
def order(random, n):
    low = random.integers(300, size=n)
    return pl.DataFrame({"lo": low, "hi": low + random.integers(1, 90, n)}), col("lo") < col("hi")


@plant
def larger(random, n):
    formula = pl.max_horizontal("first", "second")
    return follows("best", formula, first=cents(random, n), second=cents(random, n))


@plant
def grid(random, n):
    columns = {"stars": random.integers(2, 11, n) / 2, "loan": 250 * random.integers(4, 900, n)}
    columns["fee"] = cents(random, n)
    holds = (
        (col("stars") % 0.5 == 0) & (col("loan") % 250 == 0) & (col("fee").round(2) == col("fee"))
    )
    return pl.DataFrame(columns), holds


@plant
def calendar(random, n):
    days = dates(random, n)
    columns = {
        "yyyymmdd": dates(random, n).dt.strftime("%Y%m%d").cast(pl.Int64),
        "midnight": days.cast(pl.Datetime("us")).dt.replace_time_zone("Europe/Rome"),
        "closing": dates(random, n).dt.month_end(),
    }
    is_date = col("yyyymmdd").cast(pl.String).str.to_date("%Y%m%d", strict=False).is_not_null()
    holds = (col("midnight").dt.hour() == 0) & (col("closing").dt.month_end() == col("closing"))
    return pl.DataFrame(columns), holds & (is_date | col("yyyymmdd").is_null())


@plant
def placeholder(random, n):
    level = np.where(random.random(n) < 0.15, -999, random.uniform(100, 200, n))
    return pl.DataFrame({"level": level}), (col("level") == -999) | col("level").is_between(
        100, 200
    )


def grade(random, n):
    formula = ((0.3 * col("oral") + 0.7 * col("written")) // 20).cast(pl.String)
    return follows("grade", formula, oral=cents(random, n, 100), written=cents(random, n, 100))


def obese(random, n):
    kilos, metres = random.uniform(45, 120, n).round(1), random.uniform(1.5, 2, n).round(2)
    return follows("is_obese", col("kilos") / col("metres") ** 2 > 30, kilos=kilos, metres=metres)


def shares(random, n):
    value = cents(random, n)
    first = (value * random.random(n)).round(2)
    second = np.floor((value - first) * random.random(n) * 100) / 100
    holds = col("senior") + col("junior") <= col("value") + 1e-6
    return pl.DataFrame({"value": value, "senior": first, "junior": second}), holds


def margin(random, n):
    house = cents(random, n)
    mortgage = np.floor(80 * house * random.uniform(0.2, 1, n)) / 100
    return pl.DataFrame({"house": house, "mortgage": mortgage}), col("mortgage") <= 0.8 * col(
        "house"
    )


# It takes some hundreds of rows to see these.
SUBTLE = {function.__name__: function for function in (grade, obese, shares, margin)}


def table_with(names, n, seed, n_free=3):
    """Two groups with unequal labels, some free amounts and the planted ties, with their checks."""
    random = np.random.default_rng(seed)
    is_b = random.random(n) < 0.5
    table = pl.DataFrame(
        {"sex": np.where(is_b, "b", "a"), "good": random.random(n) < np.where(is_b, 0.25, 0.6)}
        | {f"free{at}": random.normal(size=n) for at in range(n_free)}
    )
    checks = {}
    for name in names:
        columns, checks[name] = (PLANTS | SUBTLE | BOUND)[name](random, n)
        table = table.hstack(columns)
    return table, checks


def broken(rows, checks):
    """How many rows break each tie that any of them breaks."""
    counts = rows.select((~holds).sum().alias(name) for name, holds in checks.items())
    return {name: n for name, n in counts.row(0, named=True).items() if n} if checks else {}
