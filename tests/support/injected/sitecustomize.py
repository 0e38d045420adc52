"""Faults for any Python process that has this folder on its path. File names set them off.

- Opening `crashes.png` kills the process.
- Opening `waits.png` leaves `.waiting-<pid>` beside it, and waits while `.hold` is there.
- Opening `forbidden-*` is refused.
- Writing under `full-disk/` fails if the path holds the text of `full-disk/.full`.
"""

import errno
import os
import signal
import sys
import time
from pathlib import Path


def _inject(event, arguments):
    if event != "open" or isinstance(arguments[0], int):
        return
    path, flags = os.fsdecode(arguments[0]), arguments[2]
    if path.endswith("/crashes.png"):
        os.kill(os.getpid(), signal.SIGKILL)
    if "/forbidden-" in path:
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    if path.endswith("/waits.png"):
        Path(path).with_name(f".waiting-{os.getpid()}").touch()
        while Path(path).with_name(".hold").exists():
            time.sleep(0.02)
    disk, found, rest = path.partition("/full-disk/")
    if found and flags & os.O_CREAT:
        mark = Path(disk, "full-disk", ".full")
        if mark.exists() and mark.read_text() in rest:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)


sys.addaudithook(_inject)
