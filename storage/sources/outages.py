"""Telling the fault of one file, which a run survives, from a source that has gone away."""

import errno
import os
import posixpath

from fsspec import AbstractFileSystem

from ...errors import TypicaError
from ..urls import explain, is_local, serves_threads
from .entries import Origin, join, printable
from .streams import DAMAGE

_OF_ONE_FILE = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_OF_ONE_LOCAL_FILE = (errno.EIO, errno.ELOOP, errno.EBADMSG)  # a bad sector, for example


def may_be_of_one_file(error: Exception, fs: AbstractFileSystem) -> bool:
    """Return whether a single file can cause `error`. A lost source can cause it too."""
    local = is_local(fs) and getattr(error, "errno", None) in _OF_ONE_LOCAL_FILE
    return local or isinstance(error, _OF_ONE_FILE)


def require_folder_of(fs: AbstractFileSystem, path: str) -> None:
    """Raise unless the folder of the file at `path` answers, and still holds something.

    After an unmount, a move or the expiry of credentials, each file fails just as it would alone.
    Its folder shows the difference; an unmount leaves an empty one, or none.
    """
    folder = posixpath.dirname(path)
    if is_local(fs):
        with os.scandir(folder) as children:
            filled = any(children)
    elif serves_threads(fs):
        filled = bool(fs.info(folder))  # An object store has no empty folders.
    else:
        filled = bool(fs.ls(folder))
    if not filled:
        raise FileNotFoundError(folder)


def require_unchanged(origin: Origin) -> None:
    """Raise if an archive or array was replaced: its offsets would give images others' labels."""
    if origin.version is not None and origin.current_version() != origin.version:
        raise changed(origin)


def changed(origin: Origin) -> TypicaError:
    """Return the error for a source that is no longer what was listed."""
    return TypicaError(f"{_name(origin)} changed during the run: run again.")


def lost(origin: Origin, error: Exception) -> TypicaError:
    """Return the error that ends a run whose source failed with `error`."""
    if isinstance(error, TypicaError):
        return error
    # A connection that drops may raise EOFError too.
    if isinstance(error, DAMAGE) and not isinstance(error, EOFError):
        return TypicaError(f"{_name(origin)} is damaged ({error}): download or pack it again.")
    reason = "it, or a folder in it, has gone" if isinstance(error, FileNotFoundError) else ""
    return TypicaError(
        f"The source {_name(origin)} can no longer be read ({reason or explain(error)}): "
        "check its mount, the connection and the credentials, then run again to continue."
    )


def _name(origin: Origin) -> str:
    return printable(join(origin.url, origin.file))
