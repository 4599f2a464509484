# ruff: noqa: E501
import json
from pathlib import Path

import polars as pl
import pytest

import fairframe as ff
from fairframe._audit.api import audit
from fairframe._errors import FairframeError
from tests.audit.tables import random_table, with_counts
from tests.audit.test_checks import full_audit
from tests.reports.reading import Page

DASH = "\N{EN DASH}"
NAMES = ['<script>"a"', "x'); DROP TABLE t; --", "a.b", "Sex", "sex", "^s.*$", "*", "n", "group"]
VALUES = ["<script>alert(1)</script>", "{{ 7 * 7 }} '; --", r"$\broken{$ \x00 女性"]


@pytest.fixture
def page(tmp_path):
    return lambda result, **options: Page.of(result, tmp_path, **options)


def test_printing_puts_the_finding_first():
    result = audit(with_counts(F=(30, 100), M=(60, 100)), "g", "y", favorable=1)
    assert str(result).splitlines() == [
        "F had the favorable outcome in 30.0% of cases, against 60.0% for M: an impact ratio of 0.50.",
        "That is more than chance (95% interval 0.35 to 0.70). At an equal rate, 30 more would have had",
        "that outcome.",
        "By g, the four-fifths check fails for 1 of 2 groups.",
        "",
        "Group  Rows   Rate  Impact ratio  95% from    to  Adjusted p  Shortfall  Note",
        "F       100  30.0%          0.50      0.35  0.70      <0.001         30  below 4/5",
        f"M       100  60.0%          1.00         {DASH}     {DASH}           {DASH}          {DASH}  reference",
        "",
        "Audit of y by g: 200 rows in 2 groups. Favorable: y is 1.",
    ]


@pytest.mark.parametrize(
    ("groups", "start"),
    [
        ({"a": (0, 1), "b": (30, 100), "c": (60, 100)}, "b had"),
        ({"a": (55, 100), "b": (60, 100)}, "No group is below"),
        ({"a": (55, 100), "b": (60, 100), "c": (1, 9)}, "No large group is below"),
        (
            {"a": (45, 100), "b": (50, 100), "c": (25, 25)},
            "Among large groups, the lowest ratio is 0.90: a against b.",
        ),
        ({"a": (50, 100), "b": (1, 20)}, "There are not two large groups"),
        ({"a": (1, 2)}, "There are not two known groups"),
    ],
)
def test_the_first_sentence_is_the_one_that_matters(groups, start):
    assert str(audit(with_counts(**groups), "g", "y")).startswith(start)


@pytest.mark.parametrize("shift", range(9))
def test_any_column_name_can_play_any_part(shift):
    table = random_table(120).with_columns(d=pl.col("w") > 1, e="b", f=pl.col("s").round(1))
    names = dict(zip(table.columns, NAMES[shift:] + NAMES[:shift], strict=True))

    def results(table, name):
        options = {"prediction": "p", "score": "s", "weight": "w", "strata": "d"}
        options = {option: name(column) for option, column in options.items()}
        result = audit(table, [name("a"), name("b")], name("y"), **options)
        return result.groups.rows(), result.strata.rows(), result.proxies()["strength"].to_list()

    renamed = pl.DataFrame({names[column.name]: column for column in table})
    for ours, plain in zip(results(renamed, names.get), results(table, str), strict=True):
        assert ours == [pytest.approx(row) for row in plain]


def test_users_text_stays_text_in_the_page(page):
    raw = [value.replace(r"\x00", "\0") for value in VALUES]
    sensitive = pl.Series(raw * 50)
    table = pl.DataFrame(
        {NAMES[0]: sensitive, "<em>": sensitive, NAMES[1]: (sensitive != raw[0]).cast(int)}
    )
    result = audit(table, NAMES[0], NAMES[1])
    report = page(result, checks={"<s>": pl.DataFrame({"<u>": ["<script>"]})})
    for shown in (report, Page(result._repr_html_())):
        assert not shown.tags & {"script", "em", "s", "u"}
        assert all(text in shown.text for text in [*VALUES, *NAMES[:2]])
    assert all(text in report.text for text in ("<em>", "<s>", "<u>"))
    assert "\0" not in str(result)
    assert {group[NAMES[0]] for group in json.loads(result.to_json())["groups"]} == set(raw)


def test_the_page_is_offline_shows_both_audits_and_holds_nobodys_row(page):
    table = with_counts(F=(30, 100), M=(60, 100)).with_row_index("number")
    table = table.with_columns(email=pl.format("person{}@example.com", "number"))
    made = with_counts(F=(75, 75)).with_columns(is_synthetic=True)
    after = audit(pl.concat([table, made], how="diagonal"), "g", "y")
    report = page(audit(table, "g", "y"), after=after)
    assert report.text.index("Before: F had") < report.text.index("After: No group is below")
    assert "Before: By g, the four-fifths check fails" in report.text
    assert "After: By g, the four-fifths check passes" in report.text
    assert "not as people in any test: 75." in report.text
    assert "example.com" not in report.text + report.chart_text
    assert not report.links
    assert not report.tags & {"script", "link", "iframe"}
    with pytest.raises(FairframeError, match="same columns"):
        page(after, after=audit(random_table(20), "a", "y"))


@pytest.mark.parametrize(
    ("table", "says"),
    [
        (with_counts(a=(0, 5), b=(0, 5)), "Nobody had"),
        (with_counts(a=(1, 1)), "not two known groups"),
        (with_counts(a=(0, 3), b=(2, 3)).with_columns(is_synthetic=True), "Synthetic rows"),
        (pl.DataFrame({"g": ["a", "b", None], "y": [0, 1, None]}), "g missing"),
    ],
)
def test_odd_audits_make_a_page(page, table, says):
    assert says in page(audit(table, "g", "y")).text


def test_the_page_checks_the_new_rows_of_a_rebalanced_table(page):
    table = random_table(400).select("a", "y", "s", "w")
    before, after = (audit(rows, "a", "y") for rows in (table, ff.rebalance(table, "a", "y")))
    assert "How far each column moved" not in page(before).text
    assert "How far each column moved" in page(before, after=after).text


@pytest.mark.slow
def test_the_page_draws_periods_cut_offs_and_calibration(page):
    report = page(full_audit())
    for heading in ("Over time", "every cut-off", "Calibration", "Within strata", "Each class"):
        assert heading in report.text
    assert all(text in report.chart_text for text in ("b 0", "Mean score", "passes the cut-off"))
    assert all(link.startswith("data:") for link in report.links)


def test_json_keeps_every_field_of_version_1(tmp_path):
    table = pl.DataFrame(
        {
            "sex": ["F", "F", "F", "M", "M", "M"],
            "repaid": [1, 0, 1, 1, 0, 1],
            "approved": [0, 0, 1, 1, 1, 1],
            "score": [0.25, 0.25, 0.75, 0.75, 0.25, 0.75],
        }
    )
    result = audit(table, "sex", "repaid", prediction="approved", score="score")
    assert result.to_json(tmp_path / "a.json") == (tmp_path / "a.json").read_text(encoding="utf-8")
    stored = Path(__file__).with_name("audit_v1.json").read_text(encoding="utf-8")

    def read(text):
        return json.loads(text, parse_float=lambda number: round(float(number), 9))

    def within(old, new):
        if isinstance(old, dict):
            return all(within(value, new[name]) for name, value in old.items())
        if isinstance(old, list):
            return all(within(*pair) for pair in zip(old, new, strict=True))
        return old == new

    old = read(stored)
    del old["findings"], old["format_version"]
    for tenth in old["calibration"]:  # Its bins are now of equal size.
        del tenth["score_up_to"]
    assert within(old, read(result.to_json()))
