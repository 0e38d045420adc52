"""Sharing out the many requests of a listing: among threads, and among a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ..urls import REQUESTS, resolve, serves_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Calls a function on consecutive parts of some items, anywhere, and gives the results in order.
Mapper = Callable[[Callable[[Sequence[Any]], Any], Sequence[Any]], Iterable[Any]]


def map_locally(
    function: Callable[[Sequence[Item]], Result], items: Sequence[Item]
) -> list[Result]:
    """The `Mapper` of a process that works alone."""
    return [function(items)]


def side_by_side(
    function: Callable[[Item], Result], items: Sequence[Item], url: str, most: int = REQUESTS
) -> Iterator[Result]:
    """`map`, in threads if the file system of `url` serves them."""
    if not serves_threads(resolve(url)[0]):
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(most)
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
