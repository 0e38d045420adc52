"""The main job on a schedule."""

import asyncio
import inspect
import sys
from contextlib import ExitStack
from typing import Any

from ..streams import protect_streams
from .running import run
from .types import Location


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
    from ..flows.parameters import flow_parameters
    from ..flows.runtime import configured_api, quiet, ui_address, use_api
    from ..flows.services import local_server
    from ..flows.serving import read_schedule, serve_flows
    from ..flows.survey import survey

    bound = inspect.signature(run).bind(source, store, **options)
    bound.apply_defaults()
    parameters = flow_parameters(bound.arguments)
    schedule = read_schedule(cron, interval, timezone)
    survey(parameters)  # A mistake shows now, and not at two in the morning.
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
