"""Zip archives, whose members are read in place as ranges of bytes."""

import bz2
import contextlib
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence

import pyarrow as pa

from ....errors import TypicaError
from ..entries import MAX_FILE_BYTES, Entry, Origin, member_name, mix, tabulate
from ..parallel import ARCHIVES_AT_ONCE, Mapper, side_by_side
from ..ranges import Content, Item, Place, open_file, read_range, reporting_damage
from . import Archive

_ZIP_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_ZIP_MEMBER = struct.Struct("<HIQQ")  # method, CRC, packed size, size
_LZMA_HEADER = struct.Struct("<4xBI")  # the packed lc, lp and pb, and the dictionary's size
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # bits of a member's flags


def list_files(archives: Sequence[tuple[Origin, int]], mapper: Mapper) -> list[pa.Table]:
    """Return the members of each zip, from its own table of contents."""

    def index(origin: Origin) -> pa.Table:
        with reporting_damage(origin):
            return tabulate(_entries(origin))

    origins = [origin for origin, _ in archives]
    return list(side_by_side(index, origins, origins[0].url, ARCHIVES_AT_ONCE))


def _entries(origin: Origin) -> Iterator[Entry]:
    with open_file(origin) as file, zipfile.ZipFile(file) as archive:
        members = sorted(archive.infolist(), key=lambda info: info.header_offset)
        ends = [*(info.header_offset for info in members[1:]), archive.start_dir]
    packed = origin.pack()
    for info, end in zip(members, ends, strict=False):
        name = _name(info)
        if name.endswith("/"):
            continue
        if info.flag_bits & _ENCRYPTED:
            raise TypicaError(f"{origin.url} is encrypted: unpack it, and name the folder.")
        yield Entry(
            member_name(name),
            packed,
            # An unusable size is kept as it is, for the listing to report.
            end - info.header_offset if 0 < info.file_size <= MAX_FILE_BYTES else info.file_size,
            mix(info.CRC, info.file_size, info.header_offset),
            _ZIP_MEMBER.pack(info.compress_type, info.CRC, info.compress_size, info.file_size),
            info.header_offset,
        )


def _name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _UTF8_NAME:
        # macOS and Info-ZIP write UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/") if info.create_system == 0 else name  # 0 is Windows


def read(place: Place, items: Sequence[Item]) -> Iterator[Content]:
    """Fetch neighbouring members with one request, and expand each."""
    return read_range(place, items, _unzip)


def data_start(header: bytes) -> int:
    """Return how far a zip member's data lies behind the start of its `header`."""
    if not header.startswith(b"PK\3\4"):
        raise zipfile.BadZipFile("the member's header is damaged")
    return _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack_from(header))


def _unzip(item: Item, record: bytes) -> bytes:
    """Return a zip member's content from its header and data, checking its CRC."""
    method, crc, packed_size, size = _ZIP_MEMBER.unpack(item.member)
    start = data_start(record)
    data = _expand(record[start : start + packed_size], method, size)
    if len(data) != size or zlib.crc32(data) != crc:
        raise zipfile.BadZipFile("the member fails its CRC")
    return data


def _expand(packed: bytes, method: int, size: int) -> bytes:
    """Expand at most `size` bytes. zipfile expands all of a bzip2 or LZMA member, however large."""
    match method:
        case zipfile.ZIP_STORED:
            return packed
        case _ if size == 0:  # which zlib would take for "no limit"
            return b""
        case zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, size)
        case zipfile.ZIP_BZIP2:
            return bz2.BZ2Decompressor().decompress(packed, size)
        case zipfile.ZIP_LZMA:
            bits, dictionary = _LZMA_HEADER.unpack_from(packed)
            options = {"id": lzma.FILTER_LZMA1, "dict_size": max(min(dictionary, size), 4096)}
            options |= {"lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
            expander = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[options])
            return expander.decompress(packed[_LZMA_HEADER.size :], size)
        case _:
            raise NotImplementedError(f"zip's compression method {method} is not supported")


FORMAT = Archive(
    suffixes=(".zip",),
    signatures={b"PK\3\4": "zip", b"PK\5\6": "zip"},
    list_files=list_files,
    read=read,
    random_access=("zip",),
)
