"""The torch engine: the float32 reference on a CPU, and the fast path on a GPU."""

import threading
from collections.abc import Iterable

import numpy as np
import torch

from ..models.networks import Network
from .base import EngineError, agrees, one_by_one, probe_pixels
from .transformers import skip_unused_work


class TorchEngine:
    """Runs a network in torch. It halves its batches whenever memory runs out.

    Parameters
    ----------
    network : Network
        The network, which is moved to the device.
    device : str, default="cpu"
        A torch device.
    half : bool, default=False
        Whether to compute in float16 where torch considers that safe.
    """

    def __init__(self, network: Network, device: str = "cpu", half: bool = False) -> None:
        self.device, self.half = torch.device(device), half
        self.name = f"torch {self.device.type} {'float16' if half else 'float32'}"
        self._copy_stream, batch = None, 8
        if self.device.type == "cuda":
            # TF32 would round the reference's convolutions to ten bits.
            torch.backends.cudnn.allow_tf32 = False
            self._copy_stream, batch = torch.cuda.Stream(self.device), 256
        # A batch of each shape may be waiting to fill, so larger images get smaller batches.
        self.batch = min(max(batch * 224**2 // network.preprocessing.size**2, 1), batch)
        self._largest_batch = self.batch
        self._network = network.to(self.device)
        # Only 2-D convolutions gain by it. Other layers may have five axes, or need a plain layout.
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
        self._lock = threading.Lock()

    def __call__(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """Compute the features of some batches, as `Engine` describes."""
        # A GPU only queues its work here: the next batch is decoded and copied while it computes,
        # and the host waits once, for all the features.
        with torch.inference_mode():
            features = [self._compute(self._upload(batch)) for batch in batches]
            return torch.cat(features).cpu().numpy()

    def _upload(self, batch: np.ndarray) -> torch.Tensor:
        pixels = torch.from_numpy(batch)
        if self._copy_stream is None:
            return pixels
        computing = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self._copy_stream):
            pixels = pixels.pin_memory().to(self.device, non_blocking=True)
        computing.wait_stream(self._copy_stream)
        pixels.record_stream(computing)
        return pixels

    def _compute(self, pixels: torch.Tensor) -> torch.Tensor:
        while True:
            size = self._largest_batch
            try:
                return torch.cat([self._forward(part) for part in pixels.split(size)])
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                self._largest_batch = size // 2

    def _forward(self, pixels: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.float16, enabled=self.half):
            if self._copy_stream is None:
                return self._network(pixels).float()
            with self._lock:  # Two jobs take turns, so that a GPU holds one batch's activations.
                return self._network(pixels).float()


def half_precision_engine(network: Network, device: str) -> TorchEngine:
    """Make a float16 engine, after comparing it with float32 on the probe images.

    Parameters
    ----------
    network : Network
        The network, which is changed in place.
    device : str
        A torch device.

    Returns
    -------
    TorchEngine
        The engine.

    Raises
    ------
    EngineError
        If it misses the default fidelity.
    """
    pixels = probe_pixels(network.preprocessing)
    reference = one_by_one(TorchEngine(network, device), pixels)
    skip_unused_work(network.model)
    engine = TorchEngine(network, device, half=True)
    if not agrees(one_by_one(engine, pixels), reference):
        raise EngineError("half precision disagrees with float32")
    return engine
