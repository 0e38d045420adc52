"""The tuned CPU engine. With its conversion cached, it needs no torch."""

import hashlib
import platform
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import openvino as ov

from ..cache import cached
from ..models.cards import StoredFiles
from ..models.identity import DEFAULT_MODEL, DEFAULT_WEIGHTS, Identity
from .base import EngineError, agrees, one_by_one, unpack_probe

# Raise this when `conversion` changes what it writes, so that cached conversions are made again.
_RECIPE = 2


class OpenVinoEngine:
    """Runs a converted network on the CPU, with one core for each thread that calls it.

    Every batch is padded to one length, so an image's features do not depend on its neighbours.
    One compiled model serves every height and width that the network takes.

    Parameters
    ----------
    model : openvino.Model
        The converted network, which is reshaped in place.
    precision : str
        One of `precisions`.
    streams : int
        The number of threads that may call the engine at once.
    batch : int
        The number of images in a batch.
    """

    def __init__(self, model: ov.Model, precision: str, streams: int, batch: int) -> None:
        self.name, self.batch = f"openvino {precision}", batch
        shape = model.input().partial_shape
        model.reshape([batch, *(shape[axis] for axis in (1, 2, 3))])
        settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams,
            # Each worker would pin itself to the same first core.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = ov.Core().compile_model(model, "CPU", settings)
        self._requests: SimpleQueue[ov.InferRequest] = SimpleQueue()
        for _ in range(streams):
            self._requests.put(compiled.create_infer_request())

    def __call__(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """Compute the features of some batches, as `Engine` describes."""
        request = self._requests.get()
        try:
            features = []
            for batch in batches:
                pixels = request.get_input_tensor()
                pixels.shape = [self.batch, *batch.shape[1:]]
                pixels.data[: len(batch)] = batch
                request.infer()
                features.append(request.get_output_tensor().data[: len(batch)].copy())
            return np.concatenate(features)
        finally:
            self._requests.put(request)


def converted(identity: Identity, files: StoredFiles, mixed: bool = False) -> Path:
    """Convert a network for OpenVINO, once on each machine.

    Parameters
    ----------
    identity : Identity
        The network's identity.
    files : callable
        Gives the local path of a file that the store keeps, by its role.
    mixed : bool, default=False
        Whether to put some layers in eight bits, which is for the default model alone.

    Returns
    -------
    Path
        The folder that `conversion.convert` filled.

    Raises
    ------
    EngineError
        If the network cannot be converted.
    """

    def make(folder: Path) -> None:
        from ..models.networks import network_of
        from .conversion import convert

        convert(network_of(identity, files), folder, mixed)

    key = _key(identity.name, identity.weights, identity.options, version("torch"))
    folder = cached(f"{'mixed' if mixed else 'openvino'}-{key}", make)
    if (folder / "failure.txt").exists():
        reason = (folder / "failure.txt").read_text("utf-8")
        raise EngineError(f"OpenVINO cannot convert it: {reason}")
    return folder


def precisions() -> list[str]:
    """List the floating-point types that this CPU is fast in, the fastest first."""
    able = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [short for name, short in [("BF16", "bf16"), ("FP16", "f16")] if name in able] + ["f32"]


def default_engine(
    identity: Identity, files: StoredFiles, streams: int, batch: int
) -> OpenVinoEngine:
    """Make the fastest engine that agrees with float32. Each verdict is cached for this CPU.

    Parameters
    ----------
    identity : Identity
        The network's identity.
    files : callable
        Gives the local path of a file that the store keeps, by its role.
    streams, batch : int
        As for `OpenVinoEngine`.

    Returns
    -------
    OpenVinoEngine
        The engine.

    Raises
    ------
    EngineError
        If OpenVINO cannot convert the network, or run it faithfully in any precision.
    """
    faster = [(precision, False) for precision in precisions() if precision != "f32"]
    # Four probe images are too few to check int8, so only the model that was measured gets it.
    published = not identity.frozen or identity.weights == DEFAULT_WEIGHTS
    if identity.name == DEFAULT_MODEL and published and platform.machine() == "x86_64":
        faster.append(("f32", True))
    for precision, mixed in faster:
        with suppress(EngineError):
            return _faithful_engine(identity, files, precision, mixed, streams, batch)
    return _faithful_engine(identity, files, "f32", False, streams, batch)


def _faithful_engine(
    identity: Identity, files: StoredFiles, precision: str, mixed: bool, streams: int, batch: int
) -> OpenVinoEngine:
    """Make an engine, or raise `EngineError` if it fails on the probe images."""
    folder = converted(identity, files, mixed)
    name = f"probe-{_key(folder.name, precision, platform.machine(), precisions())}"
    try:
        model = ov.Core().read_model(folder / "model.xml")
        engine = OpenVinoEngine(model, precision, streams, batch)
        verdict = cached(name, partial(_probe, engine, folder))
    except RuntimeError as error:
        raise EngineError(f"OpenVINO cannot run it: {str(error).strip()[-150:]}") from error
    if not (verdict / "agrees").exists():
        raise EngineError("OpenVINO disagrees with float32")
    if mixed:
        engine.name += "+int8"
    return engine


def _probe(engine: OpenVinoEngine, folder: Path, verdict: Path) -> None:
    with np.load(folder / "probe.npz") as probe:
        images, features = unpack_probe(probe)
        if agrees(one_by_one(engine, images), features):
            (verdict / "agrees").touch()


def _key(*parts: object) -> str:
    text = repr([*parts, _RECIPE, version("typica"), ov.__version__])
    return hashlib.sha256(text.encode()).hexdigest()[:24]
