"""People who are alike, against a search of every pair."""

import numpy as np
import polars as pl
import pytest

import fairframe as ff
from fairframe._audit import alike


def applicants(n, flipped_share=0.0):
    """A rule with no noise, after which some of the women's approvals are taken away."""
    random = np.random.default_rng(0)
    skill, years = random.normal(size=(2, n))
    is_woman, deserves = random.random(n) < 0.4, skill + years > 0
    flipped = is_woman & deserves & (random.random(n) < flipped_share)
    sex = np.where(is_woman, "F", "M")
    table = pl.DataFrame({"sex": sex, "skill": skill, "years": years, "hired": deserves & ~flipped})
    return table, flipped


def distances(table):
    points = table["skill", "years"].to_numpy()
    points = points / np.ptp(points, axis=0)
    return np.abs(points[:, None] - points).mean(axis=2) + np.diag(np.full(len(points), np.inf))


@pytest.fixture(params=["one block", "many blocks"])
def _blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(alike, "_BLOCK_ROWS", 100)
        monkeypatch.setattr(alike, "_ROWS_PER_ASKED", 0)


@pytest.mark.usefixtures("_blocks")
def test_look_alikes_are_near_rows_of_the_reference_with_the_other_label():
    table, _ = applicants(2_000, 0.2)
    found = ff.audit(table, "sex", "hired", reference="M").look_alikes()
    hired, apart = table["hired"].to_numpy(), distances(table)
    near = np.array(found["reference_rows"].to_list())
    assert found.height > 50
    assert found[table.columns].equals(table[found["row"]])
    assert found["reference_share"].to_list() == hired[near].mean(axis=1).tolist()
    assert found["reference_share"].min() == 0.75
    assert found["own_share"].mean() == pytest.approx(0.8, abs=0.07)
    assert set(table["sex"].gather(near.ravel())) == {"M"}
    typical = np.median(apart[found["row"]])
    assert np.median(apart[found["row"].to_numpy()[:, None], near]) < typical / 5


@pytest.mark.usefixtures("_blocks")
def test_consistency_agrees_with_a_search_of_every_pair():
    table, _ = applicants(800, 0.2)
    hired = table["hired"].to_numpy()
    agreement = 1 - np.abs(hired - hired[distances(table).argsort()[:, :5]].mean(axis=1))
    asked = np.random.default_rng(0).choice(800, 200, replace=False)
    found = ff.audit(table, "sex", "hired").consistency(sample=200)
    assert found["consistency"].item() == pytest.approx(agreement[asked].mean())


def test_flipped_labels_are_found_and_fair_ones_are_not():
    table, flipped = applicants(5_000, 0.1)
    noise = np.random.default_rng(1).integers(0, 20, (5_000, 4)).astype(str)
    table = table.hstack(pl.DataFrame(noise))  # Columns that tell nothing must not drown the rest.
    listed = ff.audit(table, "sex", "hired", reference="M").look_alikes()["row"]
    assert flipped[listed].mean() > 0.9  # One in 11 of the women who were refused.
    assert flipped[listed].sum() > 0.7 * flipped.sum()
    assert ff.audit(applicants(5_000)[0], "sex", "hired", reference="M").look_alikes().height < 10


def test_a_long_table_shares_searches_and_finds_nearly_the_same_people(monkeypatch):
    table, flipped = applicants(20_000, 0.1)
    audit = ff.audit(table, "sex", "hired", reference="M")
    exact = audit.look_alikes()
    monkeypatch.setattr(alike, "_MOST_ROWS", 1_000)
    found = audit.look_alikes()
    assert found["distance"].n_unique() < exact["distance"].n_unique() * 0.7
    assert flipped[found["row"]].mean() > 0.9
    assert found["row"].is_in(exact["row"].implode()).sum() > 0.85 * exact.height
    near = np.array(found["reference_rows"].to_list())
    assert found["reference_share"].to_list() == table["hired"].to_numpy()[near].mean(1).tolist()
    assert found.equals(found.sort(-pl.col("reference_share"), "distance", "row"))


def test_rows_keep_their_places_beside_those_that_are_left_out():
    table, _ = applicants(800, 0.3)
    row = pl.row_index()
    table = table.with_columns(
        sex=pl.when(row % 7 > 0).then("sex"),
        hired=pl.when(row % 5 > 0).then("hired"),
        is_synthetic=row % 3 == 0,
        row=pl.lit("taken"),
    )
    found = ff.audit(table.lazy(), "sex", "hired", reference="M").look_alikes()
    assert found[table.columns].equals(table[found["row_"]])
    assert found["sex", "hired", "is_synthetic"].unique().rows() == [("F", False, False)]
    assert table[found["reference_rows"].explode()]["sex", "is_synthetic"].unique().rows() == [
        ("M", False)
    ]


def test_nobody_may_be_listed_and_a_tiny_reference_is_refused():
    table, _ = applicants(200)
    spared = table.with_columns(pl.col("hired") | (pl.col("sex") == "F"))
    assert ff.audit(spared, "sex", "hired", reference="M").look_alikes().is_empty()
    with pytest.raises(ff.FairframeError, match="more than 16 people"):
        ff.audit(table[:20], "sex", "hired", reference="M").look_alikes()
