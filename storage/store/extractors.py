"""A store's model on this machine: loaded once in each process."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ...errors import DamagedStoreError
from ...vision.cache import cached
from ...vision.engines.devices import cuda_devices
from ...vision.extractor import Extractor, load_extractor
from ...vision.text import TEXT_MODEL
from ...vision.text.images import ImageTower, load_image_tower
from .root import Store

Model = TypeVar("Model")

_loaded: dict[tuple[str, "Hardware"], Any] = {}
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
    files = partial(frozen_file, store)
    load = partial(load_extractor, store.identity, files, single=hardware.single)
    return _load_once(store.identity.key, hardware, load)


def image_tower_of(hardware: Hardware) -> ImageTower:
    """Load the text model's image tower, as `extractor_of` loads a store's own model."""
    return _load_once(TEXT_MODEL, hardware, load_image_tower)


def _load_once(name: str, hardware: Hardware, load: Callable[..., Model]) -> Model:
    with _loading:
        if (name, hardware) not in _loaded:
            _loaded.clear()  # A lasting worker serves many stores, and has room for one model.
            cuda = hardware.gpu and bool(cuda_devices())
            decoders = int(os.environ.get("TYPICA_DECODERS") or os.cpu_count() or 1)
            _loaded[name, hardware] = load(
                device="cuda" if cuda else "cpu",
                streams=hardware.threads,
                decoders=decoders if cuda else 0,
            )
        return _loaded[name, hardware]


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
