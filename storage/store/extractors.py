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
    """What a worker has to offer."""

    threads: int = 1
    #: Whether it may use a GPU, should it have one.
    gpu: bool = False
    #: Whether one image's delay matters more than the rate of many.
    single: bool = False


def extractor_of(store: Store, hardware: Hardware) -> Extractor:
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
    """A local copy of a file that the store keeps."""
    digest = store.identity.frozen[role]
    if not digest.isalnum():
        raise DamagedStoreError(f"{store.url}/zarr.json is damaged: restore it from a copy.")
    return local_copy(digest, lambda: store.frozen(role))


def local_copy(digest: str, read: Callable[[], bytes]) -> Path:
    return cached(f"frozen-{digest}", lambda new: (new / digest).write_bytes(read())) / digest
