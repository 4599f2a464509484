"""A person's rows stay on one side of a split, and each subgroup keeps its share."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairframe as ff
from fairframe._columns.parts import deal_folds, hold_out
from fairframe._columns.people import People
from fairframe._groups.spec import Spec
from fairframe._tables.table import open_table
from tests import real_tables
from tests.columns.population import Population

GROUPS = {"sensitive": ["sex", "race"], "label": "label"}


def on_both_sides(parts, name):
    train, test = (set(part.lazy().collect()[name].drop_nulls()) for part in parts)
    return train & test


def held_shares(train, test, by):
    sides = pl.concat([train.with_columns(held=False), test.with_columns(held=True)])
    return sides.group_by(by).agg(pl.len(), pl.mean("held"))


@pytest.fixture
def people():
    return Population(4_000, rows_each=4)


@pytest.mark.skipif(not real_tables.FOLDER.exists(), reason="The public tables are not here.")
def test_no_diabetes_patient_is_in_both_parts():
    case = real_tables.diabetes()
    parts = ff.split(case.data, **case.options)
    assert not on_both_sides(parts, "patient_nbr")
    shares = held_shares(*parts, by=["race", "gender", pl.col("readmitted") == "NO"])
    assert ((shares["held"] - 0.3).abs() * shares["len"]).max() < 5


@pytest.mark.parametrize("lazy", [False, True])
def test_a_repeating_identifier_is_found(people, lazy):
    table = people.table(visit=np.arange(people.n), c=people.person + 7_000)
    parts = ff.split(table.lazy() if lazy else table, **GROUPS)
    assert not on_both_sides(parts, "c")
    train, test = (part.lazy().collect() for part in parts)
    assert pl.concat([train, test]).sort("visit").equals(table)
    shares = held_shares(train, test, by=["sex", "race", "label"])
    assert ((shares["held"] - 0.3).abs() * shares["len"]).max() < 4


def test_keep_says_that_a_column_is_no_person(people):
    table = people.table(c=people.person)
    assert on_both_sides(ff.split(table, **GROUPS, keep="c"), "c")


def test_any_column_can_be_named_as_the_person(people):
    table = people.table(school=people.between(0, 18))
    assert on_both_sides(ff.split(table, **GROUPS), "school")
    assert not on_both_sides(ff.split(table, **GROUPS, person="school"), "school")
    with pytest.raises(ff.FairframeError, match="person='schol' is not a column"):
        ff.split(table, **GROUPS, person="schol")


def test_a_split_that_people_cannot_fill_is_refused(people):
    with pytest.raises(ff.FairframeError, match="too few people"):
        ff.split(people.table(school=np.ones(people.n)), **GROUPS, person="school")


@pytest.mark.parametrize("missing", [None, -1])
def test_rows_without_an_identifier_are_not_one_person(people, missing):
    table = people.table(c=people.sometimes(0.5, people.person, missing))
    train, test = ff.split(table, **GROUPS)
    assert on_both_sides((train, test), "c") <= {missing}
    assert test["c"].eq_missing(missing).mean() == pytest.approx(0.5, abs=0.05)


def test_someone_with_very_many_rows_is_no_placeholder(people):
    table = people.table(c=people.person)
    table = pl.concat([table, *[table.head(1)] * 200])
    assert not any(on_both_sides(ff.split(table, **GROUPS, seed=n), "c") for n in range(3))


def test_two_identifiers_that_each_know_some_rows_both_count(people):
    emails = people.text("{}@example.org", people.words(people.person))
    table = people.table(a=people.sometimes(0.6, people.person), b=people.sometimes(0.6, emails))
    parts = ff.split(table, **GROUPS)
    assert not on_both_sides(parts, "a") | on_both_sides(parts, "b")


def test_an_identifier_that_would_chain_everyone_together_gives_way(people):
    table = people.table(driver_id=people.between(0, 1_500), customer_id=people.person)
    train, test = ff.split(table, **GROUPS)
    assert not on_both_sides((train, test), "customer_id")
    assert test.height == pytest.approx(1_200, abs=20)


def test_the_seed_decides_who_is_held_out(people):
    table = people.table(c=people.person)
    first, again, other = (set(ff.split(table, **GROUPS, seed=n)[1]["c"]) for n in (0, 0, 1))
    assert first == again
    assert len(first & other) / len(first) == pytest.approx(0.3, abs=0.12)


@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 8), st.floats(0.1, 0.9))
def test_each_stratum_is_near_its_share(seed, rows_each, n_groups, share):
    random = np.random.default_rng(seed)
    people = random.integers(600 // rows_each, size=600)
    strata = 2 * (people % n_groups) + (random.random(600) < 0.3)
    is_held = hold_out(strata, people, share, seed)
    assert not set(people[is_held]) & set(people[~is_held])
    surplus = np.bincount(strata, is_held) - share * np.bincount(strata)
    assert abs(surplus).max() <= 1.5 * np.bincount(people).max()


@pytest.mark.parametrize("rows_each", [1, 5])
def test_folds_are_even_and_hold_whole_people(rows_each):
    people = Population(3_000, rows_each)
    strata = 2 * people.race + people.label
    folds = deal_folds(strata, people.person if rows_each > 1 else None, 3, seed=0)
    assert len(set(zip(people.person, folds, strict=True))) == len(set(people.person))
    for fold in range(3):
        assert np.bincount(strata[folds == fold]) == pytest.approx(np.bincount(strata) / 3, abs=5)


def test_an_identifier_that_is_ignored_still_says_whose_a_row_is(people):
    table = people.table(c=people.person)
    spec = Spec.of(open_table(table), **GROUPS, ignore="c")
    found = People.find(open_table(table), spec.groups, spec.roles).numbers(table)
    assert len({*zip(found, people.person, strict=True)}) == len({*found}) == len({*people.person})
