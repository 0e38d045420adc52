"""A converted network's linear layers in eight bits. Everything between them stays as it is.

NNCF is not used for these: on a CPU without VNNI its matrix products are no faster than float32,
and its seven-bit weights miss the fidelity.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import openvino as ov
import openvino.opset13 as ops

#: How an eight-bit layer is run. A matrix product is the faster on a CPU with VNNI, and a 1 x 1
#: convolution on one without.
Kernel = Literal["product", "convolution"]

# Without VNNI a CPU adds the products of two neighbouring inputs in 16 bits. Weights that sum to
# this overflow only if both inputs lie in the top quarter of their range.
_PAIR_LIMIT = 170

# All but one in 40,000 values of a rotated, normalised token lie within this distance of zero.
_NORMED = 4.2
# GELU's least value, and one that the middle blocks' second MLP layers seldom see passed.
_GELU_LOW, _GELU_HIGH = -0.17, 3.0

# The blocks of the default model whose layers after a norm, and after a GELU, go to eight bits.
# They are those that add the least error, up to where enlarged images of 32 px would come near
# the default fidelity's limit. A 16-bit type spends two fifths of that allowance by itself.
_BLOCKS_IN_FLOAT32 = range(1, 10), range(4, 8)
_BLOCKS_IN_16_BITS = range(2, 10), range(0)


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


def quantise(layers: Iterable[tuple[Any, Inputs]], kernel: Kernel) -> None:
    """Put some linear layers in eight bits, in their model.

    Parameters
    ----------
    layers : iterable of (node, Inputs)
        Some of `linear_layers`, in order, each with the ranges to cover and its mean input.
    kernel : {"product", "convolution"}
        The operation that stands for each layer. Both give the same features.
    """
    flat_outputs: dict[str, Any] = {}
    for layer, seen in layers:
        source, weights = layer.input_value(0), layer.input_value(1).node.data
        steps = (seen.high - seen.low) / 255
        integers, scales = _rounded(weights * steps)
        # This bias also takes back the mean error of the rounded weights.
        bias = weights @ seen.mean - scales * (integers @ ((seen.mean - seen.low) / steps))
        # The layer's own bias and activation go in too, where the kernel applies them.
        last, add = layer, _only_user(layer, "Add")
        if add and (own := _bias_of(add, len(bias))) is not None:
            last, bias = add, bias + own
        gelu = _only_user(last, "Gelu")

        # OpenVINO rounds to bytes inside the operation before, if no reshaping comes between. But
        # it takes a range for each channel only along the second axis, so there tokens become rows.
        if np.ptp(seen.low) == np.ptp(seen.high) == 0:
            rows, tokens = _as_rows(_to_bytes(source, seen.low[0], seen.high[0]), len(steps))
        else:
            rows, tokens = flat_outputs.get(source.node.name) or _as_rows(source, len(steps))
            rows = _to_bytes(rows, seen.low[np.newaxis], seen.high[np.newaxis])
        rows = _apply(rows, integers, scales, bias, gelu, kernel)
        result = ops.reshape(rows, ops.concat([tokens, ops.constant([len(bias)])], 0), False)
        (gelu or last).output(0).replace(result.output(0))
        flat_outputs[result.name] = rows, tokens


def quantise_rotated(
    model: ov.Model, probe: Sequence[np.ndarray], kernel: Kernel, precision: str
) -> None:
    """Put in eight bits those layers of the default model that keep the default fidelity.

    Parameters
    ----------
    model : openvino.Model
        The conversion of the rotated network, which is changed in place.
    probe : sequence of ndarray of shape (height, width, 3)
        A few photographs. The ranges are fixed so as to suit any collection, and these give only
        the mean inputs and the few channels that are large in every image.
    kernel : {"product", "convolution"}
        As for `quantise`.
    precision : str
        The floating-point type in which the other layers will run, such as "f32".
    """
    after_norm, after_gelu = _BLOCKS_IN_FLOAT32 if precision == "f32" else _BLOCKS_IN_16_BITS
    chosen = []
    layers = zip(linear_layers(model), observe(model, probe), strict=True)
    for number, (layer, seen) in enumerate(layers):
        block, source = number // 4, layer.input_value(0).node.get_type_name()
        ones = np.ones_like(seen.mean)
        if source == "MVN" and block in after_norm:
            chosen.append((layer, Inputs(-_NORMED * ones, _NORMED * ones, seen.mean)))
        elif source == "Gelu" and block in after_gelu:
            high = np.maximum(_GELU_HIGH, 1.5 * seen.high)
            chosen.append((layer, Inputs(_GELU_LOW * ones, high, seen.mean)))
    quantise(chosen, kernel)


def _to_bytes(values: Any, low: np.ndarray, high: np.ndarray) -> Any:
    return ops.fake_quantize(values, _floats(low), _floats(high), _floats(0), _floats(255), 256)


def _as_rows(source: Any, width: int) -> tuple[Any, Any]:
    """Return tokens as the rows of a matrix, and their shape without its last axis."""
    return ops.reshape(source, [-1, width], False), ops.slice(ops.shape_of(source), [0], [-1], [1])


def _apply(
    rows: Any, integers: np.ndarray, scales: np.ndarray, bias: np.ndarray, gelu: Any, kernel: Kernel
) -> Any:
    """Apply eight-bit weights, a bias and perhaps a GELU to the rows of a matrix."""
    pixel = (1, 1) if kernel == "convolution" else ()  # Each row is then an image of one pixel.
    weights = ops.convert(ops.constant(integers.reshape(*integers.shape, *pixel)), np.float32)
    weights = ops.multiply(weights, _floats(scales.reshape(-1, 1, *pixel)))
    if pixel:
        images = ops.reshape(rows, [-1, integers.shape[1], *pixel], False)
        result = ops.convolution(images, weights, [1, 1], [0, 0], [0, 0], [1, 1])
    else:
        result = ops.matmul(rows, weights, False, True)
    result = ops.add(result, _floats(bias.reshape(1, -1, *pixel)))
    if gelu:
        result = ops.gelu(result, gelu.get_attributes()["approximation_mode"])
    return ops.reshape(result, [-1, len(bias)], False) if pixel else result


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
