"""Fetching listed images on a worker: in order, in bounded memory, and ahead of their use."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from fsspec import AbstractFileSystem

from ...errors import Failure, TypicaError
from ...phrases import listed
from ..urls import REQUESTS, explain, serves_threads
from . import outages
from .entries import MAX_FILE_BYTES, Origin, join, read_bytes
from .npz import load_by_columns, parse_row
from .streams import DAMAGE, STREAMED, read_forward
from .zips import unzip

T = TypeVar("T")
Content = bytes | np.ndarray | Failure

PAUSES = (0.2, 1.0)  # seconds before each further attempt
_GONE, _WITHHELD = "the file is no longer there", "cannot be read"
_AHEAD_BYTES = 64 * 2**20
_REQUEST_BYTES = 4 * 2**20
_GAP_BYTES = 64 * 2**10  # reading this much in vain is cheaper than another request


class _Item(NamedTuple):
    path: str
    member: bytes
    offset: int
    size: int


@dataclass
class _Place:
    """An origin and its file system, which is replaced when its connection may have dropped."""

    origin: Origin
    fs: AbstractFileSystem
    path: str


@dataclass
class _Request:
    """One read: a loose file, or a range that covers neighbours in an archive or array."""

    place: _Place
    start: int
    stop: int
    items: list[_Item] = field(default_factory=list)


def read_items(items: pd.DataFrame) -> Iterator[Content]:
    """Yield exactly one value for each row of a listing: file bytes, an array's row, or a Failure.

    Rows with a `sequence` are cheap only in that order, within a call and from call to call.

    Parameters
    ----------
    items : DataFrame
        Rows of `Listing.items`.

    Yields
    ------
    bytes, ndarray or Failure
        A Failure stands for a fault of that file or row alone.

    Raises
    ------
    TypicaError
        If the source cannot be reached, or an archive or array is damaged or has changed. This
        is checked again after the last row, so trust the values only once they are exhausted.
    """
    places: dict[str, _Place] = {}
    ahead: deque[tuple[_Request, Future[bytes | Failure]]] = deque()
    fetch = partial(_fetch, unchanged=cache(outages.require_unchanged))

    def oldest() -> Iterator[Content]:
        request, future = ahead.popleft()
        return _contents(request, future.result())

    pool = ThreadPoolExecutor(REQUESTS, thread_name_prefix="typica-read")
    try:
        for request in _requests(items, places):
            in_order = request.place.origin.access not in ("folder", "range", "zip")
            direct = in_order or not serves_threads(request.place.fs)
            while ahead and (
                direct
                or len(ahead) >= 2 * REQUESTS
                or sum(sent.stop - sent.start for sent, _ in ahead) > _AHEAD_BYTES
            ):
                yield from oldest()
            if direct:
                yield from _contents(request, fetch(request))
            else:
                ahead.append((request, pool.submit(fetch, request)))
        while ahead:
            yield from oldest()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    for place in places.values():
        _insisting(place.origin, partial(outages.require_unchanged, place.origin))


def read_files(files: pd.DataFrame) -> dict[str, bytes]:
    """Return the content of a few of a source's files, by name."""
    files, contents = files.sort_values("sequence"), {}
    if (large := files["name"][files["size"] > MAX_FILE_BYTES]).size:
        raise _too_large(listed(large))
    for name, data in zip(files["name"], read_items(files.assign(path=files["name"])), strict=True):
        if isinstance(data, Failure):
            raise TypicaError(f"{name} is needed, but {data.reason}: copy it again.")
        contents[name] = data
        if sum(map(len, contents.values())) > MAX_FILE_BYTES:
            raise _too_large(name)
    return contents


def _too_large(name: str) -> TypicaError:
    return TypicaError(f"{name} is too large for a file of that name: replace it.")


def _requests(items: pd.DataFrame, places: dict[str, _Place]) -> Iterator[_Request]:
    """Group rows into reads, and note each origin in `places`."""
    locate = cache(lambda url: Origin(url).locate())  # One connection serves all of a source.
    request = None
    for packed, *fields in _rows(items):
        if packed not in places:
            origin = Origin.unpack(packed)
            fs, root = _insisting(origin, partial(locate, origin.url))
            places[packed] = _Place(origin, fs, join(root, origin.file))
        item, place = _Item(*fields), places[packed]
        if not (
            request
            and request.place is place
            and place.origin.access != "folder"
            and request.start <= item.offset <= request.stop + _GAP_BYTES
            and item.offset + item.size - request.start <= _REQUEST_BYTES
        ):
            if request:
                yield request
            request = _Request(place, item.offset, item.offset)
        request.items.append(item)
        request.stop = max(request.stop, item.offset + item.size)
    if request:
        yield request


def _rows(items: pd.DataFrame, step: int = 4096) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(items), step):
        part = items[start : start + step]
        yield from zip(*(part[name].tolist() for name in ("origin", *_Item._fields)), strict=True)


def _fetch(request: _Request, unchanged: Callable[[Origin], None]) -> bytes | Failure:
    place, broken = request.place, False

    def attempt() -> bytes | Failure:
        nonlocal broken
        if broken:
            place.fs = place.origin.locate()[0]
        broken = True
        if place.origin.access == "folder":
            return _read_file(place, request.items[0])
        unchanged(place.origin)
        data = _read_range(place, request.start, request.stop)
        if len(data) != request.stop - request.start:
            outages.require_unchanged(place.origin)
            raise EOFError("it ends too early")
        return data

    return _insisting(place.origin, attempt)


def _insisting(origin: Origin, attempt: Callable[[], T]) -> T:
    """Try a few times, and then give the source up."""
    for pause in PAUSES:
        try:
            return attempt()
        except Exception:  # each file system has errors of its own
            time.sleep(pause)
    try:
        return attempt()
    except Exception as error:
        raise outages.lost(origin, error) from error


def _read_file(place: _Place, item: _Item) -> bytes | Failure:
    """A file has failed only if it does so before and after its folder is seen to answer."""
    path = join(place.path, os.fsdecode(item.member))
    try:
        return read_bytes(place.fs, path)
    except Exception as error:
        if not outages.may_be_of_one_file(error, place.fs):
            raise
    outages.require_folder_of(place.fs, path)
    try:
        return read_bytes(place.fs, path)
    except Exception as error:
        if not outages.may_be_of_one_file(error, place.fs):
            raise
        return Failure(item.path, _reason(error))


def _read_range(place: _Place, start: int, stop: int) -> bytes:
    origin = place.origin
    if origin.access in STREAMED:
        return read_forward(origin, start, stop)
    if origin.access == "columns":
        return load_by_columns(origin)[start:stop]
    if origin.access == "torchvision":
        from .datasets import load_pixels  # which reads its own files through this module

        return load_pixels(origin)[start:stop]
    return read_bytes(place.fs, place.path, start, stop)


def _contents(request: _Request, data: bytes | Failure) -> Iterator[Content]:
    """Members are expanded one at a time, as a small range may hold gigabytes."""
    if isinstance(data, Failure) or request.place.origin.access == "folder":
        yield data
        return
    for item in request.items:
        start = item.offset - request.start
        yield _unpack(request.place.origin, data[start : start + item.size], item)


def _unpack(origin: Origin, part: bytes, item: _Item) -> Content:
    try:
        if origin.access == "zip":
            return unzip(part, item.member)
        return parse_row(origin, part) if origin.array else part
    except (ValueError, OSError, NotImplementedError, *DAMAGE) as error:
        return Failure(item.path, _reason(error))


def is_refusal(reason: str) -> bool:
    """Return whether a Failure's reason says that the source withheld the file's bytes."""
    return reason.startswith((_GONE, _WITHHELD))


def _reason(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return _GONE
    if isinstance(error, ValueError):
        return explain(error)
    return f"{_WITHHELD}: {explain(error)}"
