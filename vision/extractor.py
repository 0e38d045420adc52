"""Images in, features and thumbnails out."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import numpy as np
from PIL import Image

from .decoding import UnreadableImageError, decode
from .engines.base import Engine
from .engines.selection import choose_engine
from .models.base import DescriptorFamily
from .models.cards import StoredFiles
from .models.identity import Identity
from .preprocessing import Preprocessing

Content = bytes | np.ndarray

THUMBNAIL_PIXELS = 96
_AHEAD_BYTES = 256 << 20  # of files that wait for a decoder


@dataclass(frozen=True)
class Extracted:
    #: For each input in turn, why it failed; empty if it has a row in the other two.
    problems: list[str]
    features: np.ndarray
    thumbnails: list[bytes]

    @classmethod
    def nothing(cls, width: int, problems: Iterable[str] = ()) -> "Extracted":
        return cls(list(problems), np.empty((0, width), np.float32), [])


@dataclass(frozen=True)
class Extractor:
    width: int
    #: From an upright RGB image to the engine's input. Without an engine, to the features.
    prepare: Callable[[Image.Image], np.ndarray]
    engine: Engine | None = None
    #: A larger JPEG may be decoded at a reduced size, down to this short side.
    at_least: int | None = None
    #: Threads that decode ahead. A CPU worker has none: its core decodes and computes in turn.
    decoders: int = 0
    note: str = ""

    def __call__(self, contents: Iterable[Content]) -> Extracted:
        problems, thumbnails = [], []

        def inputs() -> Iterator[np.ndarray]:
            for prepared in self._prepare_all(contents):
                problems.append(prepared if isinstance(prepared, str) else "")
                if not isinstance(prepared, str):
                    thumbnails.append(prepared[1])
                    yield prepared[0]

        stream, size = inputs(), self.engine.batch if self.engine else 256
        batches = map(np.stack, iter(lambda: list(islice(stream, size)), []))
        if (first := next(batches, None)) is None:
            return Extracted.nothing(self.width, problems)
        batches = chain([first], batches)
        features = self.engine(batches) if self.engine else np.concatenate(list(batches))
        finite = np.isfinite(features).all(axis=1)
        for place in np.flatnonzero([not problem for problem in problems])[~finite]:
            problems[place] = "the model's features for it are not finite"
        kept = [thumbnails[row] for row in np.flatnonzero(finite)]
        return Extracted(problems, features[finite].astype(np.float32, copy=False), kept)

    def _prepare_all(self, contents: Iterable[Content]) -> Iterator[tuple[np.ndarray, bytes] | str]:
        if not self.decoders:
            yield from map(self._prepare, contents)
            return
        with ThreadPoolExecutor(self.decoders) as pool:
            ahead: deque[tuple[Future[tuple[np.ndarray, bytes] | str], int]] = deque()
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

    def _prepare(self, content: Content) -> tuple[np.ndarray, bytes] | str:
        try:
            image = decode(content, self.at_least)
        except UnreadableImageError as error:
            return str(error)
        return self.prepare(image), thumbnail(image)


def thumbnail(image: Image.Image) -> bytes:
    """A JPEG of the whole image, at most `THUMBNAIL_PIXELS` on its longer side."""
    if (shrink := max(image.size) / THUMBNAIL_PIXELS) > 1:
        size = max(round(image.width / shrink), 1), max(round(image.height / shrink), 1)
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5)
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def load_extractor(
    identity: Identity,
    files: StoredFiles,
    *,
    device: str = "cpu",
    streams: int = 1,
    decoders: int = 0,
    single: bool = False,
) -> Extractor:
    """`streams` is the number of threads that will call the extractor at once."""
    if isinstance(identity.family, DescriptorFamily):
        return Extractor(identity.width, partial(identity.family.describe, **identity.options))
    preprocessing = Preprocessing(**identity.options)
    engine, note = choose_engine(identity, files, device, streams, single)
    at_least = None if identity.fidelity == "float32" else preprocessing.decoding_size
    return Extractor(identity.width, preprocessing, engine, at_least, decoders, note)
