"""The questions that the pages can ask, and how the answers are sent."""

import json
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ..methods.audit.findings import KINDS
from ..storage.store.findings import IMAGE_KINDS
from ..wordnet import readable
from . import classes, growth, history, images, queues
from .scene import Listing, Scene, Shown

#: The cards that come with a long list. The page asks for the others as it nears them.
FIRST_CARDS = 60


def progress(scene: Scene) -> dict[str, Any]:
    """What every decision may change: the `counts` of open findings, and the number of batches."""
    return {
        "counts": {kind: len(queues.open_rows(scene, kind)) for kind in KINDS},
        "batches": len(scene.collection.batches),
        "pending": scene.collection.pending,
        "dropped": int(scene.dropped.sum()),
        "classes": scene.current("classes", scene.collection.classes),
    }


def about(scene: Scene) -> dict[str, Any]:
    """What every page needs to know of the store and its commit."""
    commit, stored = scene.commit, queues.stored_findings(scene)
    labels = {*scene.collection.outcome.numbers, *scene.collection.outcome.images.names}
    labels.update(commit.zeroshot.attrs["classes"] if commit.zeroshot else ())
    return progress(scene) | {
        "scene": scene.name,
        "store": PurePosixPath(scene.store.url).name,
        "model": scene.store.identity.name,
        "commit": commit.number,
        "time": commit.time,
        "splits": list(commit.splits),
        "names": readable_names(labels),
        "found": stored.counts if stored else None,
        "pictures": scene.originals.has_pictures,
        "unlabelled": growth.unlabelled_splits(scene),
        "zeroshot": bool(commit.zeroshot),
        "prepared": bool(commit.text),
        "failed": commit.summary.get("failed", 0),
    }


def readable_names(labels: set[str]) -> list[tuple[str, str]]:
    """Each of some labels that people know by another name, with that name."""
    return [(label, name) for label in sorted(labels) if (name := readable(label)) != label]


def overview(scene: Scene) -> dict[str, Any]:
    """The figures of each of the `splits`, and the `worst` images of each kind of finding."""
    outcome, splits = scene.collection.outcome, []
    predicted, flagged = classes.predictions(scene), queues.open_kinds(scene) >= 0
    for name, split in scene.commit.splits.items():
        span = scene.span(name)
        alive = ~outcome.dropped[span]
        known = alive & (np.arange(split.rows) < split.bounds[-1])
        counted = {
            "images": alive,
            "unlabelled": alive & (outcome.labels[span] == outcome.numbers.get("", -1)),
            "known": known,
            "recognised": known & (predicted[span] == outcome.labels[span]),
            "flagged": flagged[span],
        }
        splits.append({"name": name} | {key: np.count_nonzero(v) for key, v in counted.items()})
    worst = {kind: queues.open_positions(scene, kind) for kind in IMAGE_KINDS}
    for kind in KINDS.keys() - worst.keys():
        first = queues.queue(scene, kind, 1)["questions"]
        worst[kind] = first[0]["images"].positions if first else np.zeros(0, int)
    return {"splits": splits, "worst": {kind: Shown(at[:5]) for kind, at in worst.items()}}


#: Each takes a scene, and then what the page sends, by name.
VIEWS: dict[str, Callable[..., Any]] = {
    "about": about,
    "progress": progress,
    "overview": overview,
    "queue": queues.queue,
    "questions": queues.questions,
    "part": lambda scene, number: Listing(queues.smaller_part(scene, number)),
    "classes": classes.class_list,
    "members": classes.class_images,
    "portrait": classes.portrait,
    "confusions": classes.confusions,
    "confused": classes.confused_images,
    "cards": images.some_cards,
    "context": images.context,
    "similar": images.similar,
    "map": images.map_view,
    "region": images.region,
    "batch": growth.batch,
    "batch_part": growth.batch_part,
    "unseen": growth.unseen,
    "unseen_images": growth.unseen_images,
    "matches": growth.matches,
    "decisions": history.decisions,
    "changes": history.changes,
    "changed": history.changed,
    "failures": history.failures,
}


def encode(answer: Any, shown: set[int], most: int | None = None) -> str:
    """Write a view's answer as JSON.

    Parameters
    ----------
    answer : object
        A `Shown` in it becomes a list, and a `Listing` becomes its `total` and its `images`.
    shown : set of int
        The positions that need a card are added to it.
    most : int, optional
        If given, a `Listing` is cut to this length, and all that is left of it needs cards.

    Returns
    -------
    str
    """

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        positions = value.positions.tolist()
        if isinstance(value, Shown):
            shown.update(positions)
            return positions
        shown.update(positions[: FIRST_CARDS if most is None else most])
        return {"total": len(positions), "images": positions[:most]}

    return json.dumps(answer, separators=(",", ":"), default=plain)


def with_cards(scene: Scene, answer: Any) -> str:
    """Write an answer as the `data` of a JSON object that also has the `cards` that it needs."""
    data = encode(answer, shown := set())
    cards = images.cards(scene, np.array(sorted(shown), int)) if shown else {}
    return f'{{"data":{data},"cards":{encode(cards, shown)}}}'
