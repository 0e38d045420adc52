"""Files written for the user. Each appears whole or not at all."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from fsspec import AbstractFileSystem

from ..errors import TypicaError
from .commits import Commit
from .urls import absolute, resolve

# Inside a source, such a file would replace a part of the collection, or become one.
_READ_FROM_SOURCES = re.compile(r"(?i)(\.png|\.npz|/LOC_val_solution\.csv)$")


@contextmanager
def staged(url: str) -> Iterator[tuple[AbstractFileSystem, str]]:
    """Yield a temporary path beside `url`, for the caller to fill and move. Leftovers go."""
    fs, path = resolve(url)
    draft = f"{path.rstrip('/')}.{uuid.uuid4().hex[:8]}.partial"
    try:
        yield fs, draft
    except OSError as error:
        raise TypicaError(
            f"Cannot write {url} ({error.strerror or error}): free some space or write elsewhere."
        ) from error
    finally:
        with suppress(OSError):
            fs.rm(draft, recursive=True)


@contextmanager
def replacing(url: str) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of `url` once it is complete."""
    fs, path = resolve(url)
    if fs.isdir(path):
        raise TypicaError(f"{url} is a folder: name a file to write.")
    with staged(url) as (_, draft):
        file: Any
        with fs.open(draft, "wb") as file:
            yield file
        fs.mv(draft, path)


def require_suffix(url: str, *suffixes: str) -> None:
    if not url.lower().endswith(suffixes):
        raise TypicaError(f"{url} has the wrong ending: name a {suffixes[0]} file.")


def require_not_input(url: str, commit: Commit, *others: str) -> None:
    """Refuse to replace `others`, a table that the run read, or a file of the source."""

    def real(location: str) -> str:
        return location if "://" in location else os.path.realpath(location)

    target = real(absolute(url))
    sources = [real(split.source) for split in commit.splits.values() if split.source]
    named = map(real, (*others, *commit.settings.get("inputs", ())))
    inside = target.startswith(tuple(f"{source}/" for source in sources))
    if (inside and _READ_FROM_SOURCES.search(target)) or target in (*sources, *named):
        raise TypicaError(
            f"{url} is part of the input, which typica never writes: name a file elsewhere."
        )
