"""A bounded window of tasks in flight, and recovery from workers that die."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from distributed import Future, KilledWorker
from httpx import HTTPError
from prefect.client.orchestration import get_client
from prefect.exceptions import PrefectException
from prefect.states import Crashed

from ..errors import TypicaError
from .cluster import PATIENCE_SECONDS, connection

Item = TypeVar("Item")
#: Tasks in a row that may each kill a worker before the cause is taken to lie with the workers.
_MOST_CRASHES = 40


@dataclass(frozen=True)
class Window:
    """Keeps about two tasks in flight for each thread that the cluster has at the moment.

    When a worker dies, Dask blames all the tasks that it held. They are run again one at a time,
    and an item that kills a worker all by itself is handed to `crashed` for its replacements.
    """

    submit: Callable[[Any], Future]
    crashed: Callable[[Any], Sequence[Any]]
    #: Results that the caller is holding back. They count against the window, to bound memory.
    held: Callable[[], int] = int
    on_gpus: bool = False

    def run(self, items: Iterable[Item]) -> Iterator[tuple[Item, Any]]:
        """Yield each item with its result, as they finish."""
        waiting: deque[Item] = deque(items)
        suspects: deque[tuple[Item, int]] = deque()
        flying: dict[Future, tuple[Item, int]] = {}
        finished: SimpleQueue[Future] = SimpleQueue()
        size, crashes, looked, staffed = 0, 0, 0.0, time.monotonic()

        def start(item: Item, strikes: int) -> None:
            future = self.submit(item)
            flying[future] = item, strikes
            future.add_done_callback(finished.put)

        try:
            while waiting or suspects or flying:
                if (now := time.monotonic()) - looked > 1:
                    size, looked = 2 * connection().threads(self.on_gpus), now
                    staffed = now if size else staffed
                    if now - staffed > PATIENCE_SECONDS:
                        raise TypicaError("The workers have left: start some and repeat the run.")
                if suspects and not flying:
                    start(*suspects.popleft())
                alone = suspects or any(strikes for _, strikes in flying.values())
                while waiting and not alone and len(flying) + self.held() < max(size, 1):
                    start(waiting.popleft(), 0)
                try:
                    future = finished.get(timeout=1)
                except Empty:
                    continue
                item, strikes = flying.pop(future)
                try:
                    result = future.result()
                except KilledWorker as error:
                    _mark_crashed(future)
                    if (crashes := crashes + 1) > _MOST_CRASHES + size:
                        raise TypicaError("Workers keep dying: give them more memory.") from error
                    parts = self.crashed(item) if strikes > 1 else [item]
                    suspects.extend((part, min(strikes + 1, 2)) for part in parts)
                else:
                    crashes = 0
                    yield item, result
        finally:
            # The cluster may be shared, and must not go on with the work of a run that ended.
            for future in flying:
                future.release()


def _mark_crashed(future: Future) -> None:
    """A Prefect task whose worker died would show as running for ever."""
    if task_run := getattr(future, "task_run_id", None):
        # The server may never have heard of a task that died at once.
        with suppress(PrefectException, HTTPError), get_client(sync_client=True) as client:
            client.set_task_run_state(task_run, Crashed(message="Its worker died."), force=True)
