"""One set of options means the same through every entry point."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._cli import main
from fairframe._tune.study import Study

pytestmark = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")


def applicants(n=900, seed=0, spellings=("F", "M")):
    random = np.random.default_rng(seed)
    which, skill = random.integers(len(spellings), size=n), random.normal(size=n)
    is_hired = skill + which % 2 + random.normal(size=n) > 0.8
    return pl.DataFrame(
        {
            "sex": np.array(spellings)[which],
            "age": random.integers(18, 70, n),
            "zip": 10_000 + 137 * random.integers(300, size=n),
            "shift": random.integers(4, size=n) * 10,
            "skill": skill.round(2),
            "hired": np.where(is_hired, "hired", "not hired"),
        }
    )


def in_sql(query, **tables):
    connection = duckdb.connect()
    ff.register(connection)
    for name, table in tables.items():
        connection.register(name, table.to_arrow())
    return connection.sql(query).pl()


def as_flags(options):
    for name, value in options.items():
        if name == "bins":
            value = f"age={value['age'][0]}"
        yield from (
            f"--{name.replace('_', '-')}",
            ",".join(value) if type(value) is list else value,
        )


option_sets = st.fixed_dictionaries(
    {"sensitive": st.sampled_from([["sex"], ["sex", "age"]]), "seed": st.integers(0, 9)},
    optional={
        "categorical": st.just(["shift"]),
        "ignore": st.just(["skill"]),
        "keep": st.just(["zip"]),
        "distance": st.just("hvdm"),
        "min_share": st.just(0.3),
    },
).map(lambda drawn: drawn | ({"bins": {"age": [40]}} if "age" in drawn["sensitive"] else {}))


@settings(max_examples=settings().max_examples // 5)
@given(
    option_sets, st.sampled_from(["max", "overall", 2 / 3]), st.sampled_from(["dbscan", "smote"])
)
@pytest.mark.slow
def test_every_entry_point_gives_the_same_plan_and_rows(tmp_path, options, target, method):
    table = applicants(600, options["seed"], ("F", "M", "f ", "m"))
    options = options | {"favorable": "hired"}
    making = options | {"target": target, "method": method}
    rows = ff.rebalance(table, label="hired", **making)
    shared = {name: making[name] for name in making.keys() - {"seed", "method", *ROLES}}
    plan = ff.plan(table, label="hired", **shared)
    assert rows["is_synthetic"].sum() == sum(plan["add_favorable"] + plan["add_unfavorable"])

    X, y = ff.Rebalancer(**making).fit_resample(table.drop("hired"), table["hired"])
    assert_frame_equal(X.with_columns(y), rows.drop("is_synthetic"))

    table.write_parquet(source := tmp_path / "in.parquet")
    words = ["rebalance", source, "-o", tmp_path / "out.parquet", "--label", "hired"]
    assert not CliRunner().invoke(main, list(map(str, [*words, *as_flags(making)]))).exit_code
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), rows)

    arguments = f"{options['sensitive']}, 'hired', 'hired', target := '{target}'"
    banded = table.with_columns(pl.col("age") >= 40)
    query = f"FROM fair_plan('t', {arguments}, min_share := {options.get('min_share', 0.01)})"
    assert_frame_equal(
        in_sql(query, t=banded).drop("age", strict=False), plan.drop("age", strict=False)
    )

    tuning = ff.tune(table, label="hired", method=method, **options)
    tuning.save(saved := tmp_path / "targets.parquet")
    replayed = ff.rebalance(table, label="hired", **making | {"target": saved})
    assert_frame_equal(tuning.data, replayed)

    trained_on = []
    with pytest.MonkeyPatch.context() as patch:
        fit = Study.fit
        patch.setattr(Study, "fit", lambda self, rows: trained_on.append(rows) or fit(self, rows))
        methods = {"it": {"method": method, "target": target}}
        ff.compare(table, label="hired", methods=methods, repeats=1, **options)
    splitting = {name: options[name] for name in options.keys() - {"min_share", *ROLES}}
    train, _ = ff.split(table, label="hired", **splitting)
    expected = ff.rebalance(train, label="hired", **making)
    assert_frame_equal(trained_on[0].drop("hired"), expected.drop("hired"))


ROLES = ("ignore", "keep", "distance")


def test_tune_invents_no_code_that_rebalance_would_not():
    table = applicants()
    new = ff.tune(table, "sex", "hired", favorable="hired").data.filter("is_synthetic")
    assert new.height
    assert set(new["zip"]) <= set(table["zip"])


@pytest.mark.slow
def test_pandas_categories_of_numbers_are_groups_everywhere():
    table = applicants(2_500).drop("sex").to_pandas()
    table["site"] = pd.Categorical(100 + 7 * (table.index % 25))
    options = {"sensitive": "site", "label": "hired", "favorable": "hired"}
    assert ff.plan(table, **options).height == 25
    assert ff.tune(table, **options).audit.groups.height == 25
    assert ff.compare(table, methods=["dbscan"], repeats=1, **options).groups.height == 25


def test_compare_gives_min_share_to_reweigh():
    table = applicants(1_500, spellings=("F", "M", "F", "F", "F", "F"))
    options = {"favorable": "hired", "methods": {"it": {"method": "reweigh", "target": "max"}}}
    rates = [
        ff.compare(table, "sex", "hired", repeats=1, min_share=share, **options).summary
        for share in (0.01, 0.5)
    ]
    # The better-off group is the reference only while its sixth of the table is enough.
    assert rates[0]["selection_rate"][0] > rates[1]["selection_rate"][0] + 0.1


def test_a_ratio_of_two_thirds_adds_the_same_rows_in_python_and_sql():
    table = pl.DataFrame({"g": "a", "y": [1] * 2 + [0] * 30})
    from_sql = in_sql("FROM fair_plan('t', ['g'], 'y', 1, target := 2 / 3)", t=table)
    assert from_sql["add_favorable"][0] == 18
    assert ff.plan(table, "g", "y", target=2 / 3)["add_favorable"][0] == 18


def test_the_spellings_of_an_enum_merge_in_sql():
    sex = "(['F', 'f ', 'M', 'm'])[i % 4 + 1]::ENUM('F', 'f ', 'M', 'm')"
    rows = f"WITH t AS (SELECT {sex} AS sex, i % 3 = 0 AS y FROM range(40) AS r(i))"
    assert in_sql(f"{rows} FROM fair_audit('t', ['sex'], 'y', true)")["n"].to_list() == [20, 20]


def test_a_model_sees_the_spellings_of_one_group_as_one_category():
    table = applicants(spellings=("a", "b", "a.", "b"))
    study = Study.of(data=table, sensitive="sex", label="hired", favorable="hired")
    fitted = study.fit(table)
    one, other = (fitted.score(table.with_columns(sex=pl.lit(sex))) for sex in ("a", "a."))
    assert one.tolist() == other.tolist()


@pytest.mark.parametrize("name", ["agency", "AGENT", "managerCode", "yearbook"])
def test_codes_are_groups_whatever_their_name_holds(name):
    table = pl.DataFrame({name: [*range(30)] * 2, "y": [0] * 30 + [1] * 30})
    assert ff.plan(table, name, "y").height == 30
    with pytest.raises(ff.FairframeError, match="is continuous"):
        ff.plan(table.rename({name: "customerAge"}), "customerAge", "y")


def test_a_record_without_a_limit_on_growth_is_valid_json(tmp_path):
    path = tmp_path / "record.json"
    ff.rebalance(applicants(), "sex", "hired", favorable="hired", max_growth=np.inf, record=path)
    record = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert float(record["options"]["max_growth"]) == np.inf


def test_no_added_column_is_a_feature():
    options = {"sensitive": "sex", "label": "hired", "favorable": "hired"}
    found = ff.audit(
        ff.rebalance(applicants(), method="massage", provenance=True, **options), **options
    )
    assert set(found.proxies()["column"]) == {"age", "zip", "shift", "skill"}
    assert not found.subgroups()["subgroup"].str.contains("is_relabeled").any()
