"""A person's rows stay on one side of a split, and each subgroup keeps its share."""

import uuid

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairframe as ff
from fairframe._columns.people import People
from fairframe._columns.splitting import deal_folds, hold_out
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


def assert_near_their_shares(shares, n_rows):
    """Within two points, or some rows."""
    misses = (shares["held"] - 0.3).abs()
    assert ((misses <= 0.0201) | (misses * shares["len"] < n_rows)).all()


@pytest.fixture
def people():
    return Population(4_000, rows_each=4)


@pytest.mark.skipif(not real_tables.FOLDER.exists(), reason="The public tables are not here.")
@pytest.mark.slow
def test_no_diabetes_patient_is_in_both_parts():
    case = real_tables.diabetes()
    parts = ff.split(case.data, **case.options)
    assert not on_both_sides(parts, "patient_nbr")
    shares = held_shares(*parts, by=["race", "gender", pl.col("readmitted") == "NO"])
    assert_near_their_shares(shares, n_rows=5)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_repeating_identifier_is_found(people, lazy):
    table = people.table(visit=np.arange(people.n), c=people.person + 7_000)
    parts = ff.split(table.lazy() if lazy else table, **GROUPS)
    assert not on_both_sides(parts, "c")
    train, test = (part.lazy().collect() for part in parts)
    assert pl.concat([train, test]).sort("visit").equals(table)
    shares = held_shares(train, test, by=["sex", "race", "label"])
    assert_near_their_shares(shares, n_rows=5)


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
    assert test.height == pytest.approx(1_200, abs=80)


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
    assert (abs(surplus) <= 0.02 * np.bincount(strata) + 1.5 * np.bincount(people).max()).all()


@pytest.mark.parametrize("rows_each", [1, 5])
def test_folds_are_even_and_hold_whole_people(rows_each):
    people = Population(3_000, rows_each)
    strata = 2 * people.race + people.label
    folds = deal_folds(strata, people.person if rows_each > 1 else None, 3, seed=0)
    assert len(set(zip(people.person, folds, strict=True))) == len(set(people.person))
    for fold in range(3):
        assert np.bincount(strata[folds == fold]) == pytest.approx(
            np.bincount(strata) / 3, rel=0.1, abs=6
        )


def test_an_identifier_that_is_ignored_still_says_whose_a_row_is(people):
    table = people.table(c=people.person)
    spec = Spec.of(open_table(table), **GROUPS, ignore="c")
    found = People.find(open_table(table), spec.groups, spec.roles).numbers(table)
    assert len({*zip(found, people.person, strict=True)}) == len({*found}) == len({*people.person})


def find(data, sensitive="sex", **options):
    table = open_table(data)
    spec = Spec.of(table, sensitive, "label", **options)
    return People.find(table, spec.groups, spec.roles, ("label",))


def payslips(n_staff, ids):
    """Twelve for each, month by month. The first half of the staff are women."""
    random, who = np.random.default_rng(0), np.tile(np.arange(n_staff), 12)
    return pl.DataFrame(
        {
            "sex": np.where(who < n_staff / 2, "F", "M"),
            "label": random.random(len(who)) < 0.5,
            "month": np.repeat(np.arange(1, 13), n_staff),
            "Brutto": random.normal(3_000, 500, n_staff).round()[who],
            "Personalnummer": pl.Series([ids[at] for at in who.tolist()], dtype=ids.dtype),
        }
    )


def uuids(n):
    return [uuid.UUID(bytes=np.random.default_rng(at).bytes(16)) for at in range(n)]


IDS = {
    "serial": lambda n: pl.Series(range(1_001, 1_001 + n)),
    "floats": lambda n: pl.Series(range(n), dtype=pl.Float32),
    "enum": lambda n: pl.Series(names := [f"E{at}" for at in range(n)], dtype=pl.Enum(names)),
    "objects": lambda n: pl.Series(uuids(n), dtype=pl.Object),
    "bytes": lambda n: pl.Series([each.bytes for each in uuids(n)]),
    "names": lambda n: Population(n).words(np.arange(n)),
}


@pytest.mark.parametrize("n_staff", [15, 400])
@pytest.mark.parametrize("kind", IDS)
def test_staff_are_found_under_any_dtype(kind, n_staff):
    table = payslips(n_staff, IDS[kind](n_staff))
    found = find(table.lazy())
    assert found.column == "Personalnummer"
    assert table.select(found.key(open_table(table))).n_unique() == n_staff


def test_two_people_are_enough():
    assert find(payslips(2, IDS["enum"](2))).column == "Personalnummer"


def test_padding_makes_no_second_person():
    table = payslips(300, IDS["enum"](300))
    padding = pl.when(pl.col("month") % 2 == 0).then(pl.lit(" ")).otherwise(pl.lit(""))
    padded = table.with_columns(pl.col("Personalnummer").cast(pl.String) + padding)
    parts = ff.split(padded, "sex", "label")
    bare = [part.select(pl.col("Personalnummer").str.strip_chars()) for part in parts]
    assert not on_both_sides(bare, "Personalnummer")


def test_objects_stay_on_one_side():
    parts = ff.split(payslips(50, IDS["objects"](50)), "sex", "label")
    assert not set(parts[0]["Personalnummer"]) & set(parts[1]["Personalnummer"])


NO_PERSON = {
    "manager_id": lambda p: p.between(0, 400),
    "officer": lambda p: p.text("B{}", p.between(0, 2_000)),
    "Vorname": lambda p: p.words(2 * p.between(0, 150) + p.sex),
    "first_name": lambda p: p.words(2 * (np.arange(p.n) // 24) + p.sex),
    "Beruf": lambda p: p.words(2 * p.popular(40) + p.sex),
    "Anrede": lambda p: p.words(p.sex),
}


@pytest.mark.parametrize("name", NO_PERSON)
def test_what_many_people_share_is_no_person(name):
    people = Population(4_000)
    assert find(people.table(**{name: NO_PERSON[name](people)})).column is None


def test_an_officer_s_number_keeps_rows_together_and_is_no_person(people):
    found = find(people.table(officer_id=people.between(0, 300)))
    assert (found.column, found.shared) == (None, ("officer_id",))


@pytest.mark.parametrize(
    "ages", [np.arange(2_000) % 50, np.random.default_rng(0).integers(50, size=2_000)]
)
def test_an_age_beside_its_band_is_no_person(ages):
    table = pl.DataFrame({"Alter": 18 + ages, "band": ages // 20, "label": ages % 2})
    assert find(table, "band") == People(serials=())


@given(st.integers(0, 999), st.sampled_from([1, 3, 12]), st.sampled_from([40, 400]))
@pytest.mark.slow
def test_one_more_sensitive_column_brings_no_person_to_light(seed, rows_each, n):
    people = Population(n, rows_each, seed)
    columns = {"c": people.person + 500, "d": people.between(0, n // 3), "same": np.ones(n)}
    table = people.table(**columns, band=people.age // 20)
    for first in ("same", "sex"):
        if find(table, first).column is None:
            assert not any(find(table, [first, more]).column for more in ("race", "band"))


def test_false_says_that_each_row_is_a_person(people):
    table = pl.concat([people.table(customer_id=people.person)] * 2)
    assert find(table, person=False).numbers(table) is None


def test_a_glance_spares_reading_plain_features():
    people = Population(60_000, 12)
    table, read = people.table(c=people.person, job=people.words(people.between(0, 30))), {}

    def source(with_columns, predicate, n_rows, batch_size):
        rows = table.select(with_columns or table.columns).head(n_rows or table.height)
        read.update({name: max(rows.height, read.get(name, 0)) for name in rows.columns})
        yield rows if predicate is None else rows.filter(predicate)

    assert find(pl.io.plugins.register_io_source(source, schema=table.schema)).column == "c"
    assert max(read[name] for name in ("job", "age", "merit")) < 1_000


def test_whole_rows_that_repeat_stay_together_unless_chance_repeats_them():
    rows = Population(500).table()
    table = pl.concat([rows] * 8).with_row_index("row_id")
    assert len(set(find(table).numbers(table))) == 500
    plain = table.select("sex", "race", "label", pl.col("age") // 5)
    assert find(plain).numbers(plain) is None


@pytest.mark.parametrize("person", ["c", None, False])
def test_the_order_of_the_rows_changes_no_split(people, person):
    table = people.table(c=people.person).drop("merit")
    forward, backward = (ff.split(t, **GROUPS, person=person)[1] for t in (table, table.reverse()))
    assert forward.sort(pl.all()).equals(backward.sort(pl.all()))


def test_one_more_day_moves_hardly_anyone():
    moved = []
    for seed in range(5):
        people = Population(4_000, 4, seed)
        table = people.table(c=people.person)
        before = set(ff.split(table.head(3_880), **GROUPS, person="c")[1]["c"])
        moved.append(len(before & set(ff.split(table, **GROUPS, person="c")[0]["c"])) / len(before))
    assert np.mean(moved) < 0.02


def test_equal_rows_are_shared_out_like_any_others():
    table = Population(4_000).table().select("sex", "race", "label", old=pl.col("age") > 50)
    assert held_shares(*ff.split(table, **GROUPS), by="old")["held"].to_list() == pytest.approx(
        [0.3, 0.3], abs=0.03
    )
