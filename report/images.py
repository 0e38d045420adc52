"""The views of images: their cards, their neighbours and the map, and their pictures."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from ..methods.neighbours import search
from ..methods.vectors import unit
from ..storage.store.commits import TRAIN
from ..storage.store.findings import IMAGE_KINDS
from ..storage.store.layout import read_map
from ..storage.store.models import read_index, read_scaling
from ..vision.decoding import UnreadableImageError, decode
from .classes import typical_images
from .queues import evenly, open_kinds
from .scene import CARD_COLUMNS, Listing, Scene, Shown

if TYPE_CHECKING:
    from ..analysis.unseen import Recognised

#: The most points that a map draws, and the most images that a region of it lists.
MAP_POINTS, REGION_IMAGES = 20_000, 100_000
#: The longest side of a picture that is shown at full size.
FULL_PIXELS = 4096

_NEIGHBOURS, _SIMILAR, _PROBES = 6, 120, 6
# A picture up to this size is sent without loss, since it is shown enlarged.
_LOSSLESS_PIXELS = 256


def recognised(scene: Scene) -> "Recognised | None":
    """What the commit's zero-shot model makes of its images, if it has one. It needs no lock."""
    if not scene.commit.zeroshot:
        return None
    from ..analysis.unseen import Recognised  # It imports scipy.

    return scene.once("recognised", lambda: Recognised.of(scene.commit))


def cards(scene: Scene, positions: np.ndarray) -> dict[int, dict[str, Any]]:
    """Describe some images as the pages caption them.

    Parameters
    ----------
    scene : Scene
    positions : int array

    Returns
    -------
    dict of int to dict
        For each position, its `split`, `path`, `label`, `predicted` class, `typicality`, `width`,
        `height` and `bytes`. It may also have its `state` as decided, the label that it `was`
        given by the source, and an open `finding` with the `suggested` class. Whatever is unknown
        or empty is left out.
    """
    collection, present, found = scene.collection, scene.present_classes(), {}
    columns = [scene.read(name, positions).tolist() for name in CARD_COLUMNS]
    columns += [collection.read("split", positions).tolist(), collection.labels(positions).tolist()]
    columns += [collection.read_source("label", positions).tolist()]
    columns += [open_kinds(scene)[positions].tolist(), positions.tolist()]
    for row in zip(*columns, strict=True):
        predicted, typicality, path, suggested, *sizes, split, label, was, kind, position = row
        state, finding = scene.state(position), IMAGE_KINDS[kind] if kind >= 0 else ""
        card = {"predicted": present[predicted], "state": state, "finding": finding}
        card["suggested"] = scene.present(suggested) if finding == "wrong_label" else ""
        card |= dict(zip(("width", "height", "bytes"), (max(n, 0) for n in sizes), strict=True))
        card = {key: value for key, value in card.items() if value}
        if np.isfinite(typicality):
            card["typicality"] = round(typicality, 3)
        if state == "relabelled":
            card["was"] = was
        found[position] = card | {"split": split, "path": path, "label": label}
    if zeroshot := recognised(scene):  # The head knows only the seen classes.
        for position, name in zip(positions.tolist(), zeroshot.captions(positions)[0], strict=True):
            found[position] |= {"predicted": scene.present(name)} if name else {}
    return found


def some_cards(scene: Scene, images: list[int]) -> Shown:
    """The cards of some `images`, and nothing else."""
    return Shown(scene.checked(images))


def context(scene: Scene, image: int) -> dict[str, Any]:
    """What an image is judged against: its `neighbours`, and `typical` images of its `classes`."""
    at = scene.checked([image])
    rows = scene.read("neighbours", at)[0]
    names = [scene.collection.labels(at)[0], scene.present(scene.read("suggested_label", at)[0])]
    names.append(scene.present_classes()[scene.read("predicted_index", at)[0]])
    names = [name for name in dict.fromkeys(names) if name][:2]
    return {
        "classes": names,
        "typical": [typical_images(scene, name) for name in names],
        "neighbours": Shown(scene.alive(rows[rows >= 0])[:_NEIGHBOURS]),
    }


def similar(scene: Scene, image: int, split: str) -> dict[str, Any]:
    """The `images` of a split that are most like one `image`, which may be in any split.

    Only `train` has an index, so the features of any other split are read through.
    """
    at, commit, span = scene.checked([image]), scene.commit, scene.span(split)
    place = scene.read("pack", at), scene.read("row", at)
    features = scene.store.packs.features(*place, commit.splits[TRAIN].width)
    allowed = ~scene.dropped[span] & (np.arange(span.start, span.stop) != image)
    if split == TRAIN:
        index = scene.once("index", lambda: read_index(commit))
        rows = search(features, *index, among=allowed, count=_SIMILAR, probes=_PROBES).rows[0]
    else:
        other, scaling = commit.split(split), read_scaling(commit.model)
        blocks = (unit(scaling(other.read("features", rows))) for rows in other.blocks())
        query = scaling(features)[0]
        cosines = scene.unlocked(lambda: np.concatenate([block @ query for block in blocks]))
        rows = np.flatnonzero(allowed)[np.argsort(-cosines[allowed], kind="stable")[:_SIMILAR]]
    return {"image": Shown(at), "images": Listing(span.start + rows[rows >= 0])}


def map_places(scene: Scene) -> np.ndarray | None:
    """The place of each of the commit's images on the map. An older commit has no map."""
    return scene.once("map", lambda: read_map(scene.commit))


def _inside(scene: Scene, box: list[float], split: str) -> np.ndarray:
    places, span = map_places(scene), scene.span(split)
    if places is None:
        return np.zeros(0, int)
    (left, top, right, bottom), (x, y) = box, places[span].T
    inside = (left <= x) & (x <= right) & (top <= y) & (y <= bottom)
    return scene.alive(span.start + np.flatnonzero(inside))


def map_of(scene: Scene, positions: np.ndarray, total: int) -> dict[str, Any]:
    """Lay out a map of some `positions`, which stand for a `total` number of images."""
    places, outcome = map_places(scene), scene.collection.outcome
    x, y = np.zeros((2, 0)) if places is None else places[positions].astype(float).round(5).T
    used, labels = np.unique(outcome.labels[positions], return_inverse=True)
    names, flagged = list(outcome.numbers), (open_kinds(scene)[positions] >= 0).astype(int)
    points = {"images": positions, "x": x, "y": y, "labels": labels, "flagged": flagged}
    points = {key: values.tolist() for key, values in points.items()}
    return points | {"total": total, "names": [names[number] for number in used]}


def map_view(scene: Scene, box: list[float], split: str) -> dict[str, Any]:
    """An even sample of the images in a `box` of the map: its left, top, right and bottom."""
    inside = _inside(scene, box, split)
    return map_of(scene, evenly(inside, MAP_POINTS), len(inside))


def region(scene: Scene, box: list[float], split: str) -> dict[str, Any]:
    """The `images` in a box of the map, the least typical first, and how many are `inside` it."""
    inside = _inside(scene, box, split)
    ranked = scene.by_typicality(evenly(inside, REGION_IMAGES))[::-1]
    return {"inside": len(inside), "images": Listing(ranked)}


def full_picture(scene: Scene, position: int) -> tuple[bytes, str] | None:
    """Read an image from the source, and encode it anew. It needs no lock.

    Parameters
    ----------
    scene : Scene
    position : int

    Returns
    -------
    (bytes, str) or None
        A JPEG or a PNG of the pixels that the model saw, and its media type. No byte of the source
        reaches a browser. It is None if the source no longer gives that image.
    """
    if (content := scene.originals.read(position)) is None:
        return None
    try:
        image = decode(content, FULL_PIXELS // 2)
    except UnreadableImageError:
        return None
    image.thumbnail((FULL_PIXELS, FULL_PIXELS))
    kind = "png" if max(image.size) <= _LOSSLESS_PIXELS else "jpeg"
    image.save(file := io.BytesIO(), kind, quality=92, compress_level=1)
    return file.getvalue(), f"image/{kind}"
