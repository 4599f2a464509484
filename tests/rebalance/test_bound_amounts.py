"""Amounts move only where they are shown to be free, and `check_rows` objects to any others."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars import col

import fairframe as ff
from tests import real_tables
from tests.columns.population import Population
from tests.rebalance.bound import BOUND
from tests.rebalance.planted import PLANTS, broken, table_with
from tests.rebalance.test_valid_rows import copies, new_rows

pytestmark = pytest.mark.filterwarnings(
    "ignore:The favorable share moves",
    "ignore:Taken for identifiers",
    "ignore:.* groups are left as",
)


def record_of(table, folder, **options):
    new_rows(table, record=folder / "record.json", **options)
    return json.loads((folder / "record.json").read_text())


@pytest.mark.parametrize("name", BOUND)
def test_a_tie_of_any_form_is_kept_and_free_amounts_still_move(name):
    table, checks = table_with([name], 4_000, seed=0)
    assert not broken(table, checks)
    new = new_rows(table)
    assert sum(broken(new, checks).values()) <= new.height / 1_000
    assert copies(new, table) < 0.01


@pytest.mark.parametrize("is_first", [True, False])
def test_a_flag_is_found_behind_any_number_of_amounts(is_first):
    table, checks = table_with(["late"], 4_000, seed=1, n_free=40)
    assert not broken(new_rows(table.select(table.columns[::-1] if is_first else pl.all())), checks)


def test_a_column_that_echoes_a_flag_does_not_hide_its_source():
    table, checks = table_with(["flag_of_a_ratio"], 4_000, seed=2)
    echo = pl.when("strained").then(pl.lit("refer")).otherwise(pl.lit("accept"))
    assert not broken(new_rows(table.with_columns(advice=echo)), checks)


def test_a_small_second_input_is_no_dirt_in_the_bands_of_the_first():
    table, _ = table_with([], 4_000, seed=3)
    rule = col("free0") + 0.08 * col("free1") > 0.3
    new = new_rows(table.with_columns(over=rule))
    assert not broken(new, {"over": col("over") == rule})


def test_exceptions_to_a_formula_may_follow_a_rule_of_their_own():
    table, _ = table_with(["whole_sum"], 4_000, seed=0)
    fee = 45 * ((col("free0") > 0.9) & (col("free1") > 0.9))
    new = new_rows(table.with_columns(col("total") + fee))
    assert not broken(new, {"total": col("total") == col("base") + col("bonus") + fee})


def test_a_carried_column_binds_an_amount_too():
    table, checks = table_with(["as_dollars"], 2_000, seed=4)
    assert not broken(new_rows(table, carry="shown"), checks)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 4)
@given(st.lists(st.sampled_from([*PLANTS, *BOUND]), min_size=1, max_size=3, unique=True), st.data())
def test_the_order_of_the_columns_changes_no_role_and_no_tie(tmp_path_factory, names, data):
    table, _ = table_with(names, 1_000, seed=5)
    table = table.with_columns(who=pl.row_index() + 1_000)

    def findings(rows):
        record = record_of(rows, tmp_path_factory.mktemp("records"))
        roles = {role: sorted(map(str, names)) for role, names in record["columns"].items()}
        return roles, sorted(tie["text"] for tie in record["ties"])

    assert findings(table.select(data.draw(st.permutations(table.columns)))) == findings(table)


def test_move_names_the_only_amounts_that_move_whatever_their_ties():
    table, checks = table_with(["whole_sum"], 1_000, seed=6)
    for method in ("dbscan", "dbscan-strict"):
        new = new_rows(table, move=["base", "free0"], provenance=True, method=method)
        parents = table[new["parent_row"]]
        assert {n for n in table.columns if not new[n].equals(parents[n])} == {"base", "free0"}
        assert broken(new, checks)


@pytest.mark.filterwarnings("error:.* of the new rows are copies")
def test_an_empty_move_gives_copies_and_no_warning():
    table, _ = table_with([], 500, seed=7)
    assert copies(new_rows(table, move=[]), table) == 1


def test_move_refuses_what_is_no_amount():
    with pytest.raises(ff.FairframeError, match="move='town' is not an amount"):
        new_rows(table_with(["city"], 200, seed=8)[0], move="town")


def test_the_record_gives_a_list_that_is_safe_to_pass_as_move(tmp_path):
    table, checks = table_with(
        ["whole_sum", "age_band", "clinical_score", "range_by_grade"], 4_000, 9
    )
    free = record_of(table, tmp_path)["columns"]["move"]
    assert free == ["free0", "free1", "free2"]
    assert not broken(new_rows(table, move=free), checks)
    assert record_of(table, tmp_path, move=free)["ties"] == []


@pytest.mark.parametrize("lazy", [False, True])
def test_a_warning_gives_the_share_of_copies(lazy):
    table, _ = table_with(["city"], 1_000, seed=10, n_free=1)
    table = table.with_columns(col("free0").clip(0.3))
    with pytest.warns(ff.FairframeWarning, match="of the new rows are copies") as caught:
        new = new_rows(table.lazy() if lazy else table)
    assert any(f"{copies(new, table):.0%} of the new" in str(w.message) for w in caught)


def test_titanic_is_said_to_give_copies(load):
    case = load(real_tables.titanic)
    with pytest.warns(ff.FairframeWarning, match=r"\d\d% of the new rows are copies"):
        ff.rebalance(case.data, **case.options)


@pytest.mark.parametrize("rows_each", [2, 12])
@pytest.mark.parametrize("options", [{}, {"person": "patient"}])
def test_what_is_a_patient_s_own_moves_however_many_rows_they_have(rows_each, options):
    people = Population(4_000, rows_each)
    own = {
        "latitude": people.random.uniform(50, 55, people.n).round(5),
        "longitude": people.random.uniform(-3, 1, people.n).round(5),
        "born": people.days("1940-01-01", 25_000),
    }
    table = people.table(
        patient=people.text("P{}", people.person), **{n: people.own(v) for n, v in own.items()}
    )
    new = new_rows(table, "sex", "label", provenance=True, **options)
    parents, neighbors = (table[new[rows]] for rows in ("parent_row", "neighbor_row"))
    assert (parents["patient"] != neighbors["patient"]).all()
    assert new["latitude"].is_in(table["latitude"].implode()).mean() < 0.05
    assert (new["born"] == parents["born"]).mean() < 0.05


@pytest.mark.parametrize(
    ("loader", "amounts"),
    [
        (real_tables.adult, {"age", "fnlwgt"}),
        (real_tables.acs, {"AGEP", "SCHL"}),
        (real_tables.bank, {"age", "balance", "day", "duration", "campaign", "pdays"}),
    ],
)
@pytest.mark.parametrize("n_sensitive", [1, 2])
def test_the_amounts_of_public_tables_still_move(loader, amounts, n_sensitive, load):
    case = load(loader)
    if n_sensitive == 1:
        case = replace(case, sensitive=case.sensitive[-1:], bins={})
    new = ff.rebalance(case.data, **case.options, provenance=True).filter("is_synthetic")
    assert min((new[n] != case.data[n][new["parent_row"]]).mean() for n in amounts) > 0.1


def n_objections(balanced):
    return ff.check_rows(balanced, "sex", "good").ties["n_broken"].sum()


def shuffled(balanced, name):
    column = col(name).shuffle(seed=0).over("is_synthetic")
    return balanced.with_columns(
        pl.when("is_synthetic").then(column).otherwise(col(name)).alias(name)
    )


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=pytest.mark.slow) for name in BOUND),
        *("due_date", "age_band", "city", "dummies"),
    ],
)
def test_check_rows_objects_to_a_shuffled_column_and_not_to_the_rows_as_made(name):
    table, checks = table_with([name], 3_000, seed=11, n_free=1)
    balanced = ff.rebalance(table, "sex", "good")
    assert n_objections(balanced) == 0
    spoilt = shuffled(balanced, "fare" if name == "in_json" else table.columns[-1])
    assert bool(n_objections(spoilt)) == bool(broken(spoilt, checks))


@pytest.mark.parametrize("name", ["clinical_score", "subjects_failed", "months_left"])
def test_check_rows_objects_where_amounts_moved_that_were_bound(name):
    table, checks = table_with([name], 4_000, seed=12)
    amounts = [n for n in table.columns[2:-1] if table[n].n_unique() > 20]
    balanced = ff.rebalance(table, "sex", "good", move=amounts, target=2)
    assert broken(balanced, checks)
    check = ff.check_rows(balanced, "sex", "good")
    assert check.ties["n_broken"].sum() > sum(broken(balanced, checks).values()) / 4


def test_a_prediction_s_error_is_given_for_new_rows_and_for_real_ones():
    table, _ = table_with(["grade_of_six"], 4_000, seed=13)
    balanced = ff.rebalance(table, "sex", "good")
    good, bad = (
        ff.check_rows(rows, "sex", "good").ties.filter(
            col("tie").str.starts_with("letter is bound")
        )
        for rows in (balanced, shuffled(balanced, "letter"))
    )
    assert good["error"].item() < 1.5 * good["error_real"].item() < bad["error"].item() / 2
    assert good["n_unproven"].item() == 0 < bad["n_unproven"].item()


def test_an_order_that_holds_only_where_a_discount_is_given_is_no_tie():
    table, _ = table_with([], 3_000, seed=14)
    random = np.random.default_rng(0)
    price = random.lognormal(4, 1, 3_000)
    discount = price * random.uniform(0.1, 0.3, 3_000) * (random.random(3_000) < 0.44)
    table = table.with_columns(
        tax=(price * random.uniform(0.02, 0.09, 3_000)).round(2), discount=discount.round(2)
    )
    check = ff.check_rows(ff.rebalance(table, "sex", "good"), "sex", "good")
    assert not check.ties["tie"].str.contains("tax <").any()
    assert check.subgroups["broken_ties_real"].max() == 0
