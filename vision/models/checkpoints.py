"""A user's checkpoint: reading it as plain tensors, and loading those into a model."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load, save
from torch import nn

from ...errors import TypicaError
from .base import State

# The keys under which training scripts nest the model's tensors.
_NESTS = ("state_dict", "model_state_dict", "model", "state_dict_ema", "model_ema", "encoder")

# The prefixes that DataParallel, torch.compile and Lightning leave on the tensors' names.
_WRAPPERS = ("module.", "_orig_mod.", "model.")


def to_safetensors(data: bytes, name: str) -> bytes:
    """Convert a checkpoint to plain tensors, without running any code in it.

    Parameters
    ----------
    data : bytes
        A safetensors file, or a state dict that `torch.save` wrote.
    name : str
        What a message calls the file.

    Returns
    -------
    bytes
        A safetensors file of the model's own tensors.

    Raises
    ------
    TypicaError
        If the file is neither of these, or holds code.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            if data[8:9] == b"{":  # A safetensors file has a length, and then JSON.
                found: Any = load(data)
            else:
                found = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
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


def load_checkpoint(build: Callable[[int], Any], state: State) -> Any:
    """Build a model with as many classes as a checkpoint has, and load that.

    Parameters
    ----------
    build : callable
        Makes the model for a number of classes.
    state : dict of str to torch.Tensor
        The checkpoint. It may lack the head, which is then zero.

    Returns
    -------
    torch.nn.Module
        The model, with the checkpoint's weights.
    """
    name, _ = last_layer(build(2))
    head = state.get(f"{name}.weight")
    model = build(1 if head is None else len(head))
    if head is None:
        blank = model.get_submodule(name).state_dict(prefix=f"{name}.")
        state = state | {key: torch.zeros_like(tensor) for key, tensor in blank.items()}
    model.load_state_dict(state)
    return model


def last_layer(model: nn.Module) -> tuple[str, Any]:
    """Find the layer that gives a classifier's logits.

    Parameters
    ----------
    model : torch.nn.Module
        The classifier.

    Returns
    -------
    name : str
        The name of its last linear or convolutional layer.
    layer : torch.nn.Module
        That layer.
    """
    layers = [(n, m) for n, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    return layers[-1]
