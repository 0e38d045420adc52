"""The workers' tasks that prepare a commit for text. Each is safe to run twice."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import Failure, TypicaError
from ..methods.keys import digest_of
from ..methods.vectors import unit
from ..storage import text
from ..storage.sources.reading import read_items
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
    keys = images["key"].loc[positions].to_numpy()
    return text.Sample(positions, keys, embeddings, np.isin(positions, thumbnails))


def sketch_images(span: slice, commit: Commit) -> None:
    """Write the sketches of the images at a span of positions."""
    group, positions = text.text_group(commit), np.arange(span.start, span.stop)
    features = text.read_features(commit, positions)
    embeddings, landmark = text.read_text_map(group).place(features)
    sample = text.read_sample(group)
    own = sample.take(np.isin(sample.positions, positions))
    rows = own.positions - span.start
    embeddings[rows] = unit(embeddings[rows] + _OWN_WEIGHT * own.embeddings)
    words = text.read_vocabulary(group).embeddings
    sketches = text.read_sketcher(group).sketch(embeddings, landmark, words)
    text.write_sketches(group, span.start, sketches)
