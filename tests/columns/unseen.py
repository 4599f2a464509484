"""A second list like `labelled`, model-labelled after the rule was written, to test its reach."""

import numpy as np
import polars as pl


def _padded(values, width):
    return pl.Series(values).cast(pl.String).str.zfill(width)


def _heavy_users(p):
    """A few people have many rows, and most have one."""
    own_group = p.sex * 3 + p.race
    return p.sometimes(0.5, own_group + 6 * p.popular(p.n // 6), pl.Series(p.n + p.person))


IDENTIFIERS = {
    "mrn": (4, lambda p: _padded(p.own(p.issued(0, 10**7)), 8)),
    "device": (6, lambda p: p.own(p.issued(35 * 10**13, 36 * 10**13))),
    "ip": (2, lambda p: p.own(p.text("10.{}.{}.{}", *(p.between(0, 256) for _ in range(3))))),
    "plate": (3, lambda p: p.own(p.text("{}-{}", p.hexadecimal(2), p.between(10, 99)))),
    "handle": (10, lambda p: p.text("@{}", p.words(p.person))),
    "tax_ref": (1, lambda p: p.text("{}-{}", p.between(10, 99), p.issued(10**6, 10**7))),
    "snowflake": (1, lambda p: (p.between(10**11, 4 * 10**11) << 22) + p.between(0, 4096)),
    "member": (3, lambda p: p.own(p.issued(10**5, 10**6))),
    "order_no": (1, lambda p: p.random.permutation(np.cumsum(p.random.geometric(0.01, p.n)))),
    "referrer_phones": (1, lambda p: [[int(n)] * int(n % 3) for n in p.issued(2 * 10**9, 10**10)]),
    "owner": (3, lambda p: [{"card": {"holder": name}} for name in p.words(p.person)]),
    "legacy_key": (2, lambda p: p.sometimes(0.2, (p.person + 70_000).astype(float))),
    "complaint": (1, lambda p: p.sometimes(0.4, p.text("Call {}", p.words(p.person)), pl.lit(""))),
    "employee": (24, lambda p: p.text("E{}", _padded(p.person, 4))),
    "account": (5, lambda p: pl.Series(p.own(p.issued(10**9, 10**10))).cast(pl.Decimal(20, 0))),
    "personnummer": (
        2,
        lambda p: p.own(
            p.days("1950-01-01", 18_000).dt.strftime("%Y%m%d").cast(int) * 10**4
            + p.between(0, 10**4)
        ),
    ),
    "cpf": (3, lambda p: p.own(p.text("{}.{}.{}-11", *(p.between(100, 999) for _ in range(3))))),
    "matricule": (12, lambda p: p.person * 3 + 20_001),
    "身份证": (
        1,
        lambda p: p.random.choice([110_101, 310_104, 440_305], p.n) * 10**12 + p.issued(0, 10**12),
    ),
    "müşteri": (3, lambda p: p.words(p.person).cast(pl.Categorical)),
    "bsn": (1, lambda p: p.issued(10**8, 10**9)),
    "Anschrift": (
        2,
        lambda p: p.own(p.text("{}weg {}", p.words(p.popular(400)), p.between(1, 200))),
    ),
    "رقم_الهاتف": (3, lambda p: p.own(p.text("+9665{}", p.issued(10**7, 10**8)))),
    "k": (1, lambda p: np.arange(p.n)[::-1] * 2 + 10**9),
    "a1": (2, lambda p: p.own(p.issued(0, 2**32)).astype(np.uint32)),
    "var_12": (1, _heavy_users),
    "z": (3, lambda p: p.sometimes(0.6, p.own(p.issued(10**9, 10**10)), 0)),
    "field7": (1, lambda p: p.text("https://example.org/u/{}", p.issued(0, 10**8))),
    "m2": (1, lambda p: p.issued(10**5, 10**6)),
    "t": (4, lambda p: p.person + 10**6 * (p.person % 4)),
}

FEATURES = {
    "spend_mobile": (1, lambda p: p.amount(12_000, 1)),
    "customer_tenure": (3, lambda p: p.own(p.between(0, 4000))),
    "phone_brand": (3, lambda p: p.own(p.words(p.popular(35)))),
    "bytes_sent": (1, lambda p: p.amount(5 * 10**7, 2.5)),
    "merchant_id": (4, lambda p: 10**7 + p.popular(300) * 7919),
    "body_mass_index": (2, lambda p: p.own(p.amount(26, 0.2))),
    "employer_name": (2, lambda p: p.own(p.text("{} Ltd", p.words(p.popular(1000))))),
    "house_value": (3, lambda p: p.own(p.amount(350_000, step=500))),
    "updated_ms": (1, lambda p: p.between(1_650 * 10**9, 1_700 * 10**9)),
    "census_tract": (1, lambda p: 6_037_000_000 + p.popular(200) * 101),
    "flight_number": (1, lambda p: 100 + p.popular(150) * 13),
    "last_payments": (1, lambda p: np.column_stack([p.amount(900), p.amount(900)])),
    "fee": (1, lambda p: p.text("${}.{}", p.amount(700), p.between(10, 99))),
    "height_mm": (4, lambda p: p.own(1620 + 140 * p.sex + p.random.normal(0, 65, p.n).astype(int))),
    "town_population": (1, lambda p: p.amount(80_000, 1.5)[p.popular(min(p.n, 400))]),
    "Umsatz": (5, lambda p: p.own(p.amount(3 * 10**7, 1.5))),
    "prix": (1, lambda p: p.amount(300, 0.8) * 100 + 99),
    "profissão": (
        2,
        lambda p: p.own(p.words(p.popular(200) * 2 + (p.random.random(p.n) < 0.2 + 0.6 * p.sex))),
    ),
    "geboortedatum": (3, lambda p: p.own(p.days("1950-01-01", 18_000).dt.strftime("%d-%m-%Y"))),
    "연봉": (1, lambda p: p.amount(42_000_000, 0.4)),
    "gewicht": (1, lambda p: p.random.normal(3400, 500, p.n).astype(int)),
    "kommun": (2, lambda p: p.own(114 + p.between(0, 290) * 8)),
    "importo": (1, lambda p: p.sometimes(0.9, p.amount(25_000).astype(str), pl.lit("?"))),
    "k2": (1, lambda p: p.between(10_000, 90_000)),
    "a2": (
        1,
        lambda p: (
            5 * 10**7 * (p.merit.argsort().argsort() / p.n + p.random.random(p.n) / 9)
        ).astype(int),
    ),
    "var_13": (1, lambda p: np.where(p.age % 2, p.amount(2_000, 0.3), p.amount(60_000, 0.3))),
    "z2": (3, lambda p: p.own(p.amount(90_000).clip(max=150_000))),
    "field8": (1, lambda p: p.text("{}.{}.0", p.popular(12), p.popular(9))),
    "m3": (1, lambda p: p.random.exponential(86_400, p.n).astype(int)),
    "t2": (6, lambda p: p.between(2000, 2025) * 100 + p.between(1, 13)),
}
