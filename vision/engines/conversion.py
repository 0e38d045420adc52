"""A torch network as an OpenVINO model, with the probe by which it will be judged."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import torch
from timm.layers.attention import Attention
from timm.models.vision_transformer import Block, VisionTransformer
from torch import nn

from ..models.networks import Network
from .base import probe_pixels
from .quantisation import Inputs, linear_layers, observe, quantise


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


class _ClassTokenOnly(nn.Module):
    """A transformer's last block, for the one token that is kept. Saves 7% of a 12-block ViT."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block: Any = block

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        block, attention = self.block, self.block.attn
        mixed = attention.qkv(block.norm1(tokens)).unflatten(2, (3, attention.num_heads, -1))
        query, key, value = mixed.permute(2, 0, 3, 1, 4).unbind(0)
        query, key = attention.q_norm(query[:, :, :1]), attention.k_norm(key)
        seen = nn.functional.scaled_dot_product_attention(query, key, value)
        first = tokens[:, :1] + block.ls1(attention.proj(seen.transpose(1, 2).flatten(2)))
        return first + block.ls2(block.mlp(block.norm2(first)))


def skip_unused_work(model: Any) -> None:
    """Change `model` in place. Its features stay the same, which each engine checks on a probe."""
    if type(model) is VisionTransformer and model.global_pool == "token":
        last: Any = model.blocks[-1]
        plain = type(last) is Block and type(last.attn) is Attention
        if plain and isinstance(last.attn.norm, nn.Identity):
            model.blocks[-1] = _ClassTokenOnly(last)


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
