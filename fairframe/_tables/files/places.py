"""Where a file or a folder is: on this machine, in an object store, or at a web address."""

import glob
import os
import re
import shutil
import weakref
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial
from importlib import import_module
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from tempfile import TemporaryFile, gettempdir, mkdtemp
from typing import IO, Any, Self, TypeAlias
from urllib.parse import unquote, urlsplit

from polars.exceptions import PanicException

from fairframe._errors import FairframeError
from fairframe._tables.files.atomic import draft_beside, flush, replacing

PathLike: TypeAlias = "str | os.PathLike[str] | Place"
StorageOptions: TypeAlias = Mapping[str, Any] | None
Stamp: TypeAlias = tuple[int, object]  # A file's size, and what else shows that it has changed.

_PASSWORD = re.compile(r"\w+://[^/@]*:(?!\d+/).*@|https?://[^/]*@")
_QUERY = re.compile(r"(\?|%3F)[^\s/]*(=|%3D)\S*")  # A signed URL has its token there.
_arrow = partial(import_module, "pyarrow.fs")  # It is slow to load, and only a store needs it.
_SHORTEST_SECRET = 6  # Any longer value of an option is hidden, whatever its name.


def locate(path: PathLike, storage_options: StorageOptions = None) -> "Place":
    """A path or a URL as a place. Nothing is read."""
    if isinstance(path, Place):
        return path
    text = os.fspath(path)
    if not (url := re.fullmatch(r"(?s)((\w\w+)://[^/]*)/?(.*)", text)):
        return Place(Path(text).expanduser(), str(Path.cwd()))
    root, scheme, key = url.groups()
    if _PASSWORD.match(text):
        raise FairframeError("A URL cannot hold a password. Sign it, or pass storage_options=.")
    if scheme == "file":
        return locate(import_module("urllib.request").url2pathname(urlsplit(text).path))
    if scheme in ("http", "https"):
        return Remote(PurePosixPath(unquote(urlsplit(text).path)), text)
    options = {name: str(value) for name, value in (storage_options or {}).items()}
    if scheme != "hf" and not any(name.lower().endswith("allow_http") for name in options):
        options["allow_http"] = "true"  # As in Polars. It matters only to an http:// endpoint.
    return Stored(PurePosixPath(key), root, options)


@dataclass(frozen=True)
class Place:
    """A path on this machine. It prints as the user gave it."""

    path: PurePath
    root: str = field(repr=False)  # What `path` starts from: the working folder, or a bucket.
    options: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        return str(self.path)

    def at(self, path: PurePath) -> Self:
        return replace(self, path=path)

    def __truediv__(self, name: str | PurePath) -> Self:
        return self.at(self.path / name)

    @property
    def address(self) -> str:
        """What Polars is given, along with `options`."""
        return str(self.local)

    @cached_property
    def local(self) -> Path:
        """The file, or a copy of it, on this machine."""
        return Path(self.root, self.path)

    def open(self) -> IO[bytes]:
        return self.local.open("rb")

    def is_file(self) -> bool:
        return self.local.is_file()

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
        if self.is_file():  # Before globbing, as a name such as "loans [2].csv" is no pattern.
            return {self: self._stamp()}
        if self.local.exists() and not self.is_dir():
            raise FairframeError(f"{self} can be read only once, like a pipe. Save it to a file.")
        match = partial(glob.glob, root_dir=self.root, recursive=True, include_hidden=True)
        tops = [self] if self.is_dir() else [self.at(Path(name)) for name in match(str(self))]
        folders = (glob.escape(str(top)) for top in tops if top.is_dir())
        places = [*tops, *(self.at(Path(name)) for top in folders for name in match(f"{top}/**"))]
        return {place: place._stamp() for place in places if not place.is_dir()}

    def _stamp(self) -> Stamp:
        try:
            status = self.local.stat()
        except FileNotFoundError:  # A broken link, or another writer's draft that has just gone.
            return 0, None
        return status.st_size, (status.st_ino, status.st_mtime_ns)

    def require_writable(self) -> None:
        if self.root.startswith(("http://", "https://", "hf://")):
            raise FairframeError(f"Cannot write {self}: such an address can only be read.")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder for drafts. Here it is on the same disk, so that `put` is a rename."""
        is_remote = isinstance(self, Remote)
        folder = draft_beside(Path(gettempdir(), "ff") if is_remote else self.local.resolve())
        folder.mkdir(0o700 if is_remote else 0o777)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def scratch(self) -> IO[bytes]:
        """A file with no name, which even a kill cannot leave behind, for a write to here."""
        return TemporaryFile(dir=None if isinstance(self, Remote) else self.local.parent)

    def put(self, draft: Path) -> None:
        """Replace this file with a draft from `staging`, in one step."""
        self.local.parent.mkdir(parents=True, exist_ok=True)
        flush(draft)
        draft.replace(self.local)

    def delete(self) -> None:
        self.local.unlink()

    def replacing(self) -> AbstractContextManager[Path]:
        """Gives a draft to write, which takes this file's place if the block succeeds."""
        return replacing(self.path)


class Remote(Place):
    """A URL. It prints without its credentials."""

    def __str__(self) -> str:
        return _QUERY.sub("", self.root)

    @cached_property
    def local(self) -> Path:
        folder = mkdtemp(prefix="fairframe-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with blaming(self):
            self._download(copy := Path(folder, self.path.name or "file"))
        return copy

    def _download(self, copy: Path) -> None:
        """Fetch a web address, once: its server does not promise the same bytes again."""
        from urllib.request import urlopen

        with urlopen(self.root, timeout=60) as response, copy.open("wb") as file:
            shutil.copyfileobj(response, file)
            if response.length:  # Python takes a broken connection for the end of the file.
                raise OSError("the download stopped short")

    def hide_secrets(self, message: str) -> str:
        """A store's reply can repeat the request. Of its body, only the error's code is kept."""
        code = re.search(r"<Code>(\w+)", message)
        message = _QUERY.sub("", re.split(r"<|\{", message)[0]) + (code[1] if code else "")
        for value in self.options.values():
            if len(value) >= _SHORTEST_SECRET:
                message = message.replace(value, "***")
        return message


class Stored(Remote):
    """A key or a prefix in an object store. Polars scans it, and deltalake lists and copies it."""

    def __str__(self) -> str:
        return _QUERY.sub("", self.address)

    @property
    def address(self) -> str:
        return "/".join([self.root, *self.path.parts])

    @property
    def _key(self) -> str:
        return "/".join(self.path.parts)

    @property
    def _store(self) -> Any:
        return _file_system(self.root, tuple(self.options.items()))

    def open(self) -> IO[bytes]:
        return self._store.open_input_file(self._key)

    def is_file(self) -> bool:
        return bool(self._key) and self._store.get_file_info(self._key).is_file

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

    def _download(self, copy: Path) -> None:
        _arrow().copy_files(self._key, str(copy), source_filesystem=self._store)

    def put(self, draft: Path) -> None:
        with blaming(self, "write"):
            _arrow().copy_files(str(draft), self._key, destination_filesystem=self._store)

    def delete(self) -> None:
        self._store.delete_file(self._key)

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        with self.staging() as folder:
            yield (draft := folder / self.path.name)
            self.put(draft)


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
        raise FairframeError(
            f"This needs {name.partition('.')[0]}. Install fairframe with its [{extra}] extra."
        ) from error


@contextmanager
def blaming(place: Place, verb: str = "read", kinds: Any = (Exception,)) -> Iterator[None]:
    """Turns a library's error into ours. Readers and stores raise errors of all `kinds`."""
    try:
        yield
    except FairframeError:
        raise
    except (*kinds, PanicException) as error:
        message = re.sub(r"\x1b\[\d+m|\u21b3", "", str(error))  # deltalake draws its causes.
        if isinstance(place, Remote):
            cause = " ".join(place.hide_secrets(message).split()).rstrip(".: ")
            # With its cause attached, a traceback would show the secrets after all.
            raise FairframeError(f"Cannot {verb} {place}: {cause}.") from None
        cause = getattr(error, "strerror", None) or message.partition("\n")[0].rstrip(".")
        advice = " Check that it is whole, and is what its suffix says." if verb == "read" else ""
        raise FairframeError(f"Cannot {verb} {place}: {cause}.{advice}") from error
