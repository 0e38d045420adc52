"""Eight-bit networks, calibrated on a collection's own images."""

import io
import logging
import math
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import openvino as ov

from ...errors import TypicaError
from ..cache import cached
from ..models.cards import StoredFiles
from ..models.identity import Identity
from .base import EngineError, cosines, one_by_one, pack_probe, unpack_probe
from .openvino import OpenVinoEngine, cpu_key, cpu_seconds, default_engine, precisions
from .quantisation import Inputs, Kernel, linear_layers, observe, quantise

#: The least mean cosine with float32, on images that the calibration did not see.
FIDELITY = 0.995

_PROBE_IMAGES = 4
# Lower than FIDELITY, as a mean of four images is noisy. A CPU whose sums overflow is far below it.
_PROBE_FIDELITY = 0.985
_CLEARLY_FASTER = 1.25


def calibrate_int8(folder: Path, pixels: list[np.ndarray]) -> bytes:
    """Quantise a converted network on three quarters of some images, and test it on the rest.

    Parameters
    ----------
    folder : Path
        The network's conversion.
    pixels : list of ndarray of shape (height, width, 3)
        The uint8 pixels of images of the collection.

    Returns
    -------
    bytes
        An .npz file of the quantised model, with a few images and their float32 features.

    Raises
    ------
    TypicaError
        If there are under four images, or no attempt reaches `FIDELITY`.
    """
    if len(pixels) < 4:
        raise TypicaError("Under four images cannot calibrate int8: leave out --precision int8.")
    held_out, calibration = pixels[::4], [image for n, image in enumerate(pixels) if n % 4]
    model = ov.Core().read_model(folder / "model.xml")
    reference = _features(model, held_out)
    convolutions = sum(op.get_type_name() == "Convolution" for op in model.get_ops())
    attempts = _by_layers if len(linear_layers(model)) > max(convolutions, 4) else _by_nncf
    best = 0.0
    for quantised in attempts(model, calibration):
        features = _features(quantised, held_out, precisions()[0])
        best = max(best, cosines(features, reference).mean())
        if best >= FIDELITY:
            return _packed(quantised, held_out[:_PROBE_IMAGES], reference[:_PROBE_IMAGES])
    raise TypicaError(
        f"In eight bits this model reaches a mean cosine of only {best:.4f} on this collection "
        f"and CPU, under {FIDELITY}: leave out --precision int8."
    )


def int8_engine(calibration: Path, streams: int, batch: int) -> OpenVinoEngine:
    """Load a quantised network, and check that this CPU reproduces its features.

    Parameters
    ----------
    calibration : Path
        The file that `calibrate_int8` made.
    streams, batch : int
        As for `OpenVinoEngine`.

    Returns
    -------
    OpenVinoEngine
        The engine.

    Raises
    ------
    TypicaError
        If this CPU gives other features than the one that calibrated it.
    """
    with np.load(calibration) as stored:
        model = ov.Core().read_model(stored["graph"].tobytes(), stored["weights"].tobytes())
        engine = OpenVinoEngine(model, precisions()[0], streams, batch)
        images, features = unpack_probe(stored)
    fidelity = cosines(one_by_one(engine, images), features).mean()
    if not fidelity >= _PROBE_FIDELITY:  # NaN fails too.
        raise TypicaError(
            "This CPU does not reproduce the store's int8 calibration: use CPUs like the one "
            "that made it, or a new store without --precision int8."
        )
    engine.name = "openvino int8"
    engine.check_batching(calibration)
    return engine


def speed_note(engine: OpenVinoEngine, identity: Identity, files: StoredFiles) -> str:
    """Tell the user if eight bits are not clearly faster than the default on this CPU.

    Parameters
    ----------
    engine : OpenVinoEngine
        The store's `int8_engine`. It is timed beside the default engine once on each machine.
    identity : Identity
        The store's identity.
    files : callable
        Gives the local path of a file that the store keeps, by its role.

    Returns
    -------
    str
        A sentence, or nothing if int8 is clearly faster or the default cannot run here.
    """

    def measure(folder: Path) -> None:
        with np.load(files("int8")) as stored:
            images, _ = unpack_probe(stored)
        default = default_engine(identity, files, 1, engine.batch)
        theirs, ours = cpu_seconds([default, engine], images[0])
        (folder / "ratio").write_text(str(theirs / ours))

    try:
        folder = cached(f"int8-{cpu_key(files('int8').name)}", measure)
    except (EngineError, TypicaError):  # An int8 store needs no published weights.
        return ""
    if (ratio := float((folder / "ratio").read_text())) >= _CLEARLY_FASTER:
        return ""
    return (
        f"On this CPU, --precision int8 is not clearly faster than the default ({ratio:.2f} times "
        "its speed), and it is less exact: leave it out of a new store."
    )


def _features(model: ov.Model, pixels: list[np.ndarray], precision: str = "f32") -> np.ndarray:
    return one_by_one(OpenVinoEngine(model.clone(), precision, 1, 1), pixels)


def _by_layers(model: ov.Model, pixels: list[np.ndarray]) -> Iterator[ov.Model]:
    """Quantise a transformer or the like: all its linear layers first, then ever fewer."""
    inputs = observe(model, pixels)

    def rounded(kernel: Kernel, numbers: Iterable[int], inputs: list[Inputs]) -> ov.Model:
        layers = linear_layers(quantised := model.clone())
        quantise([(layers[n], inputs[n].with_headroom()) for n in sorted(numbers)], kernel)
        return quantised

    layers, kernels = range(len(inputs)), get_args(Kernel)
    engines = [OpenVinoEngine(rounded(k, layers, inputs), precisions()[0], 1, 1) for k in kernels]
    with_layers = partial(rounded, kernels[cpu_seconds(engines, pixels[0]).argmin()])
    del engines
    yield with_layers(layers, inputs)
    # On flat backgrounds the first block makes the same error in every token.
    yield with_layers(layers[4:], inputs)
    # A layer's worst errors come from values beyond those it was calibrated on. So here each is
    # calibrated on a few images, and tried alone on others.
    narrow, tried = observe(model, pixels[:8]), pixels[-8:]
    exact = _features(model, tried)
    alone = (_features(with_layers([number], narrow), tried) for number in layers)
    order = np.argsort([-cosines(features, exact).mean() for features in alone])
    for share in (0.9, 0.75, 0.5):
        yield with_layers(order[: math.ceil(share * len(order))], inputs)


def _by_nncf(model: ov.Model, pixels: list[np.ndarray]) -> Iterator[ov.Model]:
    """Quantise a convolutional network with NNCF: as it is, then with seven-bit weights."""
    try:
        import nncf
    except ImportError as error:
        raise TypicaError(
            "--precision int8 needs NNCF for this model: install typica's [int8] extra."
        ) from error
    nncf.set_log_level(logging.ERROR)
    # Without VNNI a CPU adds pairs of products in 16 bits, which only 7-bit weights always fit.
    narrow = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    images = nncf.Dataset([image[np.newaxis] for image in pixels])
    for recipe in (None, narrow):
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            quantised = nncf.quantize(
                model.clone(), images, subset_size=len(pixels), advanced_parameters=recipe
            )
        yield quantised


def _packed(model: ov.Model, pixels: list[np.ndarray], features: np.ndarray) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        ov.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
        graph, weights = (np.fromfile(Path(folder, f"model.{e}"), np.uint8) for e in ("xml", "bin"))
    np.savez(file := io.BytesIO(), graph=graph, weights=weights, **pack_probe(pixels, features))
    return file.getvalue()
