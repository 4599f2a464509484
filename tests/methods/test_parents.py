"""The methods that pick parents, and HVDM, against versions written the obvious way."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairframe as ff
from fairframe._growth.methods import surroundings
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore:The favorable share moves")

OPTIONS = {"sensitive": "group", "label": "label", "provenance": True, "target": "max"}


def people(n, seed=0):
    """Group b has few favorable rows. No two distances tie."""
    random = np.random.default_rng(seed)
    x, y, is_b = random.normal(size=n), random.normal(size=n), random.random(n) < 0.6
    job = random.choice(list("pqrs"), n)
    odds = 2 * x + (job == "p") - 1.5 * is_b + random.logistic(size=n)
    columns = {"group": np.where(is_b, "b", "a"), "label": odds > 0, "x": x, "y": y, "job": job}
    return pl.DataFrame(columns)


def draws(table, **options):
    parents = ff.rebalance(table, **OPTIONS | options)["parent_row"].drop_nulls()
    return np.bincount(parents, minlength=len(table))


def naive_weights(table, method):
    distances = naive.gower(table.drop("group", "label"))
    np.fill_diagonal(distances, np.inf)
    keys = table.select("group", "label").rows()
    kin = [[j for j in row.argsort()[:5] if keys[j] == keys[i]] for i, row in enumerate(distances)]

    def weight(own):
        if method == "adasyn":
            return (5 - len(own)) / 5
        if len(own) in (2, 3) or (len(own) == 1 and len(kin[own[0]]) >= 2):
            return 0.98
        return 0.01 if own else 0

    return np.array(
        [weight(own) * (key == ("b", True)) for own, key in zip(kin, keys, strict=True)]
    )


@pytest.mark.parametrize("block_rows", [None, 20])
@pytest.mark.parametrize("method", ["borderline", "adasyn"])
def test_each_row_is_a_parent_as_often_as_its_neighbors_say(method, block_rows):
    table = people(600)
    target = pl.DataFrame({"group": ["b"], "target_ratio": [8.0]})
    with pytest.warns(ff.FairframeWarning):  # Of group a, and of the growth.
        drawn = draws(table, method=method, target=target, block_rows=block_rows)
    weights = naive_weights(table, method)
    assert abs(drawn - drawn.sum() * weights / weights.sum()).max() < 1
    assert not drawn[weights == 0].any()


@pytest.mark.parametrize("order", ["sorted", "alternating"])
def test_parts_of_a_large_table_do_not_follow_its_order(order, monkeypatch):
    """Only the rows of b past x = 0 have strangers near them, but a part of b alone hides that."""
    x = np.random.default_rng(0).random(2_000)
    b = pl.DataFrame({"group": "b", "label": True, "x": 2 * x - 1})
    others = pl.DataFrame({"group": list("abbb") * 500, "label": [True] + [False] * 1_999, "x": x})
    table = pl.concat([b, others])
    if order == "alternating":
        table = table[np.arange(4_000).reshape(2, -1).T.ravel()]
    monkeypatch.setattr(surroundings, "EXACT_ROWS", 1_000)
    monkeypatch.setattr(surroundings, "PART_ROWS", 1_000)
    target = pl.DataFrame({"group": ["b"], "target_ratio": [2.0]})
    with pytest.warns(ff.FairframeWarning, match="left as they are"):
        drawn = draws(table, method="adasyn", target=target, block_rows=1_000)
    assert drawn.sum() == 1_000
    assert drawn[table["x"].to_numpy() > -0.05].sum() == 1_000


def test_kmeans_shares_the_quota_by_each_cluster_s_spread():
    random = np.random.default_rng(0)
    blob = np.repeat(np.arange(5), [40, 80, 40, 120, 40])
    x = 1_000 * blob + random.random(len(blob)) * np.array([1, 2, 4, 8, 0])[blob]
    grown = pl.DataFrame({"group": "b", "label": True, "x": x})
    table = pl.concat([grown, *[grown.with_columns(label=False)] * 2])
    drawn = draws(table, method="kmeans", target=1)[: len(blob)]
    spreads = np.array(
        [np.mean([abs(a - b) for a, b in combinations(x[blob == k], 2)]) for k in range(5)]
    )
    assert abs(np.bincount(blob, drawn) - len(blob) * spreads / spreads.sum()).max() < 1.01


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-2, 3), st.integers(0, 4)), min_size=1))
def test_mean_distances_are_those_of_every_pair(rows):
    cells, *points = map(np.array, zip(*rows, strict=True))
    points = np.array(points, dtype=np.float32)
    for cell, found in enumerate(surroundings.mean_distances(points, cells)):
        pairs = combinations(points.T[cells == cell], 2)
        gaps = [np.minimum(abs(a - b), 1).mean() for a, b in pairs]
        assert found == pytest.approx(np.mean(gaps or 0), abs=1e-6)


def test_smote_takes_every_row_in_turn():
    table = people(300)
    drawn = draws(table, method="smote")
    is_grown = (table["group"] == "b") & table["label"]
    assert np.ptp(drawn[is_grown]) <= 1
    assert drawn[is_grown].sum() == drawn.sum() > 0


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_hvdm_neighbors_are_the_nearest_by_deviations_and_label_shares(dtype):
    table = people(400).with_columns(job=pl.when(pl.col("y") < 1.5).then("job").cast(dtype))
    rates = table.select(pl.col("label").mean().over("job")).to_series().to_numpy()
    shares, null = np.column_stack([rates, 1 - rates]), table["job"].is_null().to_numpy()
    gaps = [abs(v[:, None] - v) / (4 * v.std()) for v in table["x", "y"].to_numpy().T]
    between_jobs = np.linalg.norm(shares[:, None] - shares, axis=2)
    gaps.append(np.where(null[:, None] != null, 1, between_jobs))
    distances = np.minimum(gaps, 1).mean(axis=0)
    np.fill_diagonal(distances, np.inf)
    distances[:, ~((table["group"] == "b") & table["label"]).to_numpy()] = np.inf

    def ranks(distance):
        new = ff.rebalance(table, **OPTIONS, method="smote", distance=distance)[len(table) :]
        pairs = new["parent_row", "neighbor_row"].rows()
        return {int((distances[a] < distances[a, b]).sum()) for a, b in pairs}

    assert ranks("hvdm") == {0, 1, 2, 3, 4}
    assert max(ranks("gower")) > 4


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_fair_smote_steps_by_the_gap_between_the_two_nearest_rows():
    table = people(500)
    new = ff.rebalance(table, **OPTIONS, method="fair-smote").filter("is_synthetic")
    n_moved = 0
    for (group, label), made in new.group_by("group", "label"):
        block = table.with_row_index().filter(group=group, label=label)
        order = naive.gower(block["x", "y", "job"]).argsort(axis=1)
        x, a, b = (
            block[order[block["index"].search_sorted(made["parent_row"]), k]] for k in range(3)
        )
        for name in "xy":
            moved = (x[name] + 0.8 * (a[name] - b[name])).clip(block[name].min(), block[name].max())
            assert (np.isclose(made[name], moved) | (made[name] == x[name]).to_numpy()).all()
            n_moved += np.isclose(made[name], moved).sum()
        assert np.any([made["job"] == donor["job"] for donor in (x, a, b)], axis=0).all()
    assert n_moved / (2 * len(new)) == pytest.approx(0.8, abs=0.06)
