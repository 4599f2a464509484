import pytest

from fairframe._tables.files.scan import scan
from tests.files.lake import bucket, lake, s3_server  # noqa: F401


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as a file, and reads it back."""

    def read(content, name="loans.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return scan(path, **options).collect()

    return read
