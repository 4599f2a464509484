"""Public tables for tests and benchmarks. Only Adult ships; the rest are read from `FOLDER`."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

import fairframe as ff

FOLDER = Path(os.environ.get("FAIRFRAME_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Case:
    data: pl.DataFrame
    sensitive: list
    label: str
    favorable: object
    bins: dict = field(default_factory=dict)

    @property
    def options(self):
        names = ("sensitive", "label", "favorable", "bins")
        return {name: getattr(self, name) for name in names}


def _csv(name, **options):
    return pl.read_csv(FOLDER / name, infer_schema_length=None, **options)


def adult():
    return Case(ff.datasets.adult(), ["race", "sex"], "income", ">50K")


def german():
    """German credit (Hofmann 1994), with the ninth column turned into `sex`."""
    names = [f"a{number}" for number in range(1, 22)]
    data = _csv("german.data", separator=" ", has_header=False, new_columns=names)
    sex = pl.when(pl.col("a9").is_in(["A92", "A95"])).then(pl.lit("female"))
    data = data.with_columns(a9=sex.otherwise(pl.lit("male")))
    data = data.rename({"a9": "sex", "a13": "age", "a21": "credit"})
    return Case(data, ["sex", "age"], "credit", 1, {"age": [25]})


def compas():
    """COMPAS (ProPublica 2016)."""
    return Case(_csv("compas.csv", try_parse_dates=True), ["race", "sex"], "two_year_recid", 0)


def acs():
    """ACS income (US Census Bureau; Ding et al. 2021)."""
    return Case(pl.read_parquet(FOLDER / "acs_income.parquet"), ["RAC1P", "SEX"], "PINCP", 1)


def diabetes():
    """Diabetes readmissions (Strack et al. 2014)."""
    return Case(_csv("diabetes.csv.gz", null_values="?"), ["race", "gender"], "readmitted", "NO")


def bank():
    """Bank marketing (Moro et al.)."""
    data = _csv("bank.csv.gz", separator=";")
    return Case(data, ["age", "marital"], "y", "yes", {"age": [25, 60]})


def titanic():
    """Titanic passengers (Cason and Harrell)."""
    return Case(_csv("titanic.csv"), ["sex", "pclass"], "survived", 1)


WHOLE = (adult, german, compas, acs, diabetes, bank, titanic)


def published_adult():
    """Adult as Deiana (2024) prepares it. So are German and COMPAS below."""
    case = adult()
    data = case.data.filter(pl.col("race").is_in(["White", "Black"]))
    return replace(case, data=data.drop("fnlwgt", "education_num").drop_nulls())


def published_german():
    case = german()
    age = pl.when(pl.col("age") >= 25).then(pl.lit("adult")).otherwise(pl.lit("young"))
    return replace(case, data=case.data.with_columns(age=age), bins={})


def published_compas():
    case = compas()
    data = case.data.filter(pl.col("race").is_in(["Caucasian", "African-American"])).select(
        *("sex", "age_cat", "race", "juv_fel_count", "juv_misd_count", "juv_other_count"),
        *("priors_count", "c_charge_degree", "c_charge_desc", "two_year_recid"),
    )
    return replace(case, data=data.drop_nulls())


def two_race_acs():
    """The 289,107 ACS rows that the benchmarks use."""
    case = acs()
    return replace(case, data=case.data.filter(pl.col("RAC1P") <= 1))
