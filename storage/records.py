"""Small files that are written whole or not at all. Writing one last is what makes data count."""

import json
import os
import secrets
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import DamagedStoreError, TypicaError
from .urls import is_local, resolve

PARTIAL = ".partial"
REPAIR = "repeat `typica run` with --verify to rebuild what is lost."


def new_id() -> str:
    """A name that no other task or run will take, which is why the store needs no locks."""
    return secrets.token_hex(8)


@contextmanager
def writing(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TypicaError(
            f"Cannot write to {url} ({error.strerror or error}): "
            "free some space, or give --store a place that you can write to."
        ) from error


def write_bytes(url: str, data: bytes) -> None:
    fs, path = resolve(url)
    with writing(url):
        if not is_local(fs):
            fs.pipe_file(path, data)  # An object store shows an object only once it is whole.
            return
        partial = Path(f"{path}.{new_id()}{PARTIAL}")
        partial.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def read_bytes(url: str) -> bytes:
    fs, path = resolve(url)
    try:
        data = fs.cat_file(path)
    except OSError as error:
        raise TypicaError(f"Cannot read {url} ({error.strerror or 'not found'}).") from error
    assert isinstance(data, bytes)
    return data


def write_record(url: str, record: dict[str, Any]) -> None:
    plain = json.loads(json.dumps(record))
    write_bytes(url, json.dumps(plain | {"checksum": _checksum(plain)}, indent=1).encode())


def _checksum(record: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(record, sort_keys=True).encode())


def read_records(folder: str, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield records in the order of `names`, fetching several at once."""
    fs, path = resolve(folder)
    for start in range(0, len(names), 64):
        batch = names[start : start + 64]
        paths = [f"{path}/{name}" for name in batch]
        fetched = fs.cat_ranges(paths, [None] * len(paths), [None] * len(paths), on_error="return")
        for name, data in zip(batch, fetched, strict=True):
            if isinstance(data, Exception):
                raise TypicaError(f"Cannot read {folder}/{name} ({data}).") from data
            try:
                record = json.loads(data)
                whole = record.pop("checksum") == _checksum(record)
            except (ValueError, KeyError):
                record, whole = {}, False
            if not whole:
                raise DamagedStoreError(f"{folder}/{name} fails its checksum: {REPAIR}")
            yield record


def list_names(folder: str) -> list[str]:
    """The sorted names in a folder, which need not exist."""
    fs, path = resolve(folder)
    try:
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in fs.ls(path, detail=False))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise TypicaError(f"Cannot list {folder} ({error}): check your access to it.") from error


def live_records(folder: str) -> list[str]:
    """The sorted stems of the records in a folder, less those that have been marked as damaged."""
    names = set(list_names(folder))
    stems = (name.removesuffix(".json") for name in names if name.endswith(".json"))
    return sorted(stem for stem in stems if f"{stem}.damaged" not in names and stem[0] != ".")


def mark_damaged(folder: str, stem: str, reason: str) -> None:
    """Withdraw a record without deleting it: only `prune` deletes."""
    write_bytes(f"{folder}/{stem}.damaged", reason.encode())
