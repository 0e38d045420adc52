"""A converted network's linear layers in eight bits. Everything between them stays as it is.

NNCF is not used for these: on a CPU without VNNI its matrix products are no faster than float32,
and its seven-bit weights miss the fidelity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops

# Without VNNI a CPU adds the products of two neighbouring inputs in 16 bits. Weights that sum to
# this overflow only if both inputs lie in the top quarter of their range.
_PAIR_LIMIT = 170


@dataclass(frozen=True)
class Inputs:
    """What a layer was seen to receive.

    Attributes
    ----------
    low, high, mean : ndarray of shape (n_channels,)
        The least, the greatest and the mean value of each channel.
    """

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray

    def with_headroom(self) -> "Inputs":
        """Widen each range to the geometric mean of its own width and the greatest width.

        Clipping an unseen value costs more than coarser steps do.
        """
        seen = self.high - self.low + 1e-9
        wide = np.sqrt(seen * seen.max())
        low = np.maximum(self.low - (wide - seen) / 2, min(self.low.min(), 0))
        return Inputs(low, low + wide, self.mean)


def linear_layers(model: ov.Model) -> list[Any]:
    """List the layers that apply one matrix to each of an image's many tokens, in order."""

    def is_linear(node: Any) -> bool:
        tokens, weights = node.input_value(0).partial_shape, node.input_value(1).node
        many = len(tokens) > 2 and tokens[len(tokens) - 2] != ov.Dimension(1)
        constant = weights.get_type_name() == "Constant" and weights.data.ndim == 2
        return many and constant and node.get_transpose_b() and weights.data.shape[1] % 2 == 0

    return [n for n in model.get_ordered_ops() if n.get_type_name() == "MatMul" and is_linear(n)]


def observe(model: ov.Model, pixels: Sequence[np.ndarray]) -> list[Inputs]:
    """Record the inputs of each of `linear_layers`, over the uint8 pixels of some images."""
    model = model.clone()
    taps = [layer.input_value(0) for layer in linear_layers(model)]
    tapped = ov.Model(taps, model.get_parameters())  # pyright: ignore[reportGeneralTypeIssues]
    tapped.reshape([1, *(model.input().partial_shape[axis] for axis in (1, 2, 3))])
    compiled = ov.Core().compile_model(tapped, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def summary(values: np.ndarray) -> list[np.ndarray]:
        tokens = values.reshape(-1, values.shape[-1])
        return [tokens.min(axis=0), tokens.max(axis=0), tokens.mean(axis=0)]

    images = [list(map(summary, compiled(image[None]).to_tuple())) for image in pixels]
    layers = (np.swapaxes(layer, 0, 1) for layer in zip(*images, strict=True))
    return [Inputs(low.min(0), high.max(0), mean.mean(0)) for low, high, mean in layers]


def quantise(layer: Any, seen: Inputs) -> None:
    """Replace a layer, in its model, with an int8 1 x 1 convolution, which has fast kernels."""
    source, weights = layer.input_value(0), layer.input_value(1).node.data
    steps = (seen.high - seen.low) / 255
    integers, scales = _rounded(weights * steps)
    # This bias also takes back the mean error of the rounded weights.
    bias = weights @ seen.mean - scales * (integers @ ((seen.mean - seen.low) / steps))

    image = ops.transpose(ops.reshape(source, [1, -1, 1, len(steps)], False), [0, 3, 1, 2])
    # The ranges are applied after the transposition. If they lay along the last axis, OpenVINO
    # would fuse them into a norm as if they lay along the second.
    ranges = (_floats(edge[None, :, None, None]) for edge in (seen.low, seen.high))
    image = ops.fake_quantize(image, *ranges, _floats(0), _floats(255), 256)
    kernel = ops.convert(ops.constant(integers[:, :, None, None]), np.float32)
    kernel = ops.multiply(kernel, _floats(scales[:, None, None, None]))
    result = ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1])

    # The layer's own bias and activation go in here too, where the kernel applies them.
    last = layer
    add = _only_user(layer, "Add")
    own = _bias_of(add, len(bias)) if add else None
    if own is not None:
        last, bias = add, bias + own
    result = ops.add(result, _floats(bias[None, :, None, None]))
    if gelu := _only_user(last, "Gelu"):
        last, result = gelu, ops.gelu(result, gelu.get_attributes()["approximation_mode"])
    tokens = ops.slice(ops.shape_of(source), [0], [-1], [1])
    shape = ops.concat([tokens, ops.constant([len(bias)], np.int64)], 0)
    result = ops.reshape(ops.transpose(result, [0, 2, 3, 1]), shape, False)
    last.output(0).replace(result.output(0))


def _rounded(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eight-bit weights, and the scale of each row."""
    pairs = np.abs(weights.reshape(len(weights), -1, 2).sum(axis=2)).max(axis=1)
    scales = np.maximum(pairs / _PAIR_LIMIT, np.abs(weights).max(axis=1) / 127) + 1e-30
    return np.round(weights / scales[:, None]).astype(np.int8), scales


def _floats(values: Any) -> Any:
    return ops.constant(np.asarray(values, np.float32))


def _only_user(node: Any, kind: str) -> Any:
    users = [target.get_node() for target in node.output(0).get_target_inputs()]
    return users[0] if [user.get_type_name() for user in users] == [kind] else None


def _bias_of(add: Any, width: int) -> np.ndarray | None:
    other = add.input_value(1).node
    fits = other.get_type_name() == "Constant" and other.data.size == width
    return other.data.ravel() if fits else None
