"""The main job: once, on a schedule, or on the demo's digits.

The server and the cluster take seconds to start. They do so in other processes while this one
imports the flow, which is why the imports are inside the functions.
"""

import asyncio
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from ..analysis.summary import RunSummary
from ..flows.options import RunOptions
from ..flows.parameters import Location, takes
from ..flows.services import local_api, local_server, local_services
from ..streams import protect_streams


@takes(RunOptions)
def run(options: RunOptions) -> RunSummary:
    """Bring a store up to date with a collection: features, prototypes, scores and signatures.

    Only new and edited images go through the model. A model, precision, head, label table or
    hierarchy that is left out stays as the store has it.

    {parameters}

    Returns
    -------
    RunSummary
        Single files that cannot be used are listed in its `failures`.

    Raises
    ------
    TypicaError
        If the input is bad or the run cannot finish. The store's last commit is then untouched.

    Examples
    --------
    >>> summary = api.run("photos", "out")
    >>> summary.images, summary.classes
    (48, 3)
    """
    start = perf_counter()
    with local_api(), ExitStack() as stack:
        from ..flows.stages.prepare import prepared_ahead

        # The flow starts a cluster itself if it finds work after all, only later.
        if stack.enter_context(prepared_ahead(options)):
            stack.enter_context(local_services(options.scheduler, options.device, options.workers))
        from ..flows.describe import describe
        from ..flows.runtime.launch import launch

        summary = launch(describe, options)
    return replace(summary, seconds=perf_counter() - start)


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
    """Run on a schedule, watched in the Prefect UI, until interrupted.

    If no Prefect API is configured, a server with its UI listens on loopback. Its password is
    `PREFECT_SERVER_API_AUTH_STRING`, or else is made at the first start and kept in a file whose
    name is printed.

    Parameters
    ----------
    source, store : str or path-like
        As for `run`.
    cron : str, optional
        When to run, such as "0 2 * * *". Give either this or `interval`.
    interval : float, optional
        The seconds between runs.
    timezone : str, default="UTC"
        The time zone of `cron`, such as "Europe/Paris".
    port : int, default=4200
        The port of the local server.
    **options
        Any other options of `run`.

    Raises
    ------
    TypicaError
        If the schedule, an option or the source is bad, or the port is taken.
    """
    protect_streams()
    from ..flows.runtime.launch import configured_api, quiet, ui_address, use_api
    from ..flows.serve import read_schedule, serve_flows
    from ..flows.stages.prepare import prepare_run

    chosen = RunOptions(source, store, **options)
    schedule = read_schedule(cron, interval, timezone)
    prepare_run(chosen)  # A mistake shows now, and not at two in the morning.
    with ExitStack() as stack:
        server = None if configured_api() else stack.enter_context(local_server(port, lasting=True))
        stack.enter_context(use_api(server))
        stack.enter_context(quiet())
        _tell(f"The Prefect UI is at {ui_address(server)}")
        if server:
            place = server.password_file or "PREFECT_SERVER_API_AUTH_STRING"
            _tell(f"Sign in with the whole line in {place}")
        asyncio.run(serve_flows(chosen, schedule, server is not None, _tell))


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Demo:
    """What the demo made.

    Attributes
    ----------
    run : RunSummary
        The result of its run.
    report : Path
        The report's file.
    """

    run: RunSummary
    report: Path


def demo(folder: Location = "typica-demo") -> Demo:
    """Describe scikit-learn's handwritten digits, some of them mislabelled, and write a report.

    It uses the GIST descriptor, and so downloads nothing.

    Parameters
    ----------
    folder : str or path-like, default="typica-demo"
        A local folder for the digits, the store and the report.

    Returns
    -------
    Demo
    """
    from ..storage.sources.demo import write_digits
    from .results import report

    place = Path(folder)
    summary = run(write_digits(place), place / "store", model="gist")
    report(place / "store", place / "report.html")
    return Demo(summary, (place / "report.html").resolve())
