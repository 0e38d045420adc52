"""What the report shows of a commit's findings."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ..methods.audit.findings import KINDS
from ..methods.audit.quality import DEFECTS
from ..phrases import counted
from ..storage.store.commits import TRAIN, Commit
from ..storage.store.findings import Findings, has_findings, open_findings

# The most faults of classes that are pictured for each kind, and the images for each.
_FAULTS, _EXAMPLES = 20, 12
# The most images that are shown for each kind that has no section of its own.
_IMAGES = 96


@dataclass(frozen=True)
class Gallery:
    """Some images under a `title` and a `note`, by their `positions` in the commit.

    If it compares two sets, the first `marked` images are those of the first.
    """

    title: str
    note: str
    positions: np.ndarray
    marked: int = 0


@dataclass(frozen=True)
class Overview:
    """A commit's findings, as the page lays them out.

    Attributes
    ----------
    doubted : int array
        The positions of the images whose label is in doubt, the most suspicious first.
    counts : dict of str to int, or None
        The number of findings of each kind that has any. It is None for a commit without findings.
    faults : dict of int to list of str
        What is wrong with each class that has a finding.
    galleries : dict of str to list of Gallery
        For each kind but wrong labels and copies, which have sections of their own.
    """

    doubted: np.ndarray
    counts: dict[str, int] | None = None
    faults: dict[int, list[str]] = field(default_factory=dict)
    galleries: dict[str, list[Gallery]] = field(default_factory=dict)


def overview(commit: Commit) -> Overview:
    """Choose what to show of a commit's findings. An older commit has only its column `review`."""
    if not has_findings(commit):
        doubted = np.flatnonzero(commit.read("review"))
        return Overview(doubted[np.argsort(-commit.read("suspicion")[doubted], kind="stable")])
    found = open_findings(commit)
    faults, galleries = _class_findings(commit, found)
    for kind in ("off_topic", *DEFECTS):
        if count := found.counts[kind]:
            shown = f"the worst {_IMAGES} of {count:,}" if count > _IMAGES else "the worst first"
            title = kind.replace("_", " ").capitalize()
            galleries[kind] = [Gallery(title, shown, found.positions(found.rows(kind))[:_IMAGES])]
    counts = {kind: count for kind, count in found.counts.items() if count and kind in KINDS}
    return Overview(found.positions(found.rows("wrong_label")), counts, faults, galleries)


def _class_findings(
    commit: Commit, found: Findings
) -> tuple[dict[int, list[str]], dict[str, list[Gallery]]]:
    numbers = {name: number for number, name in enumerate(commit.classes)}
    faults: dict[int, list[str]] = defaultdict(list)
    galleries: dict[str, list[Gallery]] = defaultdict(list)

    def members(name: str) -> np.ndarray:
        return np.arange(*commit.splits[TRAIN].bounds[numbers[name] : numbers[name] + 2])

    def show(kind: str, title: str, note: str, *sets: np.ndarray) -> None:
        if len(galleries[kind]) < _FAULTS:
            examples = [evenly(rows, _EXAMPLES // len(sets)) for rows in sets]
            marked = len(examples[0]) if len(sets) > 1 else 0
            galleries[kind].append(Gallery(title, note, np.concatenate(examples), marked))

    for name in found.read(found.rows("incoherent_class"))["label"].tolist():
        faults[numbers[name]].append("its images have little in common")
        show("incoherent_class", f"Is {name} a class?", faults[numbers[name]][-1], members(name))

    pairs = found.read(found.rows("overlapping_classes"))
    for one, other in zip(pairs["label"].tolist(), pairs["suggested_label"].tolist(), strict=True):
        faults[numbers[one]].append(f"overlaps with {other}")
        faults[numbers[other]].append(f"overlaps with {one}")
        title = f"Are {one} and {other} one class?"
        show("overlapping_classes", title, "some images of each", members(one), members(other))

    positions = found.positions(found.rows("mixed_class"))
    labels = commit.read("class_index")[positions]
    for label in dict.fromkeys(labels.tolist()):
        name, part = commit.classes[label], positions[labels == label]
        size = f"the smaller part has {counted(len(part), 'image')}"
        faults[label].append(f"seems to be two things: {size}")
        note = f"{size}, of which some are framed"
        show("mixed_class", f"Is {name} two things?", note, part, np.setdiff1d(members(name), part))
    return dict(faults), dict(galleries)


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """Choose up to `most` of some `rows`, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]
