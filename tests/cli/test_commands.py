"""Each command gives what the library gives."""

import inspect
import json
import re
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._cli import main

BY_SEX = "--sensitive sex --label approved"
shifts = pytest.mark.filterwarnings("ignore:The favorable share moves")


@pytest.mark.parametrize("name", sorted(main.commands.keys() - {"demo", "register"}))
def test_every_option_of_the_library_is_a_flag(name):
    flags = {option.name for option in main.commands[name].params}
    for function in (getattr(ff, name.replace("-", "_")), ff.scan):
        _table, *options = inspect.signature(function).parameters
        assert set(options) <= flags


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--sensitive race,sex", {"sensitive": ["race", "sex"]}),
        ("--sensitive sex --move ''", {"sensitive": "sex", "move": []}),
        (
            "--sensitive sex --move age,hours --key region,income --person ''",
            {"sensitive": "sex", "move": ["age", "hours"], "key": ["region", "income"]}
            | {"person": False},
        ),
        (
            "--sensitive SEX --sensitive Age --bins age=30,50 --favorable 0 --target 2.5 --seed 3 "
            "--method dbscan-strict --ignore region --provenance --block-rows none",
            {"sensitive": ["sex", "age"], "bins": {"age": [30, 50]}, "favorable": 0, "target": 2.5}
            | {"seed": 3, "method": "dbscan-strict", "ignore": "region", "provenance": True}
            | {"block_rows": None},
        ),
        (
            "--sensitive applied --bins applied=2022-01-01 --target overall --categorical hours",
            {"sensitive": "applied", "bins": {"applied": [date(2022, 1, 1)]}, "target": "overall"}
            | {"categorical": "hours"},
        ),
    ],
)
@shifts
def test_rebalance(run, loans, flags, options):
    result = run(f"rebalance loans.parquet -o fair.parquet --label approved {flags}")
    expected = ff.rebalance(loans, label="approved", **options)
    assert_frame_equal(pl.read_parquet("fair.parquet"), expected)
    assert result.stdout == ""
    assert result.stderr.endswith(
        f"Wrote {len(expected):,} rows to fair.parquet, "
        f"{len(expected) - len(loans):,} of them synthetic.\n"
    )


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "ndjson", "arrow"])
def test_every_format_gives_the_same_rows(run, loans, suffix):
    ff.write(loans, f"loans.{suffix}")
    run(f"rebalance loans.{suffix} -o fair.{suffix} {BY_SEX}")
    expected = ff.rebalance(loans, "sex", "approved")
    assert_frame_equal(ff.scan(f"fair.{suffix}").collect(), expected, check_dtypes=False)


def test_csv_keeps_the_text_of_the_original_rows(run):
    rows = [
        f"{'FM'[n % 2]};0123{n % 3};{'NA' if n == 4 else f'{n},50'};{n + 1}.1.2024;"
        + ("yes" if n < 6 or (n % 2 and n < 16) else "no")
        for n in range(24)
    ]
    Path("in.csv").write_text("\n".join(["Sex;zip;rate;day;ok", *rows]), encoding="utf-8-sig")
    run("rebalance in.csv -o out.csv --sensitive sex --label ok --target max")
    header, *written = Path("out.csv").read_text(encoding="utf-8").splitlines()
    assert header == "\ufeffSex;zip;rate;day;ok;is_synthetic"
    assert written[:24] == [f"{row};false" for row in rows]
    assert len(written) == 24 + 15
    for row in written[24:]:
        assert re.fullmatch(r"F;0123\d;(\d+,\d+|NA);\d+\.0?1\.2024;yes;true", row)


@pytest.mark.parametrize("method", ["undersample", "massage", "fair-smote"])
def test_text_follows_its_row_when_a_method_drops_or_relabels(run, loans, method):
    loans.write_csv("in.csv", float_precision=3)
    run(f"rebalance in.csv -o out.csv {BY_SEX} --method {method}")
    with pytest.warns(ff.FairframeWarning, match="dropped|relabeled|share moves|leaves a gap"):
        expected = ff.rebalance(loans, "sex", "approved", method=method)
    written = pl.read_csv("out.csv", schema_overrides={"income": pl.String}, try_parse_dates=True)
    assert written.filter(~pl.col("is_synthetic"))["income"].str.contains(r"\.\d\d0$").all()
    assert_frame_equal(written.cast({"income": pl.Float64}), expected, check_dtypes=False)


@pytest.mark.parametrize("suffix", ["csv", "ndjson"])
def test_a_new_row_does_not_take_its_parents_name_with_the_text(run, loans, suffix):
    named = loans.with_columns(name=pl.format("person {}", pl.row_index()))
    ff.write(named.rename({"job": "*", "income": "^a.*$"}), f"in.{suffix}")
    run(f"rebalance in.{suffix} -o out.{suffix} {BY_SEX}")
    written = ff.scan(f"out.{suffix}").collect()
    assert written["name"].to_list() == [*named["name"], *[None] * written["is_synthetic"].sum()]
    assert written.get_column("*").head(len(loans)).to_list() == loans["job"].to_list()


def test_record_and_progress(run):
    result = run(f"rebalance loans.parquet -o fair.arrow {BY_SEX} --record run.json --progress")
    assert "100%" in result.stderr
    added = sum(part["added"] for part in json.loads(Path("run.json").read_text())["subgroups"])
    assert added == pl.read_ipc("fair.arrow")["is_synthetic"].sum()


def test_a_record_of_csv_to_csv_lists_the_files_own_columns(run, loans):
    loans.write_csv("loans.csv")
    run(f"rebalance loans.csv -o fair.csv {BY_SEX} --record run.json")
    assert json.loads(Path("run.json").read_text())["input"]["columns"] == loans.columns


def test_plan_as_text_and_in_its_stored_format(run):
    Path("t.csv").write_text('"sex, legal",y\n' + "F,1\nF,0\nF,0\nM,1\nM,0\n" * 2)
    line = """plan t.csv --sensitive '"sex, legal"' --label y --target max"""
    header, *rows = run(line).stdout.splitlines()
    assert header.startswith("sex, legal  n_favorable  n_unfavorable  imbalance_ratio")
    assert [row.split() for row in rows] == [
        ["F", "2", "4", "0.500", "1.000", "2"],
        ["M", "2", "2", "1.000", "1.000", "0", "reference"],
    ]
    assert json.loads(run(line + " --json").stdout) == json.loads(
        Path(__file__).with_name("plan-v1.json").read_text()
    )


def test_a_saved_plan_is_a_target(run):
    groups = "--sensitive debt --bins debt=-5,1000 --label approved"
    first = run(f"plan loans.parquet {groups} --target 3 -o plan.csv")
    assert "'-5 to <1000" in Path("plan.csv").read_text()
    assert run(f"plan loans.parquet {groups} --target plan.csv").stdout == first.stdout


def test_audit(run, loans):
    expected = ff.audit(loans, "sex", "approved", prediction="married", score="income")
    line = f"audit loans.parquet {BY_SEX} --prediction married --score income"
    assert run(line).stdout == f"{expected}\n"
    result = run(line + " --json --html report.html")
    assert json.loads(result.stdout)["groups"] == json.loads(expected.to_json())["groups"]
    assert "female" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("", 0),
        ("--fail-under 0.8", 1),
        ("--fail-under 0.1", 0),
        ("--fail-under 0.8 --min-rows 5000", 1),
        ("--fail-over demographic_parity_difference 0.01", 1),
        ("--fail-over demographic_parity_difference 0.9", 0),
    ],
)
def test_a_failed_check_exits_with_1_after_the_result(run, flags, code):
    result = run(f"audit loans.parquet {BY_SEX} --json {flags}", code)
    assert json.loads(result.stdout)
    assert ("female" in result.stderr) == bool(code)


@pytest.mark.slow
def test_the_demo_narrows_the_gap_at_little_cost(run):
    text = run("demo").stdout
    ratios, accuracies = (
        list(map(float, re.search(rf"^{row} +([\d. ]+)$", text, re.MULTILINE)[1].split()))
        for row in ("lowest impact ratio .*?", "accuracy")
    )
    assert ratios[1] > 2 * ratios[0]
    assert "is met" in text
    assert ratios[2] > max(ratios[1], 0.8)
    assert min(accuracies) > accuracies[0] - 0.025


def test_rules_carried_columns_and_a_key(run):
    ff.datasets.adult().head(1_500).with_row_index("id").write_csv("in.csv")
    result = run(
        "rebalance in.csv -o out.csv --sensitive sex --label income --favorable >50K --key id "
        "--carry fnlwgt --rule 'age >= 30' --rule 'hours_per_week IN (40, 50)'"
    )
    assert "'age >= 30' is broken by" in result.stderr
    rows = pl.read_csv("out.csv")
    new = rows.filter("is_synthetic")
    assert rows["id"].head(1_500).to_list() == list(range(1_500))
    assert rows["id"].is_unique().all()
    assert (new["age"].min(), set(new["hours_per_week"])) == (30, {40, 50})
    assert set(new["fnlwgt"]) <= set(rows["fnlwgt"][:1_500])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--label region", {"label": "region"}),
        (
            "--label income --bins income=30000,5e4",
            {"label": "income", "bins": {"income": [30000, 5e4]}},
        ),
    ],
)
def test_a_label_of_several_classes(run, loans, flags, options):
    job = f"--sensitive sex {flags}"
    plan = ff.plan(loans, "sex", **options)
    assert len(run(f"plan loans.parquet {job}").stdout.splitlines()) == 1 + plan.height
    run(f"rebalance loans.parquet -o fair.parquet {job}")
    assert pl.read_parquet("fair.parquet")["is_synthetic"].sum() == plan["add"].sum() > 0
    checked = json.loads(run(f"check-rows fair.parquet {job} --json").stdout)
    assert len(checked["subgroups"]) == (plan["add"] > 0).sum()
