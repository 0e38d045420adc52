"""A user's checkpoint, as plain tensors."""

import io
import warnings
from typing import Any

import torch
from safetensors.torch import load, save

from ..errors import TypicaError

_NESTS = ("state_dict", "model_state_dict", "model", "state_dict_ema", "model_ema", "encoder")
# Left on the keys by DataParallel, torch.compile and Lightning.
_WRAPPERS = ("module.", "_orig_mod.", "model.")


def to_safetensors(data: bytes, name: str) -> bytes:
    """Convert a safetensors file or a torch state dict, without running any code in it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            is_safetensors = data[8:9] == b"{"
            found: Any = (
                load(data)
                if is_safetensors
                else torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
            )
        state: Any = next((found[nest] for nest in _NESTS if nest in found), found)
        for wrapper in _WRAPPERS:
            if all(key.startswith(wrapper) for key in state):
                state = {key.removeprefix(wrapper): tensor for key, tensor in state.items()}
        return save({key: tensor.contiguous().clone() for key, tensor in state.items()})
    except Exception as error:  # Unpickling fails in many ways.
        raise TypicaError(
            f"{name} is not a file of plain tensors: save the model's state_dict(), "
            "with torch.save or safetensors."
        ) from error
