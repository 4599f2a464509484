"""Files are written whole or not at all, and keep what they were given."""

import os
import subprocess
import sys
from datetime import timedelta

import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from fairframe import FairframeError
from fairframe._tables.files.places import locate
from fairframe._tables.files.reading import Reading
from fairframe._tables.files.scan import open_source, scan
from fairframe._tables.files.verbatim import rewrite
from fairframe._tables.files.writing import Output, write
from tests.files.test_formats import TABLE
from tests.files.test_sheets import cells


def read_sheet(path):
    header, *rows = cells(path).to_python(empty_as_none=True)
    return pl.DataFrame(rows, header, orient="row")


posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and permissions")


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("t.parquet", pl.read_parquet),
        ("t.arrow", pl.read_ipc),
        ("t.ndjson", pl.read_ndjson),
        ("t.jsonl.gz", pl.read_ndjson),
        ("t.csv", pl.read_csv),
        ("t.xlsx", read_sheet),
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
    [
        ("t.doc", "names no format"),
        ("t.ods", r"Choose from .*'\.xlsx'"),
        ("absent/t.parquet", "folder"),
        ("t.csv", "nested .* 'tags'"),
    ],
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


@posix
def test_only_a_regular_file_is_read_or_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(FairframeError, match="is a pipe"):
        scan(tmp_path / "pipe.csv")
    for name, message in [("pipe.csv", "is a pipe"), ("folder.csv", "is a folder")]:
        with pytest.raises(FairframeError, match=message):
            write(TABLE, tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 2


INTERRUPTED = """
import os, pathlib, resource, signal, sys, polars as pl
from fairframe._tables.deferred import deferred
from fairframe._tables.files.writing import write

path, mishap = pathlib.Path(sys.argv[1]), sys.argv[2]
if mishap == "full disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

def batches():
    for _ in range(200):
        yield pl.DataFrame({"n": pl.int_range(200_000, eager=True)})
        if any(draft.stat().st_size for draft in path.parent.glob(".*.partial")):
            if mishap == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if mishap == "error":
                raise RuntimeError("the source broke")

write(deferred(batches, pl.Schema({"n": pl.Int64})), path)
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
@pytest.mark.slow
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


def test_binary_values_are_refused_by_name(tmp_path):
    for values, message in [([b"\xff"], "'photo'"), ([[b"\xff"]], "Cannot write")]:
        with pytest.raises(FairframeError, match=message):
            write(pl.DataFrame({"photo": values}), tmp_path / "t.ndjson")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.ndjson"])
def test_an_input_that_is_replaced_in_mid_run_stops_it(tmp_path, name):
    source, output = tmp_path / name, tmp_path / f"fair.{name}"
    write(TABLE, source)
    output.write_text("the last run")

    def change(rows):
        rows.collect()
        write(TABLE.reverse(), source)
        return rows

    with pytest.raises(FairframeError, match="changed after it was opened"):
        rewrite(open_source(source, Reading()), change, Output(locate(output)))
    assert output.read_text() == "the last run"


def declared(path):
    return [field.name for field in pq.read_schema(path) if not field.nullable]


def test_columns_stay_not_null_where_the_rows_allow(tmp_path):
    table = TABLE.with_columns(tags=pl.concat_list("y"), kind=pl.col("sex").cast(pl.Categorical))
    fields = [field.with_nullable(field.name == "rate") for field in table.to_arrow().schema]
    names = [name for name in table.columns if name != "rate"]
    write(table.to_arrow().cast(pa.schema(fields)), tmp_path / "in.parquet")
    assert declared(tmp_path / "in.parquet") == names
    assert_frame_equal(pl.read_parquet(tmp_path / "in.parquet"), table)

    def change(rows):
        return pl.concat([rows, rows.head(1).with_columns(zip=None)], how="vertical_relaxed")

    output = Output(locate(tmp_path / "out.parquet"))
    rewrite(open_source(tmp_path / "in.parquet", Reading()), change, output)
    assert declared(tmp_path / "out.parquet") == [name for name in names if name != "zip"]


def test_a_partitioned_folder_is_read_by_others_and_by_us(tmp_path):
    table = TABLE.with_columns(place=pl.Series(["a/b", "a b", None, "é=%", "01", ".."]))
    write(table, tmp_path / "out", partition_by=["member", "place"])
    theirs = pyarrow.dataset.dataset(tmp_path / "out", partitioning="hive").to_table()
    assert set(theirs["place"].to_pylist()) == set(table["place"])
    assert_frame_equal(scan(tmp_path / "out").collect().sort("day").select(table.columns), table)


def test_a_partitioned_folder_is_replaced_whole_or_not_at_all(tmp_path):
    write(TABLE, tmp_path / "out", partition_by="sex")
    broken = pl.concat([TABLE.lazy(), TABLE.lazy().with_columns(y=pl.col("sex").cast(int))])
    with pytest.raises(FairframeError, match="Cannot write"):
        write(broken, tmp_path / "out", partition_by="zip")
    assert_frame_equal(scan(tmp_path / "out").collect(), TABLE, check_column_order=False)
    write(TABLE.head(2), tmp_path / "out", partition_by="y", mode="overwrite")
    assert [path.name for path in tmp_path.glob("out/*")] == ["y=1"]
    assert not list(tmp_path.glob(".*.old"))


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    write(TABLE, tmp_path / "precious.parquet")
    with pytest.raises(FairframeError, match="Name a new folder"):
        write(TABLE, tmp_path, partition_by="sex")
    assert (tmp_path / "precious.parquet").exists()


@pytest.mark.parametrize(
    ("value", "folder"),
    [
        (">50K", "%3E50K"),
        ('a\\b:c*d?"e|', "a%5Cb%3Ac%2Ad%3F%22e%7C"),
        ("Jr.", "Jr%2E"),
        ("a b ", "a%20b%20"),
        ("Métis", "Métis"),
    ],
)
def test_partitions_have_names_that_every_disk_takes(tmp_path, value, folder):
    table = pl.DataFrame({"n": [1], "race/ethnicity": [value]})
    write(table, tmp_path / "out", partition_by="race/ethnicity")
    assert [path.name for path in tmp_path.glob("out/*")] == [f"race%2Fethnicity={folder}"]
    assert_frame_equal(scan(tmp_path / "out").collect(), table)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["F", "f"], "ignores case"),
        (["\u00e9", "e\u0301"], "ignores case"),
        (["F", ""], "stores as null"),
        (["__HIVE_DEFAULT_PARTITION__"], "stores as null"),
    ],
)
def test_partitions_that_would_merge_are_refused(tmp_path, values, message):
    with pytest.raises(FairframeError, match=message):
        write(pl.DataFrame({"sex": values}).with_columns(n=1), tmp_path / "out", partition_by="sex")
    assert not list(tmp_path.iterdir())


def test_a_later_partition_cannot_take_an_earlier_ones_folder(tmp_path):
    write(pl.DataFrame({"sex": ["F"], "n": [1]}), tmp_path / "out", partition_by="sex")
    later = pl.DataFrame({"sex": ["f"], "n": [2]})
    with pytest.raises(FairframeError, match="ignores case"):
        write(later, tmp_path / "out", partition_by="sex", mode="partitions")


def test_a_filter_on_partitions(tmp_path):
    write(TABLE, tmp_path / "out", partition_by="sex")
    rows = scan(tmp_path / "out")
    women = rows.filter(sex="F").collect()
    assert_frame_equal(women, TABLE.filter(sex="F"), check_column_order=False)
    assert rows.filter(sex="X").collect().shape == (0, TABLE.width)


def test_nanoseconds_are_kept_only_where_there_are_some(tmp_path):
    table = pl.DataFrame({"round": [1000, None], "fine": [1000, 1]}).cast(pl.Datetime("ns", "UTC"))
    write(table, tmp_path / "t.parquet")
    expected = table.cast({"round": pl.Datetime("us", "UTC")})
    assert_frame_equal(pl.read_parquet(tmp_path / "t.parquet"), expected)
