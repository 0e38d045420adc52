"""Runs a flow against the user's Prefect API, or else against a temporary local one."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
from prefect import Flow, settings
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from ...errors import TypicaError
from ...offline import bypass_proxy
from ..parameters import Options
from ..services import Server, running

Result = TypeVar("Result")

_THIS_MACHINE = re.compile(r"127(\.\d+){3}|0\.0\.0\.0|(.+\.)?localhost\.?")


def launch(flow: Flow[..., Result], options: Options) -> Result:
    """Run a flow to its end, with no chatter on the terminal.

    Parameters
    ----------
    flow : Flow
        A flow that `takes` these options.
    options : Options

    Returns
    -------
    object
        The flow's result. It runs on the configured Prefect API, or else on the server of the
        enclosing `local_services`.
    """
    services = running.get()
    server = None if configured_api() or not services else services.server
    # Nobody can look at a temporary server, so logs sent to it would only cost time.
    unwatched: Any = {settings.PREFECT_LOGGING_TO_API_ENABLED: False} if server else {}
    with use_api(server), settings.temporary_settings(unwatched), quiet():
        try:
            return flow(**vars(options))
        finally:
            APILogWorker.drain_all(timeout=10)
            EventsWorker.drain_all(timeout=10)


def configured_api() -> str | None:
    """The API that the environment or the user's Prefect profile names."""
    return settings.get_current_settings().api.url


def ui_address(server: Server | None) -> str:
    """The address of the UI of a local `server`, or else of the configured one."""
    return server.url.removesuffix("/api") if server else settings.PREFECT_UI_URL.value()


@contextmanager
def use_api(server: Server | None) -> Iterator[None]:
    """Point Prefect at a local server, if one is given, and wait until the API answers."""
    local: dict[Any, Any] = {}
    if server:
        local = {
            settings.PREFECT_API_URL: server.url,
            settings.PREFECT_API_AUTH_STRING: server.auth,
            settings.PREFECT_API_REQUEST_TIMEOUT: 300,
        }
    with settings.temporary_settings(local):
        if problem := api_problem():
            if server:
                server.child.require_alive()
            raise TypicaError(f"The Prefect API {problem}.")
        yield


def api_problem() -> str | None:
    """Why this process cannot use the configured API, if it cannot."""
    url = httpx.URL(configured_api() or "").copy_with(userinfo=b"")
    if _THIS_MACHINE.fullmatch(url.host):
        bypass_proxy(url.host)
    try:
        with get_client(sync_client=True) as client:
            client.hello().raise_for_status()
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        return f"at {url} answers {status}: check PREFECT_API_AUTH_STRING or PREFECT_API_KEY"
    except (httpx.HTTPError, OSError) as error:
        return f"at {url} does not answer ({error}): start it, or correct PREFECT_API_URL"
    return None


@contextmanager
def quiet() -> Iterator[None]:
    """Mute the libraries' console handlers. Logs still reach the API, and errors still raise."""
    loggers = [logging.getLogger(name) for name in ("", "prefect", "distributed")]
    consoles = [
        handler
        for logger in loggers
        for handler in logger.handlers
        if logger.name == "distributed" or type(handler).__name__ == "PrefectConsoleHandler"
    ]

    def mute(record: logging.LogRecord) -> bool:
        return False

    for handler in consoles:
        handler.addFilter(mute)
    try:
        yield
    finally:
        for handler in consoles:
            handler.removeFilter(mute)
