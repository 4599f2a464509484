"""Where a file or a folder is, on this machine or in an object store, and how it is replaced."""

import glob
import os
import re
import shutil
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial
from importlib import import_module
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from tempfile import gettempdir, mkdtemp
from typing import IO, Any, Self, TypeAlias
from urllib.parse import unquote, urlsplit

from polars.exceptions import PanicException

from fairframe._errors import FairframeError
from fairframe._types import FilePath

StorageOptions: TypeAlias = Mapping[str, Any] | None
Stamp: TypeAlias = tuple[int, object]  # A file's size, and what else shows that it has changed.

_PASSWORD = re.compile(r"\w+://[^/@]*:(?!\d+/).*@|https?://[^/]*@")
_QUERY = re.compile(r"(\?|%3F)[^\s/]*(=|%3D)\S*")  # A signed URL has its token there.
_SHORTEST_SECRET = 6  # Any longer value of an option is hidden, whatever its name.
_PATIENCE = 60  # In seconds, for a web server that has gone silent.
_arrow = partial(import_module, "pyarrow.fs")  # It is slow to load, and only a store needs it.


def locate(path: FilePath, storage_options: StorageOptions = None) -> "Place":
    """A path or a URL as a place. Nothing is read."""
    if isinstance(path, Place):
        return path
    text = os.fspath(path)
    if not (url := re.fullmatch(r"(?s)((\w\w+)://[^/]*)/?(.*)", text)):
        return Place(Path(text).expanduser(), str(Path.cwd()))
    bucket, scheme, key = url.groups()
    if scheme == "file":
        return locate(import_module("urllib.request").url2pathname(f"/{key}"))
    is_web = scheme in ("http", "https")
    if _PASSWORD.match(text) or (_QUERY.search(text) and not is_web):
        raise FairframeError("This URL holds a password or a token. Pass it in storage_options=.")
    if is_web:
        return OnTheWeb(PurePosixPath(unquote(urlsplit(text).path).rstrip("/") or "file"), text)
    options = {name: str(value) for name, value in (storage_options or {}).items()}
    if scheme != "hf" and not any(name.lower().endswith("allow_http") for name in options):
        options["allow_http"] = "true"  # As in Polars. It matters only to an http:// endpoint.
    return Stored(PurePosixPath(key), bucket, options)


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a draft to write, which becomes the file at `path` if the block succeeds.

    After an error, a full disk or a kill, `path` is as it was.
    """
    with (place := locate(path)).staging() as draft:
        if place.is_dir():
            raise FairframeError(f"Cannot write {place}: it is a folder. Name a file.")
        yield draft
        place.put(draft)


@dataclass(frozen=True)
class Place:
    """A path on this machine. It prints as the user gave it."""

    path: PurePath
    root: str = field(repr=False)  # What `path` starts from: the working folder, or a bucket.
    options: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        return str(self.path)

    def __fspath__(self) -> str:
        """The full path or URL. Polars is given it along with `options`."""
        return str(self.local)

    def at(self, path: PurePath) -> Self:
        return replace(self, path=path)

    def __truediv__(self, name: str | PurePath) -> Self:
        return self.at(self.path / name)

    @cached_property
    def local(self) -> Path:
        """The file on this machine. For one in a store, a copy that lasts as long as the place."""
        return Path(self.root, self.path)

    def open(self) -> IO[bytes]:
        return self.local.open("rb")

    def is_dir(self) -> bool:
        return self.local.is_dir()

    def top(self) -> Self:
        """The folder that this is, or else the one above a glob's first wildcard."""
        plain = takewhile(lambda part: glob.escape(part) == part, self.path.parts)
        return self if self.is_dir() else self.at(type(self.path)(*plain))

    def covers(self, other: "Place") -> bool:
        """Whether this glob matches another place, or a folder that holds it."""
        return _matches(other.path.parts, self.path.parts)

    def files(self) -> dict[Self, Stamp]:
        """The file itself, or every file in the folder, or in what the glob matches."""
        self._refuse_pipe()
        match = partial(glob.glob, root_dir=self.root, recursive=True, include_hidden=True)
        # A name that exists, such as "loans [2].csv", is no pattern.
        tops = [str(self)] if self.local.exists() else match(str(self))
        below = (name for top in tops for name in match(f"{glob.escape(top)}/**/*"))
        places = (self.at(Path(name)) for name in [*tops, *below])
        return {place: place._stamp() for place in places if not place.is_dir()}

    def _stamp(self) -> Stamp:
        try:
            status = self.local.stat()
        except FileNotFoundError:  # A broken link, or another writer's draft that has just gone.
            return 0, None
        return status.st_size, (status.st_ino, status.st_mtime_ns)

    def _refuse_pipe(self) -> None:
        if self.local.exists() and not (self.local.is_file() or self.is_dir()):
            raise FairframeError(f"{self} is a pipe or a device. Name a regular file.")

    def workplace(self) -> Path:
        """A folder for what a write to here needs. On the same disk, `put` is only a rename."""
        self._refuse_pipe()
        if not (folder := self.local.resolve().parent).is_dir():
            raise FairframeError(f"Cannot write {self}: its folder does not exist. Create it.")
        return folder

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A free name for a draft, such that no glob takes what a kill leaves for data."""
        with blaming(self, "write", (OSError,)):
            folder = self.workplace() / f".{self.path.name[:40]}.{os.urandom(4).hex()}.partial"
            # On Windows, a file would keep the rights of a private folder after it has left it.
            folder.mkdir(0o777 if os.name == "nt" else 0o700)
            try:
                yield folder / "draft"
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def put(self, draft: Path) -> None:
        """Give a finished file or folder this name. Permissions and links stay as they were."""
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("rb+") as written:
                os.fsync(written.fileno())  # Or a power cut could keep the name and lose the bytes.
        target, old = self.local.resolve(), draft.parent.with_suffix(".old")
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            shutil.copymode(target, draft)
        try:
            if target.is_dir() and draft.is_dir():  # No portable call swaps two folders.
                target.rename(old)
            draft.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(old, ignore_errors=True)

    def delete(self) -> None:
        self.local.unlink()


class Stored(Place):
    """A key or a prefix in an object store. Polars scans it, and deltalake lists and copies it."""

    def __str__(self) -> str:
        return "/".join([self.root, *self.path.parts])

    __fspath__ = __str__

    @property
    def _key(self) -> str:
        return "/".join(self.path.parts)

    @property
    def _store(self) -> Any:
        return _file_system(self.root, tuple(self.options.items()))

    @cached_property
    def local(self) -> Path:
        copy = Path(mkdtemp(prefix="fairframe-"), self.path.name)
        weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
        with blaming(self):
            self._download(copy)
        return copy

    def _download(self, copy: Path) -> None:
        _arrow().copy_files(self._key, str(copy), source_filesystem=self._store)

    def open(self) -> IO[bytes]:
        return self._store.open_input_file(self._key)

    def is_dir(self) -> bool:
        return not self._key or self._store.get_file_info(self._key).type.name == "Directory"

    def files(self) -> dict[Self, Stamp]:
        if self._key and (own := self._store.get_file_info(self._key)).is_file:
            return {self: (own.size, own.mtime_ns)}
        top = self.top()
        found = self._store.get_file_info(_arrow().FileSelector(top._key, True, recursive=True))
        # A store's console marks a folder with an empty object of the same name.
        folders = {info.path for info in found if not info.is_file} | {top._key}
        listed = {self.at(PurePosixPath(i.path)): i for i in found if i.path not in folders}
        return {f: (i.size, i.mtime_ns) for f, i in listed.items() if top == self or self.covers(f)}

    def workplace(self) -> Path:
        return Path(gettempdir())

    def put(self, draft: Path) -> None:
        with blaming(self, "write"):
            _arrow().copy_files(str(draft), self._key, destination_filesystem=self._store)

    def delete(self) -> None:
        self._store.delete_file(self._key)


class OnTheWeb(Stored):
    """One file at a web address. It is fetched once, as its server may not give the same again."""

    open, __fspath__ = Place.open, Place.__fspath__

    def __str__(self) -> str:
        return _QUERY.sub("", self.root)

    def _download(self, copy: Path) -> None:
        urlopen = import_module("urllib.request").urlopen  # It is slow to load.
        with urlopen(self.root, timeout=_PATIENCE) as response, copy.open("wb") as file:
            shutil.copyfileobj(response, file)
            if response.length:  # Python takes a broken connection for the end of the file.
                raise OSError("the download stopped short")

    def is_dir(self) -> bool:
        return False

    def files(self) -> dict[Self, Stamp]:
        return {self: self._stamp()}


def _matches(names: tuple[str, ...], patterns: tuple[str, ...]) -> bool:
    if not (names and patterns):
        return not patterns
    if patterns[0] == "**":
        return any(_matches(names[at:], patterns[1:]) for at in range(len(names) + 1))
    return fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


@lru_cache(maxsize=8)
def _file_system(bucket: str, options: tuple[tuple[str, str], ...]) -> Any:
    handler = library("deltalake.fs", extra="cloud").DeltaStorageHandler
    return _arrow().PyFileSystem(handler(bucket, dict(options)))


def library(name: str, extra: str) -> Any:
    """A module that one of our extras installs."""
    try:
        return import_module(name)
    except ImportError as error:
        raise FairframeError(f"This needs {error.name}. Install fairframe[{extra}].") from error


@contextmanager
def blaming(place: Place, verb: str = "read", kinds: Any = (Exception,)) -> Iterator[None]:
    """Turns a library's error into ours. Readers and stores raise errors of all `kinds`."""
    try:
        yield
    except FairframeError:
        raise
    except (*kinds, PanicException) as error:
        message = re.sub(r"\x1b\[\d+m|\u21b3", "", str(error))  # deltalake draws its causes.
        if isinstance(place, Stored):
            # With its cause attached, a traceback would show the secrets after all.
            raise FairframeError(f"Cannot {verb} {place}: {_redacted(message, place)}.") from None
        cause = getattr(error, "strerror", None) or message.partition("\n")[0].rstrip(".")
        advice = " Check that it is whole, and is what its suffix says." if verb == "read" else ""
        raise FairframeError(f"Cannot {verb} {place}: {cause}.{advice}") from error


def _redacted(message: str, place: Stored) -> str:
    """A store's reply can repeat the request. Of its body, only the error's code is kept."""
    code = re.search(r"<Code>(\w+)", message)
    message = _QUERY.sub("", re.split(r"[<{]", message)[0])
    for value in place.options.values():
        if len(value) >= _SHORTEST_SECRET:
            message = message.replace(value, "***")
    return " ".join([*message.split(), code[1] if code else ""]).rstrip(".: ")
