"""What a listing records about one image, so that any process can find its bytes again."""

import hashlib
import json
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

from ...errors import Failure
from ..urls import resolve

MAX_FILE_BYTES = 512 * 2**20

_VERSION_KEYS = ("ETag", "etag", "generation", "CRC", "sha", "blob_id", "mtime", "LastModified")
_VERSION_KEYS += ("last_modified", "Last-Modified", "modify", "created")


@dataclass
class Diagnostics:
    """What a listing has to tell the user besides the images, gathered as it goes."""

    ignored: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def ignore(self, reason: str, count: int = 1) -> None:
        if count:
            self.ignored[reason] += int(count)


@dataclass(frozen=True)
class Origin:
    """The folder or file that holds some images, and the way into it."""

    url: str
    access: str = "folder"  # else "range", "zip", a compression, or see `reading`
    file: str = ""  # the holding file's path under `url`; empty when `url` is that file
    version: str | None = None  # of the holding file, when it was listed
    array: str = ""  # for rows of an array: its name, type, and the shape of a row
    dtype: str = ""
    shape: tuple[int, ...] = ()

    def locate(self) -> tuple[AbstractFileSystem, str]:
        fs, root = resolve(self.url)
        return fs, join(root, self.file)

    def current_version(self) -> str | None:
        fs, path = self.locate()
        info = fs.info(path)
        return version_of(info) or str(info["size"])

    def pack(self) -> str:
        return json.dumps(astuple(self))

    @classmethod
    def unpack(cls, text: str) -> Self:
        *fields, shape = json.loads(text)
        return cls(*fields, shape=tuple(shape))


class Entry(NamedTuple):
    """One file of a collection, loose or in an archive."""

    name: str  # relative to the source, with archives shown as folders
    origin: str  # a packed Origin
    size: int
    stamp: int
    member: bytes = b""  # a loose file's exact name, or how a zip member is packed
    offset: int = 0
    sequence: int = -1
    problem: str = ""


_CATEGORY = pa.dictionary(pa.int32(), pa.string())
_SCHEMA = pa.schema(
    zip(
        Entry._fields,
        [
            pa.large_string(),
            _CATEGORY,
            pa.int64(),
            pa.uint64(),
            pa.large_binary(),
            pa.int64(),
            pa.int64(),
            _CATEGORY,
        ],
        strict=True,
    )
)


def tabulate(entries: Iterable[Entry]) -> pa.Table:
    """Collect entries a batch at a time, so that a million never exist as Python objects."""
    entries, batches = iter(entries), []
    while batch := list(islice(entries, 2**15)):
        batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=_SCHEMA))
    return pa.Table.from_batches(batches, _SCHEMA)


def table_of(rows: int, **columns: Any) -> pa.Table:
    """Build entries from whole columns; a single value stands for every row."""
    columns = Entry._field_defaults | columns
    return pa.table(
        [
            pa.repeat(pa.array([value], column.type)[0], rows)
            if isinstance(value := columns[column.name], str | bytes | int)
            else pa.array(value, column.type)
            for column in _SCHEMA
        ],
        schema=_SCHEMA,
    )


def to_frame(table: pa.Table) -> pd.DataFrame:
    binary = pa.large_binary()
    return table.to_pandas(types_mapper={binary: pd.ArrowDtype(binary)}.get)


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


def read_bytes(
    fs: AbstractFileSystem, path: str, start: int | None = None, stop: int | None = None
) -> bytes:
    return cast(bytes, fs.cat_file(path, start=start, end=stop))


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if folder and name else folder or name


def member_name(name: str) -> str:
    """Return the name of an archive's member as a path that stays inside the archive."""
    return printable(posixpath.normpath(f"/{name}").lstrip("/"))
