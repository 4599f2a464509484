"""One file of options serves every command."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._cli import main

JOB = """
data = "loans.parquet"
sensitive = ["sex", "age"]
bins = { age = [30, 50] }
label = "approved"
favorable = 1
unknown = []
ignore = ["job, title"]
rules = ["hours > 5"]
move = []
seed = 3
provenance = true
block_rows = "none"
output = "fair.parquet"

[rebalance]
person = false

[audit]
json = true
reference = { sex = "male", age = ">=50" }
fail_over = { demographic_parity_difference = 0.01 }
"""


@pytest.fixture
def job(loans):
    loans = loans.rename({"job": "job, title"})
    loans.write_parquet("loans.parquet")
    Path("job.toml").write_text(JOB, encoding="utf-8-sig", newline="\r\n")
    return loans


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
@pytest.mark.parametrize(("flags", "seed"), [("", 3), ("--seed 4", 4)])
def test_the_file_gives_what_python_does_and_flags_win(run, job, flags, seed):
    run(f"rebalance {flags} --config job.toml")
    expected = ff.rebalance(
        job,
        ["sex", "age"],
        "approved",
        bins={"age": [30, 50]},
        ignore="job, title",
        rules="hours > 5",
        move=[],
        person=False,
        seed=seed,
        provenance=True,
        block_rows=None,
    )
    assert_frame_equal(pl.read_parquet("fair.parquet"), expected)


def test_each_command_takes_its_own_part(run, job):
    assert len(json.loads(run("audit --config job.toml", code=1).stdout)["groups"]) == 6
    assert run("plan --config job.toml --sensitive age").stdout.startswith("age")
    assert not Path("fair.parquet").exists(), "a plan must not take the training table's place"


@pytest.mark.parametrize("command", main.commands)
def test_every_command_refuses_an_unknown_key(run, command):
    Path("job.toml").write_text('sensitve = "sex"')
    assert "Closest match: 'sensitive'" in run(f"{command} --config job.toml", code=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[plan]\nseed = 1", "'seed' is not an option of fairframe plan"),
        ("[rebalanse]\nseed = 1", "'rebalanse' is not an option"),
        ("label = approved", "is not TOML"),
        ('label = ["a", "b"]', "label takes one value"),
        ("max_groups = 1.5", "not a valid integer"),
    ],
)
def test_a_bad_file(run, text, message):
    Path("job.toml").write_text(text)
    line = "plan loans.parquet --sensitive sex --label approved --config job.toml"
    assert message in run(line, code=2).stderr


@pytest.mark.slow
def test_a_key_of_two_columns_serves_every_command(run, loans):
    keyed = loans.with_columns(
        branch=pl.int_range(pl.len()) % 4, number=pl.int_range(pl.len()) // 4
    )
    keyed.write_parquet("loans.parquet")
    Path("job.toml").write_text(
        'sensitive = "sex"\nlabel = "approved"\nkey = ["branch", "number"]\nmove = ["income"]\n'
        'output = "fair.parquet"\nmode = "overwrite"\nrepeats = 1\nmethods = ["none", "dbscan"]'
    )
    run("compare loans.parquet --config job.toml")
    for command in ("tune", "rebalance"):
        run(f"{command} loans.parquet --config job.toml")
        fair = pl.read_parquet("fair.parquet")
        assert fair.height == fair.n_unique(["branch", "number"]) > loans.height
    run("check-rows fair.parquet --config job.toml")
