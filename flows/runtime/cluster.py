"""A flow's connection to its Dask cluster, and the checks of its workers."""

import asyncio
import inspect
import pickle
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import cloudpickle
from dask.utils import funcname
from distributed import Client, Future, Security
from prefect.context import SettingsContext, get_settings_context
from prefect.settings import Settings, get_current_settings
from prefect_dask.client import PrefectDaskClient

from ...errors import TypicaError
from ...tasks.health import worker_problem
from ..local.lifeline import Child
from ..services import local_cluster, running
from .launch import api_problem

#: How long a run waits for a worker that can take its tasks, as when a batch queue is slow.
PATIENCE_SECONDS = 900

_SUBMIT_OPTIONS = inspect.getfullargspec(Client.submit).kwonlyargs


class _SealingClient(Client):
    """Sends each call as bytes. The scheduler would otherwise import all that the call needs."""

    def submit(self, func: Any, *args: Any, key: Any = None, **options: Any) -> Any:
        """Submit a call, as `Client.submit` does."""
        if any(isinstance(argument, Future) for argument in args):  # The scheduler must see these.
            return super().submit(func, *args, key=key, **options)
        own = {name: options.pop(name) for name in _SUBMIT_OPTIONS if name in options}
        sealed = cloudpickle.dumps(partial(func, *args, **options))
        key = key or f"{funcname(func)}-{uuid4()}"
        return super().submit(lambda call: pickle.loads(call)(), sealed, key=key, **own)


class _Client(PrefectDaskClient, _SealingClient):
    """Turns a Prefect task into a call, and then seals that."""


@dataclass
class Connection:
    """Connects on first use, so that a run with nothing to do never waits for workers."""

    stack: ExitStack
    scheduler: str | None
    device: str
    workers: int | None
    urls: list[str]

    @cached_property
    def local(self) -> Child | None:
        """The local cluster's process, started if need be; None if a scheduler was given."""
        if self.scheduler:
            return None
        services = running.get()
        if services and services.cluster:
            return services.cluster
        return self.stack.enter_context(local_cluster(self.device, self.workers))

    @cached_property
    def client(self) -> PrefectDaskClient:
        """A client whose workers may be absent or unfit. Tasks go through `ready` instead."""
        address, security = self.scheduler, None
        if self.local:
            while not (self.local.folder / "ready").exists():
                self.local.require_alive()
                time.sleep(0.02)
            address = (self.local.folder / "address").read_text("ascii")
            certificate, key = (str(self.local.folder / name) for name in ("certificate", "key"))
            security = Security(
                require_encryption=True,
                tls_ca_file=certificate,
                tls_client_cert=certificate,
                tls_client_key=key,
            )
        try:
            client = _Client(address, set_as_default=False, security=security)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise TypicaError(
                f"The Dask scheduler at {address} does not answer ({error}): "
                "check --scheduler and Dask's TLS settings."
            ) from error
        self.stack.callback(client.close)
        return client

    def present(self) -> dict[str, dict[str, Any]]:
        """The workers that the cluster has now, by address."""
        if self.local:
            self.local.require_alive()
        return self.client.scheduler_info(n_workers=-1)["workers"]

    def threads(self, on_gpus: bool = False) -> int:
        """The threads that the cluster has now, or only those of its GPU workers."""
        workers = self.present().values()
        return sum(w["nthreads"] for w in workers if "GPU" in w["resources"] or not on_gpus)

    def gpu_workers(self) -> list[str]:
        """The addresses of the workers that offer the GPU resource."""
        return [address for address, w in self.present().items() if "GPU" in w["resources"]]

    @cached_property
    def uses_gpus(self) -> bool:
        """Whether extraction is reserved for workers that offer the GPU resource."""
        return self.device != "cpu" and bool(self.gpu_workers())

    def require_reach(self, url: str) -> None:
        """Add a place that workers must reach. They are asked again before their next task."""
        self.urls.append(url)
        vars(self).pop("ready", None)

    def require_device(self) -> None:
        """Raise TypicaError if the run asked for a GPU and no worker offers one."""
        if self.device == "cuda" and not self.gpu_workers():
            raise TypicaError(
                "--device cuda was asked for, but no worker has a GPU: leave the option out, "
                "or start workers with `--resources GPU=1`."
            )

    @cached_property
    def ready(self) -> PrefectDaskClient:
        """The client, once every worker has been found fit for this run."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.present():
            if time.monotonic() > deadline:
                raise TypicaError(f"The cluster at {self.scheduler} has no workers: start some.")
            time.sleep(0.5)
        cuda = self.gpu_workers() if self.device == "cuda" else []
        check_workers(self.client, self.urls, bool(self.scheduler), cuda)
        return self.client


_connection: ContextVar[Connection] = ContextVar("connection")


def connection() -> Connection:
    """The connection that the running flow has opened with `connect`."""
    return _connection.get()


@contextmanager
def connect(
    scheduler: str | None, url: str | None = None, device: str = "auto", workers: int | None = None
) -> Iterator[Connection]:
    """Give the stages in this block a Dask cluster.

    Parameters
    ----------
    scheduler : str or None
        The address of the user's scheduler, or None for a local cluster.
    url : str, optional
        A source or store that every worker must reach.
    device : {"auto", "cpu", "cuda"}
        Where the network runs.
    workers : int, optional
        Processes in a local cluster.

    Yields
    ------
    Connection
    """
    with ExitStack() as stack:
        opened = Connection(stack, scheduler, device, workers, [url] if url else [])
        stack.callback(_connection.reset, _connection.set(opened))
        yield opened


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
