"""What a flow shows of itself: timed stages, progress bars, and artifacts in the Prefect UI."""

import html
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings
from rich import progress
from rich.console import Console
from rich.text import Text

from ...phrases import markdown_table

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
_ARTIFACT_SECONDS = 3


@dataclass(frozen=True)
class Timing:
    """The seconds that one stage took."""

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


# Prefect sends a running task's arguments and closure along with every task that it submits, even
# if they are quoted. A stage's tables are large, so they reach the stage through this variable.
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


def watched() -> bool:
    """Whether a flow is running whose server anybody can look at."""
    return bool(FlowRunContext.get()) and get_current_settings().logging.to_api.enabled


class _Rate(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        rate = task.completed / (task.finished_time or task.elapsed or 1)
        return Text(f"{rate:,.1f} {task.fields['unit']}/s" if rate else "", "progress.data.speed")


@contextmanager
def progress_bar(title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Only bars that count images stay on the screen."""
    console, lasting = Console(stderr=True), unit == "images"
    bars = progress.Progress(
        progress.TextColumn("{task.description:<18}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        _Rate(),
        progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        console=console,
        transient=not lasting,
        disable=not (lasting or console.is_terminal),
        refresh_per_second=4,
        speed_estimate_period=600,
        redirect_stdout=False,
    )
    bar = bars.add_task(title, total=total, unit=unit)
    bars.advance(bar, 0)  # Time left is known from two samples: this is the first.
    artifact, due = None, time.monotonic() + (0 if lasting else _ARTIFACT_SECONDS)

    def advance(count: int) -> None:
        nonlocal artifact, due
        if count:
            bars.advance(bar, count)
        state = bars.tasks[0]
        if watched() and (time.monotonic() >= due or (artifact and state.finished)):
            # Queued tasks are invisible in the UI, so this is its only sign of what is left.
            text = f"{title}: {state.completed:,.0f} of {total:,} {unit}"
            if artifact:
                update_progress_artifact(artifact, state.percentage, text)  # pyright: ignore
            else:
                artifact = create_progress_artifact(state.percentage, description=text)
            due = time.monotonic() + _ARTIFACT_SECONDS

    with bars:
        yield advance


def literal(text: object) -> str:
    """Markdown that shows `text` as it is, whatever a user has called a file or a class."""
    return re.sub(r"[\\`*_\[\]|~#!\n]", lambda m: f"&#{ord(m[0])};", html.escape(str(text), False))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table whose cells show as they are."""
    return markdown_table(header, ([literal(cell) for cell in row] for row in rows))


def publish_lines(lines: Iterable[str], key: str, title: str) -> None:
    """Show some sentences as an artifact of the running flow, if anybody can look at it."""
    if watched():
        create_markdown_artifact("\n".join(f"- {literal(line)}" for line in lines), key, title)
