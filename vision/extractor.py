"""The extractor, which turns images into features, and inspects them on the way."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from PIL import Image

from .decoding import UnreadableImageError, decode_fully
from .engines.base import Engine, EngineError
from .models.base import DescriptorFamily
from .models.cards import StoredFiles
from .models.identity import Identity
from .quality import Inspection, inspect_image

#: The bytes of an image file, or its uint8 pixels.
Content = bytes | np.ndarray

# An image's input to the engine and its inspection, or else why it cannot be read.
_Prepared = tuple[np.ndarray, Inspection] | str

_AHEAD_BYTES = 256 << 20  # The most bytes of files that may wait for a decoder.


@dataclass(frozen=True)
class Extracted:
    """The outcome of extracting some images.

    Attributes
    ----------
    problems : list of str
        For each image in turn, why it failed. It is empty for one that has features.
    features : ndarray of shape (n_usable, n_features)
        The float32 features of the images that did not fail, in order.
    inspections : list of Inspection
        The thumbnail, size and quality of each of those images.
    """

    problems: list[str]
    features: np.ndarray
    inspections: list[Inspection]

    @property
    def thumbnails(self) -> list[bytes]:
        """A JPEG of each image that has features."""
        return [inspection.thumbnail for inspection in self.inspections]

    @classmethod
    def nothing(cls, width: int, problems: Iterable[str] = ()) -> "Extracted":
        """Make the outcome in which no image has features, for a model of `width` features."""
        return cls(list(problems), np.empty((0, width), np.float32), [])


@dataclass(frozen=True)
class Extractor:
    """A model that is ready to run. `load_extractor` makes one.

    Attributes
    ----------
    width : int
        The number of features of one image.
    prepare : callable
        Maps an upright RGB image to the engine's input, or to its features if there is no engine.
    engine : Engine or None
        Runs the network. A descriptor has none.
    at_least : int or None
        A larger JPEG may be decoded at a reduced size, down to this short side.
    decoders : int
        The number of threads that decode ahead. A CPU worker has none, because its one core
        decodes and computes in turn.
    note : str
        Why the engine is not the fast one, for the user. It is empty if it is.
    """

    width: int
    prepare: Callable[[Image.Image], np.ndarray]
    engine: Engine | None = None
    at_least: int | None = None
    decoders: int = 0
    note: str = ""

    def __call__(self, contents: Iterable[Content]) -> Extracted:
        """Extract some images. One that cannot be used never stops the others.

        Parameters
        ----------
        contents : iterable of bytes or ndarray
            Image files, or their uint8 pixels. They are consumed only as they are needed.

        Returns
        -------
        Extracted
            The features and inspections, and why any image has none.
        """
        problems, inspections = [], []

        def inputs() -> Iterator[np.ndarray]:
            for prepared in self._prepare_all(contents):
                if isinstance(prepared, str):
                    problems.append(prepared)
                    continue
                values, inspection = prepared
                problems.append("")
                inspections.append(inspection)
                yield values

        order: list[int] = []
        batches = _batches(inputs(), self.engine.batch if self.engine else 256, order)
        if (first := next(batches, None)) is None:
            return Extracted.nothing(self.width, problems)
        batches = chain([first], batches)
        features = self.engine(batches) if self.engine else np.concatenate(list(batches))
        features = features[np.argsort(order)]
        finite = np.isfinite(features).all(axis=1)
        for place in np.flatnonzero([not problem for problem in problems])[~finite]:
            problems[place] = "the model's features for it are not finite"
        kept = [inspections[row] for row in np.flatnonzero(finite)]
        return Extracted(problems, features[finite].astype(np.float32, copy=False), kept)

    def _prepare_all(self, contents: Iterable[Content]) -> Iterator[_Prepared]:
        if not self.decoders:
            yield from map(self._prepare, contents)
            return
        with ThreadPoolExecutor(self.decoders) as pool:
            ahead: deque[tuple[Future[_Prepared], int]] = deque()
            held = 0
            for content in contents:
                size = len(content) if isinstance(content, bytes) else content.nbytes
                ahead.append((pool.submit(self._prepare, content), size))
                held += size
                while len(ahead) > 8 * self.decoders or held > _AHEAD_BYTES:
                    future, size = ahead.popleft()
                    held -= size
                    yield future.result()
            yield from (future.result() for future, _ in ahead)

    def _prepare(self, content: Content) -> _Prepared:
        try:
            decoded = decode_fully(content, self.at_least)
            inspection = inspect_image(content, decoded)
        except UnreadableImageError as error:
            return str(error)
        return self.prepare(decoded.image), inspection


def load_extractor(
    identity: Identity,
    files: StoredFiles,
    *,
    device: str = "cpu",
    streams: int = 1,
    decoders: int = 0,
    single: bool = False,
    batch: int | None = None,
) -> Extractor:
    """Load the model that an identity stands for.

    Parameters
    ----------
    identity : Identity
        The identity of a model whose family reads images.
    files : callable
        Gives the local path of a file that the store keeps, by its role.
    device : {"cpu", "cuda"}, default="cpu"
        Where a network runs.
    streams : int, default=1
        The number of threads that will call the extractor at once.
    decoders : int, default=0
        The number of threads that decode images ahead of a network.
    single : bool, default=False
        Whether the least delay on one image matters more than the highest rate on many.
    batch : int, optional
        The number of images in a batch on a CPU. By default it follows from their size.

    Returns
    -------
    Extractor
        The model, on the fastest engine that keeps its fidelity.

    Raises
    ------
    TypicaError
        If this machine cannot load the weights that the identity records.
    """
    if isinstance(identity.family, DescriptorFamily):
        return Extractor(identity.width, partial(identity.family.describe, **identity.options))
    preprocessing = identity.preprocessing
    batch = 1 if single else batch or _cpu_batch(identity)
    engine, note = _choose_engine(identity, files, device, streams, batch, single)
    at_least = decoding_size(identity)
    return Extractor(identity.width, preprocessing, engine, at_least, decoders, note)


def decoding_size(identity: Identity) -> int | None:
    """Return `Extractor.at_least` for a model, without loading the model."""
    if isinstance(identity.family, DescriptorFamily) or identity.fidelity == "float32":
        return None
    return identity.preprocessing.decoding_size


def _choose_engine(
    identity: Identity, files: StoredFiles, device: str, streams: int, batch: int, single: bool
) -> tuple[Engine, str]:
    """Return the fastest engine that keeps the identity's fidelity, and `Extractor.note`.

    The int8 engine always runs on the CPU. Each engine is imported only once it is chosen, because
    torch and OpenVINO take seconds to load.
    """
    note = ""
    if identity.fidelity == "int8":
        from .engines.int8 import int8_engine, speed_note

        engine = int8_engine(files("int8"), streams, batch)
        return engine, "" if single else speed_note(engine, identity, files)
    if identity.fidelity == "default":
        try:
            return _fast_engine(identity, files, device, streams, batch), note
        except EngineError as error:
            note = f"{identity.name} ran on torch in float32, because {error}."
    from .engines.torch import TorchEngine
    from .models.networks import network_of

    return TorchEngine(network_of(identity, files), device), note


def _fast_engine(
    identity: Identity, files: StoredFiles, device: str, streams: int, batch: int
) -> Engine:
    if device == "cpu":
        from .engines.openvino import default_engine

        return default_engine(identity, files, streams, batch)
    from .engines.torch import half_precision_engine
    from .models.networks import network_of

    return half_precision_engine(network_of(identity, files), device)


def _cpu_batch(identity: Identity) -> int:
    """Small batches stay in a core's cache. Tiny images need more, to repay each call."""
    preprocessing = identity.preprocessing
    if preprocessing.patch:  # Each call with a shape that may vary has a cost of its own.
        return min(max(8 * 224**2 // preprocessing.size**2, 1), 8)
    return min(max(100_000 // math.prod(preprocessing.crop), 2), 64)


def _batches(arrays: Iterator[np.ndarray], size: int, order: list[int]) -> Iterator[np.ndarray]:
    """Stack arrays of one shape, `size` at a time. `order` gets their numbers as they go out."""
    waiting: dict[tuple[int, ...], dict[int, np.ndarray]] = {}

    def stack(shape: tuple[int, ...]) -> np.ndarray:
        order.extend(batch := waiting.pop(shape))
        return np.stack(list(batch.values()))

    for number, array in enumerate(arrays):
        waiting.setdefault(array.shape, {})[number] = array
        if len(waiting[array.shape]) == size:
            yield stack(array.shape)
    yield from map(stack, list(waiting))
