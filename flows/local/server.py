"""The Prefect server that typica starts when none is configured. Runs as a child process."""

import asyncio
import gc
import os
import shutil
import socket
import sqlite3
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from ...vision.cache import cached
from .lifeline import hold


def _migrate(folder: Path, database: Path) -> None:
    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM INTO ?", [str(folder / "empty.db")])


def _use_temporary_database(folder: Path) -> None:
    """Migrating a new database takes seconds, so each run copies an empty, migrated one."""
    database = folder / "prefect.db"
    os.environ.update(
        PREFECT_HOME=str(folder),
        PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{database}",
        PREFECT_SERVER_UI_ENABLED="false",
    )
    template = cached(f"prefect-{version('prefect')}", lambda new: _migrate(new, database))
    if not database.exists():
        shutil.copyfile(template / "empty.db", database)


def main(descriptor: int, lasting: bool) -> None:
    """Serve on the parent's socket `descriptor`. Only a `lasting` server has a UI and schedules."""
    folder = hold()
    gc.disable()  # Collecting while some thousand modules load costs a fifth of the start-up.
    if not lasting:
        _use_temporary_database(folder)
    os.environ.setdefault("PREFECT_SERVER_DATABASE_TIMEOUT", "60")

    import uvicorn
    from prefect.server.api.server import create_app
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    app = create_app(ephemeral=not lasting)
    # A web page could otherwise reach loopback under a host name of its own.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    gc.freeze()
    gc.enable()
    # The lifespan runs the services that feed the UI and the schedules. With neither, they would
    # only take time from the workers.
    lifespan = "on" if lasting else "off"
    config = uvicorn.Config(app, log_level="warning", lifespan=lifespan, timeout_keep_alive=60)
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "lasting")
