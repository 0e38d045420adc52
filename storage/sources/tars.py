"""The members of a tar archive, and of the tars inside it."""

import posixpath
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from tarfile import HeaderError
from typing import IO, Any, Self

import pyarrow as pa

from .entries import Entry, Origin, join, member_name, mix, read_bytes, tabulate
from .streams import BLOCK_BYTES, open_stream

_HEADER_BYTES = 2**20  # for one member, with its long name and its extended attributes
_NAME_LENGTH = 4096


class _Rationed:
    """tarfile reads a header whole, however long it claims to be. This file refuses that."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        self.left = _HEADER_BYTES

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.left:
            raise tarfile.ReadError("a header is over 1 MB long")
        self.left -= size
        return self._file.read(size)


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
        except (RecursionError, ValueError) as error:
            raise EOFError("a header is not valid") from error


@dataclass(frozen=True)
class Tar:
    """The tar at `origin`, or else the one at `start` inside it, which stands for `folder`."""

    origin: Origin
    stamp: int
    start: int = 0
    size: int = BLOCK_BYTES
    folder: str = ""


def scan(tar: Tar) -> tuple[pa.Table, list[Tar]]:
    """Return a tar's entries, and those of the tars inside it that can be scanned on their own."""
    inner: list[Tar] = []
    with open_stream(tar.origin, _block_bytes(tar)) as file:
        file.seek(tar.start)
        return tabulate(_entries(tar, _members(file, tar, inner))), inner


def _block_bytes(tar: Tar) -> int:
    """In a tar of tars the headers are far apart, and reading ahead would be in vain."""
    outer = tar.origin.access == "range" and not tar.folder
    if outer and b".tar\0" in read_bytes(*tar.origin.locate(), 0, 2048):
        return 4096
    return min(tar.size, BLOCK_BYTES)


def _members(file: IO[bytes], tar: Tar, inner: list[Tar]) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Yield the members of the tar that starts at the file's position."""
    headers: Any = _Rationed(file)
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
            nested = Tar(tar.origin, tar.stamp, member.offset_data, member.size, name[:-4])
            if tar.origin.access == "range":
                inner.append(nested)
            else:  # A compressed stream cannot be entered in the middle.
                file.seek(nested.start)
                yield from _members(file, nested, inner)


def _entries(tar: Tar, members: Iterator[tuple[str, tarfile.TarInfo]]) -> Iterator[Entry]:
    packed, streamed = tar.origin.pack(), tar.origin.access != "range"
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
