"""Tar archives, plain or compressed, and the tars inside them.

A tar has no table of contents, so listing one passes over all of it. The resulting index is kept
in this machine's cache, and members are then read in place as ranges of bytes.
"""

import bz2
import gzip
import lzma
import posixpath
import re
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tarfile import HeaderError
from typing import IO, Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from ....errors import TypicaError
from ....vision.cache import cache_folder
from ...files import replacing
from ...urls import is_local
from .. import ranges
from ..entries import Entry, Origin, join, member_name, mix, stamp_of, tabulate
from ..parallel import ARCHIVES_AT_ONCE, Mapper, side_by_side
from ..ranges import BLOCK_BYTES, Content, Item, Place
from . import Archive

_PLAIN = "range"  # the access of a tar that is not compressed
_HEADER_BYTES = 2**20  # for one member, with its long name and its extended attributes
_NAME_LENGTH = 4096
_XZ_BYTES = 160 * 2**20  # xz -9 needs 65 MB
_WORTH_CACHING = 64 * 2**20
_TARS_IN_A_ROUND = 250


@dataclass(frozen=True)
class _Tar:
    """The tar at `origin`, or else the one at `start` inside it, which stands for `folder`."""

    origin: Origin
    stamp: int
    start: int = 0
    size: int = BLOCK_BYTES
    folder: str = ""


def list_files(archives: Sequence[tuple[Origin, int]], mapper: Mapper) -> list[pa.Table]:
    """Return the members of each tar, from the cache or else by scanning it on the workers."""
    tars = [_Tar(origin, stamp) for origin, stamp in archives]
    cached = side_by_side(_cached_index, tars, tars[0].origin.url, ARCHIVES_AT_ONCE)
    indices: dict[_Tar, Any] = dict(zip(tars, cached, strict=True))
    new = [tar for tar in tars if indices[tar] is None]
    # Indices are saved after each round, so a kill or a damaged tar costs only that round's scans.
    rounds = max(len(new) // _TARS_IN_A_ROUND, 1)
    for turn in range(rounds):
        for tar, index in _scan_with_inner(new[turn::rounds], mapper).items():
            _cache_index(tar, index)
            indices[tar] = index
    return [indices[tar] for tar in tars]


def read(place: Place, items: Sequence[Item]) -> Iterator[Content]:
    """Fetch neighbouring members with one request, or by reading on in a compressed tar."""
    if place.origin.access == _PLAIN:
        return ranges.read_range(place, items)
    return ranges.read_range(place, items, fetch=partial(ranges.read_forward, _open, place.origin))


def _open_xz(file: IO[bytes]) -> lzma.LZMAFile:
    """An xz file may ask for a dictionary of 4 GB, and LZMAFile has no option to refuse."""
    opened: Any = lzma.LZMAFile(file)  # noqa: SIM115
    reader = opened._buffer.raw
    reader._decomp_args["memlimit"] = _XZ_BYTES
    reader._decompressor = lzma.LZMADecompressor(memlimit=_XZ_BYTES)
    return opened


_DECOMPRESSORS = {"gzip": gzip.open, "bz2": bz2.open, "xz": _open_xz}


@contextmanager
def _open(origin: Origin, block_bytes: int = BLOCK_BYTES) -> Iterator[Any]:
    """Open a tar's decompressed bytes, to which the offsets of its members refer."""
    with ranges.open_file(origin, block_bytes) as file:
        if origin.access == _PLAIN:
            yield file
        else:
            with _DECOMPRESSORS[origin.access](file) as stream:
                yield stream


def _cached_index(tar: _Tar) -> pa.Table | None:
    path, key = _cache_entry(tar)
    with suppress(OSError, pa.ArrowException):
        if pq.read_schema(path).metadata == key:
            return pq.read_table(path, page_checksum_verification=True).replace_schema_metadata()
    return None


def _cache_index(tar: _Tar, index: pa.Table) -> None:
    fs, location = tar.origin.locate()
    if not is_local(fs) or fs.info(location)["size"] >= _WORTH_CACHING:
        path, key = _cache_entry(tar)
        # A cache that cannot be written only costs another scan.
        with suppress(TypicaError), replacing(str(path)) as file:
            pq.write_table(index.replace_schema_metadata(key), file, write_page_checksum=True)


def _cache_entry(tar: _Tar) -> tuple[Path, dict[bytes, bytes]]:
    """Return the file of a tar's index, and the metadata that it has if it is up to date."""
    key = {b"archive": f"1 {tar.stamp} {tar.origin.pack()}".encode()}
    return cache_folder() / "archives" / f"{stamp_of(tar.origin.name):016x}.parquet", key


def _scan_with_inner(outer: list[_Tar], mapper: Mapper) -> dict[_Tar, pa.Table]:
    """Scan some tars, and then all the tars that were found inside them."""
    tables: dict[Origin, list[pa.Table]] = {tar.origin: [] for tar in outer}
    waiting = outer
    while waiting:
        tars, waiting = waiting, []
        results = (result for part in mapper(_scan_all, tars) for result in part)
        for tar, (table, inner) in zip(tars, results, strict=True):
            tables[tar.origin].append(table)
            waiting += inner
    return {tar: pa.concat_tables(tables[tar.origin]) for tar in outer}


def _scan_all(tars: Sequence[_Tar]) -> list[tuple[pa.Table, list[_Tar]]]:
    return list(side_by_side(_scan, tars, tars[0].origin.url, ARCHIVES_AT_ONCE))


def _scan(tar: _Tar) -> tuple[pa.Table, list[_Tar]]:
    """Return a tar's entries, and the tars inside it that can be scanned on their own."""
    inner: list[_Tar] = []
    with ranges.reporting_damage(tar.origin), _open(tar.origin, _block_bytes(tar)) as file:
        file.seek(tar.start)
        return tabulate(_entries(tar, _members(file, tar, inner))), inner


def _block_bytes(tar: _Tar) -> int:
    """In a tar of tars the headers are far apart, and reading ahead would be in vain."""
    outer = tar.origin.access == _PLAIN and not tar.folder
    if outer and b".tar\0" in tar.origin.head(2048):
        return 4096
    return min(tar.size, BLOCK_BYTES)


def _members(
    file: IO[bytes], tar: _Tar, inner: list[_Tar]
) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Yield the members of the tar that starts at the file's position."""
    headers: Any = _LimitedFile(file)
    with tarfile.TarFile(fileobj=headers, tarinfo=_StrictHeader) as archive:
        while member := archive.next():
            vars(archive)["members"].clear()  # or it keeps every header it has read
            # Global headers add up, so they count against every member after them.
            shared = archive.pax_headers.items()
            headers.left = _HEADER_BYTES - sum(len(key) + len(value) for key, value in shared)
            if max(len(member.name), len(member.linkname)) > _NAME_LENGTH:
                raise tarfile.ReadError(f"a name is over {_NAME_LENGTH:,} characters long")
            name = join(tar.folder, member_name(member.name))
            if tar.folder or not (member.isreg() and re.search(r"(^|/)[^./][^/]*\.tar$", name)):
                yield name, member
                continue
            nested = _Tar(tar.origin, tar.stamp, member.offset_data, member.size, name[:-4])
            if tar.origin.access == _PLAIN:
                inner.append(nested)
            else:  # A compressed stream cannot be entered in the middle.
                file.seek(nested.start)
                yield from _members(file, nested, inner)


def _entries(tar: _Tar, members: Iterator[tuple[str, tarfile.TarInfo]]) -> Iterator[Entry]:
    packed, streamed = tar.origin.pack(), tar.origin.access != _PLAIN
    places: dict[str, tuple[int, int]] = {}
    links: dict[str, str] = {}
    for name, member in members:
        if member.isreg() and not member.issparse():
            places[name] = member.offset_data, member.size
        elif member.issym():
            links[name] = member_name(posixpath.join(posixpath.dirname(name), member.linkname))
        elif member.islnk():
            links[name] = member_name(name.removesuffix(member_name(member.name)) + member.linkname)
        elif not member.isdir():
            yield Entry(name, packed, 0, 0, problem="not a plain file")
    for name, target in links.items():
        if target in places:
            places[name] = places[target]
        else:
            yield Entry(name, packed, 0, 0, problem="a link to no file in the archive")
    for position, name in enumerate(sorted(places, key=places.__getitem__)):
        offset, size = places[name]
        stamp = mix(tar.stamp, offset)
        yield Entry(name, packed, size, stamp, b"", offset, position if streamed else -1)


class _LimitedFile:
    """A file that limits what is read, as tarfile reads a header however long it claims to be."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        self.left = _HEADER_BYTES

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.left:
            raise tarfile.ReadError("a header is over 1 MB long")
        self.left -= size
        return self._file.read(size)


class _StrictHeader(tarfile.TarInfo):
    """A header that raises if damaged. tarfile would take it for the end, and lose the rest."""

    @classmethod
    def fromtarfile(cls, tarfile: Any) -> Self:
        try:
            return super().fromtarfile(tarfile)
        except HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # the true end
                raise
            raise EOFError(str(error)) from error
        except (RecursionError, ValueError) as error:
            raise EOFError("a header is not valid") from error


FORMAT = Archive(
    suffixes=(".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz"),
    signatures={b"": _PLAIN, b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zX": "xz"},
    list_files=list_files,
    read=read,
    random_access=(_PLAIN,),
    sequential_access=tuple(_DECOMPRESSORS),
)
