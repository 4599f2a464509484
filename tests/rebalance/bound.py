"""Ties of no simple form, to plant like those of `planted`. They show in thousands of rows."""

import numpy as np
import polars as pl
from polars import col, when

BOUND = {}


def bound(function):
    BOUND[function.__name__] = function
    return function


def money(random, n, typical, spread=0.6):
    return (typical * random.lognormal(0, spread, n)).round(2)


def dates(random, n, years=4):
    return pl.Series(18_000 + random.integers(365 * years, size=n)).cast(pl.Date)


def later(days, gaps):
    return (days.cast(pl.Int32) + gaps).cast(pl.Date)


def follows(name, formula, **columns):
    table = pl.DataFrame(columns).with_columns(formula.alias(name))
    if table.schema[name].is_float():
        return table, (col(name) - formula).abs() < 0.011
    return table, col(name).eq_missing(formula)


@bound
def clinical_score(random, n):
    signs = [col("pulse") > 110, col("breaths") >= 22, col("systolic") <= 100, col("fever") > 38.3]
    columns = {"pulse": (85, 15), "breaths": (19, 5), "systolic": (125, 18), "oxygen": (930, 30)}
    columns = {name: random.normal(*shape, n).astype(int) for name, shape in columns.items()}
    formula = pl.sum_horizontal(*signs, col("oxygen") < 880)
    return follows("alarm", formula, **columns, fever=random.normal(37.2, 0.8, n).round(1))


@bound
def subjects_failed(random, n):
    talent = random.normal(62, 9, n)
    marks = {
        f"mark{at}": (talent + random.normal(0, 12, n)).clip(0, 100).round() for at in range(8)
    }
    return follows("failed", pl.sum_horizontal(col(name) < 40 for name in marks), **marks)


@bound
def largest_of_five(random, n):
    spent = {f"spent{at}": money(random, n, 100 * 0.8**at) for at in range(5)}
    return follows("top", pl.concat_list(*spent).list.arg_max().cast(pl.String), **spent)


@bound
def months_left(random, n):
    columns = {"contract": random.choice([1, 12, 24], n), "tenure": random.integers(120, size=n)}
    return follows("to_run", col("contract") - col("tenure") % col("contract"), **columns)


@bound
def days_left(random, n):
    columns = {"cycle": random.choice([30, 90, 365], n), "held": random.integers(3_000, size=n)}
    return follows("to_renewal", col("cycle") - col("held") % col("cycle"), **columns)


@bound
def rare_flag(random, n):
    formula = (col("sum") > 400) & (col("km") > 60) & (col("channel") == "web")
    columns = {"sum": money(random, n, 200), "km": random.exponential(60, n).round(1)}
    return follows("suspect", formula, **columns, channel=random.choice(["web", "shop"], n))


@bound
def any_of_four(random, n):
    levels = {f"level{at}": random.normal(100, 15, n).round(1) for at in range(4)}
    formula = pl.any_horizontal(col(name) > 125 + 4 * at for at, name in enumerate(levels))
    return follows("referred", formula, **levels)


@bound
def flag_of_a_ratio(random, n):
    formula = ((col("owing") + col("housing")) / col("earning") > 0.6) & (col("rating") < 700)
    columns = {"owing": money(random, n, 600), "housing": money(random, n, 900, 0.3)}
    columns |= {"earning": money(random, n, 4_000), "rating": random.integers(500, 850, n)}
    return follows("strained", formula, **columns)


@bound
def shipping(random, n):
    by_weight = when(col("kg") < 2).then(4.9).when(col("kg") < 10).then(8.9).otherwise(19.9)
    formula = when(col("basket") >= 150).then(0.0).otherwise(by_weight)
    return follows("postage", formula, kg=money(random, n, 3, 1), basket=money(random, n, 60))


@bound
def tax_after_discount(random, n):
    rates = {f"s{at}": rate for at, rate in enumerate(random.uniform(0, 0.1, 30).round(4))}
    goods = money(random, n, 90)
    rebate = (goods * random.uniform(0, 0.2, n) * (random.random(n) < 0.3)).round(2)
    formula = ((col("goods") - col("rebate")) * col("place").replace_strict(rates)).round(2)
    return follows("levy", formula, goods=goods, rebate=rebate, place=random.choice(list(rates), n))


@bound
def late(random, n):
    owed = money(random, n, 800, 1)
    settled = (owed * random.uniform(0.9, 1.2, n)).round(2)
    return follows("is_late", col("settled") < col("owed"), owed=owed, settled=settled)


@bound
def late_or_any_status(random, n):
    promised = dates(random, n)
    columns = {"promised": promised, "arrived": later(promised, random.integers(-9, 4, n))}
    is_late = col("arrived") > col("promised")
    others = pl.Series(random.choice(["signed", "left", "locker"], n))
    table = pl.DataFrame(columns).with_columns(
        end=when(is_late).then(pl.lit("late")).otherwise(others)
    )
    return table, (col("end") == "late") == is_late


@bound
def list_of_items(random, n):
    items = [money(random, random.integers(1, 7), 20).tolist() for _ in range(n)]
    return follows("subtotal", col("items").list.sum().round(2), items=items)


@bound
def list_of_lines(random, n):
    lines = [
        [{"at": price, "n": int(random.integers(1, 9))} for price in money(random, size, 20)]
        for size in random.integers(1, 4, n)
    ]
    line = pl.element().struct.field("at") * pl.element().struct.field("n")
    return follows("invoiced", col("lines").list.eval(line).list.sum().round(2), lines=lines)


@bound
def in_a_struct(random, n):
    table = pl.DataFrame({"charge": money(random, n, 40), "tier": random.integers(3, size=n)})
    table = table.select("charge", detail=pl.struct("tier", gross="charge"))
    return table, col("detail").struct.field("gross") == col("charge")


@bound
def in_json(random, n):
    formula = pl.format('{{"v": 2, "fare": {}}}', "fare")
    table, holds = follows("payload", formula, fare=random.integers(5, 200, n))
    return table, holds | col("payload").is_null()


@bound
def as_dollars(random, n):
    toll = money(random, n, 12)
    table = pl.DataFrame({"toll": toll, "shown": [f"${value:,.2f}" for value in toll]})
    return table, col("shown").str.strip_prefix("$").cast(pl.Float64) == col("toll")


@bound
def date_as_text(random, n):
    return follows("printed", col("booked").dt.strftime("%d/%m/%Y"), booked=dates(random, n))


@bound
def sine_and_cosine(random, n):
    moments = pl.Series(random.integers(16 * 10**8, 17 * 10**8, n) * 1_000).cast(pl.Datetime("ms"))
    angle = 2 * np.pi * (col("at").dt.hour() + col("at").dt.minute() / 60) / 24
    table = pl.DataFrame({"at": moments}).with_columns(sin=angle.sin(), cos=angle.cos())
    return table, ((col("sin") - angle.sin()).abs() + (col("cos") - angle.cos()).abs()) < 1e-6


@bound
def small_addend(random, n):
    formula = (col("kwh") * col("tariff") * (1 + col("vat")) + col("meter_fee")).round(2)
    columns = {"kwh": money(random, n, 9_000), "tariff": random.uniform(0.1, 0.4, n).round(4)}
    columns |= {"vat": random.choice([0.05, 0.2], n), "meter_fee": money(random, n, 6, 0.3)}
    return follows("bill", formula, **columns)


@bound
def small_factor(random, n):
    formula = (col("notional") * col("fx") * (1 + col("margin")) - col("wire")).round(2)
    columns = {"notional": money(random, n, 9_000, 1), "fx": random.normal(1.08, 0.01, n).round(4)}
    columns |= {"margin": random.uniform(0, 0.03, n).round(4), "wire": random.choice([0, 15], n)}
    return follows("received", formula, **columns)


@bound
def overtime(random, n):
    formula = (col("wage_rate") * (col("worked") + 0.5 * (col("worked") - 40).clip(0))).round(2)
    worked = (4 * random.normal(38, 8, n)).round() / 4
    return follows("packet", formula, wage_rate=money(random, n, 22, 0.3), worked=worked)


@bound
def tax_brackets(random, n):
    taxable = col("salary") - col("pension")
    formula = (0.2 * (taxable - 12_570).clip(0) + 0.2 * (taxable - 50_270).clip(0)).round(2)
    columns = {"salary": money(random, n, 38_000), "pension": money(random, n, 900)}
    return follows("income_tax", formula, **columns)


@bound
def payout(random, n):
    formula = pl.min_horizontal((col("loss") - col("excess")).clip(0), "cover").round(2)
    columns = {"loss": money(random, n, 3_000, 1.2), "cover": 100 * random.integers(100, 900, n)}
    return follows("paid_out", formula, **columns, excess=random.choice([250, 500, 1_000], n))


@bound
def for_some_rows_only(random, n):
    columns = {"basis": random.choice(["hourly", "fixed", "piece"], n, p=[0.2, 0.7, 0.1])}
    columns |= {"hrs": random.uniform(60, 200, n).round(1), "per_hr": money(random, n, 20, 0.3)}
    product, is_hourly = (col("hrs") * col("per_hr")).round(2), col("basis") == "hourly"
    monthly = when(is_hourly).then(product).otherwise(pl.Series(money(random, n, 4_000)))
    table = pl.DataFrame(columns).with_columns(monthly=monthly)
    return table, ~is_hourly | (col("monthly") == product)


@bound
def rated_premium(random, n):
    factors = {
        name: random.uniform(0.7, 1.6, 7).round(2) for name in ("zone", "car", "bonus_class")
    }
    product = 400.0
    for name, values in factors.items():
        product = product * col(name).replace_strict(list("abcdefg"), values)
    columns = {name: random.choice(list("abcdefg"), n) for name in factors}
    return follows("premium", product.round(2), **columns)


@bound
def ceiling_of_hours(random, n):
    entered = pl.Series(random.integers(27_000_000, 28_000_000, n) * 60_000)
    columns = {"entered": entered, "exited": entered + random.integers(5, 900, n) * 60_000}
    formula = (((col("exited") - col("entered")).dt.total_minutes() / 60).ceil() * 2.5).clip(0, 25)
    return follows("parking", formula, **{k: v.cast(pl.Datetime("ms")) for k, v in columns.items()})


@bound
def months_later(random, n):
    formula = col("signed").dt.offset_by(pl.format("{}mo", "months"))
    return follows(
        "expires", formula, signed=dates(random, n), months=random.choice([6, 12, 24], n)
    )


@bound
def flight_time(random, n):
    columns = {"departs": random.integers(27 * 10**6, 28 * 10**6, n) * 60_000}
    columns = {"departs": pl.Series(columns["departs"]).cast(pl.Datetime("ms"))}
    formula = col("departs") + pl.duration(minutes=30 + col("miles") // 8, time_unit="ms")
    return follows("lands", formula, **columns, miles=random.integers(200, 5_000, n))


@bound
def age_at_an_event(random, n):
    born = later(dates(random, n, 60), -25_000)
    birthday, today = (col(name).dt.strftime("%m%d") for name in ("birth", "seen"))
    formula = col("seen").dt.year() - col("birth").dt.year() - (today < birthday)
    return follows("aged", formula, birth=born, seen=dates(random, n))


@bound
def null_by_a_rule(random, n):
    is_due = (col("lent") / col("worth") > 0.8) & (col("lent") > 100_000)
    worth = money(random, n, 250_000, 0.4)
    table = pl.DataFrame({"worth": worth, "lent": (worth * random.uniform(0.4, 0.97, n)).round(2)})
    table = table.with_columns(insurance=when(is_due).then(pl.Series(money(random, n, 90))))
    return table, col("insurance").is_not_null() == is_due


@bound
def zero_by_a_rule(random, n):
    is_due = col("sold") > col("quota")
    table = pl.DataFrame({"sold": money(random, n, 9_000), "quota": money(random, n, 11_000, 0.2)})
    table = table.with_columns(award=is_due * pl.Series(money(random, n, 500)))
    return table, (col("award") > 0) == is_due


@bound
def whole_packs(random, n):
    pack = random.choice([1, 6, 10, 24], n)
    table = pl.DataFrame({"pack": pack, "bottles": pack * random.integers(1, 80, n)})
    return table, col("bottles") % col("pack") == 0


@bound
def no_cents_in_yen(random, n):
    currency = random.choice(["EUR", "USD", "JPY"], n, p=[0.5, 0.4, 0.1])
    sent = np.where(currency == "JPY", money(random, n, 900).round(), money(random, n, 500))
    holds = (col("currency") != "JPY") | (col("remitted") % 1 == 0)
    return pl.DataFrame({"currency": currency, "remitted": sent}), holds


@bound
def range_by_grade(random, n):
    step = random.integers(40, size=n)
    pay = (30_000 + 500 * step + random.uniform(0, 20_000, n)).round()
    table = pl.DataFrame({"step": [f"g{at}" for at in step], "within": pay})
    low = 30_000 + 500 * col("step").str.strip_prefix("g").cast(int)
    return table, col("within").is_between(low, low + 20_000)


@bound
def share_by_product(random, n):
    caps = {"first": 0.95, "second": 0.75, "let": 0.6}
    use, price = random.choice(list(caps), n), money(random, n, 300_000, 0.4)
    advance = np.floor(price * np.vectorize(caps.get)(use) * random.uniform(0.5, 1, n))
    table = pl.DataFrame({"use": use, "appraisal": price, "advance": advance})
    return table, col("advance") <= col("appraisal") * col("use").replace_strict(caps)


@bound
def outcomes_of_attempts(random, n):
    tried = random.integers(5, 90, n)
    won, lost, _ = random.multinomial(tried, random.dirichlet([3, 3, 1], n)).T
    table = pl.DataFrame({"tried": tried, "won": won, "lost": lost})
    return table, col("won") + col("lost") <= col("tried")


@bound
def hours_in_a_day(random, n):
    slept, shift, _ = (24 * random.dirichlet([4, 4, 1], n).T * 10).astype(int) / 10
    return pl.DataFrame({"slept": slept, "shift": shift}), col("slept") + col("shift") <= 24


@bound
def started_as_an_adult(random, n):
    years = random.integers(18, 66, n)
    table = pl.DataFrame({"years_old": years, "served": random.integers(years - 17)})
    return table, col("served") <= col("years_old") - 18


@bound
def under_a_product(random, n):
    columns = {"acres": money(random, n, 80), "best_yield": random.uniform(2, 9, n).round(1)}
    harvest = np.floor(columns["acres"] * columns["best_yield"] * random.uniform(0.1, 1, n))
    return pl.DataFrame(columns | {"crop": harvest}), col("crop") <= col("acres") * col(
        "best_yield"
    )


@bound
def grade_of_six(random, n):
    weights = {f"part{at}": weight for at, weight in enumerate([0.4, 0.25, 0.15, 0.1, 0.07, 0.03])}
    score = pl.sum_horizontal(weight * col(name) for name, weight in weights.items())
    parts = {name: random.uniform(20, 100, n).round(1) for name in weights}
    return follows("letter", (score // 15).cast(pl.String), **parts)


@bound
def same_month(random, n):
    opened = dates(random, n).dt.month_start()
    first = random.integers(14, size=n)
    columns = {
        "raised": later(opened, first),
        "closed": later(opened, first + random.integers(14, size=n)),
    }
    return pl.DataFrame(columns), col("raised").dt.month() == col("closed").dt.month()


@bound
def price_by_many_products(random, n):
    prices = {f"sku {at}": price for at, price in enumerate(money(random, 250, 9))}
    formula = (col("sku").replace_strict(prices) * col("weighed")).round(2)
    return follows("line", formula, sku=random.choice(list(prices), n), weighed=money(random, n, 2))


@bound
def distance_between_points(random, n):
    ends = {name: random.uniform(0, 50, n).round(3) for name in ("x0", "y0", "x1", "y1")}
    formula = (((col("x0") - col("x1")) ** 2 + (col("y0") - col("y1")) ** 2) ** 0.5).round(2)
    return follows("as_crow", formula, **ends)


@bound
def fewer_hours_when_young(random, n):
    life = random.uniform(15, 65, n).round(1)
    toil = np.where(life < 21, random.uniform(2, 20, n), random.uniform(2, 60, n)).round(1)
    return pl.DataFrame({"life": life, "toil": toil}), (col("life") >= 21) | (col("toil") <= 20)


@bound
def coarser_when_large(random, n):
    bid = money(random, n, 900, 1)
    table = pl.DataFrame({"bid": np.where(bid > 2_000, bid.round(-1), bid)})
    return table, (col("bid") <= 2_000) | (col("bid") % 10 == 0)


@bound
def rare_surcharge(random, n):
    formula = (col("haul") + col("fuel_levy") + 45 * (col("length") > 290)).round(2)
    columns = {"haul": money(random, n, 300), "fuel_levy": money(random, n, 40)}
    return follows("freight", formula, **columns, length=money(random, n, 80))


@bound
def rare_discount(random, n):
    listed = col("room") + col("board")
    formula = (listed * when(listed > 1_300).then(0.9).otherwise(1)).round(2)
    return follows("stay_cost", formula, room=money(random, n, 300), board=money(random, n, 200))


@bound
def rare_override(random, n):
    formula = when(col("attended") < 61).then(0).otherwise(col("points") // 20)
    columns = {"points": random.uniform(0, 100, n), "attended": random.normal(80, 10, n)}
    return follows("result", formula.cast(pl.String), **{k: v.round(1) for k, v in columns.items()})


@bound
def formula_of_a_rare_kind(random, n):
    kind = random.choice(["own", "lease"], n, p=[0.985, 0.015])
    table = pl.DataFrame({"tenancy": kind, "sticker": money(random, n, 30_000)})
    leased, is_lease = (col("sticker") * 0.012).round(2), col("tenancy") == "lease"
    others = pl.Series(money(random, n, 400))
    table = table.with_columns(outlay=when(is_lease).then(leased).otherwise(others))
    return table, ~is_lease | (col("outlay") == leased)
