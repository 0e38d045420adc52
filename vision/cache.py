"""This machine's cache of things that are slow to make and safe to delete."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from ..errors import TypicaError


def cache_folder() -> Path:
    return Path(os.environ.get("TYPICA_CACHE") or user_cache_path("typica"))


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """Return the folder `name`, which `make` fills once however many processes ask at once."""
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
