"""The workers' tasks that prepare a commit for text. Each is safe to run twice."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import DamagedStoreError, Failure, TypicaError
from ..methods.keys import digest_of
from ..methods.text.sketches import Sketches
from ..methods.vectors import unit
from ..storage import text
from ..storage.sources.reading import read_items
from ..storage.store.arrays import Group
from ..storage.store.commits import Commit
from ..storage.store.extractors import Hardware, image_tower_of
from ..storage.store.root import Store
from ..vision.extractor import Content

# How much a sampled image's own embedding counts beside the map's.
_OWN_WEIGHT = 0.5


@dataclass(frozen=True)
class Portion:
    """Some images of the sample, for one task.

    Attributes
    ----------
    images : DataFrame
        The `key`, `digest`, `pack` and `row` of each, under its position.
    entries : DataFrame
        What `read_items` needs of those that the source has, under their positions.
    """

    images: pd.DataFrame
    entries: pd.DataFrame


def embed_images(portion: Portion, store: Store, hardware: Hardware) -> text.Sample:
    """Embed a portion's originals, or else their thumbnails. An image with neither is left out."""
    images, has_images = portion.images, store.identity.family.reads_images
    originals: list[int] = []
    thumbnails: list[int] = []

    def contents() -> Iterator[Content]:
        with suppress(TypicaError):  # The source has gone or changed since it was listed.
            pairs = zip(portion.entries.index, read_items(portion.entries), strict=True)
            for position, content in pairs:
                if isinstance(content, Failure):
                    continue
                # The digests of a store of features are not those of its pictures.
                if not has_images or digest_of(content) == images["digest"][position]:
                    originals.append(position)
                    yield content
        if has_images:
            rest = images.drop(index=originals)
            thumbnails.extend(rest.index)
            yield from store.packs.thumbnails(rest["pack"].to_numpy(str), rest["row"].to_numpy())

    usable, embeddings = image_tower_of(hardware)(contents())
    positions = np.array(originals + thumbnails, np.int64)[usable]
    keys = images["key"].reindex(positions).to_numpy()
    return text.Sample(positions, keys, embeddings, np.isin(positions, thumbnails))


def sketch_images(span: tuple[int, np.ndarray], commit: Commit, earlier: Group | None) -> None:
    """Write the sketches of some consecutive images.

    Parameters
    ----------
    span : tuple of int and int array
        The first image's position, and each image's position in `earlier`, or -1.
    commit : Commit
        The commit being built.
    earlier : Group or None
        An earlier commit's `text_model` with the same map, whose sketches are copied.
    """
    start, sources = span
    positions, copied, parts = start + np.arange(len(sources)), np.zeros(len(sources), bool), []
    if earlier:
        with suppress(DamagedStoreError):  # They are then made again.
            parts.append(text.read_sketches(earlier, sources[sources >= 0]))
            copied = sources >= 0
    if not copied.all():
        parts.append(_sketch(commit, positions[~copied]))
    order = np.append(positions[copied], positions[~copied]).argsort()
    sketches = Sketches(*(np.concatenate(arrays)[order] for arrays in zip(*parts, strict=True)))
    text.write_sketches(text.text_group(commit), start, sketches)


def _sketch(commit: Commit, positions: np.ndarray) -> Sketches:
    group = text.text_group(commit)
    embeddings, landmark = text.read_text_map(group).place(text.read_features(commit, positions))
    sample = text.read_sample(group)
    own = sample.take(np.isin(sample.positions, positions))
    rows = positions.searchsorted(own.positions)
    embeddings[rows] = unit(embeddings[rows] + _OWN_WEIGHT * own.embeddings)
    words = text.read_vocabulary(group).embeddings
    return text.read_sketcher(group).sketch(embeddings, landmark, words)
