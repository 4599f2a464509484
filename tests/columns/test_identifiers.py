"""Identifiers are found by their values, and no feature is taken for one."""

import uuid

import numpy as np
import polars as pl
import pytest

import fairframe as ff
from fairframe._columns.roles import Roles
from fairframe._columns.sample import draw_sample
from fairframe._groups.spec import Spec
from fairframe._tables.table import open_table
from tests import real_tables
from tests.columns import labelled, unseen
from tests.columns.population import Population

GROUPS = {"sensitive": ["sex", "race"], "label": "label"}
MADE_UP = {
    name: (*recipe, kind is module.IDENTIFIERS)
    for module in (labelled, unseen)
    for kind in (module.IDENTIFIERS, module.FEATURES)
    for name, recipe in kind.items()
}
KNOWN_ERRORS = {
    "m2": "Six random digits that never repeat could as well be a price.",
    "class_rank": "A rank has the values of a row number, and no name may outvote those.",
}


def identifiers(data, **options):
    table = open_table(data)
    n_rows = table.rows.select(pl.len()).collect().item()
    return set(Roles.of(table, Spec.of(table, **(options or GROUPS)), n_rows).identifiers)


def made_up(names, n, rows_each):
    people = Population(n, rows_each)
    return people.table(**{name: MADE_UP[name][1](people) for name in names})


def new_rows(table):
    with pytest.warns(ff.FairframeWarning, match="Taken for identifiers"):
        return ff.rebalance(table, **GROUPS).lazy().filter("is_synthetic").collect()


@pytest.mark.parametrize("name", MADE_UP)
def test_made_up_columns(name, request):
    if name in KNOWN_ERRORS:
        request.applymarker(pytest.mark.xfail(reason=KNOWN_ERRORS[name]))
    rows_each, _, is_identifier = MADE_UP[name]
    assert identifiers(made_up([name], 3_000, rows_each)) == ({name} if is_identifier else set())


@pytest.mark.parametrize("load", real_tables.WHOLE, ids=lambda load: load.__name__)
@pytest.mark.slow
def test_every_column_of_the_public_tables(load):
    if load is not real_tables.adult and not real_tables.FOLDER.exists():
        pytest.skip("The public tables are not here.")
    case = load()
    assert identifiers(case.data, **case.options) == labelled.REAL_IDENTIFIERS[load.__name__]


PERSONAL = ["id_customer", "nhs_number", "driver_id", "home_address", "mobile"]
NESTED = ["contacts", "profile"]
LOOKALIKES = ["minutes_on_phone", "opens_per_email", "price_index"]


def test_no_new_row_holds_a_value_of_a_person_with_three_rows():
    new = new_rows(made_up([*PERSONAL, *NESTED, *LOOKALIKES], 3_000, 3))
    assert new.height > 100
    assert [column.name for column in new if not column.count()] == PERSONAL + NESTED
    assert not any(new[name].has_nulls() for name in LOOKALIKES)


@pytest.mark.parametrize("n", [300, 60_000])
def test_neither_names_nor_order_nor_container_matter(n):
    table = made_up([*PERSONAL, *NESTED, *LOOKALIKES, "salary"], n, 3)
    names = {name: f"c{place}" for place, name in enumerate(table.columns[5:])}
    table, expected = table.rename(names), {names[name] for name in PERSONAL + NESTED}
    for data in (table, table.lazy(), table.sort("c0"), table.sort("label", "sex", "c7").lazy()):
        assert identifiers(data) == expected


def test_people_are_found_though_a_person_s_group_is_drawn_afresh_in_each_row():
    table = made_up(PERSONAL + NESTED, 3_000, 3)
    shuffled = table.with_columns(pl.col("sex", "race").shuffle(seed=0))
    assert identifiers(shuffled) == {*PERSONAL, *NESTED}


def test_identifiers_that_start_after_a_long_run_of_placeholders():
    row = pl.int_range(pl.len())
    table = Population(250_000).table()
    table = table.with_columns(
        email=pl.when(row < 100_000).then(pl.lit("unknown")).otherwise(pl.format("{}@x.org", row)),
        customer_id=pl.when(row < 100_000).then(-1).otherwise(row // 3),
    )
    new = new_rows(table.lazy())
    assert new["email"].count() == new["customer_id"].count() == 0


@pytest.mark.parametrize("filler", [None, "unknown"])
def test_identifiers_too_rare_for_the_sample(filler):
    people = Population(100_000)
    is_rare = pl.int_range(pl.len()) % 4_000 == 7
    table = people.table(a=people.words(people.person), b=people.words(people.age % 3))
    table = table.with_columns(
        pl.when(is_rare).then(pl.col("a", "b")).otherwise(pl.lit(filler)),
        nested=pl.when(is_rare).then(pl.concat_list("a")).otherwise(pl.lit([], pl.List(str))),
    )
    assert identifiers(table.lazy()) == {"a", "nested"}


def test_the_sample_is_even_shuffled_and_the_same_from_a_file(tmp_path):
    rows = pl.DataFrame({"place": np.arange(50_000), "^p.*$": 1})
    rows.write_parquet(tmp_path / "rows.parquet", row_group_size=7_000)
    sample = draw_sample(open_table(rows), 50_000)
    assert sample.equals(draw_sample(open_table(pl.scan_parquet(tmp_path / "*")), 50_000))
    assert sample.columns == rows.columns
    assert sample["place"].n_unique() == sample.height < 5_000
    tenths = np.bincount(sample["place"].head(2_000) // 5_000)
    assert tenths == pytest.approx([200] * 10, abs=50)


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([-(2**127) + 1, 2**127 - 1, *range(38)], dtype=pl.Int128),
        pl.Series([2**64 - 1 - 3 * n for n in range(40)], dtype=pl.UInt64),
        pl.Series([float("nan"), float("inf"), 1e300, *range(37)], dtype=pl.Float64),
    ],
    ids=lambda values: str(values.dtype),
)
def test_serial_numbers_at_the_ends_of_a_dtype(values):
    assert identifiers(Population(40).table(c=values)) == {"c"}


def test_long_and_even_numbers_that_go_with_others_are_amounts():
    people = Population(2_000)
    a, b, c = (people.between(2 * 10**6, 9 * 10**6) for _ in range(3))
    hourly = 1_700_000_000 + 3_600 * np.arange(people.n)
    assert identifiers(people.table(a=a, b=b, both=a + b, c=c, t=hourly)) == {"c"}


def test_whole_numbers_that_passed_through_floats_into_text_are_judged_as_numbers():
    random = np.random.default_rng(0)
    numbers = {
        "a": random.integers(10**8, 10**9, 3_000),
        "b": random.lognormal(15, 0.5, 3_000).astype(int),
    }
    table = Population(3_000, 1).table(**{k: [f"{n}.0" for n in v] for k, v in numbers.items()})
    assert identifiers(table) & {"a", "b"} == {"a"}


def names(people, n_names):
    """As with real names, a few are common and most are rare."""
    return people.own(people.words(people.popular(n_names)))


@pytest.mark.parametrize(
    "headers", [("NAME LAST", "NAME FIRST", "MIDDLE_NAMES"), ("zip", "title", "x")]
)
@pytest.mark.parametrize("sensitive", [["sex"], ["race"], ["sex", "race"]])
@pytest.mark.parametrize("rows_each", [1, 12])
def test_names_are_found_under_any_header_and_any_groups(headers, sensitive, rows_each):
    people = Population(3_000 * rows_each, rows_each)
    columns = [
        names(people, 20_000),
        names(people, 3_000),
        people.sometimes(0.5, names(people, 4_000)),
    ]
    table = people.table(**dict(zip(headers, columns, strict=True)), staff_no=people.person)
    table = table.with_columns(job=people.own(people.words(people.popular(200))))
    assert identifiers(table, sensitive=sensitive, label="label") == {*headers, "staff_no"}


def moments(people):
    return pl.Series(people.between(10**9, 16 * 10**8) * 1_000).cast(pl.Datetime("ms"))


def written(form):
    return lambda p: moments(p).dt.strftime(form)


NAMING = {
    "phone": lambda p: p.text("+1.{}", p.issued(2 * 10**9, 10**10)),
    "short address": lambda p: p.text("{} {}", p.between(1, 99), p.words(p.person).str.head(4)),
    "next of kin": lambda p: p.words(p.person // 3),
    "household": lambda p: 5_000 + p.person // 3,
    "objects": lambda p: pl.Series(
        [uuid.UUID(int=int(n) << 64) for n in p.person], dtype=pl.Object
    ),
}
DESCRIBING = {
    "DDMMYYYY": lambda p: written("%d%m%Y")(p).cast(int),
    "YYYYMMDDHHMM": lambda p: written("%Y%m%d%H%M")(p).cast(int),
    "time": written("%H:%M:%S"),
    "date": written("%B %d, %Y"),
    "money": lambda p: [f"USD {n:,}" for n in p.amount(52_000)],
    "ICD": lambda p: p.text("J{}.{}", p.between(10, 99), p.between(0, 99)),
    "turnover": lambda p: p.between(10**5, 5 * 10**7),
}


@pytest.mark.parametrize("kind", NAMING | DESCRIBING)
def test_values_alone_settle_these(kind):
    people = Population(3_000)
    table = people.table(x=(NAMING | DESCRIBING)[kind](people))
    assert identifiers(table) == ({"x"} if kind in NAMING else set())


@pytest.mark.parametrize("name", ["officer_id", "household_no", "loan_officer_nr", "Doctor"])
def test_the_number_of_someone_whom_many_rows_share(name):
    people = Population(3_000)
    assert identifiers(people.table(**{name: 7_000 + 13 * people.between(0, 40)})) == {name}


def test_towns_that_follow_a_group_are_no_names():
    people = Population(3_000)
    assert not identifiers(people.table(x=people.words(3 * people.popular(60) + people.race)))


def test_objects_are_null_in_new_rows():
    people = Population(500)
    assert new_rows(people.table(x=NAMING["objects"](people)))["x"].null_count() > 10


def test_the_warning_says_how_to_keep_free_text():
    people = Population(500)
    table = people.table(image=people.text("scans/{}.png", people.hexadecimal(6)))
    with pytest.warns(ff.FairframeWarning, match="'image'.*in carry to copy"):
        ff.rebalance(table, **GROUPS)
    assert not ff.rebalance(table, **GROUPS, carry="image")["image"].has_nulls()


@pytest.mark.parametrize("named", [{}, {"ignore": "holder"}])
def test_a_category_that_sometimes_repeats_a_name_is_null_in_new_rows(named):
    row = pl.int_range(2_000)
    colors = pl.lit(pl.Series(["White", "Brown", "Green", "Black", "Red"])).gather(row // 3 % 5)
    table = pl.select(
        sex=row % 2,
        paid=row % 7 < 2 + row % 2,
        holder=pl.when(row % 10 == 0).then(colors).otherwise("Holder " + (row * 7).cast(str)),
        color=colors,
    ).with_columns(payee=pl.when(row % 50 == 1).then("holder").otherwise(pl.lit("A garage")))
    with pytest.warns(ff.FairframeWarning, match="Taken for identifiers.*'payee'"):
        new = ff.rebalance(table, "sex", "paid", method="duplicate", **named).filter("is_synthetic")
    assert (new["payee"].count(), new["color"].count()) == (0, new.height)
