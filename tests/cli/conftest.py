import shlex

import pytest
from click.testing import CliRunner

from benchmarks.synthetic import people
from fairframe._cli import main


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """A table, saved as loans.parquet in the working folder."""
    monkeypatch.chdir(tmp_path)
    table = people(2_000)
    table.write_parquet("loans.parquet")
    return table


@pytest.fixture
def run(loans):
    """Runs a command line, and checks its exit code."""

    def run(line, code=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
