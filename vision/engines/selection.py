"""Chooses the fastest engine that is faithful to a store's model on this machine."""

from ..models.cards import StoredFiles
from ..models.identity import Identity
from .base import Engine, EngineError


def choose_engine(
    identity: Identity, files: StoredFiles, device: str, streams: int, single: bool = False
) -> tuple[Engine, str]:
    """Load a network into the fastest engine that keeps its identity's fidelity.

    Parameters
    ----------
    identity : Identity
        The store's identity.
    files : callable
        Gives the local path of a file that the store keeps, by its role.
    device : {"cpu", "cuda"}
        Where to compute. The int8 engine always runs on the CPU.
    streams : int
        The number of threads that will call the engine at once.
    single : bool, default=False
        Whether the least delay on one image matters more than the highest rate on many.

    Returns
    -------
    engine : Engine
        The engine.
    note : str
        Why it is not the fast one, for the user. It is empty if it is.
    """
    batch, note = 1 if single else _cpu_batch(identity), ""
    if identity.fidelity == "int8":
        from .int8 import int8_engine

        return int8_engine(files("int8"), streams, batch), note
    if identity.fidelity == "default":
        try:
            return _fast_engine(identity, files, device, streams, batch), note
        except EngineError as error:
            note = f"{identity.name} ran on torch in float32, because {error}."
    from ..models.networks import network_of
    from .torch import TorchEngine

    return TorchEngine(network_of(identity, files), device), note


def _fast_engine(
    identity: Identity, files: StoredFiles, device: str, streams: int, batch: int
) -> Engine:
    if device == "cpu":
        from .openvino import default_engine

        return default_engine(identity, files, streams, batch)
    from ..models.networks import network_of
    from .torch import half_precision_engine

    return half_precision_engine(network_of(identity, files), device)


def _cpu_batch(identity: Identity) -> int:
    """Small batches stay in a core's cache. Tiny images need more, to repay each call."""
    height, width = identity.options["crop"]
    return min(max(100_000 // (height * width), 2), 64)
