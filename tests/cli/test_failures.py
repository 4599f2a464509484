"""Bad input exits with 2 and one line, and changes no file."""

from pathlib import Path

import pytest

import fairframe as ff
from tests.cli.test_commands import BY_SEX

REBALANCE = "rebalance loans.parquet -o old.csv --record run.json"


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"plan absent.csv {BY_SEX}", "does not exist"),
        (f"{REBALANCE} --sensitive sx --label approved", "--sensitive 'sx' is not a column"),
        (f"{REBALANCE} --sensitive sex --label job", "with --favorable"),
        (f"{REBALANCE} --sensitive age --label approved", "as in --bins 'age="),
        (f"{REBALANCE} {BY_SEX} --max-growth 0", "raise --max-growth."),
        (f"{REBALANCE} {BY_SEX} --block-rows many", "--block-rows 'many' is not valid"),
        (f"{REBALANCE} {BY_SEX} --method dbscn", "Closest match: 'dbscan'"),
        (f"rebalance loans.parquet -o fair.doc {BY_SEX}", "names no format"),
        (f"rebalance loans.parquet -o absent/fair.csv {BY_SEX}", "folder does not exist"),
        (f"rebalance loans.parquet -o ./loans.parquet {BY_SEX}", "is the input"),
        (f"rebalance loans.parquet -o link.parquet {BY_SEX}", "is the input"),
        (f"rebalance loans.parquet -o a.csv --record loans.parquet {BY_SEX}", "is the input"),
        (f"rebalance loans.parquet -o a.csv --record a.csv {BY_SEX}", "two outputs"),
        (f"rebalance loans.parquet -o old.csv --target old.csv {BY_SEX}", "is the input"),
        (f"rebalance 'l*.parquet' -o later.parquet {BY_SEX}", "would become part"),
        (f"rebalance parts -o parts/fair.parquet {BY_SEX}", "would become part"),
        (f"rebalance parts -o fair.parquet {BY_SEX}", "job"),
        (f"audit loans.parquet --html loans.parquet {BY_SEX}", "is the input"),
        ("plan old.csv --sensitive day --label y", "Pass --date-format '%d/%m/%Y' or --date"),
    ],
)
def test_bad_input(run, loans, line, message):
    Path("old.csv").write_text("day,y\n01/02/2024,1\n")
    Path("link.parquet").symlink_to("loans.parquet")
    Path("parts").mkdir()
    loans.write_parquet("parts/1.parquet")
    loans.drop("job").write_parquet("parts/2.parquet")
    before = snapshot()
    result = run(line, code=2)
    assert result.stdout == ""
    [said] = result.stderr.splitlines()
    assert said.startswith("Error: ")
    assert message in said
    assert snapshot() == before


def test_malformed_bins(run):
    assert "age=25,60" in run(f"plan loans.parquet {BY_SEX} --bins age:25", code=2).stderr


def test_a_warning_is_one_line(run, loans):
    loans.with_row_index("id").write_parquet("ids.parquet")
    warning, _ = run(f"rebalance ids.parquet -o fair.parquet {BY_SEX}").stderr.splitlines()
    assert warning.startswith("Warning: ")
    assert "'id'" in warning


@pytest.mark.parametrize(("error", "code"), [(ZeroDivisionError, 3), (KeyboardInterrupt, 130)])
def test_no_other_failure_passes_for_a_failed_check(run, monkeypatch, error, code):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(ff, "plan", fail)
    assert ("Traceback" in run(f"plan loans.parquet {BY_SEX}", code).stderr) == (code == 3)
