"""The guide to a nightly job, as it is printed, on disk and on an object store."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

from tests.files.test_stores import command, same_rows
from tests.test_docs import BLOCK, ROOT

GUIDE = (ROOT / "docs" / "guides" / "nightly-job.md").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
@pytest.mark.slow
def test_three_nights_a_rerun_and_a_bad_night(lake, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(code for code, _ in BLOCK.findall(GUIDE))
    code, n_settings = re.subn(r"(?m)^LAKE, STORE = .*$", "", code)
    assert n_settings == 1
    exec(code, job := {"LAKE": lake / "lake", "STORE": lake.options})
    assert "baseline" in capsys.readouterr().out

    loans, train, test = (job["read"](name).collect() for name in ("loans", "train", "test"))
    real = train.filter(~pl.col("is_synthetic")).drop("is_synthetic")
    same_rows(pl.concat([real, test]), loans.filter(pl.col("day").is_in(job["DAYS"])))
    new = train.filter("is_synthetic")
    assert sorted(new["day"].unique()) == job["DAYS"]
    assert pl.concat([loans["loan_id"], new["loan_id"]]).is_unique().all()
    rates = train.group_by("day", "sex").agg(pl.mean("approved"))
    assert rates.group_by("day").agg(pl.max("approved") - pl.min("approved")).max()[0, 1] < 0.005

    options = re.search(r"(?s)```toml\n(.*?)```", GUIDE)[1]
    Path("job.toml").write_text(options.replace("lake/", (lake / "lake/").replace("\\", "/")))
    lake.write(loans.filter(day=job["DAYS"][-1]), "lake/2026-01-07.parquet")
    for name, source, rest in re.findall(r"(?m)^fairframe (\w+) +(\S+) (.*)", GUIDE):
        command(name, lake / source, *shlex.split(rest), *lake.flags)
    after = job["read"]("train").collect()
    last = pl.col("day") == job["DAYS"][-1]
    same_rows(after.filter(~last), train.filter(~last))
    assert after.filter(last, ~pl.col("is_synthetic")).height == loans.filter(last).height
