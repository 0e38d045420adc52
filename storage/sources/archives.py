"""Zip and tar archives, indexed once so that their members can be read in place as byte ranges."""

import contextlib
import tarfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import TypicaError
from ...vision.cache import cache_folder
from ..urls import is_local
from .entries import Origin, join, printable, read_bytes, stamp_of, tabulate
from .parallel import Mapper, map_locally, side_by_side
from .streams import DAMAGE
from .tars import Tar, scan
from .zips import zip_entries

SUFFIX = r"(?i)\.(?:zip|tar|tgz|tbz2|txz|tar\.gz|tar\.bz2|tar\.xz)$"

_MAGIC = {b"PK\3\4": "zip", b"PK\5\6": "zip", b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zX": "xz"}
_WORTH_CACHING = 64 * 2**20
_AT_ONCE = 16
_ROUND = 250


def index(archives: Sequence[tuple[Origin, int]], mapper: Mapper = map_locally) -> list[pa.Table]:
    """Return the members of each of a source's archives, given as its origin and its stamp."""
    known = list(side_by_side(_recall, archives, archives[0][0].url, _AT_ONCE))
    tars = [tar for tar in known if isinstance(tar, Tar)]
    # In rounds, so that a kill or one damaged tar does not cost the scans of all the others.
    rounds, scanned = max(len(tars) // _ROUND, 1), {}
    for turn in range(rounds):
        scanned |= _scan_with_inner(tars[turn::rounds], mapper)
    return [scanned[found.origin] if isinstance(found, Tar) else found for found in known]


def _scan_with_inner(outer: list[Tar], mapper: Mapper) -> dict[Origin, pa.Table]:
    tables: dict[Origin, list[pa.Table]] = {tar.origin: [] for tar in outer}
    waiting = outer
    while tars := waiting:
        waiting = []
        results = (result for part in mapper(_scan_all, tars) for result in part)
        for tar, (table, inner) in zip(tars, results, strict=True):
            tables[tar.origin].append(table)
            waiting += inner
    return {tar.origin: _remember(tar, pa.concat_tables(tables[tar.origin])) for tar in outer}


@contextlib.contextmanager
def _whole(origin: Origin) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, *DAMAGE) as error:
        raise TypicaError(
            f"{printable(join(origin.url, origin.file))} is cut short, damaged or not an archive "
            f"({error}): download or pack it again."
        ) from error


def _scan_all(tars: Sequence[Tar]) -> list[tuple[pa.Table, list[Tar]]]:
    def one(tar: Tar) -> tuple[pa.Table, list[Tar]]:
        with _whole(tar.origin):
            return scan(tar)

    return list(side_by_side(one, tars, tars[0].origin.url, _AT_ONCE))


def _recall(archive: tuple[Origin, int]) -> pa.Table | Tar:
    """A zip's own table of contents, or a tar's from the cache; or else the tar to scan."""
    origin, stamp = archive
    head = read_bytes(*origin.locate(), 0, 4)
    access = next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), "range")
    origin = replace(origin, access=access, version=origin.current_version())
    if access == "zip":
        with _whole(origin):
            return tabulate(zip_entries(origin))
    path, key = _cache_entry(tar := Tar(origin, stamp))
    with contextlib.suppress(OSError, pa.ArrowException):
        if pq.read_schema(path).metadata == key:
            return pq.read_table(path, page_checksum_verification=True).replace_schema_metadata()
    return tar


def _remember(tar: Tar, table: pa.Table) -> pa.Table:
    """A tar has no table of contents, so scanning one passes over all of it. Do that once."""
    fs, location = tar.origin.locate()
    if not is_local(fs) or fs.info(location)["size"] >= _WORTH_CACHING:
        path, key = _cache_entry(tar)
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            pq.write_table(table.replace_schema_metadata(key), draft, write_page_checksum=True)
            draft.replace(path)
    return table


def _cache_entry(tar: Tar) -> tuple[Path, dict[bytes, bytes]]:
    name = stamp_of(printable(join(tar.origin.url, tar.origin.file)))
    key = {b"archive": f"1 {tar.stamp} {tar.origin.pack()}".encode()}
    return cache_folder() / "archives" / f"{name:016x}.parquet", key
