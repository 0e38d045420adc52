"""Chooses the fastest engine that is faithful to a store's model on this machine."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import TypicaError
from ..models.cards import published_copy
from ..models.digests import has_short_digest
from ..models.identity import Identity
from .base import Engine, EngineError

if TYPE_CHECKING:
    from ..models.networks import Network

#: Gives the local path of a frozen file by its role, such as "weights".
Frozen = Callable[[str], Path]


def network_of(identity: Identity, frozen: Frozen) -> "Network":
    from ..models.networks import load_network

    own = "weights" in identity.frozen
    weights = frozen("weights") if own else published_copy(identity)
    network = load_network(identity.name, weights, published=not own)
    if own and has_short_digest(identity):
        # The file's checksum vouches for it. Such a store's Inception or GoogLeNet features were
        # made without the input transform, and new ones must be comparable with them.
        network.model.transform_input = False
    elif not network.digests.match(identity, downloaded=not weights):
        raise TypicaError(
            f"The weights of {identity.name} on this machine are not those of the store: "
            "give every machine the same model cache, or start a new store."
        )
    return network


def choose_engine(
    identity: Identity, frozen: Frozen, device: str, streams: int, single: bool = False
) -> tuple[Engine, str]:
    """Return an engine, and a note for the user if it is not the fast one.

    `single` asks for the least delay on one image, in place of the highest rate on many.
    """
    load, note = partial(network_of, identity, frozen), ""
    batch = 1 if single else _cpu_batch(identity)
    try:
        if identity.fidelity == "int8":
            from .int8 import int8_engine

            return int8_engine(frozen("int8"), streams, batch), note
        if identity.fidelity == "default" and device == "cpu":
            from .openvino import default_engine

            return default_engine(identity, load, streams, batch), note
        if identity.fidelity == "default":
            from .torch import half_precision_engine

            return half_precision_engine(load(), device), note
    except EngineError as error:
        note = f"{identity.name} ran on torch in float32, because {error}."
    from .torch import TorchEngine

    return TorchEngine(load(), device), note


def _cpu_batch(identity: Identity) -> int:
    """Small batches stay in a core's cache. Tiny images need more, to repay each call."""
    height, width = identity.options["crop"]
    return min(max(100_000 // (height * width), 2), 64)
