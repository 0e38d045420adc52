"""Fan-out over the cluster, as plain Dask tasks or as Prefect tasks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from distributed import Future
from prefect import Task
from prefect_dask.client import PrefectDaskClient

from ..errors import TypicaError
from ..storage.sources.spreading import here
from .cluster import connection
from .progress import progress_bar
from .window import Window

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


def spread_listing(
    function: Callable[[Sequence[Any]], Result], items: Sequence[Any]
) -> Iterable[Result]:
    """Share out a source's folders or tars, if they are many. It never waits for workers."""
    threads = connection().threads() if len(items) >= _WORTH_SPREADING else 0
    if not threads:
        return here(function, items)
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
