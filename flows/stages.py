"""A stage of a flow: one Prefect task on the driver, and its timing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Timing:
    stage: str
    seconds: float


_timings: ContextVar[list[Timing] | None] = ContextVar("timings", default=None)


@contextmanager
def timed() -> Iterator[list[Timing]]:
    """Collect the timings of the stages that run in this block."""
    token = _timings.set(timings := [])
    try:
        yield timings
    finally:
        _timings.reset(token)


# Prefect walks through a task's arguments and result, and sends its function's closure along with
# every task that it submits. A stage's tables are large, so they go around all three.
_work: ContextVar[Callable[[], None]] = ContextVar("work")


def _do_work() -> None:
    _work.get()()


def stage(title: str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Make a function one Prefect task that runs on the driver, and time it."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @wraps(function)
        def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            results: list[Result] = []
            start = time.perf_counter()
            token = _work.set(lambda: results.append(function(*args, **kwargs)))
            try:
                options: Any = {"cache_policy": NO_CACHE, "persist_result": False}
                Task(_do_work, name=title, task_run_name=title, **options)()
            finally:
                _work.reset(token)
            if (timings := _timings.get()) is not None:
                timings.append(Timing(title, time.perf_counter() - start))
            return results[0]

        return run

    return decorate
