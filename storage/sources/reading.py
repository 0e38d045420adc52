"""Fetching listed images on a worker: in order, in bounded memory, and ahead of their use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import pandas as pd
from tenacity import Retrying, stop_after_attempt, wait_chain, wait_fixed

from ...errors import Failure, TypicaError
from ...phrases import listed
from ..urls import REQUESTS, explain, serves_threads
from .entries import MAX_FILE_BYTES, Origin, join
from .formats import Format, format_of
from .ranges import DAMAGE, GONE, WITHHELD, Content, Item, Place

T = TypeVar("T")

PAUSES = (0.2, 1.0)  # seconds before each further attempt
_AHEAD_BYTES = 64 * 2**20
_REQUEST_BYTES = 4 * 2**20
_GAP_BYTES = 64 * 2**10  # reading this much in vain is cheaper than another request


@dataclass
class _Request:
    """One read: a loose file, or a range that covers neighbours in an archive or array."""

    place: Place
    format: Format
    items: list[Item]
    start: int
    stop: int

    def has_room_for(self, item: Item) -> bool:
        return (
            self.format.batched
            and self.start <= item.offset <= self.stop + _GAP_BYTES
            and item.offset + item.size - self.start <= _REQUEST_BYTES
        )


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
    places: dict[str, Place] = {}
    ahead: deque[tuple[int, Future[Iterable[Content]]]] = deque()  # each with its size in bytes
    fetch = partial(_fetch, require_unchanged=cache(Origin.require_unchanged))

    def oldest() -> Iterable[Content]:
        _, future = ahead.popleft()
        return future.result()

    pool = ThreadPoolExecutor(REQUESTS, thread_name_prefix="typica-read")
    try:
        for request in _requests(items, places):
            place = request.place
            if serves_threads(place.fs) and place.origin.access in request.format.random_access:
                while len(ahead) >= 2 * REQUESTS or sum(size for size, _ in ahead) > _AHEAD_BYTES:
                    yield from oldest()
                ahead.append((request.stop - request.start, pool.submit(fetch, request)))
            else:
                while ahead:
                    yield from oldest()
                yield from fetch(request)
        while ahead:
            yield from oldest()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    for place in places.values():
        _with_retries(place.origin, place.origin.require_unchanged)


def read_files(files: pd.DataFrame) -> dict[str, bytes]:
    """Return the content of a few of a source's files, by name."""
    files, contents = files.sort_values("sequence"), {}
    large = files["name"][files["size"] > MAX_FILE_BYTES]
    if len(large):
        raise _too_large(listed(large))
    for name, data in zip(files["name"], read_items(files.assign(path=files["name"])), strict=True):
        if isinstance(data, Failure):
            raise TypicaError(f"{name} is needed, but {data.reason}: copy it again.")
        contents[name] = data
        if sum(map(len, contents.values())) > MAX_FILE_BYTES:
            raise _too_large(name)
    return contents


def is_refusal(reason: str) -> bool:
    """Tell whether an image failed because the source withheld it, and not by its content.

    Parameters
    ----------
    reason : str
        The reason of a Failure.

    Returns
    -------
    bool
        True if the file was gone or could not be read.
    """
    return reason.startswith((GONE, WITHHELD))


def _too_large(name: str) -> TypicaError:
    return TypicaError(f"{name} is too large for a file of that name: replace it.")


def _requests(items: pd.DataFrame, places: dict[str, Place]) -> Iterator[_Request]:
    """Group rows into reads, and note each origin in `places`."""
    locate = cache(lambda url: Origin(url).locate())  # One connection serves all of a source.
    request = None
    for packed, *fields in _rows(items):
        if packed not in places:
            origin = Origin.unpack(packed)
            fs, root = _with_retries(origin, partial(locate, origin.url))
            places[packed] = Place(origin, fs, join(root, origin.file))
        item, place = Item(*fields), places[packed]
        stop = item.offset + item.size
        if request and request.place is place and request.has_room_for(item):
            request.items.append(item)
            request.stop = max(request.stop, stop)
            continue
        if request:
            yield request
        request = _Request(place, format_of(place.origin.access), [item], item.offset, stop)
    if request:
        yield request


def _rows(items: pd.DataFrame, step: int = 4096) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(items), step):
        part = items[start : start + step]
        yield from zip(*(part[name].tolist() for name in ("origin", *Item._fields)), strict=True)


def _fetch(request: _Request, require_unchanged: Callable[[Origin], None]) -> Iterable[Content]:
    place = request.place

    def read(reconnect: bool) -> Iterable[Content]:
        if reconnect:
            place.fs = place.origin.locate()[0]
        require_unchanged(place.origin)
        return request.format.read(place, request.items)

    # Nearly every read succeeds at once, and tenacity would add half to a small file's time.
    with suppress(Exception):
        return read(reconnect=False)
    return _with_retries(place.origin, partial(read, reconnect=True))


def _with_retries(origin: Origin, attempt: Callable[[], T]) -> T:
    """Try a few times, and then give the source up."""
    pauses = wait_chain(*map(wait_fixed, PAUSES))
    retrying = Retrying(stop=stop_after_attempt(len(PAUSES) + 1), wait=pauses, reraise=True)
    try:
        return retrying(attempt)
    except TypicaError:
        raise
    except Exception as error:  # each file system has errors of its own
        raise _lost(origin, error) from error


def _lost(origin: Origin, error: Exception) -> TypicaError:
    """Return the error that ends a run whose source failed with `error`."""
    # A connection that drops may raise EOFError too.
    if isinstance(error, DAMAGE) and not isinstance(error, EOFError):
        return TypicaError(f"{origin.name} is damaged ({error}): download or pack it again.")
    reason = "it, or a folder in it, has gone" if isinstance(error, FileNotFoundError) else ""
    return TypicaError(
        f"The source {origin.name} can no longer be read ({reason or explain(error)}): "
        "check its mount, the connection and the credentials, then run again to continue."
    )
