"""The default model with half of its arithmetic in eight bits, and no calibration on a collection.

A few axes of a transformer carry huge values. After a random rotation every axis carries an even
share, so a normalised token is close to standard normal whatever the image, and one fixed range
suits it. The rotation keeps the vector of ones, so it commutes with layer normalisation.
"""

from typing import Any

import numpy as np
import openvino as ov
import torch
from torch import nn

from .quantisation import Inputs, linear_layers, observe, quantise

# All but one in 40,000 normalised values lie within this of zero.
_RANGE = 4.2
# Of the layers that read a norm, two a block. The first and those of the last two blocks would
# double the error.
_BEARING = slice(1, 20)


def quantise_normalised(model: ov.Model, probe: np.ndarray) -> None:
    """Change the conversion of a rotated network in place. `probe` gives only the mean inputs."""
    pairs = zip(linear_layers(model), observe(model, probe), strict=True)
    normed = [pair for pair in pairs if pair[0].input_value(0).node.get_type_name() == "MVN"]
    for layer, seen in normed[_BEARING]:
        edge = np.full_like(seen.mean, _RANGE)
        quantise(layer, Inputs(-edge, edge, seen.mean))


def rotate(model: Any) -> None:
    """Change a timm `VisionTransformer` with layer scales in place, but not its features."""
    turn = _rotation(model.embed_dim)
    for embedding in (model.cls_token, model.pos_embed):
        embedding.copy_(embedding @ turn)
    _write_turned(model.patch_embed.proj, turn)
    for block in model.blocks:
        _read_turned(block.norm1, block.attn.qkv, turn)
        _write_turned(block.attn.proj, block.ls1.gamma[:, None] * turn)
        _read_turned(block.norm2, block.mlp.fc1, turn)
        _write_turned(block.mlp.fc2, block.ls2.gamma[:, None] * turn)
        block.norm1, block.norm2 = (_bare(norm) for norm in (block.norm1, block.norm2))
        block.ls1 = block.ls2 = nn.Identity()
    back = nn.Linear(*turn.shape, bias=False)
    back.weight.copy_(turn)
    model.norm = nn.Sequential(back, model.norm)


def _rotation(width: int) -> torch.Tensor:
    # RandomState, because its numbers never change: every machine must round the same weights.
    noise = np.random.RandomState(0).standard_normal((2, width, width))
    noise[:, :, 0] = 1
    start, end = np.linalg.qr(noise).Q
    return torch.from_numpy(start @ end.T).float()


def _bare(norm: Any) -> nn.LayerNorm:
    return nn.LayerNorm(norm.normalized_shape, norm.eps, elementwise_affine=False)


def _read_turned(norm: Any, layer: Any, turn: torch.Tensor) -> None:
    """`layer` takes over the norm's scale and shift."""
    layer.bias.add_(layer.weight @ norm.bias)
    layer.weight.copy_(layer.weight * norm.weight @ turn)


def _write_turned(layer: Any, turn: torch.Tensor) -> None:
    layer.bias.copy_(layer.bias @ turn)
    layer.weight.copy_(torch.tensordot(turn.T, layer.weight, 1))
