"""Zip and tar archives, indexed once so that their members can be read in place as byte ranges."""

import contextlib
import io
import posixpath
import re
import struct
import tarfile
import uuid
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tarfile import HeaderError
from typing import IO, Any, Self

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import TypicaError
from ..urls import is_local
from .entries import (
    MAX_FILE_BYTES,
    Entry,
    Origin,
    join,
    mix,
    printable,
    read_bytes,
    stamp_of,
    tabulate,
)
from .streams import DAMAGE, open_stream

SUFFIX = r"(?i)\.(?:zip|tar|tgz|tbz2|txz|tar\.gz|tar\.bz2|tar\.xz)$"

_MAGIC = {b"PK\3\4": "zip", b"PK\5\6": "zip", b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zX": "xz"}
_ZIP_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_ZIP_MEMBER = struct.Struct("<HIQQ")  # method, CRC, packed size, size
_WORTH_CACHING = 64 * 2**20


def index(origin: Origin, stamp: int) -> pa.Table:
    """Return the members of the archive at `origin`, whose own stamp is `stamp`."""
    fs, path = origin.locate()
    head = read_bytes(fs, path, 0, 4)
    access = next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), "range")
    origin = replace(origin, access=access, version=origin.current_version())
    try:
        if access == "zip":
            return tabulate(_zip_entries(origin))
        if is_local(fs) and fs.info(path)["size"] < _WORTH_CACHING:
            return tabulate(_tar_entries(origin, stamp))
        return _cached_tar_index(origin, stamp)
    except (tarfile.TarError, *DAMAGE) as error:
        raise TypicaError(
            f"{printable(join(origin.url, origin.file))} is cut short, damaged or not an archive "
            f"({error}): download or pack it again."
        ) from error


def zip_data_start(header: bytes) -> int:
    """Return how far a zip member's data lies behind the start of its `header`."""
    if not header.startswith(b"PK\3\4"):
        raise zipfile.BadZipFile("the member's header is damaged")
    return _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack_from(header))


def unzip(record: bytes, member: bytes) -> bytes:
    """Return a zip member's content from its header and data, checking its CRC."""
    info = zipfile.ZipInfo()
    info.compress_type, info.CRC, info.compress_size, info.file_size = _ZIP_MEMBER.unpack(member)
    packed: Any = io.BytesIO(record[zip_data_start(record) :])
    # Asking for the stated size bounds the memory of a member that lies about it.
    return zipfile.ZipExtFile(packed, "r", info).read(info.file_size)


def _zip_entries(origin: Origin) -> Iterator[Entry]:
    with open_stream(origin) as file, zipfile.ZipFile(file) as archive:
        members = sorted(archive.infolist(), key=lambda info: info.header_offset)
        ends = [*(info.header_offset for info in members[1:]), archive.start_dir]
    packed = origin.pack()
    for info, end in zip(members, ends, strict=False):
        name = _zip_name(info)
        if name.endswith("/"):
            continue
        if info.flag_bits & 1:
            raise TypicaError(f"{origin.url} is encrypted: unpack it, and name the folder.")
        yield Entry(
            _tidy(name),
            packed,
            # An unusable size is kept as it is, for the listing to report.
            end - info.header_offset if 0 < info.file_size <= MAX_FILE_BYTES else info.file_size,
            mix(info.CRC, info.file_size, info.header_offset),
            _ZIP_MEMBER.pack(info.compress_type, info.CRC, info.compress_size, info.file_size),
            info.header_offset,
        )


def _zip_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & 0x800:
        # macOS and Info-ZIP write UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/") if info.create_system == 0 else name  # 0 is Windows


def _tidy(name: str) -> str:
    return printable(posixpath.normpath(f"/{name}").lstrip("/"))


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and loses the rest."""

    @classmethod
    def fromtarfile(cls, tarfile: Any) -> Self:
        try:
            return super().fromtarfile(tarfile)
        except HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # the true end
                raise
            raise EOFError(str(error)) from error


def _tar_entries(origin: Origin, stamp: int) -> Iterator[Entry]:
    packed, streamed = origin.pack(), origin.access != "range"
    places: dict[str, tuple[int, int]] = {}
    links: dict[str, str] = {}
    with open_stream(origin) as file:
        for name, member in _tar_members(file, ""):
            if member.isreg() and not member.issparse():
                places[name] = member.offset_data, member.size
            elif member.issym():
                links[name] = _tidy(posixpath.join(posixpath.dirname(name), member.linkname))
            elif member.islnk():
                links[name] = _tidy(name.removesuffix(_tidy(member.name)) + member.linkname)
            elif not member.isdir():
                yield Entry(name, packed, 0, 0, problem="not a plain file")
    for name, target in links.items():
        if target in places:
            places[name] = places[target]
        else:
            yield Entry(name, packed, 0, 0, problem="a link to no file in the archive")
    in_order = sorted(places, key=places.__getitem__)
    for position, name in enumerate(in_order):
        offset, size = places[name]
        yield Entry(
            name, packed, size, mix(stamp, offset), b"", offset, position if streamed else -1
        )


def _tar_members(
    file: IO[bytes], prefix: str, nested: bool = False
) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Yield the members of the tar that starts at the file's position, and of the tars in it."""
    with tarfile.TarFile(fileobj=file, tarinfo=_StrictHeader) as archive:
        while member := archive.next():
            vars(archive)["members"].clear()  # or it keeps every header it has read
            name = join(prefix, _tidy(member.name))
            if not nested and member.isreg() and re.search(r"(^|/)[^./][^/]*\.tar$", name):
                file.seek(member.offset_data)
                yield from _tar_members(file, name.removesuffix(".tar"), nested=True)
            else:
                yield name, member


def _cached_tar_index(origin: Origin, stamp: int) -> pa.Table:
    """A tar has no table of contents, so indexing one passes over all of it. Do that once."""
    key = {b"archive": f"1 {stamp} {origin.pack()}".encode()}
    name = stamp_of(printable(join(origin.url, origin.file)))
    path = Path(platformdirs.user_cache_dir("typica"), "archives", f"{name:016x}.parquet")
    with contextlib.suppress(OSError, pa.ArrowException):
        if pq.read_schema(path).metadata == key:
            return pq.read_table(path, page_checksum_verification=True).replace_schema_metadata()
    table = tabulate(_tar_entries(origin, stamp))
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        pq.write_table(table.replace_schema_metadata(key), draft, write_page_checksum=True)
        draft.replace(path)
    return table
