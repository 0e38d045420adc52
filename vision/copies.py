"""Published weights that the user gave as a file, for a store that expects to download them."""

import shutil
from pathlib import Path

from .cache import cache_folder, cached
from .identity import Identity


def keep_published_copy(identity: Identity, weights: Path) -> None:
    """Keep a file in this machine's cache, to be read in place of the download.

    Parameters
    ----------
    identity : Identity
        The identity of a store that keeps no weights of its own.
    weights : Path
        A safetensors file, named by its digest, that is known to hold the store's weights.
    """
    cached(_folder_name(identity), lambda folder: shutil.copy(weights, folder))


def published_copy(identity: Identity) -> Path | None:
    """Find the file that `keep_published_copy` kept.

    Parameters
    ----------
    identity : Identity
        A store's identity.

    Returns
    -------
    Path or None
        The file, or None if this machine was given none.
    """
    return next((cache_folder() / _folder_name(identity)).glob("*"), None)


def _folder_name(identity: Identity) -> str:
    return f"published-{identity.key}"
