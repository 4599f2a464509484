"""Write a file so that its name never points at half of it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from fairframe._errors import FairframeError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it into place if the block succeeds.

    After an error, a full disk or a kill, `path` is as it was. A file that is replaced keeps its
    permissions, and a symbolic link keeps pointing at it.
    """
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise FairframeError(f"Cannot write {path}: it is not a regular file. Name a file.")
    if not target.parent.is_dir():
        raise FairframeError(f"Cannot write {path}: its folder does not exist. Create it first.")
    # Hidden, and with a suffix of its own, so that no glob takes what a kill leaves for data.
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())  # Or a power cut could keep the name and lose the bytes.
        draft.replace(target)
    except OSError as error:
        raise FairframeError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def scratch(output: Path) -> Iterator[IO[bytes]]:
    """A file with no name, which even a kill cannot leave behind, on the disk of `output`."""
    try:
        with TemporaryFile(dir=output.expanduser().parent) as file:
            yield file
    except OSError as error:
        raise FairframeError(f"Cannot write {output}: {error.strerror or error}.") from error
