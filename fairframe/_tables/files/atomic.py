"""Write a file so that its name never points at half of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairframe._errors import FairframeError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it into place if the block succeeds.

    After an error, a full disk or a kill, `path` is as it was. A file that is replaced keeps its
    permissions, and a symbolic link keeps pointing at it.
    """
    if "://" in os.fspath(path):
        raise FairframeError("A report or a record cannot be saved at a URL. Name a local file.")
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise FairframeError(f"Cannot write {path}: it is not a regular file. Name a file.")
    if not target.parent.is_dir():
        raise FairframeError(f"Cannot write {path}: its folder does not exist. Create it first.")
    draft = draft_beside(target)
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        flush(draft)
        draft.replace(target)
    except OSError as error:
        raise FairframeError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def swap_in(draft: Path, target: Path) -> None:
    """Give a finished folder the name of `target`, whose old content is deleted."""
    for file in filter(Path.is_file, draft.rglob("*")):
        flush(file)
    old = draft.with_suffix(".old")
    try:
        if target.exists():  # No portable call swaps two folders.
            shutil.copymode(target, draft)
            target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(old, ignore_errors=True)


def draft_beside(target: Path) -> Path:
    """Hidden, and with a suffix of its own, so that no glob takes what a kill leaves for data."""
    return target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.partial")


def flush(file: Path) -> None:
    """Without this, a power cut could keep a file's new name and lose its bytes."""
    with file.open("rb+") as written:
        os.fsync(written.fileno())
