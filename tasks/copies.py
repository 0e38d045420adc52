"""The workers' tasks that find copies. Each reads rows from all over a commit, by position."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from ..analysis.duplicates import read_features
from ..methods.audit.alignment import SIDE, sketch
from ..methods.audit.copies import ReadFeatures
from ..methods.audit.matching import COLOUR_SIDE, Pictures, match_pairs
from ..methods.vectors import batches
from ..storage.store.commits import Commit
from ..storage.store.root import Store
from ..vision.decoding import open_thumbnail

#: The array of the commit's model that holds the `sketch` of each small image, by position.
SKETCHES = "copy_sketches"


def with_features(item: Any, function: Callable[[Any, ReadFeatures], Any], commit: Commit) -> Any:
    """Return `function(item, read_features)`, where the latter reads the commit's features."""
    return function(item, partial(read_features, commit))


def with_sketches(item: Any, function: Callable[[Any, ReadFeatures], Any], commit: Commit) -> Any:
    """The same as `with_features`, with the stored sketches in place of the features."""
    return function(item, lambda rows: commit.model.read(SKETCHES, rows).astype(np.float32))


def sketch_images(positions: np.ndarray, commit: Commit, store: Store) -> np.ndarray:
    """Return the `sketch` of the thumbnails at some distinct positions, in ascending order."""
    pictures = _read_pictures(positions, commit, store).grey
    return np.vstack([sketch(pictures[batch]) for batch in batches(len(pictures), SIDE**2)])


def match_thumbnails(pairs: np.ndarray, commit: Commit, store: Store) -> np.ndarray:
    """Return what `match_pairs` says of the thumbnails at some pairs of positions, (pair, 2)."""
    positions, places = np.unique(pairs, return_inverse=True)
    return match_pairs(_read_pictures(positions, commit, store), places)


def pictures_of(jpegs: Sequence[bytes]) -> Pictures:
    """Decode some thumbnails. An empty one stays black, which matches nothing."""
    grey, sizes = np.zeros((len(jpegs), SIDE, SIDE), np.uint8), np.ones(len(jpegs))
    for place, jpeg in enumerate(jpegs):
        if jpeg:
            image = open_thumbnail(jpeg, "L")
            grey[place] = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
            sizes[place] = (image.width * image.height) ** 0.5

    def read_colours(place: int) -> np.ndarray:
        image = open_thumbnail(jpegs[place])
        return np.asarray(image.resize((COLOUR_SIDE, COLOUR_SIDE), Image.Resampling.BOX))

    def read_whole(place: int) -> np.ndarray:
        return np.asarray(open_thumbnail(jpegs[place], "L"))

    return Pictures(grey, sizes, read_colours, read_whole)


def _read_pictures(positions: np.ndarray, commit: Commit, store: Store) -> Pictures:
    """The pictures at some distinct positions, in ascending order."""
    places = [(split, rows) for split, _, rows in commit.locate(positions) if len(rows)]
    return pictures_of([jpeg for place in places for jpeg in store.thumbnails(*place)])
