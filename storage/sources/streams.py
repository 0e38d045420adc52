"""Compressed files, which can only be read forward, kept open from one task to the next."""

import bz2
import gzip
import lzma
import struct
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, NamedTuple

from .entries import Origin

DAMAGE = (EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, struct.error)
BLOCK_BYTES = 8 * 2**20

_XZ_BYTES = 160 * 2**20  # xz -9 needs 65 MB


def _open_xz(file: IO[bytes]) -> lzma.LZMAFile:
    """An xz file may ask for a dictionary of 4 GB, and LZMAFile has no option to refuse."""
    opened: Any = lzma.LZMAFile(file)  # noqa: SIM115
    reader = opened._buffer.raw
    reader._decomp_args["memlimit"] = _XZ_BYTES
    reader._decompressor = lzma.LZMADecompressor(memlimit=_XZ_BYTES)
    return opened


_DECOMPRESSORS = {"gzip": gzip.open, "bz2": bz2.open, "xz": _open_xz}
STREAMED = (*_DECOMPRESSORS, "deflated")
_KEPT_OPEN = 4  # more than one, as tasks reach a worker only roughly in order


@contextmanager
def open_stream(origin: Origin, block_bytes: int = BLOCK_BYTES) -> Iterator[IO[bytes]]:
    """Open the bytes to which the offsets of `origin` refer."""
    fs, path = origin.locate()
    with ExitStack() as stack:
        file: Any = stack.enter_context(fs.open(path, "rb", block_size=block_bytes))
        if origin.access in _DECOMPRESSORS:
            file = stack.enter_context(_DECOMPRESSORS[origin.access](file))
        elif origin.access == "deflated":
            archive = stack.enter_context(zipfile.ZipFile(file))
            file = stack.enter_context(archive.open(f"{origin.array}.npy"))
        yield file


class _Idle(NamedTuple):
    origin: Origin
    position: int
    file: IO[bytes]
    closer: ExitStack


_idle: list[_Idle] = []
_lock = threading.Lock()


def read_forward(origin: Origin, start: int, stop: int) -> bytes:
    """Read a range with the open stream that is nearest before it, or with a new one."""
    with _lock:
        usable = [idle for idle in _idle if idle.origin == origin and idle.position <= start]
        nearest = max(usable, key=lambda idle: idle.position, default=None)
        if nearest:
            _idle.remove(nearest)
    # After an error the position is unknown, so the stream is closed and never used again.
    with nearest.closer if nearest else ExitStack() as stack:
        file = nearest.file if nearest else stack.enter_context(open_stream(origin))
        file.seek(start)
        data = file.read(stop - start)
        kept = _Idle(origin, file.tell(), file, stack.pop_all())
    with _lock:
        _idle.append(kept)
        if len(_idle) > _KEPT_OPEN:
            with suppress(Exception):  # Its connection may have dropped long ago.
                _idle.pop(0).closer.close()
    return data
