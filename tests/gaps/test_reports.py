"""What is printed and saved: its figures, and that they give nobody away."""

import json
import pickle
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairframe as ff
from tests.gaps.tables import CHANCES, berkeley, failure, guessed, opened, paid, said, staff
from tests.reports.reading import Page, sheets

FULL = {"reference": "M", "variable": "bonus", "strata": "site", "explain": ["grade", "site"]}


def saved_forms(found, folder):
    return {
        "print": str(found),
        "notebook": found._repr_html_(),
        "json": re.sub('"made_at": ".*"', '"made_at": ""', found.to_json()),
        "page": Page.of(found, folder).html,
        "workbook": sheets(found, folder),
        "check": failure(found, 0.001),
    }


def test_the_first_page_holds_the_answer_and_the_workbook_reads_as_it_does(tmp_path):
    found = ff.gaps(staff(400), "sex", "pay", **FULL)
    gap, page = f"{found.groups['mean_gap'][0]:.1%}", Page.of(found, tmp_path, title="Acme 2026")
    assert re.search(
        rf"Acme 2026 400 employees in 2 groups. Measured on 2\d+-.* {gap} lower", page.text
    )
    assert page.text.index("Figures for a pay report") < page.text.index("By site")
    book, row = sheets(found, tmp_path), ["Mean gap in pay", "F", gap, "UK, EU"]
    assert row in page.rows
    assert row in book["Pay report"]
    assert f"for M: {gap} lower" in book["Summary"][3][0]


@pytest.mark.slow
def test_no_saved_form_changes_with_the_pay_of_a_small_group(tmp_path):
    def forms(pay, **options):
        few = staff(4, seed=1).with_columns(sex=pl.lit("X"), pay=pl.col("pay") + pay, bonus=pay / 7)
        found = ff.gaps(staff(300).vstack(few), "sex", "pay", **FULL | {"explain": ()} | options)
        # The order of a sum may change its last digits.
        return re.sub(r"(\.\d{6})\d+", r"\1", str(saved_forms(found, tmp_path)))

    assert forms(200.0) == forms(9_000.0)
    assert forms(200.0, min_cell=4) != forms(9_000.0, min_cell=4)


def payroll(seed, place):
    """Steady earners in three months, with a bonus in the second. Person 0 stands apart."""
    random = np.random.default_rng(seed)
    n, n_sites = random.choice([60, 100, 400]), random.integers(1, 4)
    people = pl.DataFrame(
        {
            "sex": ["M", *random.choice(["F", "M"], n)],
            "race": ["C" if place == "race" else "A", *random.choice(["A", "B"], n)],
            "site": [9 if place == "site" else 0, *random.integers(0, n_sites, n)],
            "steady": random.lognormal(8, 0.2, n + 1).round(),
        }
    )
    rows = people.with_row_index("who").join(pl.DataFrame({"month": [1, 2, 3]}), how="cross")
    rows = rows.with_columns(rate=pl.when(month=2).then(1.1).otherwise(1))
    return rows.filter((pl.col("who") > 0) | (pl.col("month") == 3)) if place == "month" else rows


def solved(record, rows):
    """Each person's steady pay, by least squares on every saved mean and gap.

    The reader knows who is in which cell, and the size of the bonus.
    """
    equations, values, n_people = [], [], rows["who"].max() + 1

    def mean_of(row, keys):
        own = rows.filter(**{name: row[heading] for heading, name in keys.items()})
        return np.bincount(own["who"], own["rate"], n_people) / own.height

    for tables in [{**record, "sensitive": record["options"]["sensitive"]}, *record.get("by", [])]:
        for view, part in {
            "groups": {},
            "strata": {"stratum": "site"},
            "periods": {"month": "month"},
        }.items():
            keys = dict(zip(tables["sensitive"], tables["sensitive"], strict=True)) | part
            best = {str([r[h] for h in part]): r for r in tables[view] if r["is_reference"]}
            for row in tables[view]:
                if row["mean"] is not None:
                    equations.append(
                        1e3 * mean_of(row, keys)
                    )  # These are exact, so they count most.
                    values.append(1e3 * row["mean"])
                elif row["mean_gap"] is not None and not row["is_reference"]:
                    reference = mean_of(best[str([row[h] for h in part])], keys)
                    equations.append(mean_of(row, keys) - (1 - row["mean_gap"]) * reference)
                    values.append(0)
    usual = np.full(n_people, rows["steady"].median())
    return usual + np.linalg.lstsq(equations, values - np.array(equations) @ usual, rcond=None)[0]


def is_recovered(rows, amount, by, **options):
    steady = pl.when(who=0).then(amount).otherwise("steady")
    table = rows.select(*by, "site", "month", "who", pay=steady * pl.col("rate"))
    found = ff.gaps(table, by, "pay", strata="site", over="month", **options)
    return abs(solved(json.loads(found.to_json()), rows)[0] / amount - 1) < 0.1


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["site", "month", "race"]),
    st.sampled_from([1_000, 5_000, 30_000]),
    st.sampled_from(["who", None]),
)
def test_least_squares_on_a_saved_report_recovers_nobodys_amount(seed, place, amount, person):
    """A guess can land near by luck, so it has to follow the amount when that changes."""
    rows, by = payroll(seed, place), ["sex", "race"] if place == "race" else ["sex"]
    assert not all(is_recovered(rows, amount * times, by, person=person) for times in (1, 1.3, 1.7))


@pytest.mark.slow
@pytest.mark.parametrize("place", ["site", "month", "race"])
def test_the_same_reader_does_recover_an_amount_where_nothing_is_withheld(place):
    assert is_recovered(payroll(0, place), 30_000, ["sex", "race"], min_cell=0)


def with_only_saved_figures(found):
    """The same result, cut off from every table that its JSON was not made from."""
    again = pickle.loads(pickle.dumps(found))
    again._safe._tables.clear()
    again._safe._others.clear()
    again.to_json()
    for shown in [again._safe, *again._safe.comparisons]:
        shown._source = None
    return again


@pytest.mark.slow
def test_pages_and_workbooks_hold_no_figure_that_the_json_lacks(tmp_path):
    table = payroll(1, "race").with_columns(pay=pl.col("steady") * pl.col("rate"), bonus="who")
    crossed = ff.gaps(
        table, ["sex", "race"], "pay", strata="site", over="month", prediction="steady"
    )
    for found in (
        crossed,
        ff.gaps(table, "sex", "pay", **FULL | {"explain": "race"}, hours="rate"),
    ):
        again = with_only_saved_figures(found)
        for read in (
            lambda each: Page.of(each, tmp_path).text,
            lambda each: str(sheets(each, tmp_path)),
        ):
            assert set(re.findall(r"\d[\d.,]*\d", read(found))) == set(
                re.findall(r"\d[\d.,]*\d", read(again))
            )


def test_strata_and_periods_are_saved_as_rounded_gaps_without_levels():
    found = ff.gaps(staff(3_000), "sex", "pay", strata="site", over="month")
    record, few = (
        json.loads(found.to_json()),
        json.loads(ff.gaps(staff(300), "sex", "pay", strata="site", over="month").to_json()),
    )
    for view in ("strata", "periods"):
        rows, exact = (
            pl.DataFrame(record[view]).filter(sex="F"),
            getattr(found, view).filter(sex="F"),
        )
        assert (
            rows["mean"].count() == rows["median"].count() == rows["mean_difference"].count() == 0
        )
        assert ((rows["mean_gap"] - exact["mean_gap"]).abs() <= rows["rounded_to"] / 2).all()
        assert (rows["mean_gap_low"] <= exact["mean_gap_low"]).all()
        assert pl.DataFrame(few[view])["rounded_to"].min() > rows["rounded_to"].max()


def test_rounding_never_hides_a_gap_of_5_percent():
    pay = np.linspace(90, 110, 12)
    table = pl.concat(paid(M=pay, F=0.94 * pay).with_columns(month=month) for month in (1, 2))
    row = json.loads(ff.gaps(table, "sex", "pay", over="month").to_json())["periods"][0]
    assert (row["rounded_to"], row["mean_gap"], row["is_wide"]) == (0.2, 0.05, True)


def test_the_cell_that_covers_a_small_one_costs_no_gap_if_it_can():
    def shown(**cells):
        rows = [(site, sex) for site, n in cells.items() for sex in "M" * n[0] + "F" * n[1]]
        table = pl.DataFrame(rows, ["site", "sex"], orient="row").with_columns(
            pay=100 - 9 * (pl.col("site") == "stores") * (pl.col("sex") == "F")
        )
        found = ff.gaps(table, "sex", "pay", reference="M", strata="site")
        return [
            row["stratum"] for row in json.loads(found.to_json())["strata"] if row["rounded_to"]
        ]

    assert shown(board=(8, 2), cleaning=(1, 30), sales=(6, 6)) == ["sales"]
    assert shown(board=(1, 0), office=(30, 30), sales=(6, 6)) == ["office"]
    assert shown(board=(1, 0), office=(30, 30), stores=(6, 6)) == ["stores"]


def test_every_kind_of_pay_withholds_the_same_cover():
    pay = np.linspace(90, 110, 20)
    parts = {
        "board": paid(M=[900]).with_columns(bonus=9.0),
        "office": paid(M=pay, F=0.9 * pay).with_columns(bonus=110 - pl.col("pay")),
        "sales": paid(M=pay, F=pay).with_columns(bonus=1.0 + 20 * (pl.col("sex") == "M")),
    }
    table = pl.concat(rows.with_columns(site=pl.lit(site)) for site, rows in parts.items())
    found = ff.gaps(table, "sex", ["pay", "bonus"], **FULL | {"explain": ()})
    rows = pl.DataFrame(json.loads(found.to_json())["pay_report"], infer_schema_length=None)
    assert rows.drop_nulls(["category", "value"])["category"].to_list() == ["sales"] * 3


def test_a_person_in_every_period_is_still_one_person():
    table = pl.concat(paid(M=range(20, 40), F=[310]).with_columns(month=m) for m in range(12))
    record = json.loads(ff.gaps(table, "sex", "pay", over="month").to_json())
    assert record["groups"][1]["is_reference"]
    assert {
        row["mean_gap"] for row in record["groups"] + record["periods"] if row["sex"] == "F"
    } == {None}
    strangers = json.loads(ff.gaps(table, "sex", "pay", over="month", person=False).to_json())
    assert strangers["groups"][0]["mean"] == 310


@pytest.mark.parametrize("months", [1, 12])
def test_no_spread_and_no_column_tells_of_a_lone_top_earner(months):
    table = paid(M=[*range(100, 160), 98_765], F=range(90, 150)).with_row_index("who")
    table = table.with_columns(is_chief=pl.col("pay") > 50_000, age=pl.col("who") % 3, guess=120)
    options = {"explain": "is_chief", "background": "age", "prediction": "guess", "person": "who"}
    found = ff.gaps(pl.concat([table] * months), "sex", "pay", reference="M", **options)
    men = found.groups.row(1, named=True)
    assert men["mean"] + 61 * (men["mean_high"] - men["mean"]) / 2 == pytest.approx(
        98_765, rel=0.02
    )
    record = json.loads(found.to_json())
    spreads = [record["groups"][1][name] for name in ("mean_low", "smd")]
    spreads += [
        record["groups"][0][name] for name in ("mean_gap_low", "mean_difference_low", "p_value")
    ]
    spreads += [record["errors"][1]["rmse"], record["explained"][0]["direct_low"]]
    assert set(spreads) == {None}
    assert found.explained["indirect"].item() == pytest.approx(-98_765 / 61, rel=0.01)
    assert record["explained"][0]["indirect"] == record["contributions"][0]["amount"] == 0


def test_the_spread_of_one_column_does_not_complete_that_of_the_combinations():
    top = paid(M=[100, 101, 102, 103, 104, 250]).with_columns(site=pl.lit("board"))
    found = ff.gaps(staff(2_000)["sex", "pay", "site"].vstack(top), ["sex", "site"], "pay")
    by_sex = json.loads(found.to_json())["by"][0]["groups"]
    assert [(row["mean_low"], row["p_value"]) for row in by_sex] == [(None, None)] * 2


def test_total_less_basic_pay_does_not_give_a_lone_bonus_away():
    def basic_gap(bonus):
        table = paid(M=range(100, 160), F=range(90, 150)).with_columns(
            bonus=bonus * (pl.row_index() == 0)
        )
        found = ff.gaps(table, "sex", ["pay", "bonus"], reference="M", variable="bonus")
        rows = {row["figure"]: row for row in json.loads(found.to_json())["pay_report"]}
        assert rows["mean gap in variable pay"]["value"] is None
        return rows["mean gap in basic pay"]

    assert basic_gap(200)["rounded_to"] >= 0.05


def test_min_cell_can_be_set_for_one_file(tmp_path):
    found = ff.gaps(paid(M=[20, 30], F=[10]), "sex", "pay")
    assert "60.0% lower" not in Page.of(found, tmp_path).text
    assert "60.0% lower" in Page.of(found, tmp_path, min_cell=0).text
    large = ff.gaps(staff(40), "sex", "pay")
    assert "large enough to show" in str(sheets(large, tmp_path, min_cell=30))
    with pytest.raises(ff.FairframeError, match="as when the gaps were saved"):
        opened(large, tmp_path).to_html(tmp_path / "page.html", min_cell=30)


def test_users_text_stays_text(tmp_path):
    name = "<script>=1+1$x$"
    table = staff(200).with_columns(pl.col("sex", "site").replace({"F": name, "west": name}))
    table = table.rename({"grade": "<i>", "pay": "^p.*$"})
    forms = saved_forms(ff.gaps(table, "sex", "^p.*$", **FULL | {"explain": "<i>"}), tmp_path)
    assert not re.search("<script>|<i>", forms["page"] + forms["notebook"])
    assert name in [row[0] for row in forms["workbook"]["Groups"] if row]


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: ff.gaps(berkeley(), "sex", "admitted", explain="department", strata="department"),
        lambda: ff.gaps(guessed(300).with_columns(m=pl.row_index() % 2), CHANCES, "pay", over="m"),
        lambda: ff.gaps(staff(300), ["sex", "age"], "pay", bins={"age": [20, 40]}, explain="site"),
        lambda: ff.gaps(paid(M=[7] * 9, F=[5] * 9, X=[None]), "sex", "pay"),
        lambda: ff.gaps(paid(M=[0] * 9, F=[0] * 9).with_columns(p=0), "sex", "pay", prediction="p"),
        lambda: ff.gaps(staff(4), "sex", "pay", **FULL, over="month"),
        lambda: ff.gaps(staff(90).filter(sex="M"), "sex", "pay", **FULL),
        lambda: ff.gaps(staff(90).with_columns(bonus=None), "sex", "pay", **FULL),
        lambda: ff.gaps(
            staff(90).rename({"sex": "n", "site": "^s.*$", "month": "is_a"}),
            ["n", "^s.*$"],
            "pay",
            over="is_a",
        ),
    ],
)
def test_every_kind_of_result_can_be_saved_and_opened(make, tmp_path):
    forms = saved_forms(found := make(), tmp_path)
    shown = Page(forms["page"]).text + forms["print"] + forms["json"] + forms["check"]
    assert not re.search(r"\b(nan|NaN|None|inf|Infinity)\b", shown)
    summary = " ".join(str(row[0]) for row in forms["workbook"]["Summary"] if row)
    assert all(finding in summary for finding in json.loads(forms["json"])["findings"])
    again = opened(found, tmp_path)
    assert again.to_json() == (tmp_path / "gaps.json").read_text(encoding="utf-8")
    for text in (Page.of(again, tmp_path).text, said(again)):
        assert all(finding in text for finding in json.loads(forms["json"])["findings"])
    assert "Groups" in sheets(again, tmp_path)


def test_a_stratum_that_is_a_number_is_named_with_its_column():
    table = staff(600).with_columns(grade=pl.col("month").cast(str))
    assert "lower for F in grade 2" in said(ff.gaps(table, "sex", "pay", strata="grade"))


def test_the_findings_name_the_periods_with_a_wide_gap():
    pay = {"jan": 10.0, "feb": 8.0, "apr": 7.0}
    rows = [(m, s, p if s == "F" else 10.0) for m, p in pay.items() for s in "FM" * 100]
    found = ff.gaps(
        pl.DataFrame(rows, ["month", "sex", "pay"], orient="row"), "sex", "pay", over="month"
    )
    assert "in 2 of the 3 comparisons shown." in said(found)
    assert "the mean is about 30% lower for F in month apr" in said(found)


def test_the_page_shows_how_each_group_is_distributed(tmp_path):
    found = ff.gaps(paid(F=range(10), M=range(10, 40)), "sex", "pay")
    rows = Page.of(found, tmp_path).rows
    assert rows[-6:] == [
        quarters := ["Group", "Lower", "Lower middle", "Upper middle", "Upper"],
        ["F", "100.0%", "0.0%", "0.0%", "0.0%"],
        ["M", "0.0%", "33.3%", "33.3%", "33.3%"],
        quarters,
        ["F", "100.0%", "0.0%", "0.0%", "0.0%"],
        ["M", "0.0%", "100.0%", "100.0%", "100.0%"],
    ]


def test_the_headline_is_one_sentence_and_columns_are_named_as_such(tmp_path):
    found = ff.gaps(staff(200), "sex", "pay", reference="M", variable="bonus")
    page = Page.of(found, tmp_path)
    assert "%), which is more than chance.</p>" in page.html
    assert 'Basic pay is read from "pay".' in page.text
