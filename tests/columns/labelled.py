"""Columns that are model-labelled as identifiers or as features.

An identifier points to one person, or to one of their records, and is of no use to a model. A
made-up column is (rows for each person, how to make it). Half have English names, and half have
names in other languages or with no meaning.
"""

import numpy as np
import polars as pl

# Every other column of these public tables is a feature.
REAL_IDENTIFIERS = {
    "adult": set(),
    "german": set(),
    "compas": {"id"},
    "acs": {"index"},
    "diabetes": {"encounter_id", "patient_nbr"},
    "bank": set(),
    "titanic": {"name", "ticket", "cabin", "body", "home.dest"},
}


def _emails(p):
    return p.text("{}@example.org", p.words(p.person))


IDENTIFIERS = {
    "id_customer": (3, lambda p: p.person + 1),
    "nhs_number": (3, lambda p: p.own(p.issued(4 * 10**9, 5 * 10**9))),
    "driver_id": (3, lambda p: p.own(p.issued(10**4, 10**4 + 30 * p.n))),
    "home_address": (3, lambda p: p.text("{} {} Road", p.person % 97 + 1, p.words(p.person // 9))),
    "mobile": (3, lambda p: p.own(447 * 10**9 + p.issued(0, 10**9))),
    "contacts": (3, lambda p: _emails(p).reshape((-1, 1)).arr.to_list()),
    "profile": (3, lambda p: pl.DataFrame({"to": _emails(p), "tier": p.age % 3}).to_struct()),
    "application": (1, lambda p: p.text("APP-{}", p.issued(10**6, 10**8))),
    "session": (1, lambda p: p.hexadecimal(16)),
    "full_name": (2, lambda p: p.text("{} {}", p.words(p.person % 211), p.words(p.person // 7))),
    "Unnamed: 0": (1, lambda p: np.arange(p.n)),
    "card": (5, lambda p: p.own(p.random.choice([41, 52, 55], p.n) * 10**14 + p.issued(0, 10**14))),
    "loyalty_no": (1, lambda p: p.sometimes(0.3, p.issued(10**7, 10**8), -1)),
    "policy": (1, lambda p: p.between(2015, 2025) * 10**7 + p.issued(0, 5 * p.n)),
    "badge": (12, lambda p: (p.person + 1000).astype(float)),
    "Kundennummer": (3, lambda p: p.person + 500_000),
    "numéro_sécu": (2, lambda p: (p.sex + 1) * 10**12 + p.own(p.issued(0, 10**12))),
    "dni": (1, lambda p: p.text("{}X", p.issued(10**7, 10**8))),
    "codice_fiscale": (4, lambda p: p.own(p.hexadecimal(8).str.to_uppercase())),
    "顧客番号": (6, lambda p: p.text("K{}", p.person + 10**4)),
    "телефон": (1, lambda p: 79 * 10**9 + p.issued(0, 10**9)),
    "correo": (3, lambda p: p.sometimes(0.5, _emails(p), pl.lit("sin correo"))),
    "naam": (3, lambda p: p.text("{} van {}", p.words(p.person % 150), p.words(p.person))),
    "pesel": (1, lambda p: p.between(45, 99) * 10**9 + p.between(101, 1229) * 10**5 + p.age * 997),
    "c0": (1, lambda p: p.issued(1, 3 * p.n)),
    "v17": (3, lambda p: p.own(p.issued(10**8, 10**9))),
    "x3": (20, lambda p: p.own(p.hexadecimal(4))),
    "f_9": (1, lambda p: p.between(-(2**63), 2**63 - 1)),
    "col_b": (2, lambda p: p.own(p.hexadecimal(16).str.decode("hex"))),
    "q": (4, lambda p: p.person * 10 + 7),
}

FEATURES = {
    "minutes_on_phone": (1, lambda p: p.amount(300)),
    "opens_per_email": (3, lambda p: p.amount(20, 0.9)),
    "price_index": (1, lambda p: p.amount(10_000, 0.2)),
    "salary": (3, lambda p: p.own(p.amount(48_000))),
    "revenue_cents": (1, lambda p: p.amount(4 * 10**8, 1.2)),
    "zip": (1, lambda p: 10_000 + p.popular(800) * 7919 % 89_000),
    "store_id": (3, lambda p: p.between(1, 41)),
    "job_title": (3, lambda p: p.own(p.words(p.popular(300)))),
    "signed_up": (1, lambda p: p.between(1_500_000_000, 1_700_000_000)),
    "birth_date": (
        3,
        lambda p: p.own(p.days("1950-01-01", 18_000).dt.strftime("%Y%m%d").cast(int)),
    ),
    "visit_number": (8, lambda p: p.random.geometric(0.15, p.n)),
    "credit_score": (2, lambda p: p.own((680 + 60 * p.merit).astype(int))),
    "class_rank": (1, lambda p: (-p.merit).argsort().argsort() + 1),
    "product_name": (1, lambda p: p.words(p.popular(120))),
    "tags": (1, lambda p: p.words(p.popular(40)).reshape((-1, 1)).arr.to_list()),
    "Einkommen": (1, lambda p: p.amount(39_000)),
    "gaji": (3, lambda p: p.own(p.amount(7_000_000, step=1000))),
    "code_postal": (3, lambda p: p.own(p.text("{}", 10_000 + p.popular(500) * 131))),
    "ciudad": (3, lambda p: p.own(p.words(p.popular(60) * 3 + p.race * (p.age % 2)))),
    "年収": (1, lambda p: p.amount(4_500_000, step=10_000)),
    "пробег": (1, lambda p: p.between(0, 300_000)),
    "data_ordine": (1, lambda p: p.text("{} 10:{}", p.days("2019-01-01", 2000), p.between(10, 60))),
    "saldo": (1, lambda p: (p.random.standard_t(3, p.n) * 250_000).astype(int)),
    "diagnose": (2, lambda p: p.text("J{}", p.popular(900))),
    "c1": (1, lambda p: p.between(0, 1000)),
    "v18": (1, lambda p: p.amount(2 * 10**7, 0.3)),
    "x4": (3, lambda p: p.own(p.amount(150_000, 0.6))),
    "f_10": (1, lambda p: p.sometimes(0.1, p.amount(9_000, 1), 0)),
    "col_c": (1, lambda p: p.hexadecimal(4).gather(p.popular(50))),
    "r": (1, lambda p: p.random.random(p.n) * 10**9),
}
