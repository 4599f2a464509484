"""Made-up tables from twenty trades, with model-written validity checks.

Each check is a Polars expression about one row. It is true, or null, for a valid row.
All people, rates and tariffs are invented.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from polars import col, lit, when


@dataclass(frozen=True)
class Trade:
    """A table, the roles of its columns and the checks that every row of it passes."""

    data: pl.DataFrame
    sensitive: list[str]
    label: str
    favorable: str | int | bool
    checks: dict[str, pl.Expr]


class _Draw:
    """Random columns of one length."""

    def __init__(self, n, seed, salt):
        self.n, self.rng = n, np.random.default_rng([seed, salt])

    def ids(self, prefix, digits=7):
        numbers = self.rng.choice(10**digits, self.n, replace=False)
        return [f"{prefix}{i:0{digits}d}" for i in numbers]

    def pick(self, values, weights=None):
        p = None if weights is None else np.divide(weights, sum(weights))
        return self.rng.choice(list(values), self.n, p=p)

    def ints(self, low, high):
        return self.rng.integers(low, np.add(high, 1), self.n)

    def flag(self, p):
        return self.rng.random(self.n) < p

    def count(self, mean):
        return self.rng.poisson(mean, self.n)

    def part(self, total, p):
        return self.rng.binomial(total, p, self.n)

    def uniform(self, low, high, digits=2):
        return self.rng.uniform(low, high, self.n).round(digits)

    def normal(self, mean, sd, digits=1):
        return self.rng.normal(mean, sd, self.n).round(digits)

    def skewed(self, median, sigma, digits=2):
        return (median * self.rng.lognormal(0, sigma, self.n)).round(digits)

    def dates(self, start, days):
        return pl.Series(np.datetime64(start, "D") + self.ints(0, days))

    def stamps(self, start, days, step=1):
        seconds = self.ints(0, days * 86400 // step) * step
        return pl.Series(np.datetime64(start, "us") + seconds.astype("timedelta64[s]"))

    def holes(self, values, p):
        return pl.Series(values).scatter(np.flatnonzero(self.flag(p)), None)

    def outcome(self, score, held_back, yes=True, no=False):
        """A noisy label that rises with `score` and is rarer where `held_back` is true."""
        score = np.asarray(score, dtype=float)
        logit = 1.3 * (score - score.mean()) / score.std() - np.asarray(held_back, dtype=float)
        return pl.Series(np.where(logit + self.rng.logistic(size=self.n) > 0, yes, no))


def _near(a, b, tolerance=0.011):
    return (a - b).abs() <= tolerance


def _multiple(x, step):
    return _near(x / step, (x / step).round(), 1e-6)


def _plus(**units):
    return pl.duration(**{k: pl.Series(v) for k, v in units.items()})


def _days(start, end):
    return (col(end) - col(start)).dt.total_days()


def _age(born, on):
    early = col(on).dt.strftime("%m%d") < col(born).dt.strftime("%m%d")
    return col(on).dt.year() - col(born).dt.year() - early.cast(pl.Int32)


def _lookup(name, table):
    return col(name).replace_strict(table, default=None)


def motor_claims(n=4000, seed=0) -> Trade:
    """Own-damage claims of a motor insurer, and whether each was settled without review."""
    d = _Draw(n, seed, 1)
    sex, value = d.pick(["M", "F"], [62, 38]), d.skewed(11000, 0.6, -1)
    excesses = {"Basic": 750, "Plus": 400, "Premier": 150}
    df = pl.DataFrame(
        {
            "claim_ref": d.ids("CLM-"),
            "policy_no": d.ids("P", 9),
            "driver_sex": sex,
            "driver_age": d.ints(18, 84),
            "cover": d.pick(excesses, [5, 3, 2]),
            "policy_start": d.dates("2022-01-01", 700),
            "odometer": d.holes(d.skewed(52000, 0.6, 0).astype(int), 0.07),
            "prior_claims": d.count(0.5),
            "market_value": value,
            "parts_cost": d.skewed(1900, 0.9),
            "labour_hours": d.ints(4, 90) / 2,
            "labour_rate": d.pick([48.0, 56.5, 72.0]),
            "tow_miles": d.holes(d.skewed(12, 0.7, 1), 0.55),
        }
    )
    estimate = col("parts_cost") + col("labour_hours") * col("labour_rate")
    write_off = col("repair_estimate") > 0.7 * col("market_value")
    loss = when("total_loss").then("market_value").otherwise("repair_estimate")
    payable = (loss - col("excess")).clip(lower_bound=0)
    df = (
        df.with_columns(
            loss_date=col("policy_start") + _plus(days=d.ints(0, 364)),
            repair_estimate=estimate.round(2),
            excess=_lookup("cover", excesses) + 250 * (col("driver_age") < 25),
        )
        .with_columns(reported=col("loss_date") + _plus(days=d.count(2)), total_loss=write_off)
        .with_columns(payable=payable.round(2))
    )
    score = -np.log(df["repair_estimate"]) - 0.6 * df["prior_claims"]
    df = df.with_columns(fast_track=d.outcome(score, sex == "F", "Y", "N"))
    checks = {
        "estimate_adds_up": _near(col("repair_estimate"), estimate),
        "write_off_threshold": col("total_loss") == write_off,
        "excess_by_cover_and_age": col("excess")
        == _lookup("cover", excesses) + when(col("driver_age") < 25).then(250).otherwise(0),
        "payable_net_of_excess": _near(col("payable"), payable),
        "loss_within_policy_year": _days("policy_start", "loss_date").is_between(0, 365),
        "reported_after_loss": col("reported") >= col("loss_date"),
    }
    return Trade(df, ["driver_sex"], "fast_track", "Y", checks)


def electricity_bills(n=4000, seed=0) -> Trade:
    """Annual bills of a German electricity supplier, and whether instalments were granted."""
    d = _Draw(n, seed, 2)
    origin, people = d.pick(["DE", "EU", "Drittstaat"], [72, 16, 12]), 1 + d.count(1.2)
    used, old = d.skewed(1100 + 650 * people, 0.3, 0).astype(int), d.ints(200, 70000)
    prices = {"Grundversorgung": 41.2, "Natur": 36.9, "Fix24": 32.45}
    df = pl.DataFrame(
        {
            "Vertragskonto": d.ids("8", 9),
            "Staatsangehörigkeit": origin,
            "Personen": people,
            "Wohnfläche": d.holes(d.skewed(48 + 14 * people, 0.25, 1), 0.15),
            "Bonität": d.uniform(78, 99.9, 1),
            "Tarif": d.pick(prices),
            "Von": d.dates("2023-01-01", 364),
            "Tage": d.ints(335, 385),
            "Zählerstand_alt": old,
            "Zählerstand_neu": old + used,
            "Verbrauch_kWh": used,
            "Abschläge_gezahlt": d.skewed(used * 0.04, 0.15, 0) * 11,
        }
    )
    net = col("Verbrauch_kWh") * col("Arbeitspreis_ct") / 100 + 138 * col("Tage") / 365
    df = (
        df.with_columns(
            Bis=col("Von") + pl.duration(days=col("Tage") - 1),
            Arbeitspreis_ct=_lookup("Tarif", prices),
        )
        .with_columns(Netto=net.round(2))
        .with_columns(Brutto=(col("Netto") * 1.19).round(2))
        .with_columns(Saldo=(col("Brutto") - col("Abschläge_gezahlt")).round(2))
    )
    score = df["Bonität"] - df["Saldo"] / 60
    df = df.with_columns(Ratenplan=d.outcome(score, origin == "Drittstaat", "ja", "nein"))
    checks = {
        "meter_difference": col("Verbrauch_kWh") == col("Zählerstand_neu") - col("Zählerstand_alt"),
        "days_inclusive": col("Tage") == _days("Von", "Bis") + 1,
        "tariff_price": _near(col("Arbeitspreis_ct"), _lookup("Tarif", prices), 1e-6),
        "net_amount": _near(col("Netto"), net),
        "vat": _near(col("Brutto"), col("Netto") * 1.19),
        "balance": _near(col("Saldo"), col("Brutto") - col("Abschläge_gezahlt")),
    }
    return Trade(df, ["Staatsangehörigkeit"], "Ratenplan", "ja", checks)


def air_freight(n=4000, seed=0) -> Trade:
    """Air waybills of a forwarder, and whether each shipment flew as booked."""
    d = _Draw(n, seed, 3)
    size, pieces = d.pick(["CORP", "SME", "SOLE"], [55, 30, 15]), 1 + d.count(2)
    df = pl.DataFrame(
        {
            "AWB_NO": d.ids("999-", 8),
            "ORIG": d.pick(["FRA", "AMS", "LGG", "MXP"]),
            "DEST": d.pick(["JFK", "PVG", "NBO", "GRU", "DXB"]),
            "SHPR_TYPE": size,
            "PCS": pieces,
            "LEN_CM": d.ints(30, 130),
            "WID_CM": d.ints(25, 90),
            "HGT_CM": d.ints(20, 175),
            "GRS_KG": d.skewed(42 * pieces, 0.7, 1),
            "DECL_VAL": d.holes(d.skewed(5200, 1.1), 0.3),
            "LOAD_FCTR": d.uniform(0.45, 0.99, 3),
            "LEAD_HRS": d.skewed(50, 0.7, 1),
            "RCS_TS": d.stamps("2024-01-01", 365, 60),
            "DGR_CLASS": d.holes(d.pick(["3", "8", "9"]), 0.88),
        }
    )
    volume = col("PCS") * col("LEN_CM") * col("WID_CM") * col("HGT_CM") / 1e6
    heavier, kg = pl.max_horizontal("GRS_KG", col("VOL_CBM") * 1000 / 6), col("CHG_KG")
    rate = when(kg < 45).then(6.1).when(kg < 100).then(4.8).when(kg < 300).then(3.9).otherwise(3.2)
    charge = (kg * col("RATE")).clip(lower_bound=150)
    freighter = (col("HGT_CM") > 160) | col("DGR_CLASS").is_in(["3", "8"]).fill_null(False)
    df = (
        df.with_columns(VOL_CBM=volume.round(3), ROUTE=pl.format("{}-{}", "ORIG", "DEST"))
        .with_columns(CHG_KG=(heavier * 2).round(6).ceil() / 2, CAO=freighter)
        .with_columns(RATE=rate)
        .with_columns(FRT_AMT=charge.round(2))
    )
    score = np.log(df["LEAD_HRS"]) - 5 * df["LOAD_FCTR"] - df["CHG_KG"] / 500
    df = df.with_columns(FAB=d.outcome(score, size == "SOLE", 1, 0))
    checks = {
        "volume": _near(col("VOL_CBM"), volume, 0.0011),
        "chargeable_weight": (kg - heavier).is_between(-1e-4, 0.5001) & _multiple(kg, 0.5),
        "weight_break": _near(col("RATE"), rate, 1e-6),
        "minimum_charge": _near(col("FRT_AMT"), charge),
        "cargo_aircraft_only": col("CAO") == freighter,
        "route_text": col("ROUTE") == col("ORIG") + "-" + col("DEST"),
    }
    return Trade(df, ["SHPR_TYPE"], "FAB", 1, checks)


def grape_harvest(n=4000, seed=0) -> Trade:
    """Weighbridge tickets of a French wine cooperative, and whether each earned a premium."""
    d = _Draw(n, seed, 4)
    sex = d.pick(["homme", "femme"], [72, 28])
    colours = {"Syrah": "rouge", "Grenache": "rouge", "Viognier": "blanc", "Clairette": "blanc"}
    tare, net = d.ints(90, 210) * 20, d.ints(30, 260) * 20
    df = pl.DataFrame(
        {
            "n° ticket": d.ids("T"),
            "date apport": d.dates("2023-08-24", 44),
            "sexe exploitant": sex,
            "cépage": d.pick(colours),
            "surface (ha)": d.skewed(net / 6500, 0.25, 3),
            "poids brut": tare + net,
            "tare": tare,
            "poids net": net,
            "sucre (g/L)": d.normal(214, 17, 0),
            "pH": d.normal(3.45, 0.15, 2),
            "acidité": d.holes(d.skewed(4.1, 0.18, 1), 0.1),
            "température": d.normal(21, 4),
            "âge vigne": d.holes(d.ints(4, 70), 0.05),
        }
    )
    degree, crop = col("sucre (g/L)") / 16.83, col("poids net") / col("surface (ha)")
    grade = (
        when((col("degré") >= 12) & (col("rendement") <= 7000))
        .then(lit("AOP"))
        .when((col("degré") >= 11) & (col("rendement") <= 10000))
        .then(lit("IGP"))
        .otherwise(lit("VSIG"))
    )
    df = df.with_columns(
        couleur=_lookup("cépage", colours),
        degré=degree.round(1),
        rendement=crop.round().cast(pl.Int64),
    ).with_columns(classement=grade)
    score = df["degré"] - 4 * df["pH"] - df["température"] / 6
    df = df.with_columns(prime=d.outcome(score, sex == "femme", "oui", "non"))
    checks = {
        "net_weight": col("poids net") == col("poids brut") - col("tare"),
        "scale_step": (col("poids brut") % 20 == 0) & (col("tare") % 20 == 0),
        "potential_alcohol": _near(col("degré"), degree, 0.051),
        "yield_per_hectare": _near(col("rendement"), crop, 1),
        "appellation": col("classement") == grade,
        "colour_of_variety": col("couleur") == _lookup("cépage", colours),
    }
    return Trade(df, ["sexe exploitant"], "prime", "oui", checks)


def school_admissions(n=4000, seed=0) -> Trade:
    """Applications to Spanish primary schools, and whether the first choice was granted."""
    d = _Draw(n, seed, 5)
    origin, members = d.pick(["española", "extranjera"], [78, 22]), 2 + d.part(5, 0.35)
    schools = [f"CEIP-{i:02d}" for i in range(1, 15)]
    df = pl.DataFrame(
        {
            "expediente": d.ids("24/"),
            "nacionalidad": origin,
            "sexo": d.pick(["niño", "niña"]),
            "fecha_nacimiento": d.dates("2013-01-01", 2190),
            "presentada": d.stamps("2024-04-03", 14),
            "centros": [d.rng.choice(schools, k, replace=False).tolist() for k in d.ints(1, 5)],
            "miembros": members,
            "hermanos_centro": d.part(members - 2, 0.3),
            "renta_familiar": d.holes(d.skewed(29000, 0.6), 0.12),
            "distancia_m": d.skewed(1100, 0.8, 0).astype(int),
            "nota_previa": d.holes(d.uniform(4, 10, 1), 0.25),
            "ratio_demanda": d.skewed(1.1, 0.3),
        }
    )
    per_head, metres = col("renta_familiar") / col("miembros"), col("distancia_m")
    near = when(metres <= 800).then(12).when(metres <= 2500).then(8).otherwise(2)
    poor = when(col("renta_per_capita") < 7200).then(3).otherwise(0)
    points = col("ptos_zona") + 15 * col("hermanos_centro").clip(upper_bound=2) + poor
    year = 2019 - col("fecha_nacimiento").dt.year()
    df = df.with_columns(
        curso=year,
        primera_opcion=col("centros").list.first(),
        renta_per_capita=per_head.round(2),
        ptos_zona=near,
    ).with_columns(baremo=points)
    score = df["baremo"] - 14 * df["ratio_demanda"]
    df = df.with_columns(estado=d.outcome(score, origin == "extranjera", "admitido", "espera"))
    checks = {
        "grade_by_birth_year": col("curso") == year,
        "first_choice_heads_list": col("primera_opcion") == col("centros").list.first(),
        "income_per_head": _near(col("renta_per_capita"), per_head),
        "distance_points": col("ptos_zona") == near,
        "total_points": col("baremo") == points,
        "siblings_fit_household": col("hermanos_centro") <= col("miembros") - 2,
    }
    return Trade(df, ["nacionalidad", "sexo"], "estado", "admitido", checks)


def emergency_triage(n=4000, seed=0) -> Trade:
    """Emergency department visits, and whether the patient was given pain relief."""
    d = _Draw(n, seed, 6)
    group = d.pick(["White", "Black", "Asian", "Other"], [60, 18, 14, 8])
    diastolic, alert = d.normal(76, 11, 0).astype(int), d.flag(0.85)
    df = pl.DataFrame(
        {
            "EncounterId": d.ids("E", 9),
            "ArrivalTime": d.stamps("2024-01-01", 365, 60),
            "Ethnicity": group,
            "Age": d.ints(16, 97),
            "HeartRate": d.skewed(84, 0.2, 0).astype(int),
            "RespRate": 10 + d.count(8),
            "Systolic": diastolic + d.ints(22, 75),
            "Diastolic": diastolic,
            "TempC": d.holes(d.normal(37.1, 0.7), 0.04),
            "Lactate": d.holes(d.skewed(1.4, 0.5, 1), 0.6),
            "PainScore": d.part(10, 0.45),
            "GcsEye": np.where(alert, 4, d.ints(1, 4)),
            "GcsVerbal": np.where(alert, 5, d.ints(1, 5)),
            "GcsMotor": np.where(alert, 6, d.ints(3, 6)),
            "WaitMinutes": d.holes(d.skewed(48, 0.8, 0).astype(int), 0.05),
        }
    )
    gcs = col("GcsEye") + col("GcsVerbal") + col("GcsMotor")
    pressure = (col("Systolic") + 2 * col("Diastolic")) / 3
    qsofa = pl.sum_horizontal(col("RespRate") >= 22, col("Systolic") <= 100, col("GcsTotal") < 15)
    df = df.with_columns(
        SeenTime=col("ArrivalTime") + pl.duration(minutes="WaitMinutes"),
        LeftUnseen=col("WaitMinutes").is_null(),
        GcsTotal=gcs,
        MeanArterial=pressure.round().cast(pl.Int64),
    ).with_columns(Qsofa=qsofa.cast(pl.Int8))
    score = df["PainScore"] + df["HeartRate"] / 20 - 4 * df["LeftUnseen"].cast(int)
    df = df.with_columns(Analgesia=d.outcome(score, group == "Black"))
    checks = {
        "coma_scale_total": col("GcsTotal") == gcs,
        "mean_arterial_pressure": _near(col("MeanArterial"), pressure, 0.51),
        "qsofa": col("Qsofa") == qsofa,
        "wait": col("WaitMinutes") == (col("SeenTime") - col("ArrivalTime")).dt.total_minutes(),
        "unseen_has_no_time": col("LeftUnseen") == col("SeenTime").is_null(),
    }
    return Trade(df, ["Ethnicity"], "Analgesia", True, checks)


def mobile_plans(n=4000, seed=0) -> Trade:
    """Monthly bills of a mobile operator, and whether a loyalty offer was made."""
    d = _Draw(n, seed, 7)
    band = d.pick(["18-34", "35-64", "65+"], [36, 46, 18])
    allowances, fees = {"S": 5, "M": 15, "L": 40}, {"S": 12.99, "M": 19.99, "L": 29.99}
    extras, calls = {"roaming": 6.0, "insurance": 8.5, "music": 4.99}, d.count(d.skewed(45, 0.7))
    df = pl.DataFrame(
        {
            "subscriberId": d.ids("sub_", 10),
            "ageBand": band,
            "activatedOn": d.dates("2017-01-01", 2500),
            "billingMonth": d.dates("2024-01-01", 365).dt.month_start(),
            "plan": d.pick(fees, [4, 4, 2]),
            "addOns": pl.Series(
                [[k for k in extras if d.rng.random() < 0.3] for _ in range(n)],
                dtype=pl.List(pl.String),
            ),
            "dataUsedGb": d.skewed(7, 0.8, 3),
            "callsMade": calls,
            "callsDropped": d.part(calls, 0.03),
            "avgSignalDbm": d.normal(-92, 8),
            "avgSpeedMbps": d.skewed(55, 0.6, 1),
            "npsScore": d.holes(d.part(10, 0.7), 0.65),
        }
    )
    over = (col("dataUsedGb") - _lookup("plan", allowances)).clip(lower_bound=0)
    overage = (over.ceil() * 3).clip(upper_bound=30)
    price = pl.element().replace_strict(extras, default=None, return_dtype=pl.Float64)
    add_ons = col("addOns").list.eval(price).list.sum()
    bill = _lookup("plan", fees) + col("addOnFees") + col("overageFee")
    end, start = col("billingMonth").dt, col("activatedOn").dt
    tenure = 12 * (end.year() - start.year()) + end.month() - start.month()
    df = df.with_columns(tenureMonths=tenure, addOnFees=add_ons.round(2), overageFee=overage)
    df = df.with_columns(billTotal=bill.round(2))
    score = df["tenureMonths"] / 25 + df["billTotal"] / 12 + df["callsDropped"] / 2
    df = df.with_columns(loyaltyOffer=d.outcome(score, band == "65+"))
    checks = {
        "overage_per_started_gb": _near(col("overageFee"), overage),
        "add_on_prices": _near(col("addOnFees"), add_ons),
        "bill_total": _near(col("billTotal"), bill),
        "tenure": col("tenureMonths") == tenure,
        "billed_by_month": end.day() == 1,
        "dropped_within_made": col("callsDropped") <= col("callsMade"),
    }
    return Trade(df, ["ageBand"], "loyaltyOffer", True, checks)


def car_leasing(n=4000, seed=0) -> Trade:
    """Lease applications at a Dutch car lessor, and whether each was accepted."""
    d = _Draw(n, seed, 8)
    status = d.pick(["gehuwd", "alleenstaand", "gescheiden"], [50, 34, 16])
    price, fuel = d.skewed(34000, 0.3, -1), d.pick(["benzine", "hybride", "elektrisch"])
    df = pl.DataFrame(
        {
            "contractnr": d.ids("LS"),
            "burgerlijke_staat": status,
            "maandinkomen": d.skewed(3400, 0.35, 0),
            "woonlasten": d.holes(d.skewed(980, 0.3, 0), 0.08),
            "schadevrije_jaren": d.count(6),
            "brandstof": fuel,
            "co2_g_km": np.where(fuel == "elektrisch", 0, d.ints(85, 170)),
            "cataloguswaarde": price,
            "aanbetaling": (price * d.uniform(0, 0.2) // 250) * 250,
            "restwaarde": (price * d.uniform(0.25, 0.5)).round(),
            "rente_pct": d.uniform(4.5, 9.9),
            "looptijd_mnd": d.pick([24, 36, 48, 60], [1, 2, 4, 3]),
            "km_per_jaar": d.ints(2, 8) * 5000,
            "ingangsdatum": d.dates("2023-01-01", 720),
        }
    )
    i = col("rente_pct") / 1200
    discount = (1 + i) ** -col("looptijd_mnd")
    financed = col("cataloguswaarde") - col("aanbetaling")
    annuity = (financed - col("restwaarde") * discount) * i / (1 - discount)
    term = pl.format("{}mo", col("looptijd_mnd").cast(pl.Int64))
    end = col("ingangsdatum").dt.offset_by(term).dt.offset_by("-1d")
    df = df.with_columns(einddatum=end, maandtermijn=annuity.round(2))
    score = np.log(df["maandinkomen"] / df["maandtermijn"]) + df["schadevrije_jaren"] / 12
    df = df.with_columns(besluit=d.outcome(score, status == "gescheiden", "akkoord", "afgewezen"))
    checks = {
        "annuity": _near(col("maandtermijn"), annuity, 0.02),
        "end_of_term": col("einddatum") == end,
        "offered_terms": (col("looptijd_mnd") % 12 == 0) & (col("km_per_jaar") % 5000 == 0),
        "deposit_cap": col("aanbetaling") <= 0.2 * col("cataloguswaarde") + 0.01,
        "electric_emits_nothing": (col("brandstof") == "elektrisch") == (col("co2_g_km") == 0),
    }
    return Trade(df, ["burgerlijke_staat"], "besluit", "akkoord", checks)


def hotel_bookings(n=4000, seed=0) -> Trade:
    """Reservations of an Italian hotel, and whether the guest was upgraded."""
    d = _Draw(n, seed, 9)
    origin = d.pick(["Italia", "UE", "Extra-UE"], [48, 33, 19])
    beds = {"singola": 1, "doppia": 2, "tripla": 3, "familiare": 5}
    room = d.pick(beds, [2, 6, 2, 2])
    capacity = np.array([beds[r] for r in room])
    adults = 1 + d.part(capacity - 1, 0.55)
    df = pl.DataFrame(
        {
            "Cod. Prenotazione": d.ids("PR"),
            "Provenienza": origin,
            "Canale": d.pick(["diretto", "OTA", "agenzia"], [3, 6, 1]),
            "Arrivo": d.dates("2024-01-01", 365),
            "Notti": 1 + d.count(d.skewed(2, 0.6)),
            "Camera": room,
            "Adulti": adults,
            "Bambini": d.part(capacity - adults, 0.6),
            "Tariffa": d.skewed(65 + 28 * capacity, 0.25, 0),
            "Extra": d.skewed(35, 1) * d.flag(0.6),
            "Anticipo gg": d.skewed(24, 1, 0).astype(int),
            "Occupazione %": d.uniform(35, 100, 1),
            "Voto": d.holes(d.uniform(5, 10, 1), 0.5),
        }
    )
    tax = 3.5 * col("Adulti") * col("Notti").clip(upper_bound=5)
    stay, month = col("Tariffa") * col("Notti"), col("Arrivo").dt.month()
    season = when(month.is_in([6, 7, 8, 12])).then(lit("alta")).otherwise(lit("bassa"))
    fee = stay * _lookup("Canale", {"diretto": 0.0, "OTA": 0.18, "agenzia": 0.1})
    df = df.with_columns(
        Partenza=col("Arrivo") + pl.duration(days="Notti"),
        Stagione=season,
        Imposta=tax,
        Commissione=fee.round(2),
        Totale=(stay + tax + col("Extra")).round(2),
    )
    score = np.log(df["Totale"]) - df["Occupazione %"] / 20
    df = df.with_columns(Upgrade=d.outcome(score, origin == "Extra-UE", "sì", "no"))
    checks = {
        "nights": col("Notti") == _days("Arrivo", "Partenza"),
        "room_capacity": col("Adulti") + col("Bambini") <= _lookup("Camera", beds),
        "city_tax": _near(col("Imposta"), tax),
        "season": col("Stagione") == season,
        "commission": _near(col("Commissione"), fee),
        "folio_total": _near(col("Totale"), stay + col("Imposta") + col("Extra")),
    }
    return Trade(df, ["Provenienza"], "Upgrade", "sì", checks)


def parole_hearings(n=4000, seed=0) -> Trade:
    """Hearings of a parole board, and whether release was granted."""
    d = _Draw(n, seed, 10)
    race = d.pick(["White", "Black", "Hispanic"], [48, 33, 19])
    term, arrests = d.pick([24, 36, 48, 60, 84, 120], [5, 5, 4, 3, 2, 1]), d.count(4)
    served = (term * 30.4 * d.uniform(0.36, 0.9, 4)).astype(int)
    df = pl.DataFrame(
        {
            "DOC Number": d.ids("D"),
            "Race": race,
            "Sex": d.pick(["Male", "Female"], [88, 12]),
            "Date of Birth": d.dates("1958-01-01", 13000),
            "Hearing Date": d.dates("2022-01-03", 1000),
            "Offense Type": d.pick(["Property", "Drug", "Violent", "Other"], [3, 3, 3, 1]),
            "Sentence (Months)": term,
            "Days Served": served,
            "Prior Arrests": arrests,
            "Prior Convictions": d.part(arrests, 0.5),
            "Infractions": d.count(1.3),
            "Program Hours": d.skewed(110, 0.8, 1),
            "Reading Level": d.holes(d.uniform(3, 12.9, 1), 0.14),
            "Risk Score": d.part(40, d.uniform(0.15, 0.8)),
        }
    )
    hearing, risk = col("Hearing Date"), col("Risk Score")
    level = when(risk < 15).then(lit("Low")).when(risk < 25).then(lit("Mod")).otherwise(lit("High"))
    credit = (col("Days Served") // 30 * 5 - 20 * col("Infractions")).clip(lower_bound=0)
    df = df.with_columns(hearing.dt.add_business_days(0, roll="forward")).with_columns(
        (hearing - pl.duration(days="Days Served")).alias("Admission Date"),
        _age("Date of Birth", "Hearing Date").alias("Age at Hearing"),
        level.alias("Risk Level"),
        credit.alias("Good Time Days"),
    )
    score = np.log(df["Program Hours"]) - df["Risk Score"] / 6 - df["Infractions"] / 2
    df = df.with_columns(Decision=d.outcome(score, race == "Black", "GRANTED", "DENIED"))
    checks = {
        "board_sits_on_weekdays": hearing.dt.weekday() <= 5,
        "days_served": col("Days Served") == _days("Admission Date", "Hearing Date"),
        "a_third_served": (col("Days Served") / col("Sentence (Months)")).is_between(10, 30.5),
        "age": col("Age at Hearing") == _age("Date of Birth", "Hearing Date"),
        "risk_band": col("Risk Level") == level,
        "good_time": col("Good Time Days") == credit,
        "convictions_within_arrests": col("Prior Convictions") <= col("Prior Arrests"),
    }
    return Trade(df, ["Race", "Sex"], "Decision", "GRANTED", checks)


def food_benefits(n=4000, seed=0) -> Trade:
    """Food assistance cases, and whether each was renewed without an interview."""
    d = _Draw(n, seed, 11)
    language, size = d.pick(["EN", "ES", "OTH"], [70, 21, 9]), 1 + d.part(5, 0.3)
    maxima = {1: 290, 2: 535, 3: 765, 4: 975, 5: 1155, 6: 1385}
    df = pl.DataFrame(
        {
            "recert_waived": np.zeros(n, dtype=int),
            "case_id": d.ids("C", 8),
            "lang_cd": language,
            "disab_ind": d.pick(["N", "Y"], [8, 2]),
            "hh_size": size,
            "hh_ages": [
                [int(d.rng.integers(19, 75)), *d.rng.integers(0, 45, k - 1).tolist()] for k in size
            ],
            "appl_dt": d.dates("2024-01-02", 360),
            "earned_inc": d.skewed(1000, 0.6, 0).astype(int) * d.flag(0.6),
            "unearned_inc": d.skewed(450, 0.6, 0).astype(int) * d.flag(0.5),
            "liquid_assets": d.skewed(160, 1.3),
            "shelter_amt": d.holes(d.skewed(720, 0.45, 0), 0.1),
            "office_dist_mi": d.skewed(6, 0.8, 1),
            "mos_on_rolls": d.count(d.skewed(14, 0.7)),
        }
    )
    minors = col("hh_ages").list.eval(pl.element() < 18).list.sum()
    net = (0.8 * col("earned_inc") + col("unearned_inc") - 198).clip(lower_bound=0)
    award = (_lookup("hh_size", maxima) - (3 * col("net_inc") + 9) // 10).clip(lower_bound=23)
    urgent = (col("earned_inc") + col("unearned_inc") < 150) & (col("liquid_assets") <= 100)
    allowed = when(col("expedite_ind") == "Y").then(7).otherwise(30)
    df = df.with_columns(
        n_minors=minors.cast(pl.Int64),
        net_inc=net.round().cast(pl.Int64),
        expedite_ind=when(urgent).then(lit("Y")).otherwise(lit("N")),
    ).with_columns(allot_amt=award, due_dt=col("appl_dt") + pl.duration(days=allowed))
    score = df["mos_on_rolls"] / 12 - df["earned_inc"] / 600
    df = df.with_columns(recert_waived=d.outcome(score, language != "EN", 1, 0))
    checks = {
        "household_roster": (col("hh_ages").list.len() == col("hh_size"))
        & (col("n_minors") == minors),
        "net_income": _near(col("net_inc"), net, 0.51),
        "allotment": col("allot_amt") == award,
        "expedited": (col("expedite_ind") == "Y") == urgent,
        "deadline": _days("appl_dt", "due_dt") == allowed,
    }
    return Trade(df, ["lang_cd", "disab_ind"], "recert_waived", 1, checks)


def ride_hailing(n=4000, seed=0) -> Trade:
    """Trips of a Brazilian ride-hailing platform, and whether the driver got five stars."""
    d = _Draw(n, seed, 12)
    colour, km = d.pick(["branca", "parda", "preta"], [44, 41, 15]), d.skewed(5.5, 0.75)
    payment = d.pick(["cartão", "pix", "dinheiro"], [5, 3, 2])
    df = pl.DataFrame(
        {
            "id_corrida": d.ids("c-", 10),
            "id_motorista": [f"m-{i:05d}" for i in d.ints(0, n // 2)],
            "cor_raça": colour,
            "início": d.stamps("2024-03-01", 120).dt.replace_time_zone("America/Sao_Paulo"),
            "duração_s": (90 + km * d.skewed(150, 0.3)).astype(int),
            "distância_km": km,
            "origem": pl.DataFrame(
                {"lat": d.normal(-23.56, 0.06, 5), "lon": d.normal(-46.64, 0.07, 5)}
            ).to_struct(),
            "espera_min": d.skewed(4, 0.5, 1),
            "dinâmica": np.where(d.flag(0.7), 1.0, d.ints(11, 25) / 10),
            "pagamento": payment,
            "gorjeta": d.pick([0.0, 2.0, 5.0, 10.0], [14, 3, 2, 1]) * (payment != "dinheiro"),
            "nota_passageiro": d.holes(d.uniform(4.2, 5), 0.09),
            "freadas_bruscas": d.count(0.8),
        }
    )
    hour = col("início").dt.hour()
    night = (hour >= 22) | (hour < 6)
    metered = 3.2 + 1.45 * col("distância_km") + 0.28 * col("duração_s") / 60
    fare = (metered * col("dinâmica")).clip(lower_bound=9.5)
    payout = 0.75 * col("valor") + col("gorjeta")
    df = df.with_columns(
        fim=col("início") + pl.duration(seconds="duração_s"), noturna=night, valor=fare.round(2)
    ).with_columns(repasse=payout.round(2))
    score = -df["espera_min"] / 3 - df["freadas_bruscas"] - df["dinâmica"]
    df = df.with_columns(cinco_estrelas=d.outcome(score, colour == "preta"))
    checks = {
        "duration": _near((col("fim") - col("início")).dt.total_seconds(), col("duração_s"), 1),
        "night_trip": col("noturna") == night,
        "fare": _near(col("valor"), fare),
        "driver_payout": _near(col("repasse"), payout),
        "no_app_tip_with_cash": (col("pagamento") != "dinheiro") | (col("gorjeta") == 0),
    }
    return Trade(df, ["cor_raça"], "cinco_estrelas", True, checks)


def pharmacy_fills(n=4000, seed=0) -> Trade:
    """Prescription fills of a retail pharmacy, and whether the claim was paid first time."""
    d = _Draw(n, seed, 13)
    sex = d.pick(["F", "M"], [58, 42])
    tiers = {"metformin": 1, "sertraline": 1, "apixaban": 3, "pregabalin": 2, "oxycodone": 2}
    drug = d.pick(tiers, [6, 5, 2, 2, 1])
    refills = np.where(drug == "oxycodone", 0, d.ints(0, 5))
    df = pl.DataFrame(
        {
            "rx.number": d.ids("RX", 8),
            "patient.sex": sex,
            "patient.age": d.ints(18, 92),
            "patient.weight": d.holes(d.skewed(78, 0.2, 1), 0.3),
            "patient.adherence": d.uniform(0.35, 1),
            "drug.name": drug,
            "drug.unit_cost": d.skewed(np.where(drug == "apixaban", 8, 0.4), 0.3, 4),
            "rx.written": d.dates("2024-01-01", 300),
            "rx.per_day": d.ints(1, 3),
            "rx.days_supply": np.where(drug == "oxycodone", d.ints(3, 7), d.pick([14, 28, 30, 90])),
            "rx.refills": refills,
            "fill.number": d.ints(0, refills),
            "fill.queue_min": d.skewed(14, 0.6, 1),
        }
    )
    quantity = col("rx.per_day") * col("rx.days_supply")
    cost = col("fill.qty") * col("drug.unit_cost") + 1.75
    tier_copay = _lookup("drug.name", tiers).replace_strict({1: 10.0, 2: 25.0, 3: 60.0})
    copay = pl.min_horizontal(tier_copay, "claim.cost")
    sig = pl.format("Take {} daily for {} days", "rx.per_day", "rx.days_supply")
    df = df.with_columns(
        quantity.alias("fill.qty"),
        sig.alias("rx.sig"),
        (col("rx.written") + _plus(days=d.count(3) + 30 * df["fill.number"].to_numpy())).alias(
            "fill.date"
        ),
    ).with_columns(cost.round(2).alias("claim.cost"))
    score = 3 * df["patient.adherence"] - np.log(df["claim.cost"])
    df = df.with_columns(
        copay.alias("claim.copay"),
        d.outcome(score, sex == "M", "paid", "rejected").alias("claim.status"),
    )
    checks = {
        "quantity": col("fill.qty") == quantity,
        "directions_text": col("rx.sig") == sig,
        "cost_with_fee": _near(col("claim.cost"), cost),
        "copay_lesser_of": _near(col("claim.copay"), copay),
        "fill_authorised": (col("fill.number") <= col("rx.refills"))
        & _days("rx.written", "fill.date").is_between(0, 365),
        "opioid_limits": (col("drug.name") != "oxycodone")
        | ((col("rx.refills") == 0) & (col("rx.days_supply") <= 7)),
    }
    return Trade(df, ["patient.sex"], "claim.status", "paid", checks)


def construction_bids(n=4000, seed=0) -> Trade:
    """Bids in Polish public works tenders, and whether each was shortlisted."""
    d = _Draw(n, seed, 14)
    firm, budget = d.pick(["duża", "średnia", "mikro"], [35, 45, 20]), d.skewed(900000, 0.8, -3)
    works = ["ziemne", "konstrukcja", "instalacje", "wykończenie"]
    items = [
        [{"dział": w, "kwota": round(b / k * d.rng.uniform(0.4, 1.3), 2)} for w in works[:k]]
        for b, k in zip(budget.tolist(), d.ints(2, 4).tolist(), strict=True)
    ]
    df = pl.DataFrame(
        {
            "nr_oferty": d.ids("ZP/"),
            "wielkość_firmy": firm,
            "budżet": budget,
            "kosztorys": items,
            "narzut_proc": d.uniform(4, 18, 1),
            "stawka_vat": d.pick([8, 23], [3, 7]),
            "gwarancja_mies": d.pick([36, 48, 60]),
            "termin_dni": d.ints(60, 540),
            "lata_na_rynku": d.count(d.skewed(10, 0.5)),
            "wskaźnik_płynności": d.holes(d.skewed(1.5, 0.35), 0.1),
            "otwarcie": d.dates("2023-01-02", 700),
        }
    )
    direct = col("kosztorys").list.eval(pl.element().struct.field("kwota")).list.sum()
    net = direct * (1 + col("narzut_proc") / 100)
    gross = col("cena_netto") * (1 + col("stawka_vat") / 100)
    bond, low = (
        (col("budżet") * 0.015 / 100).round(6).floor() * 100,
        col("cena_netto") < 0.7 * col("budżet"),
    )
    df = df.with_columns(
        cena_netto=net.round(2), wadium=bond, ważna_do=col("otwarcie") + pl.duration(days=29)
    ).with_columns(cena_brutto=gross.round(2), rażąco_niska=low)
    score = df["gwarancja_mies"] / 20 - 5 * df["cena_netto"] / budget + df["lata_na_rynku"] / 10
    df = df.with_columns(krótka_lista=d.outcome(score, firm == "mikro", "tak", "nie"))
    checks = {
        "items_plus_markup": _near(col("cena_netto"), net),
        "gross_price": _near(col("cena_brutto"), gross),
        "legal_vat_rate": col("stawka_vat").is_in([8, 23]),
        "bid_bond": _near(col("wadium"), bond),
        "abnormally_low": col("rażąco_niska") == low,
        "binding_period": _days("otwarcie", "ważna_do") == 29,
    }
    return Trade(df, ["wielkość_firmy"], "krótka_lista", "tak", checks)


def flat_rentals(n=4000, seed=0) -> Trade:
    """Applications to a Swedish landlord, and whether a viewing was offered."""
    d = _Draw(n, seed, 15)
    born, rooms = d.pick(["inrikes", "utrikes"], [73, 27]), 1 + d.part(4, 0.35)
    area, storeys = d.skewed(16 + 20 * rooms, 0.12, 1), d.ints(2, 12)
    df = pl.DataFrame(
        {
            "ÄrendeNr": d.ids("", 8),
            "Född": born,
            "Årsinkomst": d.holes(d.skewed(390000, 0.4, -2), 0.06),
            "Anmärkningar": d.count(0.2),
            "Ansökt": d.dates("2024-01-01", 365),
            "Ködagar": d.skewed(1500, 0.7, 0).astype(int),
            "Rum": rooms,
            "Yta": area,
            "Våning": d.ints(0, storeys),
            "AntalVåningar": storeys,
            "Byggår": d.ints(1925, 2022),
            "Hyra": d.skewed(area * 135, 0.2, 0).astype(int),
            "KmTillCentrum": d.skewed(5, 0.7, 1),
        }
    )
    per_m2 = 12 * col("Hyra") / col("Yta")
    enough = (col("Årsinkomst") >= 36 * col("Hyra")).fill_null(False) & (col("Anmärkningar") == 0)
    df = df.with_columns(
        Typ=pl.format("{} rok", "Rum"),
        KöStart=col("Ansökt") - pl.duration(days="Ködagar"),
        Inflytt=(col("Ansökt") + _plus(days=d.ints(60, 120))).dt.month_start(),
        KrPerKvmÅr=per_m2.round().cast(pl.Int64),
        UppfyllerKrav=enough,
    )
    score = np.log(df["Ködagar"]) + df["UppfyllerKrav"].cast(int) + df["KmTillCentrum"] / 10
    df = df.with_columns(Visning=d.outcome(score, born == "utrikes", "Ja", "Nej"))
    checks = {
        "queue_days": col("Ködagar") == _days("KöStart", "Ansökt"),
        "moves_in_on_a_later_first": (col("Inflytt").dt.day() == 1)
        & (col("Inflytt") > col("Ansökt")),
        "rent_per_square_metre": _near(col("KrPerKvmÅr"), per_m2, 1),
        "meets_requirements": col("UppfyllerKrav") == enough,
        "floor_in_building": col("Våning") <= col("AntalVåningar"),
        "type_text": col("Typ") == pl.format("{} rok", "Rum"),
    }
    return Trade(df, ["Född"], "Visning", "Ja", checks)


def basketball_scouting(n=4000, seed=0) -> Trade:
    """Season lines of basketball prospects, and whether each was invited to camp."""
    d = _Draw(n, seed, 16)
    region, games = d.pick(["Domestic", "International"], [77, 23]), d.ints(8, 34)
    minutes, height = (games * d.uniform(6, 36)).astype(int), d.normal(77, 3.3, 0).astype(int)
    shots, free = 1 + d.count(minutes * d.uniform(0.2, 0.45)), d.count(minutes * 0.1)
    threes = d.part(shots, d.uniform(0, 0.55))
    made3 = d.part(threes, 0.34)
    df = pl.DataFrame(
        {
            "PlayerID": d.ids("pl"),
            "Region": region,
            "Scouted": d.dates("2023-11-06", 130),
            "Ht (in)": height,
            "Wing (in)": d.holes(d.normal(height + 3.5, 1.8), 0.2),
            "Vert": d.holes(d.normal(32, 4), 0.25),
            "Sprint": d.normal(3.3, 0.12, 2),
            "G": games,
            "GS": d.part(games, d.uniform(0, 1)),
            "MP": minutes,
            "FG": made3 + d.part(shots - threes, 0.5),
            "FGA": shots,
            "3P": made3,
            "3PA": threes,
            "FT": d.part(free, 0.72),
            "FTA": free,
            "TRB": d.count(minutes * 0.16),
        }
    )
    points, share = 2 * col("FG") + col("3P") + col("FT"), col("3P") / col("3PA")
    listed = pl.format("{}-{}", col("Ht (in)") // 12, col("Ht (in)") % 12)
    df = df.with_columns(
        when(col("3PA") > 0).then(share.round(3)).alias("3P%"), Listed=listed, PTS=points
    ).with_columns(PPG=(col("PTS") / col("G")).round(1))
    score = df["PPG"] / 4 + df["Ht (in)"] / 5 - 4 * df["Sprint"]
    df = df.with_columns(Invite=d.outcome(score, region == "International", 1, 0))
    pairs = [("FG", "FGA"), ("3P", "3PA"), ("FT", "FTA"), ("3P", "FG"), ("3PA", "FGA")]
    checks = {
        "points": col("PTS") == points,
        "makes_within_attempts": pl.all_horizontal(col(a) <= col(b) for a, b in pairs),
        "three_point_share": when(col("3PA") == 0)
        .then(col("3P%").is_null())
        .otherwise(_near(col("3P%"), share, 0.00051)),
        "points_per_game": _near(col("PPG"), col("PTS") / col("G"), 0.051),
        "playing_time": (col("GS") <= col("G")) & (col("MP") <= 40 * col("G")),
        "listed_height": col("Listed") == listed,
    }
    return Trade(df, ["Region"], "Invite", 1, checks)


def call_centre(n=4000, seed=0) -> Trade:
    """Calls to a support line, and whether the matter was resolved on first contact."""
    d = _Draw(n, seed, 17)
    accent, holds = d.pick(["native", "non-native"], [76, 24]), d.count(0.7)
    start = d.ints(8 * 3600, 20 * 3600 - 1)
    df = pl.DataFrame(
        {
            "call-id": d.ids("", 12),
            "caller-speech": accent,
            "call-date": d.dates("2024-02-01", 240),
            "call-time": pl.Series(start * 10**9).cast(pl.Time),
            "queue": d.pick(["billing", "tech", "priority"], [5, 4, 1]),
            "wait-sec": d.skewed(28, 1, 0).astype(int),
            "talk-sec": 5 + d.skewed(260, 0.6, 0).astype(int),
            "hold-count": holds,
            "hold-sec": holds * d.ints(10, 110),
            "wrap-sec": d.skewed(65, 0.7, 0).astype(int).clip(max=180),
            "agent-tenure-yrs": d.skewed(1.8, 0.8, 1),
            "sentiment": d.uniform(-1, 1, 3),
            "line-mos": d.uniform(2.8, 4.5),
            "survey-taken": d.flag(0.3),
        }
    )
    handle = col("talk-sec") + col("hold-sec") + col("wrap-sec")
    in_time = col("wait-sec") <= _lookup("queue", {"billing": 30, "tech": 60, "priority": 15})
    at = col("call-time").dt
    slot = pl.time(at.hour(), at.minute() // 30 * 30).dt.strftime("%H:%M")
    df = df.with_columns(
        pl.duration(seconds=handle).alias("handle-time"),
        in_time.alias("in-sla"),
        when("survey-taken").then(pl.Series(1 + d.part(4, 0.72))).alias("csat"),
        interval=slot,
        weekday=col("call-date").dt.strftime("%a"),
    )
    score = df["sentiment"] + np.log1p(df["agent-tenure-yrs"]) - holds / 2
    df = df.with_columns(fcr=d.outcome(score, accent == "non-native", "resolved", "open"))
    checks = {
        "handle_time": _near(col("handle-time").dt.total_seconds(), handle, 1),
        "service_level": col("in-sla") == in_time,
        "hold_time_needs_a_hold": (col("hold-count") == 0) == (col("hold-sec") == 0),
        "half_hour_interval": col("interval") == slot,
        "weekday_text": col("weekday") == col("call-date").dt.strftime("%a"),
        "score_needs_survey": col("survey-taken") == col("csat").is_not_null(),
    }
    return Trade(df, ["caller-speech"], "fcr", "resolved", checks)


def customs_entries(n=4000, seed=0) -> Trade:
    """Import declarations, and whether the goods were released without inspection."""
    d = _Draw(n, seed, 18)
    importer, net = d.pick(["resident", "foreign"], [8, 2]), d.skewed(120, 1.2, 1) + 0.5
    duties = {"610910": 12.0, "640399": 8.0, "847130": 0.0, "870899": 3.5, "950300": 4.7}
    df = pl.DataFrame(
        {
            "MRN": d.ids("24XX", 12),
            "Lodged_UTC": d.stamps("2024-01-01", 365).dt.replace_time_zone("UTC"),
            "Importer_Status": importer,
            "HS_Code": d.pick(duties),
            "Origin": d.pick(["CN", "US", "VN", "KR", "JP"], [5, 2, 1, 1, 1]),
            "Proof_Of_Origin": d.flag(0.5),
            "Net_Mass": net.round(1),
            "Gross_Mass": (net * d.uniform(1.01, 1.25)).round(1),
            "Invoice_Amt": d.skewed(2200, 1.6),
            "Currency": d.pick(["USD", "EUR"], [7, 3]),
            "Freight_EUR": d.skewed(40, 1.1),
            "Prior_Entries": d.count(d.skewed(20, 1)),
            "Risk_Index": d.uniform(0, 100, 1),
            "Dwell_Hours": d.holes(d.skewed(18, 0.8, 1), 0.08),
        }
    )
    value = col("Invoice_Amt") / col("FX_Rate") + col("Freight_EUR")
    preferred = col("Proof_Of_Origin") & col("Origin").is_in(["VN", "KR", "JP"])
    rate = when(preferred).then(0.0).otherwise(_lookup("HS_Code", duties))
    duty = (
        when(col("Customs_Value") > 150)
        .then(col("Customs_Value") * col("Duty_Pct") / 100)
        .otherwise(0)
    )
    vat = 0.21 * (col("Customs_Value") + col("Duty"))
    monthly = {m: round(1.05 + 0.0061 * (m * 5 % 12), 4) for m in range(1, 13)}
    fx = (
        when(col("Currency") == "EUR")
        .then(1.0)
        .otherwise(col("Lodged_UTC").dt.month().replace_strict(monthly))
    )
    df = (
        df.with_columns(FX_Rate=fx, Duty_Pct=rate)
        .with_columns(Customs_Value=value.round(2))
        .with_columns(Duty=duty.round(2))
        .with_columns(Import_VAT=vat.round(2))
    )
    score = np.log1p(df["Prior_Entries"]) - df["Risk_Index"] / 22
    df = df.with_columns(Lane=d.outcome(score, importer == "foreign", "green", "red"))
    checks = {
        "monthly_exchange_rate": _near(col("FX_Rate"), fx, 1e-6),
        "customs_value": _near(col("Customs_Value"), value),
        "tariff_or_preference": _near(col("Duty_Pct"), rate, 1e-6),
        "duty_above_threshold": _near(col("Duty"), duty),
        "vat_on_value_and_duty": _near(col("Import_VAT"), vat),
        "net_within_gross": col("Net_Mass") <= col("Gross_Mass") + 1e-6,
    }
    return Trade(df, ["Importer_Status"], "Lane", "green", checks)


def pension_quotes(n=4000, seed=0) -> Trade:
    """Retirement quotes of a final-salary scheme, and whether the employer gave consent."""
    d = _Draw(n, seed, 19)
    gender, status = d.pick(["Male", "Female"], [61, 39]), d.pick(["Married", "Single"], [65, 35])
    df = pl.DataFrame(
        {
            "member no": d.ids("M"),
            "gender": gender,
            "marital status": status,
            "retirement date": d.dates("2023-01-01", 900).dt.month_end(),
            "final salary": d.skewed(38000, 0.4, 0),
            "avc fund": d.holes(d.skewed(14000, 1), 0.6),
            "sick days": d.count(d.skewed(5, 0.9)),
            "funding level": d.normal(98, 7),
        }
    ).with_columns(
        born=col("retirement date") - _plus(days=d.ints(20100, 24400)),
        joined=col("retirement date") - _plus(days=d.ints(900, 13400)),
    )
    service, age = _days("joined", "retirement date") / 365.25, _age("born", "retirement date")
    accrual = when(col("joined") < date(2003, 4, 6)).then(60).otherwise(80)
    factor = 1 - 0.04 * (65 - age).clip(lower_bound=0)
    pension = col("final salary") * col("service") / col("accrual") * col("early factor")
    spouse = when(col("marital status") == "Married").then(col("pension") / 2).otherwise(0)
    df = (
        df.with_columns(
            factor.round(2).alias("early factor"), service=service.round(2), accrual=accrual
        )
        .with_columns(pension=pension.round(2))
        .with_columns(
            spouse.round(2).alias("spouse pension"),
            (col("pension") * pl.Series(d.uniform(0, 6).clip(max=4.25))).round(2).alias("lump sum"),
        )
    )
    score = df["funding level"] / 7 + 8 * df["early factor"] + df["service"] / 15
    df = df.with_columns(consent=d.outcome(score, gender == "Female", "given", "withheld"))
    checks = {
        "retires_at_month_end": col("retirement date") == col("retirement date").dt.month_end(),
        "years_of_service": _near(col("service"), service),
        "accrual_by_joining_date": col("accrual") == accrual,
        "early_reduction": _near(col("early factor"), factor, 1e-6),
        "pension_formula": _near(col("pension"), pension),
        "spouse_half": _near(col("spouse pension"), spouse),
        "lump_sum_cap": col("lump sum") <= 4.25 * col("pension") + 0.011,
    }
    return Trade(df, ["gender"], "consent", "given", checks)


def trial_visits(n=4000, seed=0) -> Trade:
    """Week-12 records of a clinical trial, and whether the subject entered the extension."""
    d = _Draw(n, seed, 20)
    sex, arm = d.pick(["M", "F"], [64, 36]), d.pick(["PBO", "LOW", "HIGH"])
    height, base = d.normal(np.where(sex == "M", 176, 163), 7), d.uniform(7, 11, 1)
    df = pl.DataFrame(
        {
            "USUBJID": d.ids("ZX01-"),
            "SITEID": d.pick([str(s) for s in range(101, 113)]),
            "ARMCD": arm,
            "SEX": sex,
            "AGE": d.ints(18, 75),
            "HEIGHT": height,
            "WEIGHT": d.skewed(28 * (height / 100) ** 2, 0.15, 1),
            "CREAT": d.skewed(0.9, 0.22),
            "ALT": d.holes(d.skewed(26, 0.5, 0), 0.05),
            "SYSBP": d.normal(132, 14, 0),
            "PULSE": d.normal(73, 9, 0),
            "TRTSDT": d.dates("2022-03-01", 500),
            "ADY": d.ints(78, 92),
            "BASE": base,
            "AVAL": d.holes(d.normal(base - 0.7 * (arm != "PBO"), 0.6), 0.06),
        }
    )
    bmi, change = col("WEIGHT") / (col("HEIGHT") / 100) ** 2, col("AVAL") - col("BASE")
    female = when(col("SEX") == "F").then(0.85).otherwise(1)
    clearance = (140 - col("AGE")) * col("WEIGHT") * female / (72 * col("CREAT"))
    per_kg = _lookup("ARMCD", {"PBO": 0.0, "LOW": 1.5, "HIGH": 3.0})
    dose = ((col("WEIGHT") * per_kg / 25).round() * 25).clip(upper_bound=300)
    df = df.with_columns(
        ADT=col("TRTSDT") + pl.duration(days=col("ADY") - 1),
        BMI=bmi.round(1),
        CRCL=clearance.round(1),
        DOSE=dose,
        CHG=change.round(1),
    )
    score = df["CRCL"] / 50 - df["CHG"].fill_null(1) - df["SYSBP"] / 30
    df = df.with_columns(EXTFL=d.outcome(score, sex == "F", "Y", "N"))
    checks = {
        "body_mass_index": _near(col("BMI"), bmi, 0.051),
        "creatinine_clearance": _near(col("CRCL"), clearance, 0.051),
        "dose_by_weight": _near(col("DOSE"), dose),
        "change_from_baseline": _near(col("CHG"), change)
        & (col("CHG").is_null() == col("AVAL").is_null()),
        "study_day_in_window": (col("ADY") == _days("TRTSDT", "ADT") + 1)
        & col("ADY").is_between(78, 92),
    }
    return Trade(df, ["SEX"], "EXTFL", "Y", checks)


TRADES = (
    motor_claims,
    electricity_bills,
    air_freight,
    grape_harvest,
    school_admissions,
    emergency_triage,
    mobile_plans,
    car_leasing,
    hotel_bookings,
    parole_hearings,
    food_benefits,
    ride_hailing,
    pharmacy_fills,
    construction_bids,
    flat_rentals,
    basketball_scouting,
    call_centre,
    customs_entries,
    pension_quotes,
    trial_visits,
)
