"""Object stores and web addresses, and what a write may replace there and on disk."""

import json
import traceback
from datetime import date
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import fairframe as ff
from benchmarks.synthetic import people
from fairframe._cli import main
from fairframe._tables.files.places import locate
from tests.files.lake import KEY, SECRET, Lake
from tests.files.test_formats import FAR, TABLE, save_int96
from tests.lazy import LAZY_ERROR

same_rows = partial(assert_frame_equal, check_row_order=False, check_column_order=False)
GROUPS = ["--sensitive", "sex", "--label", "approved"]


def night(day, n=1):
    return pl.DataFrame({"n": [n, n + 1], "day": date(2026, 1, day)})


def command(*words, code=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t [1].csv.gz", "t.ndjson", "t.xlsx"])
@pytest.mark.slow
def test_every_format_goes_to_a_bucket_and_back(bucket, name):
    bucket.write(TABLE, f"a/{name}")
    for path in (f"a/{name}", "a", "a/", "*/t*", "**/t*"):
        assert_frame_equal(bucket.scan(path).collect(), TABLE)


@pytest.mark.slow
def test_a_prefix_is_read_as_a_folder_is(bucket, tmp_path):
    save_int96(pl.DataFrame({"until": FAR}), tmp_path / "t")
    for name in ("t/zip=01/000000_0", "t/_temporary/0.parquet", "t2/zip=02/0.parquet"):
        bucket.put(name, (tmp_path / "t").read_bytes())
    for name in ("t/", "t/zip=01/", "t/_SUCCESS"):
        bucket.put(name, b"")
    assert bucket.scan("t").collect().rows() == [(moment, "01") for moment in FAR]
    bucket.put("t/.hoodie/hoodie.properties", b"hoodie.table.name=t")
    for path, message in [("t", "Hudi"), ("absent", "does not exist")]:
        with pytest.raises(ff.FairframeError, match=message):
            bucket.scan(path)


def test_an_object_that_is_replaced_stops_the_job(bucket):
    bucket.write(TABLE, "t.parquet")
    rows = bucket.scan("t.parquet")
    bucket.write(TABLE.head(2), "t.parquet")
    with pytest.raises(LAZY_ERROR, match=r"changed after it was opened|Cannot read"):
        rows.collect()


@pytest.mark.parametrize("name", ["t", "t.delta"])
def test_a_second_night_never_deletes_the_first_unasked(lake, name):
    write = partial(lake.write, name=name, partition_by="day")
    write(night(1, 10))
    write(night(1))
    with pytest.raises(ff.FairframeError, match=r"'day=2026-01-01'.* mode='partitions'"):
        write(night(2))
    same_rows(lake.scan(name).collect(), night(1))
    for rows in (night(2, 10), night(2), night(3).clear()):
        write(rows, mode="partitions")
    same_rows(lake.scan(name).collect(), pl.concat([night(1), night(2)]))
    write(night(3), mode="overwrite")
    same_rows(lake.scan(name).collect(), night(3))


@pytest.mark.parametrize("name", ["t", "t.delta"])
def test_kept_partitions_need_rows_of_their_own_shape(lake, name):
    lake.write(night(1), name, partition_by="day")
    for rows, key, message in [
        (night(2), "n", "is partitioned by 'day'"),
        (night(2).with_columns(more=1), "day", "differ in the columns 'more'"),
        (night(2).with_columns(n=pl.lit("one")), "day", "'n'"),
    ]:
        with pytest.raises(ff.FairframeError, match=message):
            lake.write(rows, name, partition_by=key, mode="partitions")
    same_rows(lake.scan(name).collect(), night(1))
    lake.write(
        wider := night(2).with_columns(more=pl.lit("a")), name, partition_by="n", mode="overwrite"
    )
    same_rows(lake.scan(name).collect(), wider)


@pytest.mark.parametrize("name", ["t", "t.delta"])
def test_odd_partitions_are_replaced_one_by_one(lake, name):
    places = ["a/b", "it's", "x' OR 'a' = 'a", "back\\", "50%", "é >", None]
    table = pl.DataFrame({"The place": places, "member": True, "n": 0}).cast({"n": pl.Int64})
    lake.write(table, name, partition_by=["The place", "member"])
    for changed in (table[1:4], table[4:]):
        changed = changed.with_columns(pl.col("n") + 1)
        lake.write(changed, name, partition_by=["The place", "member"], mode="partitions")
    same_rows(lake.scan(name).collect(), table.with_columns(n=pl.Series([0] + [1] * 6)))


@pytest.mark.parametrize("name", ["t.csv", "t", "t.delta"])
def test_a_job_that_fails_leaves_what_was_there(lake, name):
    options = {} if name == "t.csv" else {"partition_by": "day", "mode": "overwrite"}
    lake.write(night(1), name, **options)
    broken = night(2).lazy().with_columns(n=pl.format("n{}", "n").cast(pl.Int64))
    with pytest.raises(ff.FairframeError, match="Cannot write"):
        lake.write(pl.concat([night(2).lazy(), broken]), name, **options)
    same_rows(lake.scan(name).collect(), night(1))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.parquet", {"mode": "append"}, "Only a Delta table"),
        ("t", {"mode": "append", "partition_by": "day"}, "Only a Delta table"),
        ("t.parquet", {"mode": "partitions"}, "partition_by="),
        ("t.delta", {"mode": "partitions"}, "partition_by="),
        ("t.parquet", {"mode": "overwite"}, "Closest match: 'overwrite'"),
        ("t", {}, "ends in '.delta'"),
    ],
)
def test_a_mode_that_does_not_fit(tmp_path, name, options, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.write(night(1), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_commands_keep_every_file_in_a_bucket_and_no_key_in_any(bucket):
    bucket.write(people(1_000), "loans.csv")
    job = [bucket / "loans.csv", *GROUPS, *bucket.flags]
    said = [
        command("audit", *job, "--html", bucket / "audit.html", "--fail-under", 0.99, code=1),
        command("plan", *job, "-o", bucket / "plan.csv"),
        command("audit", *job, "--json"),
    ]
    bucket.put("baseline.json", said[-1].stdout.encode())
    said.append(command("audit", *job, "--baseline", bucket / "baseline.json"))
    outputs = ["-o", bucket / "fair.csv", "--record", bucket / "record.json"]
    said.append(command("rebalance", *job, *outputs, "--target", bucket / "plan.csv"))
    record = json.loads(bucket.get("record.json"))
    assert record["input"]["files"] == [{"name": "loans.csv", "size": len(bucket.get("loans.csv"))}]
    assert bucket.scan("fair.csv").collect().height == 1_000 + record["added"]
    said.append(command("rebalance", *job, "-o", bucket / "loans.csv", code=2))
    assert "is the input" in said[-1].stderr
    texts = [bucket.get(name).decode() for name in ("audit.html", "record.json")]
    for text in [*texts, *(result.output for result in said)]:
        assert KEY not in text
        assert SECRET not in text


@pytest.mark.slow
def test_a_flag_adds_to_the_storage_options_of_a_file(bucket, tmp_path):
    bucket.write(people(100), "loans.parquet")
    lines = [f'{name} = "{value}"' for name, value in bucket.options.items()]
    (tmp_path / "job.toml").write_text("\n".join(["[storage_options]", *lines]))
    context = main.commands["plan"].make_context(
        "plan",
        [
            bucket / "loans.parquet",
            *GROUPS,
            "--config",
            str(tmp_path / "job.toml"),
            "--storage-option=timeout=9s",
        ],
        main.make_context("fairframe", ["plan"]),
    )
    assert context.params["storage_options"] == {**bucket.options, "timeout": "9s"}


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Refusing(Quiet):
    """Answers as S3 does a wrong signature: with the request in its reply."""

    def do_GET(self):
        body = f"<Error><Code>SignatureDoesNotMatch</Code><Seen>{self.headers}</Seen></Error>"
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode() if self.command != "HEAD" else b"")

    do_HEAD = do_PUT = do_POST = do_GET


@pytest.fixture
def serve(tmp_path):
    servers = []

    def serve(handler):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)))
        Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return f"127.0.0.1:{servers[-1].server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def shown(action):
    """All that a traceback would print of the error."""
    with pytest.raises(ff.FairframeError) as caught:
        action()
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.delta", "t"])
@pytest.mark.slow
def test_a_store_that_refuses_shows_no_credentials(bucket, serve, name):
    token = "dummy-session-token"
    changed = {"aws_endpoint_url": f"http://{serve(Refusing)}", "aws_session_token": token}
    lake = Lake(bucket.root, bucket.options | changed)
    for action in (partial(lake.scan, name), partial(lake.write, TABLE, name)):
        text = shown(action)
        assert "403" in text
        assert not [secret for secret in (KEY, SECRET, token) if secret in text]


@pytest.mark.parametrize(
    "url",
    [
        "http://user:{}@127.0.0.1/t.csv",
        "s3://bucket/t.csv?sig={}",
        "s3://user:{}@bucket/t.csv",
        "s3://user:a/{}@bucket/t.csv",
    ],
)
def test_a_url_with_a_secret_is_refused_and_not_shown(url):
    text = shown(partial(locate, url.format(SECRET)))
    assert "storage_options=" in text
    assert SECRET not in text


@pytest.mark.parametrize("name", ["my loans.csv", "t.parquet"])
def test_a_signed_web_address(serve, tmp_path, name):
    ff.write(TABLE, tmp_path / name)
    host, signature = serve(Quiet), "dummy-signature"
    url = f"http://{host}/{name.replace(' ', '%20')}?sig={signature}"
    assert_frame_equal(ff.scan(url).collect(), TABLE)
    record = ff.audit(url, "sex", "y").to_json()
    assert name in record
    failures = [
        partial(ff.scan, f"http://{host}/absent.csv?sig={signature}"),
        partial(ff.scan, url, text="absent", columns="a"),
        partial(ff.write, TABLE, url),
        partial(ff.scan, f"http://user:{signature}@{host}/t.csv"),
        partial(ff.scan, f"http://user:a/{signature}@{host}/t.csv"),
    ]
    assert not [text for text in [record, *map(shown, failures)] if signature in text]


def test_a_file_url(tmp_path):
    ff.write(TABLE, url := (tmp_path / "my loans.csv").as_uri())
    assert_frame_equal(ff.scan(url).collect(), TABLE)
