"""This machine's cache of things that are slow to make and safe to delete."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from ..errors import TypicaError


def cache_folder() -> Path:
    """Return the cache's root: `TYPICA_CACHE` if it is set, or else the user's cache folder."""
    return Path(os.environ.get("TYPICA_CACHE") or user_cache_path("typica"))


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """Return a folder of the cache, which is filled once however many processes ask at once.

    Parameters
    ----------
    name : str
        The folder's name. It must change whenever the contents would.
    make : callable
        Fills the empty folder that it is given. If it fails, nothing is cached.

    Returns
    -------
    Path
        The complete folder.

    Raises
    ------
    TypicaError
        If the cache cannot be written.
    """
    root = cache_folder()
    folder, partial = root / name, root / f"{name}.partial"
    if folder.exists():
        return folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(root / f"{name}.lock").acquire()
    except OSError as error:
        raise TypicaError(
            f"Cannot write to the cache at {root}: set TYPICA_CACHE to a writable folder."
        ) from error
    with lock:
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(folder)
    return folder
