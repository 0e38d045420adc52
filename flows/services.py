"""Starts the local server and cluster. Imports neither, so that all three can load side by side."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import TypicaError
from ..offline import bypass_proxy
from ..streams import protect_streams
from .local.home import new_password, private_home, stored_password
from .local.lifeline import Child, spawn

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
_AUTH = "PREFECT_SERVER_API_AUTH_STRING"


@dataclass(frozen=True)
class Server:
    """A Prefect server that typica has started.

    Attributes
    ----------
    child : Child
    url : str
        The address of its API.
    auth : str
        Its name and password, joined by a colon.
    password_file : Path or None
        Where `auth` is kept, unless the user chose it or the server is temporary.
    """

    child: Child
    url: str
    auth: str = field(repr=False)
    password_file: Path | None


@dataclass(frozen=True)
class Services:
    """The local server and cluster that flows may share, and the number of workers asked for."""

    server: Server | None = None
    cluster: Child | None = None
    workers: int | None = None


running: ContextVar[Services | None] = ContextVar("services", default=None)


@contextmanager
def local_server(port: int = 0, lasting: bool = False) -> Iterator[Server]:
    """A Prefect server on loopback: a temporary one, or a lasting one with its UI and schedules."""
    env, password_file = dict(os.environ), None
    if lasting:
        home = private_home()
        env["PREFECT_HOME"] = str(home)
        if not env.get(_AUTH):
            password_file = home / "password"
            env[_AUTH] = stored_password(password_file)
    else:
        env = {name: value for name, value in env.items() if not name.startswith("PREFECT_")}
        env[_AUTH] = new_password()
    with ExitStack() as stack:
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise TypicaError(f"Port {port} is taken: choose another with --port.") from error
        # Listening from here leaves no race for the port, and early requests simply queue.
        with listener:
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            env |= {
                "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
                "PREFECT_SERVER_UI_API_URL": "/api",
                "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            }
            arguments = listener.fileno(), "lasting" if lasting else "temporary"
            child = stack.enter_context(
                spawn("Prefect server", "server", *arguments, env=env, fds=arguments[:1])
            )
        yield Server(child, f"{origin}/api", env[_AUTH], password_file)


@contextmanager
def local_cluster(device: str = "auto", workers: int | None = None) -> Iterator[Child]:
    """A Dask cluster on loopback, whose workers share the cores without oversubscription."""
    env = os.environ | _ONE_THREAD
    with spawn("Dask cluster", "cluster", device, workers or 0, env=env) as child:
        yield child


@contextmanager
def local_api() -> Iterator[Services]:
    """Start a temporary Prefect server for this block, unless one is running or configured."""
    # A Python program may have changed either since it imported typica.
    bypass_proxy()
    protect_streams()
    services = running.get() or Services()
    with ExitStack() as stack:
        if not services.server and not os.environ.get("PREFECT_API_URL"):
            services = replace(services, server=stack.enter_context(local_server()))
        stack.callback(running.reset, running.set(services))
        yield services


@contextmanager
def local_services(
    scheduler: str | None = None, device: str = "auto", workers: int | None = None
) -> Iterator[None]:
    """Start a temporary Prefect server and a local Dask cluster for the calls in this block.

    Each call of `run`, `zeroshot_fit` or `zeroshot_evaluate` otherwise starts and stops its own,
    which takes several seconds. A server is not started if `PREFECT_API_URL` names one. Both listen
    on loopback only, and end with the block.

    Parameters
    ----------
    scheduler : str, optional
        The address of a Dask scheduler. If one is given, no cluster is started.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Unless this is "cpu", the cluster gets a worker for each NVIDIA GPU.
    workers : int, optional
        Processes in the cluster, of one core each. The default uses every core.

    Yields
    ------
    None
    """
    with local_api() as outer, ExitStack() as stack:
        cluster = outer.cluster
        if not scheduler and (not cluster or workers not in (None, outer.workers)):
            cluster = stack.enter_context(local_cluster(device, workers))
        token = running.set(Services(outer.server, cluster, workers or outer.workers))
        stack.callback(running.reset, token)
        yield
