"""A torch network as an OpenVINO model, with the probe by which it will be judged."""

import warnings
from pathlib import Path

import numpy as np
import openvino as ov
import torch

from .mixed import quantise_normalised, rotate
from .networks import Network
from .probe import probe_pixels
from .shortcuts import skip_unused_work


def convert(network: Network, folder: Path, mixed: bool) -> None:
    """Write model.xml, model.bin and probe.npz; or, if that cannot be done, failure.txt."""
    pixels = probe_pixels(network.preprocessing)
    example = torch.from_numpy(pixels)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        np.savez(folder / "probe.npz", pixels=pixels, features=network(example).numpy())
        try:
            if mixed:
                rotate(network.model)
            skip_unused_work(network.model)
            batch = {0: torch.export.Dim.DYNAMIC}
            model = ov.convert_model(
                torch.export.export(network, (example,), dynamic_shapes=[batch])
            )
            model.reshape([-1, *pixels.shape[1:]])
            if mixed:
                quantise_normalised(model, pixels)
        except MemoryError:
            raise  # It may pass, so it is not to be remembered.
        except Exception as error:  # Export and conversion fail in many ways.
            (folder / "failure.txt").write_text(" ".join(str(error).split())[:200], "utf-8")
            return
    ov.save_model(model, folder / "model.xml", compress_to_fp16=False)
