"""The main job: once, on a schedule, or on the demo's digits."""

import asyncio
import inspect
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from ..flows.options import Location
from ..flows.services import local_services
from ..flows.stages.summary import RunSummary
from ..streams import protect_streams
from ..vision.models.identity import Device, Precision


def run(
    source: Location,
    store: Location,
    *,
    model: str | None = None,
    weights: Location | None = None,
    precision: Precision | None = None,
    head: Location | None = None,
    split: str | None = None,
    labels: Location | None = None,
    hierarchy: Location | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    workers: int | None = None,
    verify: bool = False,
    allow_removals: bool = False,
    clear: Sequence[str] = (),
    drop_split: Sequence[str] = (),
) -> RunSummary:
    """Bring `store` up to date with the collection at `source`.

    The options are those of `typica run`. A model, precision, head, label table or hierarchy that
    is left out stays as the store has it, and `clear` names those of the last three to reset.
    """
    options, start = dict(locals()), perf_counter()
    # The server and the cluster start in other processes while this one imports and lists.
    with local_services(scheduler, device, workers):
        from ..flows.options import flow_parameters
        from ..flows.stages.prepare import is_near, prepare, prepared

        parameters = flow_parameters(options)
        found = prepare(parameters) if is_near(parameters) else None

        from ..flows.describe import describe
        from ..flows.runtime.launch import launch

        with prepared(found):
            summary = launch(describe, **parameters)
    return replace(summary, seconds=perf_counter() - start)


@dataclass(frozen=True)
class Demo:
    run: RunSummary
    report: Path


def demo(folder: Location = "typica-demo") -> Demo:
    """Describe scikit-learn's handwritten digits, some of them mislabelled, and write a report."""
    from ..storage.sources.demo import write_digits
    from . import report

    place = Path(folder)
    summary = run(write_digits(place), place / "store", model="gist")
    report(place / "store", place / "report.html")
    return Demo(summary, (place / "report.html").resolve())


def serve(
    source: Location,
    store: Location,
    *,
    cron: str | None = None,
    interval: float | None = None,
    timezone: str = "UTC",
    port: int = 4200,
    **options: Any,
) -> None:
    """Run on a cron schedule, or every `interval` seconds, until interrupted.

    `options` are those of `run`. If no Prefect API is configured, a lasting server with its UI
    listens on `port` of loopback. Its password is `PREFECT_SERVER_API_AUTH_STRING`, or else is
    made at the first start and kept in a file, whose name is printed.
    """
    protect_streams()
    from ..flows.options import flow_parameters
    from ..flows.runtime.launch import configured_api, quiet, ui_address, use_api
    from ..flows.serve import read_schedule, serve_flows
    from ..flows.services import local_server
    from ..flows.stages.prepare import prepare

    bound = inspect.signature(run).bind(source, store, **options)
    bound.apply_defaults()
    parameters = flow_parameters(bound.arguments)
    schedule = read_schedule(cron, interval, timezone)
    prepare(parameters)  # A mistake shows now, and not at two in the morning.
    with ExitStack() as stack:
        server = None if configured_api() else stack.enter_context(local_server(port, lasting=True))
        stack.enter_context(use_api(server))
        stack.enter_context(quiet())
        _tell(f"The Prefect UI is at {ui_address(server)}")
        if server:
            place = server.password_file or "PREFECT_SERVER_API_AUTH_STRING"
            _tell(f"Sign in with the whole line in {place}")
        asyncio.run(serve_flows(parameters, schedule, server is not None, _tell))


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
