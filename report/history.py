"""The views of what has happened to a collection: decisions, changes and failed files."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..analysis.changes import changed_positions, drift
from ..errors import DamagedStoreError
from ..storage.store.commits import Commit
from .scene import Listing, Scene, Shown

#: The rows of a long table that come with one answer.
ROWS = 120


def _decided(scene: Scene) -> dict[str, np.ndarray]:
    """The images in each state, the latest decision first."""

    def find() -> dict[str, np.ndarray]:
        states, found = (
            scene.collection.outcome.states,
            {"dropped": [], "relabelled": [], "kept": []},
        )
        for position in sorted(states, key=lambda at: states[at].time, reverse=True):
            found.get(scene.state(position), []).append(position)
        arrays = {state: np.array(positions, int) for state, positions in found.items()}
        with_their_class = np.setdiff1d(np.flatnonzero(scene.dropped), arrays["dropped"])
        return arrays | {"dropped": np.concatenate([arrays["dropped"], with_their_class])}

    return scene.current("decided", find)


def decisions(scene: Scene) -> dict[str, Any]:
    """The decisions in force: the `images` in each state, and those about `classes`."""
    changes = scene.collection.outcome.rules.classes[::-1]
    return {
        "images": {state: Listing(positions) for state, positions in _decided(scene).items()},
        "classes": [change.decision._asdict() | {"time": change.time} for change in changes],
    }


@dataclass(frozen=True)
class Comparison:
    """The `previous` commit, the `images` that differ now and before, and the `drifted` classes."""

    previous: Commit | None = None
    images: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    drifted: dict[str, float] = field(default_factory=dict)


def comparison(scene: Scene) -> Comparison:
    """Compare the commit with the last one that had other results. It needs no lock."""

    def compare() -> Comparison:
        # Fitting zero-shot makes a commit of the same images, which would hide the run's changes.
        commit, history = scene.commit, scene.store.history()
        earlier = (c for c in history if c.number < commit.number and c.splits != commit.splits)
        try:
            if previous := next(earlier, None):
                images = changed_positions(previous, commit)
                return Comparison(previous, images, drift(previous, commit))
        except DamagedStoreError:  # A repair rebuilds the latest commit, and not those before it.
            pass
        return Comparison()

    return scene.once("comparison", compare)


def changes(scene: Scene) -> dict[str, Any] | None:
    """How many images and which classes have changed, or None if there is no earlier commit."""
    found = scene.unlocked(lambda: comparison(scene))
    if not found.previous:
        return None
    before, now = set(found.previous.classes), set(scene.commit.classes)
    return {
        "since": found.previous.number,
        "time": found.previous.time,
        "counts": {kind: len(at) for kind, (at, _) in found.images.items() if len(at)},
        "added": sorted(now - before),
        "removed": sorted(before - now),
        "drifted": list(found.drifted.items()),
    }


def changed(scene: Scene, kind: str, start: int, count: int = ROWS) -> dict[str, Any]:
    """Some `rows` of one kind of change: an `image` if it is still there, and what it `was`."""
    found = scene.unlocked(lambda: comparison(scene))
    now, before = (positions[start : start + count] for positions in found.images[kind])
    was: dict[int, dict[str, str]] = {}
    for split, positions, rows in found.previous.locate(before) if found.previous else ():
        columns = (split.read(name, rows).tolist() for name in ("path", "label"))
        for position, path, label in zip(positions.tolist(), *columns, strict=True):
            was[position] = {"split": split.name, "path": path, "label": label}
    pairs = zip(now.tolist(), before.tolist(), strict=True)
    rows = [{"image": at if at >= 0 else None, "was": was.get(old)} for at, old in pairs]
    return {"rows": rows, "images": Shown(now[now >= 0])}


def failures(scene: Scene, start: int, count: int = ROWS) -> dict[str, Any]:
    """Some `rows` of the `listed` files that could not be read, each with its path and reason."""
    listed = scene.commit.summary.get("failures", [])
    rows = [[entry["path"], entry["reason"]] for entry in listed[start : start + count]]
    return {"listed": len(listed), "rows": rows}
