"""What is printed and saved: its figures, what it withholds, and the check."""

import json
import re
from base64 import b64decode
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairframe as ff
from tests.gaps.tables import CHANCES, berkeley, guessed, paid, staff

FULL = {"reference": "M", "variable": "bonus", "strata": "site", "explain": ["grade", "site"]}


def saved_forms(found, folder):
    """Every form as text, with the page's pictures decoded."""
    found.to_html(folder / "gaps.html")
    found.to_excel(folder / "gaps.xlsx")
    page = (folder / "gaps.html").read_text(encoding="utf-8")
    pictures = [b64decode(code).decode() for code in re.findall(r'base64,([^"]+)', page)]
    sheets = pl.read_excel(folder / "gaps.xlsx", sheet_id=0)
    with pytest.raises(ff.FairnessCheckError) as failure:
        found.check(0.001)
    return {
        "print": str(found),
        "notebook": found._repr_html_(),
        "json": re.sub('"made_at": ".*"', '"made_at": ""', found.to_json()),
        "page": page,
        "pictures": pictures,
        "workbook": {name: sheet.rows() for name, sheet in sheets.items()},
        "check": str(failure.value),
    }


def test_no_saved_form_changes_with_the_pay_of_a_small_group(tmp_path):
    def forms(pay, **options):
        few = staff(4, seed=1).with_columns(sex=pl.lit("X"), pay=pl.col("pay") + pay, bonus=pay / 7)
        found = ff.gaps(staff(300).vstack(few), "sex", "pay", **FULL | {"explain": ()} | options)
        # The order of a sum may change its last digits.
        return re.sub(r"(\.\d{6})\d+", r"\1", str(saved_forms(found, tmp_path)))

    assert forms(20.0) == forms(9_000.0)
    assert forms(20.0, min_cell=4) != forms(9_000.0, min_cell=4)


@settings(max_examples=20)
@given(st.lists(st.lists(st.integers(0, 8), min_size=3, max_size=3), min_size=2, max_size=5))
def test_subtraction_leaves_no_total_of_fewer_than_five(sizes):
    rows = [
        (sex, f"site {site}")
        for site, counts in enumerate([*sizes, [5, 0, 0]])
        for sex, n in zip("MFX", counts, strict=True)
        for _ in range(n)
    ]
    table = pl.DataFrame(rows, ["sex", "site"], orient="row")
    table = table.hstack(staff(table.height)["pay", "bonus"])
    record = json.loads(ff.gaps(table, "sex", "pay", **FULL | {"explain": ()}).to_json())
    strata = pl.DataFrame(record["strata"], infer_schema_length=None)
    # A gap and the other side's mean would give this side's mean.
    linked = strata.filter(pl.col("mean_gap").is_not_null())
    shown = strata.filter(pl.col("mean").is_not_null())
    assert linked["mean"].null_count() == 0
    assert set(linked["stratum"]) <= set(shown.filter(sex="M")["stratum"])
    assert (shown["n"] >= 5).all()
    for group in record["groups"]:
        rest = group["n"] - shown.filter(sex=group["sex"])["n"].sum()
        assert group["mean"] is None if group["n"] < 5 else rest == 0 or rest >= 5
    gaps = pl.DataFrame(record["pay_report"], infer_schema_length=None).drop_nulls(
        ["category", "value"]
    )
    got = table.filter(pl.col("bonus") > 0)
    for figure, site, sex in gaps["figure", "category", "sex"].rows():
        cell = (got if "variable" in figure else table).filter(site=site)
        assert min(cell.filter(sex=sex).height, cell.filter(sex="M").height) >= 5


def test_the_cell_that_covers_a_small_one_costs_no_gap_if_it_can():
    cells = {"board": (8, 2), "cleaning": (1, 30), "sales": (6, 6)}
    rows = [(site, sex) for site, n in cells.items() for sex in "M" * n[0] + "F" * n[1]]
    table = pl.DataFrame(rows, ["site", "sex"], orient="row").hstack(staff(53)["pay",])
    found = ff.gaps(table, "sex", "pay", reference="M", strata="site", explain="site")
    record = json.loads(found.to_json())
    assert {row["stratum"] for row in record["strata"] if not row["is_withheld"]} == {"sales"}
    assert found.strata["mean"].null_count() == 0  # The tables in memory are whole.
    # The split by the strata alone would be a second equation in the withheld means.
    assert record["explained"][0]["is_withheld"]


def test_a_person_in_every_period_is_still_one_person():
    table = pl.concat(
        paid(M=range(20, 40), F=[310]).with_columns(month=month) for month in range(12)
    )
    record = json.loads(ff.gaps(table, "sex", "pay", over="month").to_json())
    assert record["groups"][1]["is_reference"]
    assert [row["mean"] for row in record["groups"] + record["periods"] if row["sex"] == "F"] == [
        None
    ] * 13


@pytest.mark.parametrize(("joiners", "is_withheld"), [(0, False), (1, True), (4, True), (5, False)])
def test_two_periods_do_not_give_away_who_joined(joiners, is_withheld):
    months = [paid(M=range(20, 40), F=range(15, 30 + n)) for n in (0, joiners, joiners)]
    table = pl.concat(rows.with_columns(month=month) for month, rows in enumerate(months))
    periods = json.loads(ff.gaps(table, "sex", "pay", over="month").to_json())["periods"]
    assert [row["mean"] is None for row in periods] == [is_withheld, False] * 3


def test_nothing_tells_of_the_highest_paid_person(tmp_path):
    table = paid(M=[*range(100, 160), 98_765], F=[90, 95, 100, 105, 56_789])
    table = table.with_columns(is_chief=pl.col("pay") > 50_000, age=pl.row_index() % 3)
    found = ff.gaps(table, "sex", "pay", reference="M", explain="is_chief", background="age")
    assert found.groups["median_high"][0] == 56_789
    forms = saved_forms(found, tmp_path)
    record = json.loads(forms["json"])
    assert record["groups"][0]["median_high"] is record["groups"][0]["median_gap_low"] is None
    assert found.explained["indirect"].count() == 1
    assert record["explained"][0]["indirect"] is record["contributions"][0]["amount"] is None
    ticks = re.findall(r">([\d,.]+)</text>", "".join(forms["pictures"]))
    assert 0 < max(float(tick.replace(",", "")) for tick in ticks) <= 200


def test_every_bar_holds_five_people():
    found = ff.gaps(staff(120), "sex", "pay")
    bars = found._measures.distribution
    sizes = found.groups["n"].gather(bars["group"])
    assert bars.height > 6
    assert (bars["share"] * sizes).round(6).min() >= 5


def test_min_cell_0_withholds_nothing():
    found = ff.gaps(paid(M=[20, 30], F=[10]), "sex", "pay", min_cell=0)
    assert [row["mean"] for row in json.loads(found.to_json())["groups"]] == [10, 25]
    assert "60.0% lower" in str(found)


def test_the_pay_report_agrees_with_a_naive_one():
    table = staff(1_000).with_columns(pl.col("site").replace("west", None))
    report, table = ff.gaps(table, "sex", "pay", **FULL).pay_report, table.fill_null("site missing")
    got = table.filter(pl.col("bonus") > 0)

    def gap(rows, column, middle):
        return 1 - middle(rows.filter(sex="F")[column]) / middle(rows.filter(sex="M")[column])

    mean, median = pl.Series.mean, pl.Series.median
    expected = {
        ("mean gap in pay", None): gap(table, "pay", mean),
        ("median gap in pay", None): gap(table, "pay", median),
        ("mean gap in variable pay", None): gap(got, "bonus", mean),
        ("median gap in variable pay", None): gap(got, "bonus", median),
        ("share who get variable pay", None): mean(table.filter(sex="F")["bonus"] > 0),
    }
    for place, name in enumerate(["lower", "lower middle", "upper middle", "upper"]):
        quarter = table.sort("pay").slice(250 * place, 250)
        expected[f"share of the {name} quarter", None] = mean(quarter["sex"] == "F")
    for site in table["site"].unique():
        expected["mean gap in pay", site] = gap(table.filter(site=site), "pay", mean)
        expected["mean gap in variable pay", site] = gap(got.filter(site=site), "bonus", mean)
    rows = report.filter(sex="F")["figure", "category", "value"].rows()
    assert {(figure, site): value for figure, site, value in rows} == pytest.approx(expected)


def test_the_check_holds_each_gap_in_either_direction():
    pay = np.linspace(90, 110, 40)
    ff.gaps(paid(M=pay, F=pay - 4.9), "sex", "pay").check()
    for shift, shown in {-5: "5.0%", 6: "-6.0%"}.items():
        with pytest.raises(ff.FairnessCheckError, match=f"F: mean_gap {shown} is not within 5%"):
            ff.gaps(paid(M=pay, F=pay + shift), "sex", "pay", reference="M").check()
    with pytest.raises(ff.FairnessCheckError, match="cannot be checked"):
        ff.gaps(paid(M=pay), "sex", "pay").check()
    noisy = ff.gaps(paid(M=pay, F=pay, X=[40, 60, 90, 120, 140]), "sex", "pay")
    noisy.check(significant=True)
    noisy.check(min_rows=6)
    with pytest.raises(ff.FairnessCheckError, match=r"X: median_gap 10\.0%"):
        noisy.check(None, median_gap=0.05)


@pytest.mark.parametrize("option", ["strata", "over"])
def test_gaps_that_cancel_in_the_whole_table_still_fail(option):
    pay = np.linspace(90, 110, 40)
    parts = [
        paid(M=pay, F=pay + shift).with_columns(site=pl.lit(site))
        for site, shift in {"a": -9, "b": 9}.items()
    ]
    with pytest.raises(ff.FairnessCheckError, match=r"F in a: mean_gap 9\.0%"):
        ff.gaps(pl.concat(parts), "sex", "pay", reference="M", **{option: "site"}).check()


def test_users_text_stays_text(tmp_path):
    name = "<script>=1+1$x$"
    table = staff(200).with_columns(pl.col("sex", "site").replace({"F": name, "west": name}))
    table = table.rename({"grade": "<b>", "pay": "^p.*$"})
    found = ff.gaps(table, "sex", "^p.*$", **FULL | {"explain": "<b>"})
    forms = saved_forms(found, tmp_path)
    assert not re.search(
        "<script>|<b>", forms["page"] + forms["notebook"] + "".join(forms["pictures"])
    )
    assert forms["workbook"]["groups"][0][0] == name


@pytest.mark.parametrize(
    "make",
    [
        lambda: ff.gaps(berkeley(), "sex", "admitted", explain="department", strata="department"),
        lambda: ff.gaps(guessed(300).with_columns(m=pl.row_index() % 2), CHANCES, "pay", over="m"),
        lambda: ff.gaps(staff(300), ["sex", "age"], "pay", bins={"age": [20, 40]}, explain="site"),
        lambda: ff.gaps(paid(M=[7] * 9, F=[5] * 9, X=[None]), "sex", "pay"),
        lambda: ff.gaps(staff(4), "sex", "pay", **FULL, over="month"),
        lambda: ff.gaps(staff(90).filter(sex="M"), "sex", "pay", **FULL),
        lambda: ff.gaps(staff(90).with_columns(bonus=None), "sex", "pay", **FULL),
    ],
)
def test_every_kind_of_result_can_be_saved(make, tmp_path):
    forms = saved_forms(make(), tmp_path)
    assert not re.search(
        r"\b(nan|NaN|None|inf)\b",
        re.sub('base64,[^"]+', "", forms["page"]) + forms["print"] + forms["json"],
    )
    assert [row[0] for row in forms["workbook"]["findings"]] == json.loads(forms["json"])[
        "findings"
    ]


def test_the_json_keeps_every_field_of_version_1():
    stored = json.loads(Path(__file__).with_name("gaps_v1.json").read_text(encoding="utf-8"))
    record = json.loads(ff.gaps(staff(120), "sex", "pay", **FULL, over="month").to_json())
    assert (record["format"], record["format_version"]) == ("fairframe-gaps", 1)
    assert stored["options"].items() <= record["options"].items()
    for name, rows in stored.items():
        if isinstance(rows, list) and name != "findings":
            for old, new in zip(rows, record[name], strict=True):
                assert {key: new[key] for key in old} == pytest.approx(old)


def test_periods_in_words_make_no_trend():
    pay = {"jan": 9.0, "feb": 8.0, "apr": 7.0}
    rows = [(m, s, p if s == "F" else 10.0) for m, p in pay.items() for s in "FM" * 10]
    table = pl.DataFrame(rows, ["month", "sex", "pay"], orient="row")
    said = " ".join(str(ff.gaps(table, "sex", "pay", over="month")).split())
    assert "ranges from 10.0% in jan to 30.0% in apr" in said
