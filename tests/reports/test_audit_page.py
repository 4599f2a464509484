"""What an audit's page and workbook say, and what they withhold."""

import re
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairframe as ff
from tests.audit.tables import counts, with_counts
from tests.audit.test_verdicts import passes
from tests.reports.reading import Page, sheets

SEXES, RACES = ["F", "M", "X"], ["A", "B", "C", "unknown"]


def crossed(sizes):
    """A table for `count="n"` from the (selected, people) of each sex and race."""
    rows = [(*key, y, k if y else n - k) for key, (k, n) in sizes.items() for y in (1, 0)]
    return pl.DataFrame(rows, ["sex", "race", "y", "n"], orient="row").filter(pl.col("n") > 0)


@st.composite
def sizes(draw):
    people = st.sampled_from([0, 1, 1, 2, 4, 5, 12, 40, 300])
    found = {(sex, race): draw(people) for sex in SEXES for race in RACES} | {("M", "A"): 400}
    return {key: (draw(st.integers(0, n)), n) for key, n in found.items() if n}


@pytest.fixture(scope="module")
def hiring():
    """31 groups, of which one is a single refused applicant, and 200 requisitions."""
    random, n = np.random.default_rng(0), 4_000
    sex = random.choice(["Female", "Male", "Nonbinary"], n, p=[0.47, 0.5, 0.03])
    race = random.choice([f"Race {i}" for i in range(10)], n)
    hired = random.random(n) < np.where(sex == "Female", 0.2, 0.4) * np.where(
        race < "Race 1", 1.2, 1
    )
    requisition = 1_000 + (200 * random.random(n) ** 3).astype(int)
    table = pl.DataFrame({"sex": sex, "race": race, "requisition": requisition, "hired": hired})
    lone = pl.DataFrame([("Male", "Rare", 1_000, False)], table.schema, orient="row")
    return ff.audit(table.vstack(lone), ["sex", "race"], "hired", strata="requisition")


def test_the_first_page_holds_the_answer_and_the_laws_tables_come_next(hiring, tmp_path):
    assert hiring.groups.height == 31
    page = Page.of(hiring, tmp_path, checks=hiring.local_law_144())
    assert page.html == Page.of(hiring, tmp_path, local_law_144=True).html
    headings = re.findall("<h2>(.*)</h2>", page.html)
    assert headings[:3] == ["Who is selected", "Also worth knowing", "Local Law 144"]
    first = page.text.split("Local Law 144")[0]
    assert re.search(r"Measured on \d{4}-\d\d-\d\d\. Female had hired", first)
    assert all(f"By {by}, the four-fifths" in first for by in ("sex", "race", "sex and race"))
    lowest = re.findall(r"the lowest ratio is ([\d.]+):", first)
    assert len(lowest) == 3
    assert "0.00" not in lowest
    assert "Within the same requisition, pooled, the rate for Female is" in first


def test_a_requisition_is_a_code_and_shows_nobodys_result(hiring, tmp_path):
    book = sheets(hiring, tmp_path)
    heading, *rows = (row for row in book["Within strata"] if len(row) > 1)
    assert heading == ["requisition", "Group", "Gap to Male, in points"]
    people = dict(hiring.by("sex").strata.select(pl.format("{} {}", "stratum", "sex"), "n").rows())
    assert min(people[f"{code} {sex}"] for code, group, _ in rows for sex in (group, "Male")) == 5
    assert "1000" in [row[0] for row in rows]
    assert ["Male / Rare", "1", "withheld"] in book["Local Law 144"]
    assert ["Male / Rare", "1", "0", "0.0%", "0.00"] in sheets(hiring, tmp_path, min_cell=1)[
        "Local Law 144"
    ]


@pytest.mark.slow
@settings(max_examples=12)
@given(sizes(), st.sampled_from([3, 5]))
def test_no_sum_of_the_figures_is_about_fewer_people(tmp_path_factory, sizes, min_cell):
    audit = ff.audit(crossed(sizes), ["sex", "race"], "y", count="n")
    book = sheets(audit, tmp_path_factory.mktemp("book"), min_cell=min_cell)
    rows = [row for name in ("Groups", "Local Law 144") for row in book[name]]
    exact = {row[0] for row in rows if "%" in "".join(row[2:4]) and "approximate" not in row[-1]}
    figures = np.array(
        [[name in (*key, " / ".join(key)) for key in sizes] for name in exact], float
    )
    assert {"M", "A"} & exact
    few = [at for at, (_, n) in enumerate(sizes.values()) if n < min_cell]
    people = np.array([n for _, n in sizes.values()])
    for size in range(1, min_cell):
        for cells in map(list, combinations(few, size)):
            if people[cells].sum() < min_cell:  # A sum over these alone would be lost with them.
                rest = np.delete(figures, cells, axis=1)
                assert np.linalg.matrix_rank(rest) == np.linalg.matrix_rank(figures)


@pytest.mark.slow
@settings(max_examples=6)
@given(sizes())
def test_a_page_never_disagrees_with_check(tmp_path_factory, sizes):
    audit, folder = (
        ff.audit(crossed(sizes), ["sex", "race"], "y", count="n"),
        tmp_path_factory.mktemp("p"),
    )
    for min_cell in (1, 5):
        page = Page.of(audit, folder, min_cell=min_cell)
        verdicts = re.findall(r"<p>By (.*), the four-fifths check (\w+)", page.html)
        assert len(verdicts) == 3
        for by, verdict in verdicts:
            stops = audit.checks().filter(by=by.replace(" and", ","))["stops"].any()
            assert (min_cell, verdict) == (5, "covers") or stops == (verdict != "passes")


@pytest.mark.parametrize(
    ("who", "options"), [("X", {}), (None, {}), (None, {"local_law_144": True})]
)
def test_one_persons_result_does_not_show_in_what_is_said_of_their_own_group(
    who, options, tmp_path
):
    def page(result):
        table = with_counts(F=(45, 100), M=(50, 100)).vstack(
            pl.DataFrame({"g": pl.Series([who], dtype=pl.String), "y": [result]})
        )
        audit = ff.audit(table, "g", "y")
        return Page.of(audit, tmp_path, **options).html, audit

    (refused, failing), (hired, _) = page(0), page(1)
    assert refused == hired
    assert passes(failing) == (who is None)


def test_a_large_group_that_gives_way_keeps_an_approximate_rate_that_tells_nothing(tmp_path):
    def rows(white_women, stray):
        known = {("F", "W"): (white_women, 900), ("M", "W"): (330, 1_000)}
        known |= {("F", "B"): (100, 400), ("M", "B"): (150, 500), (None, "W"): (stray, 1)}
        return known

    # The stray's result is made up for by two other groups, so no exact figure changes.
    one, other = rows(270, 1), rows(271, 0) | {("F", "B"): (99, 400)}
    audits = [ff.audit(crossed(sizes), ["sex", "race"], "y", count="n") for sizes in (one, other)]
    first, second = (sheets(audit, tmp_path) for audit in audits)
    assert first == second
    assert ["F / W", "900", "withheld", "30.1%", "0.91", "approximate"] in first["Local Law 144"]


@pytest.mark.parametrize(("women", "verdict"), [(10, "fails"), (20, "result is withheld")])
def test_a_lone_hire_who_leads_the_audit_does_not_show(women, verdict, tmp_path):
    def audit(hired):
        return ff.audit(counts(F=(women, 1_000), M=(22, 1_000), X=(hired, 1)), "g", "y", count="n")

    assert audit(1).groups.filter("is_reference")["g"].item() == "X"
    page = Page.of(audit(1), tmp_path)
    assert page.html == Page.of(audit(0), tmp_path).html
    assert verdict in re.search("By g, the four-fifths check .*", page.html)[0]
    assert f"an impact ratio of {women / 22:.2f}" in page.text


def test_a_group_near_the_reference_is_not_called_below_four_fifths_of_it(tmp_path):
    sizes = {"a": (15, 20), "b": (17, 29), "c": (3, 4), "d": (2, 3), "e": (110, 200)}
    audit = ff.audit(counts(**sizes, f=(5_000, 10_000)), "g", "y", count="n")
    page = Page.of(audit, tmp_path, min_cell=1)
    assert "fails for 3 of 6 groups (3 small, or behind a small one)" in page.text
    assert {(row[3], row[-1]) for row in page.rows if row[0] == "f"} == {
        ("0.91", "behind a small group")
    }


def test_a_failure_against_a_few_people_does_not_show_their_result(tmp_path):
    def audit(hired):
        sizes = {"F": (190, 1_000), "M": (200, 1_000), "X": (hired, 2), "Y": (0, 1), "Z": (0, 1)}
        return ff.audit(counts(**sizes), "g", "y", count="n")

    assert "X" in audit(2).checks().filter(status="fail")["against"]
    assert Page.of(audit(2), tmp_path).html == Page.of(audit(0), tmp_path).html


def test_the_rate_of_everyone_else_does_not_show_one_persons_result(tmp_path):
    def page(hired):
        return Page.of(
            ff.audit(with_counts(F=(5, 100), M=(30, 50), X=(hired, 1)), "g", "y"), tmp_path
        )

    assert page(0).html == page(1).html


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_the_check_of_new_rows_does_not_count_the_outcomes_of_a_withheld_group(tmp_path):
    sizes = {("F", "W"): (37, 120), ("M", "W"): (19, 26), ("X", "W"): (1, 1), ("M", "B"): (60, 99)}
    rows = crossed(sizes).select(pl.exclude("n").repeat_by("n").explode())
    rows = rows.with_columns(skill=np.random.default_rng(0).normal(size=rows.height))
    before, after = (
        ff.audit(table, ["sex", "race"], "y")
        for table in (rows, ff.rebalance(rows, ["sex", "race"], "y"))
    )
    detail = "M / W, unfavorable"  # Its shares are sevenths, and 7 is how many were refused.
    assert detail in Page.of(before, tmp_path, after=after, min_cell=1).text
    page = Page.of(before, tmp_path, after=after)
    assert "The new rows" in page.text
    assert detail not in page.text


def test_a_person_with_many_rows_is_one_person(tmp_path):
    table = with_counts(a=(60, 120), b=(48, 120), c=(12, 24)).with_columns(id=pl.row_index() // 12)
    rows = Page.of(ff.audit(table, "g", "y", person="id"), tmp_path).rows
    assert {tuple(row[1:4]) for row in rows if row[0] == "c"} == {("24", "2", "withheld")}


def test_the_rows_that_were_added_to_a_few_people_are_withheld(tmp_path):
    real = with_counts(a=(60, 120), b=(48, 120), c=(1, 3)).with_columns(is_synthetic=False)
    table = real.vstack(with_counts(b=(20, 20), c=(1, 1)).with_columns(is_synthetic=True))
    rows = sheets(ff.audit(table, "g", "y"), tmp_path)["Groups"]
    assert [row[:3] for row in rows[-2:]] == [["b", "120", "withheld"], ["c", "3", "withheld"]]


def test_error_rates_of_a_few_people_are_withheld(tmp_path):
    table = with_counts(a=(50, 100), b=(40, 100), c=(2, 60)).with_columns(p=pl.row_index() % 2)
    rows = sheets(ff.audit(table, "g", "y", prediction="p"), tmp_path)["Against the label"]
    assert ["c", "60", "withheld"] in rows
    assert ["a", "100", "50.0%", "50.0%", "50.0%", "50.0%"] in rows


def test_an_opened_audit_is_whole_and_its_page_is_not(tmp_path):
    table = counts(a=(50, 100), b=(40, 100), lucky=(3, 3))
    ff.audit(table, "g", "y", count="n").to_json(tmp_path / "audit.json")
    opened = ff.Audit.from_json(tmp_path / "audit.json")
    assert "lucky (small, n = 3) is at 100.0%" in " ".join(str(opened).split())
    assert "100.0%" not in Page.of(opened, tmp_path).text


@pytest.mark.slow
def test_a_group_keeps_its_colour_before_and_after(tmp_path):
    def audit(**groups):
        table = with_counts(**groups).with_columns(month=pl.row_index() % 2)
        return ff.audit(table, "g", "y", over="month")

    page = Page.of(audit(F=(30, 100), M=(60, 100)), tmp_path, after=audit(F=(60, 100), M=(30, 100)))
    keys = [
        re.findall(r"(?s)fill: none; stroke: (#\w+).*?>([FM])</text>", svg.split("legend")[-1])
        for svg in page.charts
    ]
    before, after = map(set, keys)
    assert before == after
    assert len({color for color, _ in before}) == len({name for _, name in before}) == 2


def test_only_what_stands_in_for_a_group_is_a_proxy(tmp_path):
    random, n = np.random.default_rng(0), 3_000
    is_female = random.random(n) < 0.5
    hired = random.random(n) < np.where(is_female, 0.2, 0.6)
    table = pl.DataFrame(
        {
            "sex": np.where(is_female, "F", "M"),
            "hired": hired,
            "gender_code": 1 + is_female,
            "stage": np.where(hired, "offer", random.choice(["screen", "interview"], n)),
            "salary": np.where(hired, random.normal(50 - 5 * is_female), np.nan),
            "career_gap": random.random(n) < np.where(is_female, 0.6, 0.1),
            "resume": random.normal(size=(n, 32)) + 0.4 * is_female[:, None],
            "photo": random.normal(size=(n, 200)),
        }
    )
    audit = ff.audit(table, "sex", "hired")
    found = audit.proxies()
    assert dict(found.drop_nulls("note")["column", "note"].rows()) == {
        "gender_code": "spells the group",
        "stage": "follows from the decision",
        "salary": "follows from the decision",
    }
    strength = dict(found["column", "strength"].rows())
    assert strength["resume"] > 0.4 > strength["career_gap"] > 0.005 > strength["photo"]
    page = Page.of(audit, tmp_path)
    listed = {row[0] for row in page.rows}
    assert listed & set(table.columns) == {"resume", "career_gap"}
    assert not any("stage" in name or "salary" in name for name in listed)


def test_a_headline_on_accuracy_is_flagged_and_the_law_counts_applicants(tmp_path):
    is_wrong = pl.col("row") < pl.when(sex="F").then(300).otherwise(60)
    table = pl.DataFrame({"sex": ["F"] * 600 + ["M"] * 600, "row": [*range(600)] * 2})
    table = table.with_columns(y=pl.col("row") % 3, guess=(pl.col("row") + is_wrong) % 3)
    page = Page.of(audit := ff.audit(table, "sex", "y", prediction="guess"), tmp_path)
    assert "The predicted class is right for 50.0% of F, against 90.0% of M." in page.text
    assert 'class="findings flagged"' in page.html
    assert "90.0% of M: 0.50" not in str(audit)
    assert ["Table", "Applicants"] in sheets(audit, tmp_path)["Local Law 144"]


def test_an_interval_that_runs_off_the_scale_is_marked(tmp_path):
    sizes = {("F", "A"): (100, 1_000), ("M", "A"): (120, 1_000)}
    for more, n_marks in [({}, 0), ({("X", "A"): (1, 10)}, 1)]:
        audit = ff.audit(crossed(sizes | more), "sex", "y", count="n")
        assert Page.of(audit, tmp_path).html.count('class="whisker above"') == n_marks
