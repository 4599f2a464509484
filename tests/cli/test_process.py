"""What only a process of its own can show: what it imports, and where it writes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from tests.cli.test_commands import BY_SEX

ROOT = Path(__file__).parents[2]


def fairframe(line, *flags, **environment):
    command = [sys.executable, *flags, "-m", "fairframe", *line.split()]
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"polars", "duckdb", "numpy", "pyarrow"}),
        ("rebalance --help", {"polars", "duckdb", "numpy", "pyarrow"}),
        (f"audit loans.parquet {BY_SEX} --json", {"numba", "sklearn", "matplotlib", "pandas"}),
        (f"plan loans.parquet {BY_SEX}", {"numba", "scipy", "python_calamine", "pandas"}),
    ],
)
@pytest.mark.slow
def test_a_command_loads_only_what_it_needs(loans, line, unwanted):
    lines = fairframe(line, "-X", "importtime").stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in loaded
    assert not loaded & unwanted


@pytest.mark.slow
def test_a_read_only_install_with_no_writable_home(loans, tmp_path):
    site = tmp_path / "site"
    package = site / "fairframe"
    shutil.copytree(ROOT / "fairframe", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "sql", package / "sql")
    # Permissions do not stop root, but nobody can make a folder where a file stands.
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    home = str(tmp_path / "home")
    before = set(site.rglob("*"))
    done = fairframe(
        f"rebalance loans.parquet -o fair.parquet {BY_SEX}",
        "-v",
        PYTHONPATH=str(site),
        **dict.fromkeys(["HOME", "USERPROFILE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], home),
    )
    assert str(package / "_rebalance") in done.stderr
    assert set(site.rglob("*")) == before
    assert_frame_equal(pl.read_parquet("fair.parquet"), ff.rebalance(loans, "sex", "approved"))


@pytest.mark.slow
def test_json_is_utf_8_whatever_the_code_page(loans):
    loans.with_columns(pl.col("sex").replace("male", "Métis 東")).write_parquet("t.parquet")
    assert (
        "Métis 東"
        in fairframe(f"audit t.parquet {BY_SEX} --json", PYTHONIOENCODING="cp1252").stdout
    )


ON_WINDOWS = """
import os, types, click.core
from fairframe._cli import run
click.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
run()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "code"), [("", 0), ("--fail-under 0.99", 1), ("--seed", 2)])
def test_a_glob_is_not_expanded_on_windows_and_the_exit_code_is_kept(loans, flags, code):
    loans.write_parquet("more.parquet")
    command = [sys.executable, "-c", ON_WINDOWS, *f"audit *.parquet {BY_SEX} {flags}".split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "female" in done.stdout) == (code, code != 2)
