"""The tuned CPU engine. With its conversion cached, it needs no torch."""

import hashlib
import json
import platform
import time
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.metadata import version
from itertools import chain, product
from pathlib import Path
from queue import SimpleQueue
from typing import Any, get_args

import numpy as np
import openvino as ov

from ..cache import cached
from ..models.cards import StoredFiles
from ..models.identity import DEFAULT_MODEL, DEFAULT_WEIGHTS, Identity
from .base import EngineError, agrees, one_by_one, unpack_probe
from .quantisation import Kernel, quantise_rotated

# Raise this when a conversion or an engine's choice would change, so that they are made again.
_RECIPE = 7
_TIMING_ROUNDS = 7


class OpenVinoEngine:
    """Runs a converted network on the CPU, with one core for each thread that calls it.

    An image's features must not depend on its neighbours. So for a network of one height and
    width, every batch is padded to one length. A network of many shapes would then spend much of
    its time on padding, and runs the images of a short batch singly: see `check_batching`.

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
        self._pads = shape[1].is_static
        if self._pads:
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
            for batch in chain.from_iterable(map(self._parts, batches)):
                pixels = request.get_input_tensor()
                if not self._pads:
                    pixels.shape = list(batch.shape)
                pixels.data[: len(batch)] = batch
                request.infer()
                features.append(request.get_output_tensor().data[: len(batch)].copy())
            return np.concatenate(features)
        finally:
            self._requests.put(request)

    def check_batching(self, probe: Path) -> None:
        """Give up batches unless, on this CPU, they give the very features of single images.

        Parameters
        ----------
        probe : Path
            The model's .npz file of probe images. The verdict is cached under its path.
        """

        def compare(verdict: Path) -> None:
            with np.load(probe) as arrays:
                images, _ = unpack_probe(arrays)
            together = self(np.stack([image] * self.batch) for image in images[1:3])
            if (together == one_by_one(self, images[1:3]).repeat(self.batch, axis=0)).all():
                (verdict / "equal").touch()

        if not self._pads and self.batch > 1:
            verdict = cached(f"batches-{cpu_key(probe, self.name, self.batch)}", compare)
            self.batch = self.batch if (verdict / "equal").exists() else 1

    def _parts(self, batch: np.ndarray) -> list[np.ndarray]:
        """Two lengths of batch, and no more, keep the number of compiled kernels small."""
        return [batch] if self._pads or len(batch) == self.batch else np.split(batch, len(batch))


def converted(identity: Identity, files: StoredFiles) -> Path:
    """Convert a network for OpenVINO, once on each machine.

    Parameters
    ----------
    identity : Identity
        The network's identity.
    files : callable
        Gives the local path of a file that the store keeps, by its role.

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

        convert(network_of(identity, files), folder, _is_default_model(identity))

    parts = identity.name, identity.weights, identity.options, _is_default_model(identity)
    folder = cached(f"openvino-{cache_key(*parts, version('torch'))}", make)
    if (folder / "failure.txt").exists():
        reason = (folder / "failure.txt").read_text("utf-8")
        raise EngineError(f"OpenVINO cannot convert it: {reason}")
    return folder


def precisions() -> list[str]:
    """List the floating-point types that this CPU has instructions for, the narrowest first."""
    able = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [short for name, short in [("BF16", "bf16"), ("FP16", "f16")] if name in able] + ["f32"]


def cpu_key(*parts: object) -> str:
    """Return a name for something that is cached for this kind of CPU, and depends on `parts`."""
    name = ov.Core().get_property("CPU", "FULL_DEVICE_NAME")
    # A virtual machine's CPU may have a bare name, such as "AMD EPYC".
    extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found")
    return cache_key(*parts, name, extensions, precisions())


def cpu_seconds(engines: Sequence[OpenVinoEngine], image: np.ndarray) -> np.ndarray:
    """Time some engines on one input.

    Parameters
    ----------
    engines : sequence of OpenVinoEngine
        They take turns, and their CPU time is counted, so that a busy machine misleads little.
    image : ndarray of shape (height, width, 3)
        The input, with which each engine's batch is filled.

    Returns
    -------
    ndarray of shape (n_engines,)
        The least time that each took for an image.
    """

    def once(engine: OpenVinoEngine) -> float:
        start = time.process_time()
        engine([np.stack([image] * engine.batch)])
        return (time.process_time() - start) / engine.batch

    return np.min([list(map(once, engines)) for _ in range(_TIMING_ROUNDS)], axis=0)


def default_engine(
    identity: Identity, files: StoredFiles, streams: int, batch: int
) -> OpenVinoEngine:
    """Make the fastest engine that agrees with float32. The choice is made once for each CPU.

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
    conversion = converted(identity, files)
    # Four probe images are too few to check int8, so only the model that was measured gets it.
    # With fewer patches than it has at 224 px, their errors do not average out well enough.
    mixed = _is_default_model(identity) and platform.machine() == "x86_64"
    mixed &= identity.preprocessing.size >= 224
    folder = cached(f"engine-{cpu_key(conversion.name)}", partial(_choose, conversion, mixed))
    choice = json.loads((folder / "choice.json").read_text())
    if not choice:
        raise EngineError("OpenVINO disagrees with float32")
    model = ov.Core().read_model((folder if choice["kernel"] else conversion) / "model.xml")
    engine = OpenVinoEngine(model, choice["precision"], streams, batch)
    engine.name += "+int8" if choice["kernel"] else ""
    engine.check_batching(conversion / "probe.npz")
    return engine


def _choose(conversion: Path, mixed: bool, folder: Path) -> None:
    """Try each way to run a conversion, and record in `folder` the fastest faithful one, if any."""
    with np.load(conversion / "probe.npz") as probe:
        images, features = unpack_probe(probe)
    faithful, refusal = [], None

    def build(kernel: Kernel | None, precision: str) -> ov.Model:
        model = ov.Core().read_model(conversion / "model.xml")
        if kernel:
            quantise_rotated(model, images, kernel, precision)
        return model

    for kernel, precision in product((None, *get_args(Kernel)) if mixed else (None,), precisions()):
        try:
            engine = OpenVinoEngine(build(kernel, precision), precision, 1, 1)
            if agrees(one_by_one(engine, images), features):
                faithful.append((engine, kernel, precision))
        except RuntimeError as error:
            refusal = str(error).strip()[-150:]
    if refusal and not faithful:  # The cause may pass, so it is not to be remembered.
        raise EngineError(f"OpenVINO cannot run it: {refusal}")
    choice: dict[str, Any] = {}
    if faithful:
        seconds = cpu_seconds([engine for engine, _, _ in faithful], images[0])
        _, kernel, precision = faithful[seconds.argmin()]
        choice = {"precision": precision, "kernel": kernel}
        if kernel:
            ov.save_model(build(kernel, precision), folder / "model.xml", compress_to_fp16=False)
    (folder / "choice.json").write_text(json.dumps(choice))


def _is_default_model(identity: Identity) -> bool:
    published = "weights" not in identity.frozen or identity.weights == DEFAULT_WEIGHTS
    return identity.name == DEFAULT_MODEL and published


def cache_key(*parts: object) -> str:
    """Return a name for something that is cached for this OpenVINO, and depends on `parts`."""
    text = repr([*parts, _RECIPE, version("typica"), ov.__version__])
    return hashlib.sha256(text.encode()).hexdigest()[:24]
