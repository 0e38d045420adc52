"""The views of how a collection grows: new images, unseen classes, and the search by text."""

import threading
from dataclasses import asdict
from typing import Any

import numpy as np

from ..analysis.labelling import Placement, batch_rows, label_split
from ..analysis.search import TextSearch, suggest_names
from ..errors import TypicaError
from ..methods.labelling.placement import LABELLED, NEW
from .images import recognised
from .scene import Listing, Scene

_MATCHES = 120
# One model serves all requests, and takes one text at a time.
_SEARCHING = threading.Lock()


def unlabelled_splits(scene: Scene) -> list[str]:
    """The splits that have unlabelled images, if there are classes to give them."""
    splits = scene.commit.splits if scene.commit.classes else {}
    # An image of train whose label has been taken back is placed only by the next update.
    placed = [name for name, split in splits.items() if batch_rows(split).start < split.rows]
    return [name for name in placed if len(scene.members("", name))]


def _labelling(scene: Scene, split: str, accuracy: float) -> Placement:
    return scene.once(
        ("labelling", split, accuracy), lambda: label_split(scene.commit, split, accuracy)
    )


def _parts(scene: Scene, split: str, accuracy: float) -> dict[str, np.ndarray]:
    """The images that still lack a label, as places in the labelling, by status or by group."""
    found = _labelling(scene, split, accuracy)
    waiting = np.isin(found.positions, scene.members("", split))
    # An image whose predicted class has been dropped since has no label to accept.
    placed = np.array(scene.present_classes())[found.predicted] != ""
    sure, rising = placed & (found.status == LABELLED), np.argsort(found.confidence, kind="stable")
    unsure = ~sure & (found.status != NEW)
    parts = {"labelled": rising[sure[rising]], "unsure": rising[unsure[rising]]}
    parts |= {group.name: found.positions.searchsorted(group.positions) for group in found.groups}
    parts["alone"] = np.flatnonzero((found.status == NEW) & (found.group < 0))
    return {name: at[waiting[at]] for name, at in parts.items()}


def batch(scene: Scene, split: str, accuracy: float) -> list[dict[str, Any]]:
    """Divide the unlabelled images of a split by what can be done with them.

    Parameters
    ----------
    scene : Scene
    split : str
    accuracy : float
        The share of the labelled part that is to be right.

    Returns
    -------
    list of dict
        The `part`, `count` and `cover` image of those that are "labelled", "unsure", in a proposed
        class, or new and "alone". A proposed class also has its `nearest` class, and `names`.
    """
    found, parts = _labelling(scene, split, accuracy), _parts(scene, split, accuracy)
    names = scene.once(
        ("group names", split, accuracy),
        lambda: suggest_names(scene.commit, [group.positions for group in found.groups]),
    )
    groups = {
        group.name: {"nearest": scene.present(group.nearest), "names": own}
        for group, own in zip(found.groups, names, strict=True)
    }
    return [
        {"part": part, "count": len(at), "cover": found.positions[at[0]], **groups.get(part, {})}
        for part, at in parts.items()
        if len(at)
    ]


def batch_part(
    scene: Scene, split: str, accuracy: float, part: str, most: int | None = None
) -> dict[str, Any]:
    """The `images` of a part of `batch`, and for the first `most` what is `proposed` for them.

    That is the predicted class and the runner-up, as places in `classes`, and the confidence.
    """
    found = _labelling(scene, split, accuracy)
    at = _parts(scene, split, accuracy).get(part, np.zeros(0, int))
    columns = found.predicted, found.runner_up, found.confidence.astype(float).round(3)
    return {
        "images": Listing(found.positions[at]),
        "classes": scene.present_classes() if part in ("labelled", "unsure") else [],
        "proposed": list(zip(*(values[at[:most]].tolist() for values in columns), strict=True)),
    }


def unseen(scene: Scene) -> dict[str, Any]:
    """The zero-shot model's `summary`, `notes`, `table`, unseen `classes` and their `costs`."""
    if not (found := recognised(scene)):
        raise TypicaError("This store has no zero-shot model: fit one with `typica zeroshot fit`.")
    pictured = (np.r_[found.images(each.name), found.missed(each.name)] for each in found.classes)
    covers = (scene.alive(positions)[:1].tolist() for positions in pictured)
    return {
        "summary": found.summary.partition(" (")[0].rstrip(".") + ".",  # The page lists them all.
        "notes": found.notes,
        "table": found.table,
        "classes": [
            asdict(c) | {"covers": at} for c, at in zip(found.classes, covers, strict=True)
        ],
        "costs": [(cost.name, cost.before, cost.after) for cost in found.costs],
    }


def unseen_images(scene: Scene, name: str) -> dict[str, Listing]:
    """The images that are `predicted` as an unseen class, and those of it that were `missed`."""
    found = recognised(scene)
    lists = {"predicted": found.images(name), "missed": found.missed(name)} if found else {}
    return {key: Listing(scene.alive(positions)) for key, positions in lists.items()}


def matches(scene: Scene, text: str) -> Listing:
    """The images of all splits that best match a description, the best first."""
    dropped = scene.dropped.copy()

    def find() -> np.ndarray:
        with _SEARCHING:
            searcher = scene.once("search", lambda: TextSearch(scene.commit))
            return searcher.find(text, count=_MATCHES, dropped=dropped)[0]

    return Listing(scene.unlocked(find))
