"""Proxies, subgroups and consistency: the questions that go back to the rows."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

import fairframe as ff
from fairframe._audit import features as people_module
from fairframe._audit.api import audit
from fairframe._audit.features import CodedColumn
from fairframe._audit.subgroups import _Words, conditions_on
from fairframe._errors import FairframeError


def applicants(n, seed=0, chance=lambda table: 0.5):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "id": np.arange(n),
            "sex": random.choice(["F", "M"], n),
            "region": random.choice(list("NSEW"), n),
            "owner": random.random(n) < 0.5,
            "age": random.integers(18, 80, n),
            "debt": random.exponential(size=n),
        }
    )
    return table.with_columns(y=random.random(n) < np.asarray(chance(table)))


def strengths(table, sensitive="sex", label="y", **options):
    proxies = audit(table, sensitive, label, **options).proxies()
    return dict(proxies.select("column", "strength").rows())


def test_proxies_are_ranked_by_theils_u():
    adult = ff.datasets.adult().select("sex", "income", "relationship", "marital_status", "age")
    found = strengths(adult, label="income", favorable=">50K")
    assert list(found) == ["relationship", "marital_status", "age"]
    entropy = mutual_info_score(adult["sex"], adult["sex"])
    for name in ("relationship", "marital_status"):
        expected = mutual_info_score(adult["sex"], adult[name]) / entropy
        assert found[name] == pytest.approx(expected, abs=1e-3)


def test_codes_and_measurements_are_proxies_but_noise_and_identifiers_are_not():
    table, random = applicants(4_000), np.random.default_rng(1)
    is_male = (table["sex"] == "M").to_numpy()
    found = strengths(
        table.with_columns(
            postcode=2 * random.integers(0, 100, 4_000) + is_male,
            height=random.normal(2 * is_male),
            street=random.integers(0, 1_000, 4_000).astype(str),
        )
    )
    assert list(found)[:2] == ["postcode", "height"]
    assert found.pop("postcode") > 0.9 > found.pop("height") > 0.4
    assert "id" not in found
    assert max(found.values()) < 0.005


def test_proxies_agree_with_predicting_each_row_from_the_others():
    random = np.random.default_rng(2)
    sex = random.choice(["F", "M", "X"], 300)
    height = np.where(random.random(300) < 0.2, np.nan, random.normal(sex == "M").round(1))
    table = applicants(300).with_columns(sex=sex, height=height)
    ranks = stats.rankdata(height, nan_policy="omit")
    same = sex[:, None] == sex
    prior = same.mean(axis=1)

    def strength(levels):
        levels = np.nan_to_num(levels, nan=-99)
        others = (levels[:, None] == levels) & ~np.eye(300, dtype=bool)
        predicted = ((others & same).sum(axis=1) + 2 * prior) / (others.sum(axis=1) + 2)
        return 1 - np.log(predicted).sum() / np.log(prior).sum()

    expected = max(map(strength, [height, ranks * 4 // 301, ranks * 16 // 301]))
    assert strengths(table)["height"] == pytest.approx(expected)
    assert expected > 0.03


@pytest.mark.parametrize("rate", [0.03, 0.5, 0.97])
def test_fair_data_has_no_subgroup(rate):
    tables = (applicants(1_500, seed, lambda _: rate) for seed in range(6))
    assert all(audit(table, "sex", "y").subgroups().is_empty() for table in tables)


def planted(table):
    inside = (table["sex"] == "F") & (table["region"] == "W") & table["owner"]
    return np.where(inside, 0.15, 0.6)


@pytest.mark.parametrize("sample_rows", [100_000, 3_000])
def test_a_planted_subgroup_is_found_and_counted_over_every_row(monkeypatch, sample_rows):
    monkeypatch.setattr(people_module, "SAMPLE_ROWS", sample_rows)
    table = applicants(6_000, chance=planted)
    found = audit(table, "sex", "y").subgroups().row(named=True, by_predicate=pl.lit(True))
    inside = planted(table) < 0.5
    assert found["subgroup"] == "sex = F and region = W and owner = True"
    rates = table["y"].filter(inside).mean(), table["y"].filter(~inside).mean()
    assert (found["n"], found["rate"], found["rate_elsewhere"]) == (inside.sum(), *rates)
    plain = stats.fisher_exact(stats.contingency.crosstab(inside, table["y"]).count).pvalue
    assert 1_000 * plain < found["p_adjusted"] < 1e-20


def test_a_planted_subgroup_is_found_among_many_columns_with_uneven_weights():
    random = np.random.default_rng(3)
    noise = pl.DataFrame(random.normal(size=(6_000, 30)))
    table = applicants(6_000, chance=planted).hstack(noise)
    table = table.with_columns(w=random.lognormal(size=6_000))
    found = audit(table, "sex", "y", weight="w").subgroups()
    assert found["subgroup"].to_list() == ["sex = F and region = W and owner = True"]


@pytest.mark.parametrize(("spread", "error"), [(0, 1e-6), (1, 0.01)])
@pytest.mark.parametrize("n", [63, 64, 5_000])
def test_sums_over_bit_sets_agree_with_sums_over_rows(n, spread, error):
    table = applicants(n)
    hits, weights = table["y"].to_numpy(), np.random.default_rng(4).lognormal(0, spread, n)
    words = _Words(hits.astype(np.intp), weights)
    terms = words.means(weights * hits, np.ones(n))
    conditions = list(conditions_on(CodedColumn.of("age", pl.col("age"), table, is_number=True)))
    assert len(conditions) == 18
    for condition in conditions:
        inside = table.select(condition.test()).to_series().to_numpy()
        total, size = terms @ np.bitwise_count(words.pack(condition))
        assert size == inside.sum()
        assert total == pytest.approx(weights[inside & hits].sum(), abs=error * weights.sum())


def test_subgroups_are_found_when_no_single_column_shows_a_gap():
    table = applicants(4_000, chance=lambda t: np.where((t["sex"] == "F") ^ t["owner"], 0.3, 0.7))
    found = set(audit(table, "sex", "y").subgroups()["subgroup"])
    assert found == {"sex = F and owner = False", "sex = M and owner = True"}


def test_a_measurement_is_cut_at_a_readable_decile():
    table = applicants(3_000, chance=lambda t: np.where(t["debt"] > t["debt"].median(), 0.2, 0.8))
    subgroup, n = audit(table, "sex", "y").subgroups().row(0)[:2]
    cut = round(table["debt"].sort()[1_500], 4)
    assert (subgroup, n) == (f"debt > {cut}", (table["debt"] > cut).sum())


def test_subgroups_of_a_models_mistakes():
    table = applicants(3_000)
    table = table.with_columns(p=pl.col("y") & ~((pl.col("region") == "N") & pl.col("owner")))
    result = audit(table, "sex", "y", prediction="p")
    assert result.subgroups("tpr").row(0)[::2] == ("region = N and owner = True", 0, 0)
    assert "region" not in "".join(result.subgroups("tpr", ignore="region")["subgroup"])
    with pytest.raises(FairframeError, match="prediction="):
        audit(table, "sex", "y").subgroups("tpr")


def test_weights_that_close_a_gap_leave_no_subgroup():
    table = applicants(4_000, chance=lambda t: np.where(t["sex"] == "F", 0.3, 0.7))
    assert audit(table, "sex", "y").subgroups()["subgroup"].to_list() == ["sex = F"]
    table = table.with_columns(w=1 / pl.len().over("sex", "y"))
    assert audit(table, "sex", "y", weight="w").subgroups().is_empty()


def test_synthetic_rows_make_no_finding():
    real = applicants(1_000).with_columns(is_synthetic=False)
    made = real.filter(region="W", y=False).with_columns(is_synthetic=True)
    padded, plain = audit(pl.concat([real, *[made] * 5]), "sex", "y"), audit(real, "sex", "y")
    assert padded.subgroups().is_empty()
    assert padded.proxies().equals(plain.proxies())
    assert padded.consistency().equals(plain.consistency())


def test_every_dtype_can_be_a_condition():
    steps = range(3)
    table = pl.DataFrame(
        {
            "date": [date(2020, 1, 1 + i) for i in steps],
            "moment": pl.Series([datetime(2020, 1, 1, i) for i in steps]).dt.replace_time_zone(
                "Asia/Tokyo"
            ),
            "time": [time(i) for i in steps],
            "span": [timedelta(i) for i in steps],
            "money": [Decimal(i) / 4 for i in steps],
            "huge": pl.Series([2**100 + i for i in steps], dtype=pl.Int128),
            "float": [-np.inf, 0.5, np.nan],
            "enum": pl.Series(list("abc"), dtype=pl.Enum(list("cba"))),
            "category": pl.Series(list("abc"), dtype=pl.Categorical),
            "text": [None, "b", "c"],
            "empty": pl.Series([None] * 3, dtype=pl.Float64),
            "list": [[i] for i in steps],
            "y": [0, 1, 1],
        }
    )[[0, 1, 2] * 60].with_columns(sex=pl.Series(["F", "M"] * 90))
    for name in table.columns[:-4]:
        found = audit(table.select(name, "sex", "y"), "sex", "y").subgroups()
        assert found.select("n", "rate").rows() == [(60, 0)], name
    result = audit(table, "sex", "y")
    assert result.proxies()["strength"].max() == 0
    assert result.consistency()["consistency"].item() == 1


def test_consistency_agrees_with_a_naive_gower_search_at_any_scale():
    table = applicants(300, chance=lambda t: t["age"] / 90)
    numbers = table.select("age", "debt").to_numpy()
    numbers = numbers / np.ptp(numbers, axis=0)
    distances = abs(numbers[:, None] - numbers).sum(axis=2) + np.diag([np.inf] * 300)
    for name in ("region", "owner"):
        distances += table[name].to_numpy()[:, None] != table[name].to_numpy()
    y = table["y"].to_numpy()
    expected = 1 - abs(y - y[distances.argsort(axis=1)[:, :5]].mean(axis=1)).mean()
    for scale in (1, 1e9):
        result = audit(table.with_columns(pl.col("debt") * scale), "sex", "y").consistency()
        assert result.row(0) == pytest.approx((expected, expected, expected, 300, 300))


def test_sampled_consistency_is_seeded_and_its_interval_covers():
    result = audit(applicants(2_000, chance=lambda t: t["age"] / 90), "sex", "y")
    truth = result.consistency(sample=None)["consistency"].item()
    draws = pl.concat(result.consistency(sample=200, seed=seed) for seed in range(60))
    assert draws[:1].equals(result.consistency(sample=200))
    assert draws["consistency"].n_unique() > 20
    covered = (draws["consistency_low"] <= truth) & (truth <= draws["consistency_high"])
    assert covered.mean() >= 0.88
    assert (draws["consistency_high"] - draws["consistency_low"]).max() < 0.1


def test_consistency_is_not_flattered_by_a_table_sorted_by_outcome():
    table = applicants(4_000).select("sex", "region", "y").sort("y")
    assert audit(table, "sex", "y").consistency()["consistency"].item() == pytest.approx(
        0.5, abs=0.04
    )


def test_a_table_without_features():
    result = audit(applicants(100).select("sex", "y"), "sex", "y")
    assert result.proxies().is_empty()
    with pytest.raises(FairframeError, match="a column to compare"):
        result.consistency()


def test_a_cause_of_the_decision_is_not_said_to_follow_from_it():
    audit = ff.audit(ff.datasets.adult().head(3_000), ["race", "sex"], "income", favorable=">50K")
    assert audit.proxies()["note"].null_count() == audit.proxies().height


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_the_rows_that_new_ones_came_from_name_no_person():
    options = {"sensitive": "sex", "label": "income", "favorable": ">50K"}
    fair = ff.rebalance(ff.datasets.adult().head(3_000), **options, provenance=True)
    assert ff.audit(fair, **options).groups.equals(ff.audit(fair, **options, person=False).groups)
