"""One extraction job: read some images, and pack the features of those not yet in the store."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from itertools import chain

import numpy as np
import pandas as pd

from ..errors import Failure
from ..methods.keys import DIGEST_BYTES, digest_of
from ..storage.sources.reading import read_items
from ..storage.store.arrays import Group
from ..storage.store.commits import Part
from ..storage.store.extractors import Hardware, extractor_of
from ..storage.store.root import Store
from ..vision.extractor import Content, Extracted


@dataclass(frozen=True)
class Job:
    """Some rows of a listing, for one task."""

    name: str
    items: pd.DataFrame

    def halves(self) -> list["Job"]:
        """The two halves of the job, by which an image that crashes its worker is singled out."""
        middle = len(self.items) // 2
        return [Job(self.name, part) for part in (self.items[:middle], self.items[middle:])]


@dataclass(frozen=True)
class Packed:
    """What one extraction job reports to the driver.

    Attributes
    ----------
    digests : ndarray of shape (items, 16)
        The digest of each of the job's items.
    problems : dict of int to str
        For each position in the job that has no features, the reason.
    pack : str
        The new pack, or "" if the store had everything already.
    positions : ndarray of shape (rows,)
        The position in the job of each row of that pack.
    engine, note : str
        The engine that ran, and why it is not the fastest, if so.
    """

    digests: np.ndarray
    problems: dict[int, str]
    pack: str
    positions: np.ndarray
    engine: str = ""
    note: str = ""


def extract_job(job: Job, store: Store, known: Group | None, hardware: Hardware) -> Packed:
    """Read a job's images, and write a pack of those whose content the store lacks.

    Parameters
    ----------
    job : Job
    store : Store
    known : Group or None
        Holds the sorted digests that the store's packs have already.
    hardware : Hardware
        What this worker has to offer.

    Returns
    -------
    Packed
    """
    stored = _known_digests(known) if known else np.array([], "S16")
    digests: list[bytes] = []
    problems: dict[int, str] = {}
    fresh: dict[bytes, int] = {}

    def contents() -> Iterator[Content]:
        for position, content in enumerate(read_items(job.items)):
            if isinstance(content, Failure):
                problems[position] = content.reason
                digests.append(bytes(DIGEST_BYTES))
                continue
            digests.append(digest := digest_of(content))
            if digest not in fresh and not (known and _holds(stored, digest)):
                fresh[digest] = position
                yield content

    extracted, engine, note = _features(contents(), store, hardware)
    outcomes = dict(zip(fresh, extracted.problems, strict=True))
    problems |= {at: why for at, digest in enumerate(digests) if (why := outcomes.get(digest))}
    positions = np.array([at for at in fresh.values() if at not in problems], np.int64)
    # In order of class, so that gathering a class reads few chunks.
    order = np.argsort(job.items["label"].cat.codes.to_numpy()[positions], kind="stable")
    pack = ""
    if len(positions):
        pack = store.packs.write(
            [digests[at] for at in positions[order]],
            extracted.features[order],
            [extracted.thumbnails[row] for row in order] if extracted.thumbnails else [],
            {"engine": engine, "machine": platform.machine(), **_versions()},
        )
    table = np.frombuffer(b"".join(digests), np.uint8).reshape(-1, DIGEST_BYTES)
    return Packed(table, problems, pack, positions[order], engine, note)


def _features(
    contents: Iterator[Content], store: Store, hardware: Hardware
) -> tuple[Extracted, str, str]:
    """Also returns the engine's name and its note. A job with nothing new loads no model."""
    if (first := next(contents, None)) is None:
        return Extracted.nothing(store.identity.width), "", ""
    if not store.identity.family.reads_images:
        features = np.array([first, *contents], np.float32)
        return Extracted([""] * len(features), features, []), "", ""
    extractor = extractor_of(store, hardware)
    engine = extractor.engine.name if extractor.engine else ""
    return extractor(chain([first], contents)), engine, extractor.note


@lru_cache(maxsize=1)
def _known_digests(known: Group) -> np.ndarray:
    return known.read("digest").view("S16")[:, 0]


def _holds(digests: np.ndarray, digest: bytes) -> bool:
    place = digests.searchsorted(digest)
    return digests[place : place + 1].tobytes() == digest


@lru_cache(maxsize=1)
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("typica", "pillow", "torch", "timm", "openvino")}


def gather(part: Part, store: Store) -> None:
    """Copy a part's features out of the packs, so that later stages read a class in one go."""
    part.write(features=store.packs.features(part.read("pack"), part.read("row"), part.split.width))
    unknown = np.full(part.rows.stop - part.rows.start, -1)
    part.write(width=unknown, height=unknown, file_size=unknown)
