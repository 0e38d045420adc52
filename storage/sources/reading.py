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
from ..urls import REQUESTS, serves_threads
from .entries import MAX_FILE_BYTES, Origin, join, read_bytes
from .npz import load_by_columns, parse_row
from .streams import DAMAGE, STREAMED, read_forward
from .zips import unzip

T = TypeVar("T")
Content = bytes | np.ndarray | Failure

PAUSES = (0.2, 1.0)  # seconds before each further attempt
_AHEAD_BYTES = 64 * 2**20
_REQUEST_BYTES = 4 * 2**20
_GAP_BYTES = 64 * 2**10  # reading this much in vain is cheaper than another request
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, TypicaError, *DAMAGE)


class _Item(NamedTuple):
    path: str
    member: bytes
    offset: int
    size: int


@dataclass
class _Request:
    """One read: a loose file, or a range that covers neighbours in an archive or array."""

    origin: Origin
    fs: AbstractFileSystem
    path: str
    start: int
    stop: int
    items: list[_Item] = field(default_factory=list)


def read_items(items: pd.DataFrame) -> Iterator[Content]:
    """Yield exactly one value for each row of a listing: file bytes, an array's row, or a Failure.

    Rows with a `sequence` are cheap only in that order, within a call and from call to call.
    """
    fetch = partial(_fetch, unchanged=cache(_check_unchanged))
    ahead: deque[tuple[Future[list[Content]], int]] = deque()
    pool = ThreadPoolExecutor(REQUESTS, thread_name_prefix="typica-read")
    try:
        for request in _requests(items):
            in_order = request.origin.access not in ("folder", "range", "zip")
            direct = in_order or not serves_threads(request.fs)
            while ahead and (
                direct or len(ahead) >= 2 * REQUESTS or sum(n for _, n in ahead) > _AHEAD_BYTES
            ):
                yield from ahead.popleft()[0].result()
            if direct:
                yield from fetch(request)
            else:
                ahead.append((pool.submit(fetch, request), request.stop - request.start))
        while ahead:
            yield from ahead.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def read_files(files: pd.DataFrame) -> dict[str, bytes]:
    """Return the content of a few of a source's files, by name."""
    files, contents = files.sort_values("sequence"), {}
    if (large := files["name"][files["size"] > MAX_FILE_BYTES]).size:
        raise TypicaError(f"{listed(large)} is too large for a file of that name: replace it.")
    for name, data in zip(files["name"], read_items(files.assign(path=files["name"])), strict=True):
        if isinstance(data, Failure):
            raise TypicaError(f"{name} is needed, but {data.reason}: copy it again.")
        contents[name] = data
    return contents


def _requests(items: pd.DataFrame) -> Iterator[_Request]:
    @cache
    def locate(packed: str) -> tuple[Origin, AbstractFileSystem, str]:
        origin = Origin.unpack(packed)
        return origin, *origin.locate()

    request = None
    for packed, *fields in _rows(items):
        item, (origin, fs, path) = _Item(*fields), locate(packed)
        if not (
            request
            and request.origin is origin
            and origin.access != "folder"
            and request.start <= item.offset <= request.stop + _GAP_BYTES
            and item.offset + item.size - request.start <= _REQUEST_BYTES
        ):
            if request:
                yield request
            request = _Request(origin, fs, path, item.offset, item.offset)
        request.items.append(item)
        request.stop = max(request.stop, item.offset + item.size)
    if request:
        yield request


def _rows(items: pd.DataFrame, step: int = 4096) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(items), step):
        part = items[start : start + step]
        yield from zip(*(part[name].tolist() for name in ("origin", *_Item._fields)), strict=True)


def _check_unchanged(origin: Origin) -> None:
    """Offsets into a file that has been replaced would give images the labels of others."""
    if origin.version is not None and origin.current_version() != origin.version:
        raise TypicaError(f"{join(origin.url, origin.file)} changed during the run")


def _fetch(request: _Request, unchanged: Callable[[Origin], None]) -> list[Content]:
    try:
        _retrying(partial(unchanged, request.origin))
        data = _retrying(partial(_read, request))
    except Exception as error:  # each file system has errors of its own
        return [Failure(item.path, _reason(error)) for item in request.items]
    if request.origin.access == "folder":
        return [data]
    return [_cut(request, data, item) for item in request.items]


def _retrying(attempt: Callable[[], T]) -> T:
    for pause in PAUSES:
        try:
            return attempt()
        except _LASTING:
            raise
        except Exception:
            time.sleep(pause)
    return attempt()


def _read(request: _Request) -> bytes:
    origin, start, stop = request.origin, request.start, request.stop
    if origin.access == "folder":
        return read_bytes(request.fs, join(request.path, os.fsdecode(request.items[0].member)))
    if origin.access in STREAMED:
        return read_forward(origin, start, stop)
    if origin.access == "columns":
        return load_by_columns(origin)[start:stop]
    if origin.access == "torchvision":
        from .datasets import load_pixels  # which reads its own files through this module

        return load_pixels(origin)[start:stop]
    return read_bytes(request.fs, request.path, start, stop)


def _cut(request: _Request, data: bytes, item: _Item) -> Content:
    start = item.offset - request.start
    part = data[start : start + item.size]
    if len(part) < item.size:
        return Failure(item.path, "the file that holds it is cut short")
    try:
        if request.origin.access == "zip":
            return unzip(part, item.member)
        return parse_row(request.origin, part) if request.origin.array else part
    except (ValueError, OSError, NotImplementedError, *DAMAGE) as error:
        return Failure(item.path, _reason(error))


def _reason(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "the file is no longer there"
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text if isinstance(error, TypicaError | ValueError) else f"cannot be read: {text}"
