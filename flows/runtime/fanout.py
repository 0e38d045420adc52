"""Fan-out over the cluster: a bounded window of tasks, and recovery from workers that die."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from distributed import Future, KilledWorker
from httpx import HTTPError
from prefect import Task
from prefect.client.orchestration import get_client
from prefect.exceptions import PrefectException
from prefect.states import Crashed
from prefect_dask.client import PrefectDaskClient

from ...errors import TypicaError
from ...storage.sources.parallel import map_locally
from .cluster import PATIENCE_SECONDS, connection
from .progress import progress_bar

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


Result = TypeVar("Result")


_WORTH_SPREADING = 200


def cluster() -> PrefectDaskClient:
    """The Dask client of the running flow."""
    return connection().ready


def fan_out(
    title: str, function: Callable[..., Result], items: Iterable[Any], *shared: Any
) -> Iterator[Result]:
    """Yield `function(item, *shared)` for each item in order, from plain Dask tasks."""
    items = list(items)
    if not items:
        return
    client, link = cluster(), connection()
    gpus = link.gpu_workers()
    # A loose restriction: it keeps GPUs free for extraction, yet cannot leave a task waiting.
    light = sorted(set(link.present()) - set(gpus)) if gpus else None

    def submit(item: Any) -> Future:
        where: dict[str, Any] = {"workers": light, "allow_other_workers": True} if light else {}
        return client.submit(function, item, *shared, pure=False, **where)

    def crashed(item: Any) -> Sequence[Any]:
        raise TypicaError(f"{title} keeps killing its worker: give the workers more memory.")

    early: dict[int, Result] = {}
    turn = 0
    with progress_bar(title, len(items), "tasks") as advance:
        window = Window(lambda index: submit(items[index]), crashed, held=lambda: len(early))
        for index, result in window.run(range(len(items))):
            advance(1)
            early[index] = result
            while turn in early:
                yield early.pop(turn)
                turn += 1


def map_on_workers(
    function: Callable[[Sequence[Any]], Result], items: Sequence[Any]
) -> Iterable[Result]:
    """Share out a source's folders or tars, if they are many. It never waits for workers."""
    threads = connection().threads() if len(items) >= _WORTH_SPREADING else 0
    if not threads:
        return map_locally(function, items)
    size = math.ceil(len(items) / (2 * threads))
    return fan_out(
        "Listing", function, [items[at : at + size] for at in range(0, len(items), size)]
    )


def submit_visibly(visible: Task[..., Any], name: str, gpu: bool, **parameters: Any) -> Future:
    """Submit a Prefect task, which the UI shows as `name`."""
    # The name is a format string to Prefect, and a class may be called anything.
    named = visible.with_options(task_run_name=name.replace("{", "{{").replace("}", "}}"))
    # Half a GPU each: one job reads and writes while the other computes.
    resources = {"GPU": 0.5} if gpu else None
    return cluster().submit(named, parameters=parameters, resources=resources, pure=False)
