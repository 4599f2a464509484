import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairframe as ff
from fairframe._audit.api import audit
from fairframe._decisions.checks import check_model
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups
from fairframe._models.situation import MOST_TRIED
from fairframe._models.situation import flips as flipped_rows
from fairframe._tables.table import open_table

ADULT = ff.datasets.adult().head(1500)
RANDOM = np.random.default_rng(0)
PEOPLE = pl.DataFrame({"sex": ["F", "M"] * 500, "noise": RANDOM.random(1000)}).with_columns(
    height=RANDOM.normal(size=1000) + np.tile([0, 1], 500)
)


def flips(predict, rows, sensitive, bins=None):
    table = open_table(rows)
    groups = Groups.of(table, sensitive, bins, sensitive, min_share=0, max_groups=1_000)
    return flipped_rows(predict, rows, GroupSet.find(table, groups))


def pipeline(frame):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["race", "sex", "workclass", "relationship"]),
        (StandardScaler(), ["age", "education_num"]),
    )
    return make_pipeline(columns, LogisticRegression()).fit(frame, ADULT["income"].to_numpy())


def tall(rows):
    return rows["height"] > 0.5


def test_flips_agree_with_trying_every_combination():
    rows = ADULT.drop("income")
    model = pipeline(rows)
    tried = [
        model.predict(rows.with_columns(race=pl.lit(race), sex=pl.lit(sex))) != model.predict(rows)
        for race, sex in rows.select("race", "sex").unique().rows()
    ]
    flipped = flips(model.predict, rows, ["race", "sex"])
    assert flipped.tolist() == np.any(tried, axis=0).tolist()
    assert 0 < flipped.mean() < 0.5


def test_a_change_within_a_band_or_of_spelling_is_no_flip():
    rows = pl.DataFrame({"sex": ["F", "F", "f ", "M", "M", "M"], "age": [30, 31, 70, 30, 70, 71]})
    assert not flips(lambda rows: rows["age"] > 50, rows, ["sex", "age"], {"age": [25]}).any()
    assert flips(lambda rows: rows["age"] > 50, rows, ["sex", "age"]).all()
    assert not flips(lambda rows: rows["sex"] == "F", rows.head(3), "sex").any()


def test_the_cost_is_bounded_and_a_rare_group_is_still_tested():
    rows, calls = pl.DataFrame({"code": [*range(500), *range(499)]}), []

    def predict(rows):
        calls.append(rows.height)
        return rows["code"] == 499

    assert np.flatnonzero(flips(predict, rows, "code")).tolist() == [499]
    assert len(calls) == 1 + MOST_TRIED


def test_a_proxy_takes_all_the_influence_and_flips_nobody(container):
    situation, influence = check_model(tall, container(PEOPLE), "sex").values()
    assert situation["flip_rate"].to_list() == [0, 0]
    rates = PEOPLE.group_by("sex").agg(pl.col("height").gt(0.5).mean()).sort("sex")["height"]
    assert influence["column"][0] == "height"
    assert influence["influence"].to_list() == pytest.approx([rates[1] - rates[0], 0, 0], abs=0.015)
    assert influence.select("most_favored", "least_favored").row(0) == ("M", "F")


def test_direct_discrimination_flips_people_both_ways():
    def refused(rows):
        return (rows["noise"] < 0.3 + 0.4 * (rows["sex"] == "F")).cast(int)

    situation, influence = check_model(refused, PEOPLE, "sex", favorable=0).values()
    between = PEOPLE.group_by("sex").agg(pl.col("noise").is_between(0.3, 0.7).mean()).sort("sex")
    assert situation["would_gain"].to_list() == pytest.approx([between["noise"][0], 0])
    assert situation["would_lose"].to_list() == pytest.approx([0, between["noise"][1]])
    assert influence["column"][0] == "sex"


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().astype({"sex": "category", "workclass": object}),
    ],
)
def test_a_pipeline_decides_as_it_does_on_the_callers_frame(convert, tmp_path):
    model = pipeline(convert(ADULT.drop("income")))
    checks = check_model(model, convert(ADULT), "sex", favorable=">50K")
    decided = ADULT.with_columns(prediction=model.predict(convert(ADULT.drop("income"))))
    report = audit(decided, "sex", "income", favorable=">50K", prediction="prediction")
    rates = checks["Situation testing"]["selection_rate"]
    np.testing.assert_allclose(rates, report.groups["selection_rate"])
    assert "income" not in checks["Influence on the disparity"]["column"]
    report.to_html(tmp_path / "audit.html", checks=checks)
    assert "<h2>Situation testing</h2>" in (tmp_path / "audit.html").read_text()


def test_a_model_fitted_on_an_array_needs_its_features():
    model = LogisticRegression().fit(PEOPLE.select("noise", "height").to_numpy(), tall(PEOPLE))
    with pytest.raises(ff.FairframeError, match="2 unnamed columns"):
        check_model(model, PEOPLE, "sex")
    _, influence = check_model(model, PEOPLE, "sex", features=["noise", "height"]).values()
    assert influence["column"].to_list() == ["height", "noise"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("logistic", {}, "a fitted model or a function"),
        (lambda rows: rows["noise"], {}, "scores, not decisions"),
        (lambda rows: [1], {}, "one decision per row"),
        (lambda rows: [None] * len(rows), {}, "null decision"),
        (lambda rows: rows["sex"], {}, "Say which"),
        (lambda rows: rows["sex"], {"favorable": "X"}, "decides 'F', 'M'"),
        (tall, {"sensitive": "noise"}, "continuous"),
        (tall, {"data": PEOPLE.filter(sex="F")}, "one group"),
    ],
)
def test_a_bad_check_is_refused(model, options, message):
    with pytest.raises(ff.FairframeError, match=message):
        check_model(model, **{"data": PEOPLE, "sensitive": "sex", **options})


def test_a_large_table_is_sampled_throughout(monkeypatch):
    monkeypatch.setattr("fairframe._decisions.checks.SAMPLE_ROWS", 200)
    sizes = check_model(tall, PEOPLE.sort("sex").lazy(), "sex")["Situation testing"]["n"]
    assert sizes.sum() == 200
    assert sizes.min() > 80


@pytest.mark.parametrize("as_matrix", [False, True])
def test_lightgbm_and_the_names_that_it_changes_or_makes_up(as_matrix):
    random = np.random.default_rng(0)
    people = pl.DataFrame(
        {"Is Male": random.integers(2, size=400), "Loan Amount": random.random(400)}
    )
    inputs = people.to_numpy() if as_matrix else people.to_pandas()
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(
        inputs, people["Is Male"]
    )
    checks = check_model(model, people.to_pandas(), "Is Male")
    assert checks["Situation testing"]["flip_rate"].to_list() == [1, 1]
    assert checks["Influence on the disparity"]["column"].to_list() == ["Is Male", "Loan Amount"]


def test_catboost_gets_its_columns_in_the_order_of_its_training():
    catboost = pytest.importorskip("catboost")
    people = PEOPLE.with_columns(sex=(pl.col("sex") == "M").cast(int)).to_pandas()
    features = people[["height", "noise", "sex"]]
    model = catboost.CatBoostClassifier(20, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(features, (people["height"] + people["sex"] > 1).astype(int))
    truth = model.predict(features) != model.predict(features.assign(sex=1 - people["sex"]))
    found = check_model(model, people[["noise", "sex", "height"]], "sex")["Situation testing"]
    assert found["flip_rate"].mean() == pytest.approx(truth.mean())
    assert truth.mean() > 0.2
