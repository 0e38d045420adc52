"""Child processes that cannot outlive their parent, however it ends.

A child leads its own process group and holds the reading end of a pipe. When the parent dies,
even by SIGKILL, the pipe closes and the child kills its whole group.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import TypicaError


@dataclass(frozen=True)
class Child:
    """A running child process.

    Attributes
    ----------
    title : str
        What it is, for messages.
    process : subprocess.Popen
    folder : Path
        Its temporary folder, which holds its log. Only the user can read it.
    """

    title: str
    process: subprocess.Popen[bytes]
    folder: Path

    def require_alive(self) -> None:
        """Raise TypicaError, with the last line of its log, if the process has ended."""
        if self.process.poll() is not None:
            log = (self.folder / "log").read_text("utf-8", "replace").strip().splitlines()
            raise TypicaError(f"The local {self.title} stopped: {log[-1] if log else 'killed'}")


@contextmanager
def spawn(
    title: str, module: str, *args: object, env: Mapping[str, str], fds: Sequence[int] = ()
) -> Iterator[Child]:
    """Run a module of this package, which must call `hold`, until the block ends."""
    # The child makes a Unix socket in its folder, and such a path has about 100 bytes at most.
    parent = None if len(tempfile.gettempdir()) <= 50 else "/tmp"
    with tempfile.TemporaryDirectory("", "typica-", parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.{module}", *map(str, args)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # A killed child cannot tidy up, so its temporary files go where its log does.
                env={**env, "TMPDIR": name, "PYTHONIOENCODING": "utf-8:backslashreplace"},
                pass_fds=fds,
                start_new_session=True,
            )
        with process:
            try:
                yield Child(title, process, folder)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)


def hold() -> Path:
    """In the child: end this process group when the parent goes. Returns the child's folder."""
    folder = Path(os.environ["TMPDIR"])

    def watch() -> None:
        os.read(0, 1)
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    return folder
