"""One extraction job: read some images, and pack the features of those not yet in the store."""

import platform
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from itertools import chain

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..errors import Failure
from ..methods.keys import DIGEST_BYTES, digest_of
from ..storage.sources.reading import read_items
from ..storage.store.arrays import Group
from ..storage.store.commits import Part
from ..storage.store.extractors import Hardware, extractor_of
from ..storage.store.root import Store
from ..vision.decoding import UnreadableImageError, decode_fully
from ..vision.extractor import Content, Extracted, decoding_size
from ..vision.quality import Inspection, inspect_image, thumbnail_facts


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
    extracted : int
        How many of those went through the model. The others have the features of an older pack.
    engine, note : str
        The engine that ran, and why it is not the fastest, if so.
    """

    digests: np.ndarray
    problems: dict[int, str]
    pack: str
    positions: np.ndarray
    extracted: int
    engine: str = ""
    note: str = ""


def extract_job(job: Job, store: Store, known: Group | None, hardware: Hardware) -> Packed:
    """Read a job's images, and write a pack of those whose content the store lacks.

    An image that lies only in a pack of format 1 is measured, and keeps its features unless its
    pixels now come out differently.

    Parameters
    ----------
    job : Job
    store : Store
    known : Group or None
        What the store's packs have already, as `write_known` wrote it.
    hardware : Hardware
        What this worker has to offer.

    Returns
    -------
    Packed
    """
    digests: list[bytes] = []
    problems: dict[int, str] = {}
    fresh: dict[bytes, int] = {}
    measured: dict[bytes, _Measured] = {}

    def contents() -> Iterator[Content]:
        for position, content in enumerate(read_items(job.items)):
            if isinstance(content, Failure):
                problems[position] = content.reason
                digests.append(bytes(DIGEST_BYTES))
                continue
            digests.append(digest := digest_of(content))
            place, unmeasured = _find(known, digest)
            if digest in fresh or digest in measured or (place >= 0 and not unmeasured):
                continue
            if unmeasured and (inspection := _inspect_unchanged(content, store)):
                measured[digest] = _Measured(position, place, inspection)
            else:
                fresh[digest] = position
                yield content

    extracted, engine, note = _features(contents(), store, hardware)
    outcomes = dict(zip(fresh, extracted.problems, strict=True))
    problems |= {at: why for at, digest in enumerate(digests) if (why := outcomes.get(digest))}
    usable = [at for at in fresh.values() if at not in problems]
    positions = np.array(usable + [image.position for image in measured.values()], np.int64)
    features = extracted.features
    inspections = extracted.inspections + [image.inspection for image in measured.values()]
    if known and measured:
        places = np.array([image.place for image in measured.values()])
        rows = known.read("pack", places), known.read("row", places)
        features = np.concatenate([features, store.packs.features(*rows, store.identity.width)])
    # In order of class, so that gathering a class reads few chunks.
    order = np.argsort(job.items["label"].cat.codes.to_numpy()[positions], kind="stable")
    inspections = [inspections[row] for row in order] if inspections else []
    pack = ""
    if len(positions):
        pack = store.packs.write(
            [digests[at] for at in positions[order]],
            features[order],
            [inspection.thumbnail for inspection in inspections],
            {"engine": engine, "machine": platform.machine(), **_versions()},
            [inspection.facts for inspection in inspections],
        )
    table = np.frombuffer(b"".join(digests), np.uint8).reshape(-1, DIGEST_BYTES)
    return Packed(table, problems, pack, positions[order], len(usable), engine, note)


@dataclass(frozen=True)
class _Measured:
    """An image that keeps its features: its position in the job, and its place among the known."""

    position: int
    place: int
    inspection: Inspection


def _inspect_unchanged(content: Content, store: Store) -> Inspection | None:
    """Inspect an image, unless the features that format 1 has of it are of other pixels."""
    try:
        decoded = decode_fully(content, decoding_size(store.identity))
        return None if decoded.adapted else inspect_image(content, decoded)
    except UnreadableImageError:
        return None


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


def write_known(known: Group, digests: np.ndarray, packs: ExtensionArray, rows: np.ndarray) -> None:
    """Tell a run's jobs which contents the store has.

    Parameters
    ----------
    known : Group
        Where to write.
    digests : ndarray of shape (n_contents, 16)
        The distinct digests in the store's packs.
    packs, rows : arrays of shape (n_contents,)
        Where the features of each unmeasured content lie. The row is -1 for a measured one.
    """
    order = np.argsort(digests.view("S16")[:, 0])
    known.make().put("digest", digests[order], ["content", "byte"])
    if (rows >= 0).any():
        known.put("pack", packs.take(order).to_numpy(object), ["content"])
        known.put("row", rows[order], ["content"])


def _find(known: Group | None, digest: bytes) -> tuple[int, bool]:
    """A content's place among the known ones, or else -1, and whether it is unmeasured there."""
    if known:
        digests, unmeasured = _read_known(known)
        place = int(digests.searchsorted(digest))
        if digests[place : place + 1].tobytes() == digest:
            return place, bool(unmeasured[place])
    return -1, False


@lru_cache(maxsize=1)
def _read_known(known: Group) -> tuple[np.ndarray, np.ndarray]:
    digests = known.read("digest").view("S16")[:, 0]
    return digests, known.read("row") >= 0 if known.has("row") else np.zeros(len(digests), bool)


@lru_cache(maxsize=1)
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("typica", "pillow", "torch", "timm", "openvino")}


def gather(part: Part, store: Store, unmeasured: Collection[str] = ()) -> None:
    """Copy a part's features and facts out of the packs, so that a class can be read in one go.

    Parameters
    ----------
    part : Part
    store : Store
    unmeasured : collection of str
        The packs of format 1, in which only a split that the run has not listed can still lie.
    """
    packs, rows = part.read("pack"), part.read("row")
    part.write(features=store.packs.features(packs, rows, part.split.width))
    if store.identity.family.reads_images:
        facts = store.packs.facts(packs, rows, unmeasured)
    else:
        facts = np.tile(thumbnail_facts(b""), (len(rows), 1))
    part.write(width=facts[:, 0], height=facts[:, 1], file_size=facts[:, 2], quality=facts[:, 3:])
