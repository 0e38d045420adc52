"""The Dask cluster that typica starts when none is given. Runs as a child process."""

import asyncio
import gc
import multiprocessing
import multiprocessing.forkserver
import sys
from pathlib import Path
from typing import Any

from ...vision.engines.devices import cuda_devices
from .lifeline import hold

_WORKER_BYTES = 1500 << 20


def _worker_options(device: str, workers: int) -> list[dict[str, Any]]:
    from dask.system import CPU_COUNT
    from distributed.deploy.utils import nprocesses_nthreads
    from distributed.system import MEMORY_LIMIT

    processes, threads = nprocesses_nthreads(CPU_COUNT)
    if workers:
        processes, threads = workers, 1
    elif (most := max(MEMORY_LIMIT // _WORKER_BYTES, 1)) < processes:
        processes, threads = most, CPU_COUNT // most
    gpus = [] if device == "cpu" else cuda_devices()
    cores = str(max(CPU_COUNT // max(len(gpus), 1), 1))
    return [{"name": f"cpu-{i}", "nthreads": threads} for i in range(processes)] + [
        {
            "name": f"gpu-{gpu}",
            "nthreads": 2,
            "resources": {"GPU": 1},
            "env": {"CUDA_VISIBLE_DEVICES": gpu, "TYPICA_DECODERS": cores},
        }
        for gpu in gpus
    ]


async def _serve(folder: Path, device: str, workers: int) -> None:
    from distributed import Nanny, Scheduler, Security

    # Whoever reaches a Dask port can run code there, and loopback is open to every local user.
    security = Security.temporary()
    (folder / "certificate").write_text(security.tls_ca_file, "ascii")
    (folder / "key").write_text(security.tls_client_key, "ascii")
    common: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    common |= {"protocol": "tls", "security": security}
    scheduler = await Scheduler(port=0, dashboard=False, **common)
    await asyncio.gather(
        *(
            # With a limit, Dask pauses a worker whose model is large, and the run would hang.
            Nanny(scheduler.address, memory_limit="0", **common, **options)
            for options in _worker_options(device, workers)
        )
    )
    (folder / "address").write_text(scheduler.address, "ascii")
    (folder / "ready").touch()
    await scheduler.finished()


def main(device: str, workers: int) -> None:
    """Run a scheduler and its workers until the parent goes. `workers` is 0 for every core."""
    folder = hold()
    # One process imports what tasks need while this one starts the scheduler, and every worker
    # is a fork of it: the imports are paid for once, and a crashed worker is back at once.
    multiprocessing.set_forkserver_preload([f"{__package__}.preload"])
    multiprocessing.forkserver.ensure_running()
    gc.disable()
    import dask.config

    dask.config.set(
        {
            "temporary-directory": str(folder),
            "distributed.worker.multiprocessing-method": "forkserver",
            # These pages would show logs and tasks to every local user, with no password.
            "distributed.scheduler.http.routes": [],
            "distributed.worker.http.routes": [],
            "distributed.worker.profile.enabled": False,
            "distributed.admin.system-monitor.gil.enabled": False,
            "distributed.admin.system-monitor.interval": "5s",
            "distributed.admin.tick.interval": "500ms",
            "distributed.worker.memory.monitor-interval": "5s",
            # `fan_out` retries the victims of a crash itself, one at a time.
            "distributed.scheduler.allowed-failures": 0,
        }
    )
    gc.enable()
    asyncio.run(_serve(folder, device, workers))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
