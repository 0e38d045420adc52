"""Fan-out over the cluster: a bounded window of tasks, and recovery from workers that die."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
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
Result = TypeVar("Result")


#: Tasks in a row that may each kill a worker before the cause is taken to lie with the workers.
_MOST_CRASHES = 40
#: The fewest folders or tars whose listing is shared among the workers.
_WORTH_SPREADING = 200


@dataclass(frozen=True)
class Window:
    """Keeps about two tasks in flight for each thread that the cluster has at the moment.

    When a worker dies, Dask blames all the tasks that it held. Those suspects are run again one at
    a time, to find the item that kills a worker all by itself.

    Attributes
    ----------
    submit : callable
        Starts the task for an item, and returns its future.
    crashed : callable
        Takes an item that kills a worker by itself, and returns the items to run in its place.
    held : sized
        Results that the caller is holding back. They count against the window, to bound memory.
    on_gpus : bool
        Whether only the threads of GPU workers count.
    """

    submit: Callable[[Any], Future]
    crashed: Callable[[Any], Sequence[Any]]
    held: Sized = ()
    on_gpus: bool = False

    def run(self, items: Iterable[Item]) -> Iterator[tuple[Item, Any]]:
        """Yield each item with its result, as they finish."""
        waiting: deque[Item] = deque(items)
        suspects: deque[tuple[Item, int]] = deque()
        in_flight: dict[Future, tuple[Item, int]] = {}
        finished: SimpleQueue[Future] = SimpleQueue()
        size, crashes, counted_at, had_workers_at = 0, 0, 0.0, time.monotonic()

        def start(item: Item, deaths: int) -> None:
            future = self.submit(item)
            in_flight[future] = item, deaths
            future.add_done_callback(finished.put)

        try:
            while waiting or suspects or in_flight:
                if (now := time.monotonic()) - counted_at > 1:
                    size, counted_at = 2 * connection().threads(self.on_gpus), now
                    had_workers_at = now if size else had_workers_at
                    if now - had_workers_at > PATIENCE_SECONDS:
                        raise TypicaError("The workers have left: start some and repeat the run.")
                if suspects and not in_flight:
                    start(*suspects.popleft())
                alone = suspects or any(deaths for _, deaths in in_flight.values())
                while waiting and not alone and len(in_flight) + len(self.held) < max(size, 1):
                    start(waiting.popleft(), 0)
                try:
                    future = finished.get(timeout=1)
                except Empty:
                    continue
                item, deaths = in_flight.pop(future)
                try:
                    result = future.result()
                except KilledWorker as error:
                    _mark_crashed(future)
                    if (crashes := crashes + 1) > _MOST_CRASHES + size:
                        raise TypicaError("Workers keep dying: give them more memory.") from error
                    parts = self.crashed(item) if deaths > 1 else [item]
                    suspects.extend((part, min(deaths + 1, 2)) for part in parts)
                else:
                    crashes = 0
                    yield item, result
        finally:
            # The cluster may be shared, and must not go on with the work of a run that ended.
            for future in in_flight:
                future.release()


def _mark_crashed(future: Future) -> None:
    """A Prefect task whose worker died would show as running for ever."""
    if task_run := getattr(future, "task_run_id", None):
        # The server may never have heard of a task that died at once.
        with suppress(PrefectException, HTTPError), get_client(sync_client=True) as client:
            client.set_task_run_state(task_run, Crashed(message="Its worker died."), force=True)


def cluster() -> PrefectDaskClient:
    """The Dask client of the running flow."""
    return connection().ready


def fan_out(
    title: str, function: Callable[..., Result], items: Iterable[Any], *shared: Any
) -> Iterator[Result]:
    """Run a function on many items, as plain Dask tasks with a progress bar.

    Parameters
    ----------
    title : str
        Names the work in the progress bar and in errors.
    function : callable
        A function of `typica.tasks`, which must be safe to run twice.
    items : iterable
        The first argument of each call.
    *shared
        Further arguments, which are sent with every task and so should be small.

    Yields
    ------
    object
        `function(item, *shared)` for each item, in the order of `items`.
    """
    items = list(items)
    if not items:
        return
    client, link = cluster(), connection()
    gpus = link.gpu_workers()
    # A loose restriction: it keeps GPUs free for extraction, yet cannot leave a task waiting.
    cpu_workers = sorted(set(link.present()) - set(gpus)) if gpus else None

    def submit(item: Any) -> Future:
        where: dict[str, Any] = (
            {"workers": cpu_workers, "allow_other_workers": True} if cpu_workers else {}
        )
        return client.submit(function, item, *shared, pure=False, **where)

    def crashed(item: Any) -> Sequence[Any]:
        raise TypicaError(f"{title} keeps killing its worker: give the workers more memory.")

    early: dict[int, Result] = {}
    turn = 0
    with progress_bar(title, len(items), "tasks") as advance:
        window = Window(lambda index: submit(items[index]), crashed, held=early)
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


def submit_visibly(task: Task[..., Any], name: str, gpu: bool, **parameters: Any) -> Future:
    """Submit a Prefect task, which the UI shows as `name`, to a GPU worker or to any."""
    # The name is a format string to Prefect, and a class may be called anything.
    named = task.with_options(task_run_name=name.replace("{", "{{").replace("}", "}}"))
    # Half a GPU each: one job reads and writes while the other computes.
    resources = {"GPU": 0.5} if gpu else None
    return cluster().submit(named, parameters=parameters, resources=resources, pure=False)
