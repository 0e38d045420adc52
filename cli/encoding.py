"""Makes a command read file names as UTF-8, whatever the locale."""

import os
import sys
from pathlib import Path


def restart_in_utf8() -> None:
    """Replace this process by one in Python's UTF-8 mode, unless it reads names so already.

    Under a Latin-1 locale, a folder with a Chinese name would otherwise give a garbled class, and
    match no row of a table. Output keeps the terminal's encoding. A command whose own arguments or
    working folder are named in another encoding stays as it is, since only that can read them.
    """
    if sys.getfilesystemencoding() == "utf-8":
        return
    try:
        os.fsencode(" ".join([str(Path.cwd()), *sys.orig_argv])).decode()
    except UnicodeError:
        return
    env = {"PYTHONIOENCODING": sys.stdout.encoding, **os.environ, "PYTHONUTF8": "1"}
    os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], env)
