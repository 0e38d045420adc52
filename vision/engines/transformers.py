"""Rewrites of a vision transformer that keep its features, but save time or rounding errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from timm.layers.attention import Attention
from timm.models.vision_transformer import Block, VisionTransformer
from torch import nn

from ..models.networks import Network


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


def prepare_for_rounding(network: Network, probe: Sequence[np.ndarray]) -> None:
    """Rewrite the default model, in place, so that bfloat16 and eight bits disturb it less.

    Parameters
    ----------
    network : Network
        A timm `VisionTransformer` with layer scales.
    probe : sequence of ndarray of shape (height, width, 3)
        A few photographs, which show the mean input of each attention layer.
    """
    _rotate(network.model)
    _centre_attention(network, probe)
    _take_bytes(network)


def _centre_attention(network: Network, probe: Sequence[np.ndarray]) -> None:
    """Take the mean out of the keys, where softmax ignores it, and move the values' mean on."""
    means: dict[Any, list[torch.Tensor]] = {block.attn.qkv: [] for block in network.model.blocks}

    def record(layer: Any, inputs: Any, output: torch.Tensor) -> None:
        means[layer].append(output.mean(dim=(0, 1)))

    hooks = [layer.register_forward_hook(record) for layer in means]
    for image in probe:
        network(torch.tensor(image[np.newaxis]))
    for hook, block in zip(hooks, network.model.blocks, strict=True):
        hook.remove()
        query, key, value = torch.stack(means[block.attn.qkv]).mean(dim=0).chunk(3)
        block.attn.qkv.bias.sub_(torch.cat([torch.zeros_like(query), key, value]))
        block.attn.proj.bias.add_(block.attn.proj.weight @ value)


def _take_bytes(network: Network) -> None:
    """Move the normalisation into the patch embedding, whose input is then exact in bfloat16."""
    layer = network.model.patch_embed.proj
    layer.bias.add_((layer.weight * (128 - network.mean) / network.std).sum(dim=(1, 2, 3)))
    weights, error = (layer.weight / network.std).flatten(2), 0
    # Each weight's rounding error passes to the next, so that a filter's answer to a flat patch
    # stays as it is. The first block is very sensitive to that.
    for column in weights.unbind(2):
        exact = column + error
        error = exact - column.copy_(exact.bfloat16())
    layer.weight.copy_(weights.view_as(layer.weight))
    network.mean.fill_(128)
    network.std.fill_(1)


def _rotate(model: Any) -> None:
    """Spread the tokens' few very large channels over all, so that one range suits each."""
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
