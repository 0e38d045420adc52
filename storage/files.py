"""Single files: small inputs that are read whole, and outputs that appear whole or not at all."""

import gzip
import io
import os
import posixpath
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fsspec import AbstractFileSystem

from ..errors import TypicaError
from .store.commits import Commit
from .urls import absolute, delete, explain, is_local, move, require_writing_support, resolve

MAX_TABLE_BYTES = 2**30


_BLOCK_BYTES = 2**20

_ALWAYS_BYTES = 64 * 2**20

_RATIO = 100


def most_expanded(packed: int) -> int:
    """Return how many bytes may be held in memory for `packed` bytes of compressed input.

    Real tables and images shrink far less than a hundredfold, so they all pass.
    """
    return min(max(_ALWAYS_BYTES, _RATIO * packed), MAX_TABLE_BYTES)


def gunzip(data: bytes, where: str) -> bytes:
    """Return the content of a gzip file.

    Parameters
    ----------
    data : bytes
        The whole file.
    where : str
        Its name, for messages.

    Raises
    ------
    TypicaError
        If it is damaged, or holds more than `most_expanded` allows.
    """
    most = most_expanded(len(data))
    try:
        content = _read_up_to(gzip.GzipFile(fileobj=io.BytesIO(data)), most)
    except (OSError, EOFError, zlib.error) as error:
        raise TypicaError(f"{where} is cut short or damaged ({error}): copy it again.") from error
    if content is None:
        raise TypicaError(f"{where} expands to over {most >> 20:,} MB: unpack it first.")
    return content


def read_input(url: str) -> bytes:
    """Return the bytes of a label table or hierarchy file, gunzipped if need be.

    Parameters
    ----------
    url : str
        The file's path or URL.

    Raises
    ------
    TypicaError
        If it is missing, cannot be read or is over 1 GB.
    """
    fs, path = resolve(url)
    try:
        with fs.open(path, "rb") as file:
            data = _read_up_to(file, MAX_TABLE_BYTES)
    except FileNotFoundError as error:
        raise TypicaError(f"The table {url} does not exist: check the path.") from error
    except Exception as error:  # each file system has errors of its own
        raise TypicaError(
            f"The table {url} cannot be read ({explain(error)}): "
            "name a CSV file, and check your access to it."
        ) from error
    if data is None:
        raise TypicaError(f"The table {url} is over the limit of 1 GB: drop its other columns.")
    return gunzip(data, url) if data.startswith(b"\x1f\x8b") else data


def _read_up_to(file: Any, most: int) -> bytes | None:
    """All of a file, or None if it is longer. A stream may give less than it is asked for."""
    content = io.BytesIO()
    while block := file.read(_BLOCK_BYTES):
        content.write(block)
        if content.tell() > most:
            return None
    return content.getvalue()


# Inside a source, such a file would replace a part of the collection, or become one.
_READ_FROM_SOURCES = re.compile(r"(?i)(\.png|\.npz|/LOC_val_solution\.csv)$")


@contextmanager
def staged(url: str) -> Iterator[tuple[AbstractFileSystem, str]]:
    """Yield a temporary path beside `url`, for the caller to fill and move. Leftovers go."""
    require_writing_support(url)
    fs, path = resolve(url)
    draft = f"{path.rstrip('/')}.{uuid.uuid4().hex[:8]}.partial"
    try:
        if not fs.async_impl:  # An object store has no folders, and this would make a bucket.
            fs.makedirs(posixpath.dirname(draft), exist_ok=True)
        yield fs, draft
    except Exception as error:
        if not _from_file_system(error):
            raise
        raise TypicaError(
            f"Cannot write {url} ({explain(error)}): free some space or write elsewhere."
        ) from error
    finally:
        with suppress(Exception):  # The error that left the draft behind comes first.
            _discard(fs, draft)


def _from_file_system(error: Exception) -> bool:
    clients = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "ftplib", "paramiko")
    return isinstance(error, OSError | EOFError) or type(error).__module__.startswith(clients)


def _discard(fs: AbstractFileSystem, path: str) -> None:
    if is_local(fs) and Path(path).is_dir() and not Path(path).is_symlink():
        shutil.rmtree(path)
    else:
        delete(fs, list(fs.find(path)) if fs.async_impl else [path])


@contextmanager
def replacing(url: str) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of `url` once it is complete."""
    with staged(url) as (fs, draft):
        path = fs._strip_protocol(url)
        if fs.isdir(path):
            raise TypicaError(f"{url} is a folder: name a file to write.")
        file: Any
        with fs.open(draft, "wb") as file:
            yield file
        move(fs, draft, str(path))


def require_suffix(url: str, *suffixes: str) -> None:
    if not url.lower().endswith(suffixes):
        raise TypicaError(f"{url} has the wrong ending: name a {suffixes[0]} file.")


def require_not_input(url: str, commit: Commit, *others: str) -> None:
    """Refuse to replace `others`, a table that the run read, or a file of the source."""

    def real(location: str) -> str:
        return location if "://" in location else os.path.realpath(location)

    require_writing_support(url)
    target = real(absolute(url))
    sources = [real(split.source) for split in commit.splits.values() if split.source]
    named = map(real, (*others, *commit.settings.get("inputs", ())))
    inside = target.startswith(tuple(f"{source}/" for source in sources))
    if (inside and _READ_FROM_SOURCES.search(target)) or target in (*sources, *named):
        raise TypicaError(
            f"{url} is part of the input, which typica never writes: name a file elsewhere."
        )
