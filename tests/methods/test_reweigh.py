import polars as pl
import pytest
from hypothesis import given, settings
from polars.testing import assert_frame_equal
from sklearn.utils.class_weight import compute_sample_weight

import fairframe as ff
from fairframe._rebalance.reweigh import reweigh
from tests import strategies

ADULT = ff.datasets.adult().head(6_000)
OPTIONS = {"sensitive": ["race", "sex"], "label": "income", "favorable": ">50K"}
GOOD = pl.col("income") == ">50K"


@pytest.mark.parametrize("sensitive", [["sex"], ["race", "sex"]])
def test_weights_agree_with_aif360(sensitive):
    from aif360.sklearn.preprocessing import Reweighing

    frame = ADULT.to_pandas().set_index(sensitive)
    _, expected = Reweighing(sensitive).fit_transform(frame, frame["income"])
    found = reweigh(ADULT, **OPTIONS | {"sensitive": sensitive})["weight"]
    assert found.to_numpy() == pytest.approx(expected, rel=1e-12)


def test_class_weights_agree_with_scikit_learn():
    expected = compute_sample_weight("balanced", ADULT["income"])
    assert reweigh(ADULT, **OPTIONS, target="class")["weight"].to_numpy() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The favorable share moves")
@pytest.mark.parametrize("target", ["max", "overall", "equal_size", 0.2])
def test_target_weights_give_the_plan_s_ratios(target):
    options = OPTIONS | {"sensitive": "sex", "target": target}
    weighted, weight = reweigh(ADULT, **options), pl.col("weight")
    sums = weighted.group_by("sex").agg(p=weight.filter(GOOD).sum(), u=weight.filter(~GOOD).sum())
    sums, plan = sums.sort("sex"), ff.plan(ADULT, **options)
    assert (sums["p"] / sums["u"]).to_list() == pytest.approx(plan["target_ratio"].to_list())
    assert abs(sums["p"] - plan["n_favorable"] - plan["add_favorable"]).max() < 1
    assert abs(sums["u"] - plan["n_unfavorable"] - plan["add_unfavorable"]).max() < 1


@settings(max_examples=15)
@given(strategies.tables())
def test_any_table_comes_back_whole_with_the_published_weights(table):
    result = reweigh(table, "group", "label", unknown=[])
    assert_frame_equal(result.drop("weight"), table, check_exact=True)
    n = pl.col("label").count()
    formula = n.over("group") * n.over("label") / (n * n.over("group", "label"))
    expected = table.select(pl.when(pl.col("label").is_null()).then(1).otherwise(formula))
    assert result["weight"].to_list() == pytest.approx(expected.to_series().to_list())


def test_every_container_gives_the_same_weights(container):
    result = reweigh(container(ADULT), **OPTIONS)
    assert_frame_equal(result.lazy().collect(), reweigh(ADULT, **OPTIONS))


def test_a_lazy_frame_waits_and_then_answers_queries():
    reads = []
    lazy = reweigh(pl.defer(lambda: reads.append(1) or ADULT, schema=ADULT.schema), **OPTIONS)
    eager = reweigh(ADULT, **OPTIONS)
    assert lazy.collect_schema() == eager.schema
    assert not reads
    for query in (
        lambda rows: rows.select("age"),
        lambda rows: rows.select(pl.len()),
        lambda rows: rows.filter(pl.col("weight") > 1).select("sex", "weight").head(5),
        lambda rows: rows.slice(100, 5),
        lambda rows: rows.tail(3),
    ):
        assert_frame_equal(query(lazy).collect(), query(eager))


def test_bad_input_names_its_cause():
    with pytest.raises(ff.FairframeError, match="already has a column named 'weight'"):
        reweigh(ADULT.rename({"fnlwgt": "weight"}), **OPTIONS)
    with pytest.raises(ff.FairframeError, match="Closest match: 'independence'"):
        reweigh(ADULT, **OPTIONS, target="independent")
