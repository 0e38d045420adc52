"""Converts a torch network to an OpenVINO model, and makes transformers cheaper on the way."""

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
from .base import pack_probe, probe_pixels
from .quantisation import Inputs, linear_layers, observe, quantise

# All but one in 40,000 normalised values lie within this distance of zero.
_RANGE = 4.2

# Each block has two layers that read a norm, and these among them go to eight bits. Taking also
# the first, and those of the last two blocks, would double the error.
_QUANTISED_LAYERS = slice(1, 20)


def convert(network: Network, folder: Path, mixed: bool) -> None:
    """Convert a network, and record its float32 features of the probe images.

    Parameters
    ----------
    network : Network
        The network, which is changed in place.
    folder : Path
        Receives probe.npz, and then model.xml and model.bin, or failure.txt with the reason.
    mixed : bool
        Whether to put the layers that read a norm in eight bits.
    """
    pixels = probe_pixels(network.preprocessing)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        features = torch.cat([network(torch.tensor(image[np.newaxis])) for image in pixels])
        np.savez(folder / "probe.npz", **pack_probe(pixels, features.numpy()))
        try:
            if mixed:
                rotate(network.model)
            skip_unused_work(network.model)
            model = _export(network)
            if mixed:
                quantise_normalised(model, pixels)
        except MemoryError:
            raise  # It may pass, so it is not to be remembered.
        except Exception as error:  # Export and conversion fail in many ways.
            (folder / "failure.txt").write_text(" ".join(str(error).split())[:200], "utf-8")
            return
    ov.save_model(model, folder / "model.xml", compress_to_fp16=False)


def _export(network: Network) -> ov.Model:
    """Convert a network with its batch size left open, or else the height and width that vary."""
    (height, width), patch = network.preprocessing.crop, network.preprocessing.patch
    example, shape = torch.zeros(2, height, width, 3, dtype=torch.uint8), [-1, height, width, 3]
    axes: dict[int, Any] = {0: torch.export.Dim.DYNAMIC}
    if patch:
        example, shape = example[:1], [1, -1, -1, 3]
        axes = {1: patch * torch.export.Dim("rows"), 2: patch * torch.export.Dim("columns")}
    model = ov.convert_model(torch.export.export(network, (example,), dynamic_shapes=[axes]))
    model.reshape(shape)
    return model


class _ClassTokenOnly(nn.Module):
    """A transformer's last block, for the one token that is kept. Saves 7% of a 12-block ViT."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block: Any = block

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        block, attention = self.block, self.block.attn
        qkv = attention.qkv(block.norm1(tokens)).unflatten(2, (3, attention.num_heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind(0)
        query, key = attention.q_norm(query[:, :, :1]), attention.k_norm(key)
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        first = tokens[:, :1] + block.ls1(attention.proj(attended.transpose(1, 2).flatten(2)))
        return first + block.ls2(block.mlp(block.norm2(first)))


def skip_unused_work(model: Any) -> None:
    """Make a plain vision transformer skip, in place, the outputs that nothing reads.

    Its features stay the same, which each engine checks on the probe images.
    """
    if type(model) is VisionTransformer and model.global_pool == "token":
        last: Any = model.blocks[-1]
        plain = type(last) is Block and type(last.attn) is Attention
        if plain and isinstance(last.attn.norm, nn.Identity):
            model.blocks[-1] = _ClassTokenOnly(last)


def quantise_normalised(model: ov.Model, probe: list[np.ndarray]) -> None:
    """Put the layers that read a norm in eight bits, in the conversion of a rotated network.

    Their ranges are fixed, so they suit any collection. `probe` gives only the mean inputs.
    """
    pairs = zip(linear_layers(model), observe(model, probe), strict=True)
    normed = [(layer, seen) for layer, seen in pairs if _reads_norm(layer)]
    for layer, seen in normed[_QUANTISED_LAYERS]:
        edge = np.full_like(seen.mean, _RANGE)
        quantise(layer, Inputs(-edge, edge, seen.mean))


def _reads_norm(layer: Any) -> bool:
    return layer.input_value(0).node.get_type_name() == "MVN"


def rotate(model: Any) -> None:
    """Rotate the tokens of a timm `VisionTransformer` with layer scales, in place.

    Its features stay the same. The rotation spreads a few very large channels over all of them,
    so that one eight-bit range suits every channel.
    """
    rotation = _random_rotation(model.embed_dim)
    for embedding in (model.cls_token, model.pos_embed):
        embedding.copy_(embedding @ rotation)
    _rotate_output(model.patch_embed.proj, rotation)
    for block in model.blocks:
        _rotate_input(block.norm1, block.attn.qkv, rotation)
        _rotate_output(block.attn.proj, block.ls1.gamma[:, None] * rotation)
        _rotate_input(block.norm2, block.mlp.fc1, rotation)
        _rotate_output(block.mlp.fc2, block.ls2.gamma[:, None] * rotation)
        block.norm1, block.norm2 = (_without_affine(norm) for norm in (block.norm1, block.norm2))
        block.ls1 = block.ls2 = nn.Identity()
    back = nn.Linear(*rotation.shape, bias=False)
    back.weight.copy_(rotation)
    model.norm = nn.Sequential(back, model.norm)


def _random_rotation(width: int) -> torch.Tensor:
    """Return a rotation that maps the vector of ones to itself, so that it commutes with norms."""
    # RandomState, because its numbers never change: every machine must round the same weights.
    noise = np.random.RandomState(0).standard_normal((2, width, width))
    noise[:, :, 0] = 1
    start, end = np.linalg.qr(noise).Q
    return torch.from_numpy(start @ end.T).float()


def _without_affine(norm: Any) -> nn.LayerNorm:
    return nn.LayerNorm(norm.normalized_shape, norm.eps, elementwise_affine=False)


def _rotate_input(norm: Any, layer: Any, rotation: torch.Tensor) -> None:
    """Make `layer` read rotated tokens, and take over the scale and shift of its norm."""
    layer.bias.add_(layer.weight @ norm.bias)
    layer.weight.copy_(layer.weight * norm.weight @ rotation)


def _rotate_output(layer: Any, rotation: torch.Tensor) -> None:
    layer.bias.copy_(layer.bias @ rotation)
    layer.weight.copy_(torch.tensordot(rotation.T, layer.weight, 1))
