"""Which GPUs this process may use."""

import os
from functools import cache
from pathlib import Path


@cache
def cuda_devices() -> list[str]:
    """List the GPUs that this process can use, as CUDA_VISIBLE_DEVICES names them."""
    # Importing torch takes seconds, which machines without NVIDIA's driver need not spend.
    if not any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg")):
        return []
    import torch

    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
