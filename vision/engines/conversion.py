"""Converts a torch network to an OpenVINO model."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import torch

from ..models.networks import Network
from .base import pack_probe, probe_pixels
from .transformers import prepare_for_rounding, skip_unused_work


def convert(network: Network, folder: Path, rotated: bool = False) -> None:
    """Convert a network, and record its float32 features of the probe images.

    Parameters
    ----------
    network : Network
        The network, which is changed in place.
    folder : Path
        Receives probe.npz, and then model.xml and model.bin, or failure.txt with the reason.
    rotated : bool, default=False
        Whether to apply `prepare_for_rounding`, which is for the default model alone.
    """
    pixels = probe_pixels(network.preprocessing)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        features = torch.cat([network(torch.tensor(image[np.newaxis])) for image in pixels])
        np.savez(folder / "probe.npz", **pack_probe(pixels, features.numpy()))
        try:
            if rotated:
                prepare_for_rounding(network, pixels)
            skip_unused_work(network.model)
            model = _export(network)
        except MemoryError:
            raise  # It may pass, so it is not to be remembered.
        except Exception as error:  # Export and conversion fail in many ways.
            (folder / "failure.txt").write_text(" ".join(str(error).split())[:200], "utf-8")
            return
    ov.save_model(model, folder / "model.xml", compress_to_fp16=False)


def _export(network: Network) -> ov.Model:
    """Convert a network with its batch size left open, and its height and width if they vary."""
    (height, width), patch = network.preprocessing.crop, network.preprocessing.patch
    example, shape = torch.zeros(2, height, width, 3, dtype=torch.uint8), [-1, height, width, 3]
    axes: dict[int, Any] = {0: torch.export.Dim.DYNAMIC}
    if patch:
        shape = [-1, -1, -1, 3]
        axes |= {1: patch * torch.export.Dim("rows"), 2: patch * torch.export.Dim("columns")}
    model = ov.convert_model(torch.export.export(network, (example,), dynamic_shapes=[axes]))
    model.reshape(shape)
    return model
