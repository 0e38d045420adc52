"""A store's model on this machine: loaded once in each process."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...errors import DamagedStoreError
from ...vision.cache import cached
from ...vision.engines.devices import cuda_devices
from ...vision.extractor import Extractor, load_extractor
from .root import Store

_loaded: dict[tuple[str, "Hardware"], Extractor] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Hardware:
    """What a worker has to offer.

    Attributes
    ----------
    threads : int
        The number of threads that may extract at once.
    gpu : bool
        Whether it may use a GPU, should it have one.
    single : bool
        Whether the least delay on one image matters more than the highest rate on many.
    """

    threads: int = 1
    gpu: bool = False
    single: bool = False


def extractor_of(store: Store, hardware: Hardware) -> Extractor:
    """Load a store's model, or return the one that this process has loaded already.

    Parameters
    ----------
    store : Store
        A store whose model reads images.
    hardware : Hardware
        What to load it for.

    Returns
    -------
    Extractor
        The model, which threads may share.

    Raises
    ------
    TypicaError
        If this machine cannot load the store's weights.
    """
    key = store.identity.key, hardware
    with _loading:
        if key not in _loaded:
            _loaded.clear()  # A lasting worker serves many stores, and has room for one model.
            cuda = hardware.gpu and bool(cuda_devices())
            decoders = int(os.environ.get("TYPICA_DECODERS") or os.cpu_count() or 1)
            _loaded[key] = load_extractor(
                store.identity,
                partial(frozen_file, store),
                device="cuda" if cuda else "cpu",
                streams=hardware.threads,
                decoders=decoders if cuda else 0,
                single=hardware.single,
            )
        return _loaded[key]


def frozen_file(store: Store, role: str) -> Path:
    """Copy a file that the store keeps for its model to this machine, once.

    Parameters
    ----------
    store : Store
        The store.
    role : {"weights", "int8"}
        Which file.

    Returns
    -------
    Path
        The copy, in this machine's cache.

    Raises
    ------
    DamagedStoreError
        If the file is missing or fails its checksum, or if its name is not a digest.
    """
    digest = store.identity.frozen[role]
    if not digest.isalnum():
        raise DamagedStoreError(f"{store.url}/zarr.json is damaged: restore it from a copy.")
    return local_copy(digest, lambda: store.frozen(role))


def local_copy(digest: str, read: Callable[[], bytes]) -> Path:
    """Keep a file in this machine's cache under its digest.

    Parameters
    ----------
    digest : str
        The SHA-256 of its bytes, in hexadecimal.
    read : callable
        Returns the bytes. It is called only if the cache lacks them.

    Returns
    -------
    Path
        The file, whose name is the digest.
    """
    return cached(f"frozen-{digest}", lambda new: (new / digest).write_bytes(read())) / digest
