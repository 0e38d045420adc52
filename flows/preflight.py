"""The checks of a cluster's workers that come before any work."""

import asyncio
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from distributed import Client
from prefect.context import SettingsContext, get_settings_context
from prefect.settings import Settings, get_current_settings

from ..errors import TypicaError
from ..tasks.preflight import worker_problem
from .runtime import api_problem


def check_workers(client: Client, urls: Sequence[str], remote: bool, cuda: list[str]) -> None:
    """Raise for the first unfit worker. Those in `cuda` must really have a GPU."""

    # Nested, so that it travels by value and also runs on a worker that lacks typica.
    def installed() -> str:
        from importlib.metadata import distributions

        return next((found.version for found in distributions(name="typica")), "none")

    workers, ours = client.scheduler_info(n_workers=-1)["workers"], version("typica")

    def refuse(address: str, problem: str) -> TypicaError:
        return TypicaError(f"Worker {workers.get(address, {}).get('name', address)} {problem}.")

    def ask(function: Any, *args: Any) -> dict[str, Any]:
        answers: Any = client.run(function, *args, on_error="return")
        # A worker that left while it was asked is no fault.
        return {worker: a for worker, a in answers.items() if not isinstance(a, OSError)}

    for address, theirs in ask(installed).items() if remote else ():
        if theirs != ours:
            raise refuse(address, f"has typica version {theirs}: install {ours} there")
    # Tasks take the flow's Prefect settings with them, so those are the ones to try.
    settings = get_current_settings() if remote else None
    for address, problem in ask(_problem, urls, settings, cuda).items():
        if problem:
            raise refuse(address, str(problem))


async def _problem(
    urls: Sequence[str], settings: Settings | None, cuda: list[str], dask_worker: Any
) -> str | None:
    def look() -> str | None:
        if settings:
            with SettingsContext(profile=get_settings_context().profile, settings=settings):
                if problem := api_problem():
                    return f"finds that the Prefect API {problem}"
        return worker_problem(urls, dask_worker.address in cuda)

    return await asyncio.to_thread(look)  # Blocking the worker's loop would stop its heartbeat.
