"""Files are written whole or not at all, and keep what they were given."""

import subprocess
import sys
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fairframe import FairframeError
from fairframe._tables.files.reading import Reading
from fairframe._tables.files.scan import open_source, scan
from fairframe._tables.files.verbatim import rewrite
from fairframe._tables.files.writing import write
from tests.files.test_formats import TABLE

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and permissions")


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("t.parquet", pl.read_parquet),
        ("t.arrow", pl.read_ipc),
        ("t.ndjson", pl.read_ndjson),
        ("t.jsonl.gz", pl.read_ndjson),
        ("t.csv", pl.read_csv),
        ("t.csv.gz", pl.read_csv),
        ("t.csv.zst", pl.read_csv),
        ("t.tsv", lambda path: pl.read_csv(path, separator="\t")),
    ],
)
def test_round_trip(tmp_path, name, reader):
    write(TABLE.lazy(), tmp_path / name)
    assert reader(tmp_path / name)["rate"].equals(TABLE["rate"])
    assert_frame_equal(scan(tmp_path / name).collect(), TABLE)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_formulas_are_disarmed_and_data_is_left_alone(tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "+cmd|x", "-5 to <0", "'=1+1"]
    data = ["+1 (555) 0100", "-", "@ann", "'quoted'", "a=b"]
    table = pl.DataFrame({"=name()": formulas, "data": data})
    write(table, tmp_path / "t.csv")
    stored = pl.read_csv(tmp_path / "t.csv").to_dict(as_series=False)
    assert stored == {"'=name()": [f"'{text}" for text in formulas], "data": data}
    assert_frame_equal(scan(tmp_path / "t.csv").collect(), table)


def test_durations_in_csv(tmp_path):
    write(pl.DataFrame({"wait": [timedelta(hours=2)]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "wait\nPT2H\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [("t.xlsx", "names no format"), ("absent/t.parquet", "folder"), ("t.csv", "nested .* 'tags'")],
)
def test_refusals(tmp_path, name, message):
    with pytest.raises(FairframeError, match=message):
        write(pl.DataFrame({"tags": [["a"]]}), tmp_path / name)
    assert not list(tmp_path.iterdir())


@posix
def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    (tmp_path / "t.csv").touch(mode=0o600)
    (tmp_path / "latest.csv").symlink_to("t.csv")
    write(TABLE, tmp_path / "latest.csv")
    assert (tmp_path / "t.csv").stat().st_mode & 0o777 == 0o600
    assert pl.read_csv(tmp_path / "t.csv").height == TABLE.height


INTERRUPTED = """
import os, pathlib, resource, signal, sys, polars as pl
from fairframe._tables.deferred import stream
from fairframe._tables.files.writing import write

path, mishap = pathlib.Path(sys.argv[1]), sys.argv[2]
if mishap == "full disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

def batches(names):
    for _ in range(200):
        yield pl.DataFrame({"n": pl.int_range(200_000, eager=True)})
        if any(draft.stat().st_size for draft in path.parent.glob(".*.partial")):
            if mishap == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if mishap == "error":
                raise RuntimeError("the source broke")

write(stream(pl.Schema({"n": pl.Int64}), batches), path)
"""


@posix
@pytest.mark.parametrize(
    ("mishap", "suffix", "status", "message"),
    [
        ("kill", "parquet", -9, ""),
        ("error", "csv", 1, "the source broke"),
        ("full disk", "csv", 1, "FairframeError: Cannot write"),
        ("full disk", "parquet", 1, "FairframeError: Cannot write"),
    ],
)
def test_a_mishap_in_mid_write_leaves_the_old_file(tmp_path, mishap, suffix, status, message):
    path = tmp_path / f"t.{suffix}"
    write(TABLE, path)
    before = path.read_bytes()
    command = [sys.executable, "-c", INTERRUPTED, path, mishap]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert path.read_bytes() == before
    assert len(list(tmp_path.iterdir())) == (2 if mishap == "kill" else 1)
    assert_frame_equal(scan(tmp_path).collect(), TABLE)


def test_cells_keep_their_text_unless_their_value_changed(tmp_path):
    (tmp_path / "in.csv").write_text(
        "zip;rate;day;member;note\n"
        "00501;9,99;30/01/2024;FALSE;dropped\n"
        "01234;1,50;31/01/2024;TRUE;=A1\n"
        "90210;NA;1/2/2024;FALSE;\n"
    )

    def change(rows):
        new = rows.head(1).with_columns(
            pl.col("rate") + 1, pl.col("day").dt.offset_by("1d"), member=True, note=pl.lit("=A1")
        )
        return pl.concat([rows.slice(1), new])

    rewrite(open_source(tmp_path / "in.csv", Reading()), change, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "zip;rate;day;member;note",
        "01234;1,50;31/01/2024;TRUE;=A1",
        "90210;NA;1/2/2024;FALSE;",
        "00501;10,99;31/01/2024;TRUE;'=A1",
    ]
