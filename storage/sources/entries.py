"""What a listing records about one image, so that any process can find its bytes again."""

import hashlib
import json
import os
import posixpath
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self, cast

import pandas as pd
import pyarrow as pa
from fsspec import AbstractFileSystem

from ...errors import Failure, TypicaError
from ..urls import resolve

MAX_FILE_BYTES = 512 * 2**20

#: The `Origin.access` of loose files.
LOOSE = "folder"

#: Matches the ending of an image file's name.
IMAGE = r"(?i)\.(?:jpe?g|jpe|jfif|mpo|a?png|webp|avif|bmp|tiff?|gif|p[bgpn]m|jp2|j2k|hei[cf]|hif)$"

_VERSION_KEYS = ("ETag", "etag", "generation", "CRC", "sha", "blob_id", "mtime", "LastModified")
_VERSION_KEYS += ("last_modified", "Last-Modified", "modify", "created")

_CATEGORY = pa.dictionary(pa.int32(), pa.string())
_SCHEMA = pa.schema(  # in the order of the fields of Entry
    {
        "name": pa.large_string(),
        "origin": _CATEGORY,
        "size": pa.int64(),
        "stamp": pa.uint64(),
        "member": pa.large_binary(),
        "offset": pa.int64(),
        "sequence": pa.int64(),
        "problem": _CATEGORY,
    }
)


@dataclass
class Diagnostics:
    """What a listing has to tell the user besides the images, gathered as it goes.

    Attributes
    ----------
    ignored : Counter
        How many files were passed over, for each reason.
    failures : list of Failure
        The files that cannot be used.
    notes : list of str
        Sentences on how the source was understood.
    """

    ignored: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def ignore(self, reason: str, count: int = 1) -> None:
        """Count some files as passed over for `reason`."""
        if count:
            self.ignored[reason] += int(count)


@dataclass(frozen=True)
class Origin:
    """The folder or file that holds some images, and how they are stored in it.

    Attributes
    ----------
    url : str
        The source.
    access : str
        How the images are stored. It is one of the names that a format declares, and only that
        format's module interprets it.
    file : str
        The holding file's path under `url`. It is empty when `url` is that file, or a folder.
    version : str or None
        The holding file's `current_version` when it was listed. Reading fails if it has changed.
    array : str
        Which part of the file holds the images, in the format's own terms.
    dtype : str
        For rows of an array, their NumPy type.
    shape : tuple of int
        For rows of an array, the shape of one row. A row with one dimension holds features.
    """

    url: str
    access: str = LOOSE
    file: str = ""
    version: str | None = None
    array: str = ""
    dtype: str = ""
    shape: tuple[int, ...] = ()

    @classmethod
    def of_file(cls, url: str, member: bytes) -> Self:
        """Return the origin for what lies inside a loose file, given that file's `Entry.member`."""
        return cls(url, file=os.fsdecode(member))

    @property
    def name(self) -> str:
        """The holding file's URL, for messages."""
        return printable(join(self.url, self.file))

    @property
    def features(self) -> int:
        """The number of features in a row, or 0 if the origin holds images."""
        return self.shape[0] if len(self.shape) == 1 else 0

    def locate(self) -> tuple[AbstractFileSystem, str]:
        """Return the file system of the holding file, and its path there."""
        fs, root = resolve(self.url)
        return fs, join(root, self.file)

    def head(self, size: int) -> bytes:
        """Return the first `size` bytes of the holding file."""
        fs, path = self.locate()
        return cast(bytes, fs.cat_file(path, start=0, end=size))

    def current_version(self) -> str:
        """Ask the file system for a text that changes with the holding file's content."""
        fs, path = self.locate()
        info = fs.info(path)
        return version_of(info) or str(info["size"])

    def require_unchanged(self) -> None:
        """Raise if the file was replaced, as its old offsets would give images others' labels."""
        if self.version is not None and self.current_version() != self.version:
            raise self.changed_error()

    def changed_error(self) -> TypicaError:
        """Return the error for a file that is no longer what was listed."""
        return TypicaError(f"{self.name} changed during the run: run again.")

    def pack(self) -> str:
        """Return the origin as text, which is how entries hold it."""
        return json.dumps(astuple(self))

    @classmethod
    def unpack(cls, text: str) -> Self:
        """Return the origin that `pack` turned into `text`."""
        *fields, shape = json.loads(text)
        return cls(*fields, shape=tuple(shape))


class Entry(NamedTuple):
    """One file of a collection, loose or in an archive, or one row of a data set.

    Attributes
    ----------
    name : str
        The path from the source, with archives shown as folders.
    origin : str
        A packed `Origin`.
    size : int
        The number of bytes to fetch.
    stamp : int
        64 bits that change whenever the content may have. A store reads no image again whose path
        and stamp it knows.
    member : bytes
        Anything else that the format needs in order to read it, such as a loose file's exact name.
    offset : int
        Where its bytes start.
    sequence : int
        Its position among items that are best read in order, or else -1.
    problem : str
        Why it cannot be read, if that is known already.
    """

    name: str
    origin: str
    size: int
    stamp: int
    member: bytes = b""
    offset: int = 0
    sequence: int = -1
    problem: str = ""


def tabulate(entries: Iterable[Entry]) -> pa.Table:
    """Collect entries a batch at a time, so that a million never exist as Python objects."""
    entries, batches = iter(entries), []
    while batch := list(islice(entries, 2**15)):
        batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=_SCHEMA))
    return pa.Table.from_batches(batches, _SCHEMA)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Return a table of entries as a DataFrame, without a Python object for each row."""
    binary = pa.large_binary()
    return table.to_pandas(types_mapper={binary: pd.ArrowDtype(binary)}.get)


def repeated(entry: Entry, rows: int) -> pd.DataFrame:
    """Return a DataFrame with `entry` in every row, for the caller to set the columns that vary."""
    return to_frame(tabulate([entry]).take(pa.repeat(0, rows)))


def is_loose(files: pd.DataFrame, url: str) -> pd.Series:
    """Mark the entries that are files of the source `url` itself, and not members of archives."""
    return files["origin"] == Origin(url).pack()


def version_of(info: Mapping[str, Any]) -> str | None:
    """Return what a file system says that changes with a file's content, if anything."""
    for key in _VERSION_KEYS:
        if info.get(key) is not None:
            return f"{info.get('size')} {info[key]}"
    return None


def stamp_of(version: str | None) -> int:
    """Hash a version to 64 bits. A file without one may have changed at any time."""
    text = str(time.time_ns()) if version is None else version
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def mix(*numbers: int) -> int:
    """Hash integers to 64 bits. Python salts the hashes of strings only, so runs agree."""
    return hash(numbers) & (2**64 - 1)


def printable(name: str) -> str:
    """Return a file name as valid UTF-8, with any other bytes escaped."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def join(folder: str, name: str) -> str:
    """Join two parts of a path, of which either may be empty."""
    return f"{folder.rstrip('/')}/{name}" if folder and name else folder or name


def member_name(name: str) -> str:
    """Return the name of an archive's member as a path that stays inside the archive."""
    return printable(posixpath.normpath(f"/{name}").lstrip("/"))
