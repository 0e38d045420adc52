"""Sharing out the many requests of a listing: among threads, and among a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ..urls import REQUESTS, resolve, serves_threads

#: How many archives one process lists at once. Each may hold a block of several megabytes.
ARCHIVES_AT_ONCE = 16

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Calls a function on consecutive parts of some items, anywhere, and gives the results in order.
Mapper = Callable[[Callable[[Sequence[Any]], Any], Sequence[Any]], Iterable[Any]]


def map_locally(
    function: Callable[[Sequence[Item]], Result], items: Sequence[Item]
) -> list[Result]:
    """Call a function on all the items at once: the `Mapper` of a process that works alone.

    Parameters
    ----------
    function : callable
        Takes a sequence of items.
    items : sequence
        The items.

    Returns
    -------
    list
        The function's one result.
    """
    return [function(items)]


def side_by_side(
    function: Callable[[Item], Result], items: Sequence[Item], url: str, most: int = REQUESTS
) -> Iterator[Result]:
    """Do as `map`, in up to `most` threads if the file system of `url` can serve them."""
    if not serves_threads(resolve(url)[0]):
        yield from map(function, items)
        return
    with ThreadPoolExecutor(most) as pool:
        yield from pool.map(function, items)  # which cancels the waiting calls if one fails
