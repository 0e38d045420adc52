"""Eight-bit networks, calibrated on a collection's own images."""

import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from ..errors import TypicaError
from .openvino_engine import OpenVinoEngine, precisions
from .probe import cosines

#: The least mean cosine with float32, on images that the calibration did not see.
FIDELITY = 0.995

_PROBE_IMAGES = 4
# Four images vary more than their mean, and a CPU whose sums overflow is far below this.
_PROBE_FIDELITY = 0.985


def calibrate(folder: Path, pixels: np.ndarray) -> bytes:
    """Quantise a converted network on three quarters of `pixels`, and judge it on the rest."""
    judged = pixels[::4]
    seen = np.delete(pixels, np.s_[::4], axis=0) if len(pixels) > 1 else pixels
    model = ov.Core().read_model(folder / "model.xml")
    reference = OpenVinoEngine(model.clone(), "f32", 1, 1).all_of(judged)
    best = 0.0
    for quantised in _quantisations(model, seen):
        engine = OpenVinoEngine(quantised.clone(), precisions()[0], 1, 1)
        best = max(best, cosines(engine.all_of(judged), reference).mean())
        if best >= FIDELITY:
            return _packed(quantised, judged[:_PROBE_IMAGES], reference[:_PROBE_IMAGES])
    raise TypicaError(
        f"In eight bits this model reaches a mean cosine of only {best:.4f} on this collection "
        f"and CPU, under {FIDELITY}: leave out --precision int8."
    )


def _quantisations(model: ov.Model, pixels: np.ndarray) -> Iterator[ov.Model]:
    """From the fastest to the most faithful."""
    try:
        import nncf
    except ImportError as error:
        raise TypicaError("--precision int8 needs NNCF: install typica's [int8] extra.") from error
    nncf.set_log_level(logging.ERROR)
    attention = any(op.get_type_name() == "ScaledDotProductAttention" for op in model.get_ops())
    kind: dict[str, Any] = {"model_type": nncf.ModelType.TRANSFORMER} if attention else {}
    # Without VNNI a CPU adds pairs of products in 16 bits, which only 7-bit weights always fit.
    narrow = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    # The first layer sees raw pixels, and a transformer's outliers enter each block's last one.
    spared = nncf.IgnoredScope(patterns=[".*patch_embed.*", ".*mlp.fc2.*"], validate=False)
    recipes: list[dict[str, Any]] = [{}, {"advanced_parameters": narrow}]
    if attention:
        recipes += [recipe | {"ignored_scope": spared} for recipe in recipes]
    images = nncf.Dataset(list(pixels[:, np.newaxis]))
    for recipe in recipes:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            quantised = nncf.quantize(
                model.clone(), images, subset_size=len(pixels), **kind, **recipe
            )
        yield quantised


def _packed(model: ov.Model, pixels: np.ndarray, features: np.ndarray) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        ov.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
        graph, weights = (np.fromfile(Path(folder, f"model.{e}"), np.uint8) for e in ("xml", "bin"))
    np.savez(file := io.BytesIO(), graph=graph, weights=weights, pixels=pixels, features=features)
    return file.getvalue()


def int8_engine(calibration: Path, streams: int, batch: int) -> OpenVinoEngine:
    with np.load(calibration) as stored:
        model = ov.Core().read_model(stored["graph"].tobytes(), stored["weights"].tobytes())
        engine = OpenVinoEngine(model, precisions()[0], streams, batch)
        if (
            not cosines(engine.all_of(stored["pixels"]), stored["features"]).mean()
            >= _PROBE_FIDELITY
        ):
            raise TypicaError(
                "This CPU does not reproduce the store's int8 calibration: use CPUs like the one "
                "that made it, or a new store without --precision int8."
            )
    engine.name = "openvino int8"
    return engine
