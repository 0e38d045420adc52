"""A stage's progress: a bar on the terminal, and an artifact in the Prefect UI."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings
from rich import progress
from rich.console import Console
from rich.text import Text

_ARTIFACT_SECONDS = 3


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
