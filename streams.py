"""Keeps work going when a standard stream is closed, or nobody reads it any more."""

import io
import os
import sys
from typing import TextIO


def protect_streams() -> None:
    """Put the null device in place of each closed stream, and let no write to stderr fail.

    The next file or socket would otherwise take a closed stream's descriptor, and receive whatever
    a library prints. Calling this again changes nothing.
    """
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(null, True)
    os.close(null)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None or getattr(stream, "closed", False):
            stand_in = open(os.devnull, mode, encoding="utf-8", errors="replace")  # noqa: PTH123, SIM115
            setattr(sys, name, stand_in)
    _discard_on(OSError, sys.__stderr__)


def protect_results() -> None:
    """Let stdout escape what its encoding lacks, and drop what its reader no longer wants.

    A command piped to `head` thus ends with the exit status of its work. Any other failure to
    write, such as a full disk, still raises. This is for the command line only: a Python program's
    stdout is its own.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _discard_on(ConnectionError, sys.__stdout__)


def _discard_on(failure: type[OSError], stream: TextIO | None) -> None:
    buffer = getattr(stream, "buffer", None)
    file = getattr(buffer, "raw", buffer)  # `python -u` has no buffer between the two.
    if not isinstance(file, io.FileIO):
        return

    def write(data: bytes) -> int | None:
        try:
            return io.FileIO.write(file, data)
        except failure:
            return len(data)

    # In place and beneath the buffer, since loggers and progress bars hold the stream already.
    vars(file)["write"] = write
