"""Single files: small inputs that are read whole, and outputs that appear whole or not at all."""

import gzip
import io
import os
import posixpath
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from fsspec import AbstractFileSystem

from ..errors import TypicaError
from .urls import absolute, delete, explain, is_local, move, require_writing_support, resolve

if TYPE_CHECKING:
    from .store.commits import Commit

MAX_TABLE_BYTES = 2**30

#: The ending of a file or folder that is still being written.
PARTIAL = ".partial"

_BLOCK_BYTES = 2**20
_ALWAYS_BYTES = 64 * 2**20  # Any compressed input may expand to this much.
_RATIO = 100

# The packages whose errors, unlike a disk's, need not be OSErrors.
_CLIENTS = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "ftplib", "paramiko")

# Inside a source, such a file would replace a part of the collection, or become one.
_READ_FROM_SOURCES = re.compile(r"(?i)(\.png|\.npz|/LOC_val_solution\.csv)$")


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


@contextmanager
def drafting(fs: AbstractFileSystem, path: str) -> Iterator[str]:
    """Provide a temporary path beside `path`, for the caller to fill and then move into place.

    Parameters
    ----------
    fs : AbstractFileSystem
        The file system, from `resolve`.
    path : str
        The file or folder that is to be written. Its parent folders are made.

    Yields
    ------
    str
        A path that no other writer has. Whatever is left there at the end is deleted.
    """
    draft = f"{path.rstrip('/')}.{secrets.token_urlsafe(6)}{PARTIAL}"
    try:
        if not fs.async_impl:  # An object store has no folders, and this would make a bucket.
            fs.makedirs(posixpath.dirname(draft), exist_ok=True)
        yield draft
    finally:
        with suppress(Exception):  # The error that left the draft behind comes first.
            if is_local(fs) and Path(draft).is_dir() and not Path(draft).is_symlink():
                shutil.rmtree(draft)
            else:
                delete(fs, list(fs.find(draft)) if fs.async_impl else [draft])


@contextmanager
def staged(url: str) -> Iterator[tuple[AbstractFileSystem, str]]:
    """Do as `drafting` for an output that the user named, and explain any failure to write it.

    Parameters
    ----------
    url : str
        The output's path or URL.

    Yields
    ------
    fs : AbstractFileSystem
        Its file system.
    draft : str
        The temporary path.

    Raises
    ------
    TypicaError
        If the file system refuses or fails.
    """
    require_writing_support(url)
    fs, path = resolve(url)
    try:
        with drafting(fs, path) as draft:
            yield fs, draft
    except Exception as error:
        from_client = type(error).__module__.startswith(_CLIENTS)
        if not (from_client or isinstance(error, OSError | EOFError)):
            raise
        raise TypicaError(
            f"Cannot write {url} ({explain(error)}): free some space or write elsewhere."
        ) from error


@contextmanager
def replacing(url: str) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of `url` once it is complete.

    Parameters
    ----------
    url : str
        The output's path or URL. If the block raises, a file that is there stays as it was.

    Yields
    ------
    file
        Open for writing.

    Raises
    ------
    TypicaError
        If `url` is a folder or cannot be written.
    """
    with staged(url) as (fs, draft):
        path = fs._strip_protocol(url)
        if fs.isdir(path):
            raise TypicaError(f"{url} is a folder: name a file to write.")
        file: Any
        with fs.open(draft, "wb") as file:
            yield file
        move(fs, draft, str(path))


def require_suffix(url: str, *suffixes: str) -> None:
    """Refuse an output whose name has the wrong ending.

    Parameters
    ----------
    url : str
        The output's path or URL.
    *suffixes : str
        The endings that are allowed, in lower case.

    Raises
    ------
    TypicaError
        If `url` has none of them.
    """
    if not url.lower().endswith(suffixes):
        raise TypicaError(f"{url} has the wrong ending: name a {' or '.join(suffixes)} file.")


def require_not_input(url: str, commit: "Commit", *others: str) -> None:
    """Refuse an output that would replace one of the inputs, or become one.

    Parameters
    ----------
    url : str
        The output's path or URL.
    commit : Commit
        Names the sources and the tables that its run read.
    *others : str
        The URLs of further inputs.

    Raises
    ------
    TypicaError
        If `url` is an input, is a file that a run would read from a source, or cannot be written.
    """

    def real(location: str) -> str:
        return location if "://" in location else os.path.realpath(location)

    require_writing_support(url)
    target = real(absolute(url))
    sources = [real(source) for source in commit.sources.values() if source]
    named = map(real, (*others, *commit.settings.get("inputs", ())))
    inside = target.startswith(tuple(f"{source}/" for source in sources))
    if (inside and _READ_FROM_SOURCES.search(target)) or target in (*sources, *named):
        raise TypicaError(
            f"{url} is part of the input, which typica never writes: name a file elsewhere."
        )
