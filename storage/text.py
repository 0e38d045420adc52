"""What a commit that is prepared for text keeps in its group `text_model`.

That is the sample which the text model saw, the map from features to the model's space, a sketch of
every image's place there, and a vocabulary.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import TypicaError
from ..methods.text import TextMap
from ..methods.text.naming import Vocabulary
from ..methods.text.sketches import Sketcher, Sketches
from ..vision.text import TEXT_MODEL
from .store.arrays import ALL, Group, Rows
from .store.commits import TRAIN, Commit
from .store.models import read_scaling, write_scaling
from .store.root import Store

_BY_SAMPLED = ["sampled", "dimension"]
_MAP = {
    "centre": ["feature"],
    "landmarks": ["sampled", "feature"],
    "weights": _BY_SAMPLED,
    "mean": ["dimension"],
    "fitted": _BY_SAMPLED,
}


class Sample(NamedTuple):
    """Some images, with the text model's own embeddings of them.

    Attributes
    ----------
    positions : int array of shape (n,)
        A dropped image has one from `Commit.images` on, and is kept in case the drop is undone.
    keys : uint64 array of shape (n,)
        Their contents, by which a later commit reuses the embeddings.
    embeddings : array of shape (n, dimension)
    from_thumbnail : bool array of shape (n,)
        Whether the original could not be read.
    """

    positions: np.ndarray
    keys: np.ndarray
    embeddings: np.ndarray
    from_thumbnail: np.ndarray

    def take(self, which: np.ndarray) -> "Sample":
        """Return some of the images."""
        return Sample(*(values[which] for values in self))


@dataclass(frozen=True)
class Coverage:
    """How a sample was chosen.

    Attributes
    ----------
    size : int or None
        The size that the owner asked for, if any.
    reach : float
        The cosine within which the sample has an image for every image that was considered.
    model : str
        The text model that embedded it.
    """

    size: int | None = None
    reach: float = -1.0
    model: str = TEXT_MODEL


def require_images(store: Store) -> None:
    """Raise a TypicaError if a store has no images to show to the text model."""
    commit = None if store.identity.family.reads_images else store.newest()
    if not (store.identity.family.reads_images or (commit and commit.settings.get("images"))):
        raise TypicaError(
            f"{store.url} has only features, and the text model needs images: "
            "run typica on the images, or name their folder with `typica run --images`."
        )


def text_group(commit: Commit) -> Group:
    """Return a commit's group `text_model`, or raise a TypicaError if it has none."""
    if not commit.text:
        raise TypicaError(
            f"{commit.store} is not prepared for text: run `typica search STORE --prepare`."
        )
    return commit.text


def read_features(commit: Commit, positions: np.ndarray) -> np.ndarray:
    """Read the features at some distinct positions of a commit, in the order given."""
    found = np.vstack([split.read("features", rows) for split, _, rows in commit.locate(positions)])
    return found[positions.argsort().argsort()]


def write_sample(group: Group, sample: Sample, coverage: Coverage) -> None:
    """Make a group, and store a sample in it."""
    group.make(vars(coverage))
    for name, values in sample._asdict().items():
        group.put(f"sample_{name}", values, ["embedded", "dimension"][: values.ndim])


def read_sample(group: Group, dropped: bool = False) -> Sample:
    """Read a sample, with or without the images that its commit has `dropped`."""
    sample = Sample(*(group.read(f"sample_{name}") for name in Sample._fields))
    return sample if dropped else sample.take(sample.positions < group.shape("sketch_code")[0])


def read_coverage(group: Group) -> Coverage:
    """Read how a group's sample was chosen."""
    attrs = group.attrs
    return Coverage(attrs["size"], attrs["reach"], attrs["model"])


def write_text_map(group: Group, text_map: TextMap) -> None:
    """Store a map in any group."""
    for name, dims in _MAP.items():
        group.put(f"map_{name}", getattr(text_map, name), dims)
    write_scaling(group.child("map_scaling").make(), text_map.scaling)


def read_text_map(group: Group) -> TextMap:
    """Read the map that `write_text_map` stored."""
    arrays = {name: group.read(f"map_{name}") for name in _MAP}
    return TextMap(**arrays, scaling=read_scaling(group.child("map_scaling")))


def write_landmark_keys(group: Group, keys: np.ndarray) -> None:
    """Store the keys of the images that the map was fitted to, of which some may since be gone."""
    group.put("landmark_keys", keys, ["sampled"])


def read_landmark_keys(group: Group) -> np.ndarray:
    """Read the keys that `write_landmark_keys` stored."""
    return group.read("landmark_keys")


def write_vocabulary(group: Group, vocabulary: Vocabulary) -> None:
    """Store the vocabulary, so that suggesting a name needs no model."""
    for name, values in vocabulary._asdict().items():
        group.put(f"vocabulary_{name}", values, ["word", "dimension"][: values.ndim])


def read_vocabulary(group: Group) -> Vocabulary:
    """Read the vocabulary."""
    return Vocabulary(*(group.read(f"vocabulary_{name}") for name in Vocabulary._fields))


def declare_sketches(group: Group, commit: Commit, sketcher: Sketcher) -> list[slice]:
    """Store a sketcher and declare a commit's sketches. Return the positions of each task."""
    group.put("anchors", sketcher.anchors, _BY_SAMPLED)
    group.put("axes", sketcher.axes, ["dimension", "axis"])
    images, size = commit.images, 4 * commit.splits[TRAIN].chunk_rows
    group.create("sketch_landmark", [images], np.int16, ["position"], size)
    group.create(
        "sketch_code", [images, sketcher.axes.shape[1]], np.int8, ["position", "axis"], size
    )
    group.create("sketch_terms", [images, 2], np.float32, ["position", "step_and_rivalry"], size)
    return [slice(start, min(start + size, images)) for start in range(0, images, size)]


def read_sketcher(group: Group) -> Sketcher:
    """Read the sketcher that `declare_sketches` stored."""
    return Sketcher(group.read("anchors"), group.read("axes"))


def write_sketches(group: Group, start: int, sketches: Sketches) -> None:
    """Fill in one task's sketches, from the position `start` on."""
    group.write("sketch_landmark", start, sketches.landmark.astype(np.int16))
    group.write("sketch_code", start, sketches.code)
    group.write("sketch_terms", start, np.column_stack([sketches.step, sketches.rivalry]))


def read_sketches(group: Group, positions: Rows = ALL) -> Sketches:
    """Read the sketches at some positions, or all."""
    landmark, code = (group.read(f"sketch_{name}", positions) for name in ("landmark", "code"))
    return Sketches(landmark, code, *group.read("sketch_terms", positions).T)
