"""The members of a zip archive, and how to read one from a range of its bytes."""

import contextlib
import io
import struct
import zipfile
from collections.abc import Iterator
from typing import Any

from ...errors import TypicaError
from .entries import (
    MAX_FILE_BYTES,
    Entry,
    Origin,
    member_name,
    mix,
)
from .streams import open_stream

_ZIP_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_ZIP_MEMBER = struct.Struct("<HIQQ")  # method, CRC, packed size, size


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


def zip_entries(origin: Origin) -> Iterator[Entry]:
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
            member_name(name),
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
