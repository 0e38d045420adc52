"""Small files that are written whole or not at all. Writing one last is what makes data count."""

import errno
import json
import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

from ...errors import DamagedStoreError, TypicaError
from ..files import drafting
from ..urls import explain, is_local, resolve

#: The remedy at the end of every message about damage.
REPAIR = "repeat `typica run` with --verify to rebuild what is lost."

_RECORDS_AT_ONCE = 64


def new_id() -> str:
    """A name that no other task or run will take, which is why the store needs no locks."""
    return secrets.token_hex(8)


@contextmanager
def writing(url: str) -> Iterator[None]:
    """Turn a failure to write to the store at `url` into a TypicaError."""
    try:
        yield
    except OSError as error:
        raise TypicaError(
            f"Cannot write to {url} ({error.strerror or error}): "
            "free some space, or give --store a place that you can write to."
        ) from error


def write_bytes(url: str, data: bytes, *, exclusive: bool = False) -> bool:
    """Write a file whole and durably.

    Parameters
    ----------
    url : str
        The file, on a disk or in an object store.
    data : bytes
        Its content.
    exclusive : bool, default=False
        Leave an existing file alone, so that of two writers exactly one succeeds.

    Returns
    -------
    bool
        Whether the file was written.

    Raises
    ------
    TypicaError
        If the place cannot be written to.
    """
    fs, path = resolve(url)

    def publish(create: Callable[[], object], overwrite: Callable[[], object]) -> bool:
        if exclusive:
            try:
                create()
                return True
            except OSError:
                # exFAT has no hard links, and some object stores have no conditional writes.
                if fs.exists(path):
                    return False
        overwrite()
        return True

    with writing(url):
        if not is_local(fs):
            # An object store shows an object only once it is whole.
            upload = partial(fs.pipe_file, path, data)
            return publish(partial(upload, mode="create"), upload)
        with drafting(fs, path) as name:
            draft = Path(name)
            draft.write_bytes(data)
            _sync(draft)
            written = publish(partial(os.link, draft, path), partial(draft.replace, path))
        _sync(draft.parent)
        return written


def make_durable(store: str, folders: Iterable[str]) -> None:
    """Flush some folders of a local store to its disk, with the folders that lead to them.

    Zarr does not do so, and a power cut could leave empty chunks under a record that counts them.
    An object store has made an object durable by the time that it acknowledges it.
    """
    if not is_local(resolve(store)[0]):
        return
    paths = {Path(store).parent}
    for folder in map(Path, folders):
        above = (parent for parent in folder.parents if parent.is_relative_to(store))
        paths |= {folder, *above, *folder.rglob("*")}
    # A file system writes its journal once for all the requests that wait together.
    with writing(store), ThreadPoolExecutor(16) as pool:
        list(pool.map(_sync, paths))


def _sync(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder, and the store's parent may be unreadable.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise


def read_bytes(url: str) -> bytes:
    """Return the whole content of a file.

    Parameters
    ----------
    url : str
        The file's path or URL.

    Raises
    ------
    TypicaError
        If it is missing or cannot be read.
    """
    fs, path = resolve(url)
    try:
        return cast(bytes, fs.cat_file(path))
    except OSError as error:
        # An object store's error for a missing file says nothing but the file's name.
        unexplained = isinstance(error, FileNotFoundError) and not error.strerror
        reason = "not found" if unexplained else explain(error)
        raise TypicaError(f"Cannot read {url} ({reason}).") from error


def write_record(url: str, record: dict[str, Any], *, exclusive: bool = False) -> bool:
    """Write `record` as JSON with a checksum, in the way of `write_bytes`."""
    plain = json.loads(json.dumps(record))
    data = json.dumps(plain | {"checksum": _checksum(plain)}, indent=1).encode()
    return write_bytes(url, data, exclusive=exclusive)


def _checksum(record: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(record, sort_keys=True).encode())


def read_records(folder: str, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield records in the order of `names`, fetching several at once.

    Parameters
    ----------
    folder : str
        The URL of the folder that holds them.
    names : sequence of str
        Their file names.

    Yields
    ------
    dict
        A record, without its checksum.

    Raises
    ------
    TypicaError
        If one cannot be read. It is a DamagedStoreError if one fails its checksum.
    """
    fs, path = resolve(folder)
    for start in range(0, len(names), _RECORDS_AT_ONCE):
        batch = names[start : start + _RECORDS_AT_ONCE]
        paths = [f"{path}/{name}" for name in batch]
        fetched = fs.cat_ranges(paths, [None] * len(paths), [None] * len(paths), on_error="return")
        for name, data in zip(batch, fetched, strict=True):
            if isinstance(data, Exception):
                raise TypicaError(f"Cannot read {folder}/{name} ({data}).") from data
            try:
                record = json.loads(data)
                whole = record.pop("checksum") == _checksum(record)
            except (ValueError, KeyError, AttributeError, TypeError):
                record, whole = {}, False
            if not whole:
                raise DamagedStoreError(f"{folder}/{name} fails its checksum: {REPAIR}")
            yield record


def find_files(folder: str) -> dict[str, dict[str, Any]]:
    """What the file system says of each file at or below a folder, by its name from there."""
    fs, path = resolve(folder)
    found: Any = fs.find(path, detail=True)
    return {name.removeprefix(f"{path}/"): info for name, info in found.items()}


def list_names(folder: str) -> list[str]:
    """The sorted names in a folder, which need not exist."""
    fs, path = resolve(folder)
    try:
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in fs.ls(path, detail=False))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise TypicaError(f"Cannot list {folder} ({error}): check your access to it.") from error


def live_records(listing: Iterable[str]) -> list[str]:
    """The sorted stems of the records among a folder's names, less those marked as damaged."""
    names = set(listing)
    stems = (name.removesuffix(".json") for name in names if name.endswith(".json"))
    return sorted(stem for stem in stems if f"{stem}.damaged" not in names and stem[0] != ".")


def mark_damaged(folder: str, stem: str, reason: str) -> None:
    """Withdraw a record without deleting it: only `prune` deletes."""
    write_bytes(f"{folder}/{stem}.damaged", reason.encode())
