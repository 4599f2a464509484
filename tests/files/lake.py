"""A place for tables: a folder, or a bucket of an S3 mock that listens on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

import pytest

import fairframe as ff

KEY, SECRET = "dummy-access-key", "dummy-secret-key"


@dataclass
class Lake:
    root: str
    options: dict | None = None
    client: object = None

    def __truediv__(self, name):
        return f"{self.root}/{name}"

    def scan(self, name, **options):
        return ff.scan(self / name, storage_options=self.options, **options)

    def write(self, rows, name, **options):
        ff.write(rows, self / name, storage_options=self.options, **options)

    def put(self, name, content):
        self.client.put_object(Bucket=self.root.removeprefix("s3://"), Key=name, Body=content)

    def get(self, name):
        found = self.client.get_object(Bucket=self.root.removeprefix("s3://"), Key=name)
        return found["Body"].read()

    @property
    def flags(self):
        return [f"--storage-option={name}={value}" for name, value in (self.options or {}).items()]


@pytest.fixture(scope="session")
def s3_server():
    """In a process of its own, since a client that holds the GIL would starve a thread."""
    pytest.importorskip("moto")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = [sys.executable, "-m", "moto.server", "--host", host, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with suppress(OSError), socket.create_connection((host, port)):
                    break
                time.sleep(0.1)
            yield f"http://{host}:{port}"
        finally:
            server.terminate()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """With the endpoint, the region and the keys all given, no client looks anywhere else."""
    import boto3

    pytest.importorskip("deltalake")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    keys, name = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}, uuid4().hex
    client = boto3.client("s3", endpoint_url=s3_server, region_name="us-east-1", **keys)
    client.create_bucket(Bucket=name)
    options = {"aws_endpoint_url": s3_server, "aws_region": "us-east-1", **keys}
    return Lake(f"s3://{name}", options, client)


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def lake(request, tmp_path):
    pytest.importorskip("deltalake")
    return Lake(str(tmp_path)) if request.param == "disk" else request.getfixturevalue("bucket")
