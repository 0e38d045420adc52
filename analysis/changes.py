"""What differs between two commits: the images, the prototypes and the outliers."""

from dataclasses import dataclass, field

import numpy as np

from ..phrases import counted, listed
from ..storage.store.commits import TRAIN, Commit, Split

DRIFT = 0.1
"""A prototype has drifted once its mean has moved by this share of the class's spread."""
OUTLIER = 0.02
"""The typicality of an outlier. In a class of 10 to 50 the least typical member is one too."""
EXAMPLES = 24

_BLOCK = 1 << 17
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Example:
    split: str
    row: int
    path: str

    def __str__(self) -> str:
        return f"{self.split}/{self.path}"


@dataclass(frozen=True)
class Images:
    """How many images something happened to, and the first `EXAMPLES` of them."""

    count: int = 0
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True)
class Changes:
    """`since` is the earlier commit's number. `removed` and `unreadable` hold its rows."""

    since: int | None
    new: Images = Images()
    edited: Images = Images()
    moved: Images = Images()
    relabelled: Images = Images()
    removed: Images = Images()
    #: Among the new, edited and relabelled images, the least typical first.
    outliers: Images = Images()
    new_classes: tuple[str, ...] = ()
    removed_classes: tuple[str, ...] = ()
    #: Class to the shift of its mean as a share of its spread, the largest first.
    drifted: dict[str, float] = field(default_factory=dict)
    #: Images whose file is still there, but has failed.
    unreadable: Images = Images()

    def lines(self) -> list[str]:
        """The changes as plain sentences."""
        if self.since is None:
            return [f"This is the first commit, with {counted(self.new.count, 'image')}."]
        images = {
            "New": self.new,
            "Edited": self.edited,
            "Moved": self.moved,
            "Relabelled": self.relabelled,
            "Removed": self.removed,
            "Now unreadable": self.unreadable,
            "New outliers": self.outliers,
        }
        drifted = [f"{name} by {shift:.0%} of its spread" for name, shift in self.drifted.items()]
        classes = {
            "New": self.new_classes,
            "Removed": self.removed_classes,
            "Drifted": drifted,
        }
        lines = [
            f"{title}: {counted(found.count, 'image')} "
            f"({listed(found.examples, form=str, total=found.count)})."
            for title, found in images.items()
            if found.count
        ]
        lines += [
            f"{title}: {counted(len(names), 'class', 'classes')} ({listed(names, form=str)})."
            for title, names in classes.items()
            if names
        ]
        return lines or [f"No image or label has changed since commit {self.since}."]


def changes_between(previous: Commit | None, current: Commit) -> Changes:
    if previous is None:
        return Changes(None, new=Images(current.images))
    if previous.splits == current.splits:
        return Changes(previous.number)

    before, after = _Rows.of(previous), _Rows.of(current)
    # Each row pairs at most once: first in place, then by content elsewhere, then by place alone.
    kept = _pair(before, after, before.place ^ before.content, after.place ^ after.content)
    unreadable = before.unpaired[np.isin(before.place[before.unpaired], _failed_places(current))]
    before.unpaired = np.setdiff1d(before.unpaired, unreadable)
    moved = _pair(before, after, before.content, after.content)
    edited = _pair(before, after, before.place, after.place)[1]
    old, now = np.hstack([kept, moved])
    relabelled = now[before.label[old] != after.label[now]]

    fresh = np.concatenate([after.unpaired, edited, relabelled])
    typicality = np.concatenate([s.read("typicality") for s in current.splits.values()])[fresh]
    low = typicality <= _outlier_limits(current)[fresh]
    outliers = fresh[low][np.argsort(typicality[low], kind="stable")]
    return Changes(
        since=previous.number,
        new=_images(current, after.unpaired),
        edited=_images(current, np.sort(edited)),
        moved=_images(current, np.setdiff1d(moved[1], relabelled)),
        relabelled=_images(current, np.sort(relabelled)),
        removed=_images(previous, before.unpaired),
        outliers=_images(current, outliers),
        new_classes=tuple(sorted(set(current.classes) - set(previous.classes))),
        removed_classes=tuple(sorted(set(previous.classes) - set(current.classes))),
        drifted=_drift(previous, current),
        unreadable=_images(previous, unreadable),
    )


@dataclass
class _Rows:
    """All of a commit's rows, split after split, as 64-bit hashes: 32 bytes an image."""

    place: np.ndarray
    content: np.ndarray
    label: np.ndarray
    unpaired: np.ndarray

    @classmethod
    def of(cls, commit: Commit) -> "_Rows":
        places, contents, labels = [], [], []
        for split in commit.splits.values():
            places.append(_text_hashes(split, "path", 0) * _ODD + _hashes([split.name]))
            contents.append(split.keys())
            labels.append(np.repeat(_hashes(list(commit.classes)), np.diff(split.bounds)))
            labels.append(_text_hashes(split, "label", split.bounds[-1]))
        columns = map(np.concatenate, (places, contents, labels))
        return cls(*columns, unpaired=np.arange(commit.images))


def _failed_places(commit: Commit) -> np.ndarray:
    """The places of a commit's failed images, hashed as in `_Rows`."""
    failed = [entry for entry in commit.summary.get("failures", ()) if "image" in entry]
    paths, splits = ([entry[key] for entry in failed] for key in ("image", "split"))
    return _hashes(paths) * _ODD + _hashes(splits)


def _hashes(texts: list[str]) -> np.ndarray:
    return np.fromiter(map(hash, texts), np.int64, len(texts)).view(np.uint64)


def _text_hashes(split: Split, column: str, start: int) -> np.ndarray:
    blocks = (slice(first, first + _BLOCK) for first in range(start, split.rows, _BLOCK))
    return np.concatenate([_hashes([]), *(_hashes(split.read(column, b).tolist()) for b in blocks)])


def _pair(before: _Rows, after: _Rows, old_keys: np.ndarray, new_keys: np.ndarray) -> np.ndarray:
    """Pair off unpaired rows that have equal keys, one to one. Returns (old rows, new rows)."""
    old, new = (
        rows.unpaired[np.argsort(keys[rows.unpaired])]
        for rows, keys in ((before, old_keys), (after, new_keys))
    )
    have, want = old_keys[old], new_keys[new]
    # The nth copy of a key takes the nth copy on the other side.
    places = np.searchsorted(have, want) + np.arange(len(want)) - np.searchsorted(want, want)
    found = places < np.searchsorted(have, want, side="right")
    before.unpaired, after.unpaired = np.sort(np.delete(old, places[found])), np.sort(new[~found])
    return np.stack([old[places[found]], new[found]])


def _outlier_limits(commit: Commit) -> np.ndarray:
    """For each row. Typicality is a percentile, so a class of n has no member under 1 / n."""
    sizes = np.diff(commit.splits[TRAIN].bounds)
    limits = np.append(np.clip(1.001 / np.maximum(sizes, 1), OUTLIER, 0.1001), OUTLIER)
    counts = (np.diff([*split.bounds, split.rows]) for split in commit.splits.values())
    return np.concatenate([np.repeat(limits, count) for count in counts])


def _images(commit: Commit, positions: np.ndarray) -> Images:
    shown, examples, start = positions[:EXAMPLES], {}, 0
    for split in commit.splits.values():
        rows = shown[(shown >= start) & (shown < start + split.rows)] - start
        for row, path in zip(rows.tolist(), split.read("path", rows).tolist(), strict=True):
            examples[start + row] = Example(split.name, row, path)
        start += split.rows
    return Images(len(positions), tuple(examples[position] for position in shown.tolist()))


def _drift(previous: Commit, current: Commit) -> dict[str, float]:
    """The paper's distance between old and new mean, over that of one standard deviation."""
    names, old, new = np.intersect1d(previous.classes, current.classes, return_indices=True)
    if not len(names):
        return {}
    weights = np.abs(current.model.read("weights", new))
    moved = np.abs(current.model.read("mean", new) - previous.model.read("mean", old))
    spread = np.maximum(current.model.read("std", new), previous.model.read("std", old))
    distance, unit = (weights * moved).sum(axis=1), (weights * spread).sum(axis=1)
    # A class of one image has no spread to measure a shift by.
    shifts = np.divide(distance, unit, out=np.zeros_like(unit), where=unit > 0)
    return {str(names[i]): float(shifts[i]) for i in np.argsort(-shifts) if shifts[i] >= DRIFT}
