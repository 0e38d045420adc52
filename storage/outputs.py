"""Files written for the user. Each appears whole or not at all."""

import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fsspec import AbstractFileSystem

from ..errors import TypicaError
from .commits import Commit
from .urls import absolute, delete, explain, is_local, move, require_writing_support, resolve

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
