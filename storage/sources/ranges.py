"""What the formats share for reading: open files, ranges of their bytes, and signs of damage."""

import gzip
import lzma
import struct
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, NamedTuple, cast

import numpy as np
from fsspec import AbstractFileSystem

from ...errors import Failure, TypicaError
from ..urls import explain
from .entries import Origin

#: What reading an item gives: an image file's bytes, a row of an array, or the item's own fault.
Content = bytes | np.ndarray | Failure

#: The errors by which Python's decompressors report damaged data.
DAMAGE = (EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, struct.error)

#: How the reason of a Failure starts if the source did not hand the item's bytes over.
GONE, WITHHELD = "the file is no longer there", "cannot be read"

BLOCK_BYTES = 8 * 2**20
_KEPT_OPEN = 4  # More than one stream stays open, as tasks reach a worker only roughly in order.


class Item(NamedTuple):
    """An image to be read: its path in its split, and the fields of its `Entry` that locate it."""

    path: str
    member: bytes
    offset: int
    size: int


@dataclass
class Place:
    """An origin, with the file system and the path at which it is read.

    The file system is replaced when its connection may have dropped.
    """

    origin: Origin
    fs: AbstractFileSystem
    path: str

    def fetch(self, start: int, stop: int) -> bytes:
        """Return a range of the file's bytes, with one request."""
        return cast(bytes, self.fs.cat_file(self.path, start=start, end=stop))


def read_range(
    place: Place,
    items: Sequence[Item],
    decode: Callable[[Item, bytes], bytes | np.ndarray] = lambda item, data: data,
    fetch: Callable[[int, int], bytes] | None = None,
) -> Iterator[Content]:
    """Fetch the range of bytes that covers some neighbouring items, and cut it into their contents.

    Parameters
    ----------
    place : Place
        The file that holds the items.
    items : sequence of Item
        The first has the lowest offset.
    decode : callable, optional
        Turns an item's bytes into its content. If it finds them damaged, that item alone fails.
    fetch : callable, optional
        Returns the bytes between two offsets. By default, offsets refer to the file itself.

    Returns
    -------
    iterator of bytes, ndarray or Failure
        Items are decoded one at a time, because a small range may expand to gigabytes.
    """
    start, stop = items[0].offset, max(item.offset + item.size for item in items)
    data = (fetch or place.fetch)(start, stop)
    if len(data) != stop - start:
        place.origin.require_unchanged()
        raise EOFError("it ends too early")

    def content(item: Item) -> Content:
        try:
            return decode(item, data[item.offset - start : item.offset - start + item.size])
        except (ValueError, OSError, NotImplementedError, *DAMAGE) as error:
            return failure(item, error)

    return map(content, items)


def failure(item: Item, error: Exception) -> Failure:
    """Return the Failure of an item whose reading raised `error`."""
    if isinstance(error, FileNotFoundError):
        return Failure(item.path, GONE)
    if isinstance(error, ValueError):
        return Failure(item.path, explain(error))
    return Failure(item.path, f"{WITHHELD}: {explain(error)}")


@contextmanager
def reporting_damage(origin: Origin) -> Iterator[None]:
    """Turn the errors of listing a damaged archive into a TypicaError that names it."""
    try:
        yield
    except (tarfile.TarError, *DAMAGE) as error:
        raise TypicaError(
            f"{origin.name} is cut short, damaged or not an archive "
            f"({error}): download or pack it again."
        ) from error


def open_file(origin: Origin, block_bytes: int = BLOCK_BYTES) -> IO[bytes]:
    """Open an origin's file, which is then fetched `block_bytes` at a time."""
    fs, path = origin.locate()
    return cast(IO[bytes], fs.open(path, "rb", block_size=block_bytes))


class _IdleStream(NamedTuple):
    origin: Origin
    position: int
    file: IO[bytes]
    closer: ExitStack


_idle: list[_IdleStream] = []
_lock = threading.Lock()


def read_forward(
    open_stream: Callable[[Origin], AbstractContextManager[IO[bytes]]],
    origin: Origin,
    start: int,
    stop: int,
) -> bytes:
    """Read a range of a compressed stream, which can only be read forward.

    A few streams stay open from one task to the next. The one that is nearest before the range is
    used, so that reading all the ranges in order decompresses the file only once.

    Parameters
    ----------
    open_stream : callable
        Opens the decompressed bytes of an origin.
    origin : Origin
        The compressed file.
    start, stop : int
        Offsets in the decompressed bytes.

    Returns
    -------
    bytes
        Fewer than were asked for if the stream ends early.
    """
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
        kept = _IdleStream(origin, file.tell(), file, stack.pop_all())
    with _lock:
        _idle.append(kept)
        if len(_idle) > _KEPT_OPEN:
            with suppress(Exception):  # Its connection may have dropped long ago.
                _idle.pop(0).closer.close()
    return data
