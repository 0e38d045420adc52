"""What differs between two commits: the images, the prototypes and the outliers."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace

import numpy as np

from ..methods.keys import digest_keys
from ..phrases import counted, listed
from ..storage.decisions.applied import Applied
from ..storage.store.commits import TRAIN, Commit, Split
from ..wordnet import readable

#: A prototype has drifted once its mean has moved by this share of the class's spread.
DRIFT = 0.1
#: The typicality of an outlier. In a class of 10 to 50 the least typical member is one too.
OUTLIER = 0.02
#: The most images that are named for one kind of change.
EXAMPLES = 24

_BLOCK = 1 << 17
# Multiplying by a large odd number mixes a hash's bits and loses none.
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Example:
    """One image of a commit, which prints as ``split/path``.

    Attributes
    ----------
    split : str
        The name of its split.
    row : int
        Its row in that split.
    path : str
        Its path, relative to the root of the split.
    before, after : str or None
        For a moved image, its former and its present ``split/path``. For a relabelled one, its
        former and its present label.
    """

    split: str
    row: int
    path: str
    before: str | None = None
    after: str | None = None

    def __str__(self) -> str:
        return f"{self.split}/{self.path}"

    def line(self) -> str:
        """The image as the command prints it, with what it was before."""
        if self.before is None or self.after is None:
            return str(self)
        if self.after == str(self):
            return f"{self} from {self.before}"
        before, after = (readable(label) or "no label" for label in (self.before, self.after))
        return f"{self} from {before} to {after}"


@dataclass(frozen=True)
class Images:
    """The images that one kind of change happened to.

    Attributes
    ----------
    count : int
        How many there are.
    examples : tuple of Example
        The first 24 of them. A store's first commit names none.
    """

    count: int = 0
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True)
class Changes:
    """What differs between a commit and an earlier one.

    Attributes
    ----------
    since : int or None
        The earlier commit's number, or None if there is none, in which case every image is new.
    new : Images
        Content that the collection did not have. A further copy of an image is new too.
    edited : Images
        Other content at the same path.
    moved : Images
        The same content with the same label, at another path or in another split.
    relabelled : Images
        The same content with another label.
    removed : Images
        Content that is gone. Its examples are rows of the earlier commit.
    outliers : Images
        The new, edited and relabelled images that are in the least typical 2% of their class, or
        last in a class of 10 to 50. The least typical comes first.
    new_classes : tuple of str
        The classes that `train` has gained.
    removed_classes : tuple of str
        The classes that `train` has lost.
    drifted : dict of str to float
        For each class whose mean has moved by a tenth of its spread or more, the shift as a share
        of that spread. The largest comes first.
    unreadable : Images
        Images whose file is still there, but has failed. Its examples are rows of the earlier
        commit.
    dropped : Images
        Images that the owner's decisions have taken out. Its examples are rows of the earlier
        commit.
    restored : Images
        Images that are back because such a decision was undone.
    """

    since: int | None
    new: Images = Images()
    edited: Images = Images()
    moved: Images = Images()
    relabelled: Images = Images()
    removed: Images = Images()
    outliers: Images = Images()
    new_classes: tuple[str, ...] = ()
    removed_classes: tuple[str, ...] = ()
    drifted: dict[str, float] = field(default_factory=dict)
    unreadable: Images = Images()
    dropped: Images = Images()
    restored: Images = Images()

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
            "Dropped": self.dropped,
            "Restored": self.restored,
            "Now unreadable": self.unreadable,
            "New outliers": self.outliers,
        }
        drifted = [
            f"{readable(name)} by {shift:.0%} of its spread" for name, shift in self.drifted.items()
        ]
        classes = {
            "New": [*map(readable, self.new_classes)],
            "Removed": [*map(readable, self.removed_classes)],
            "Drifted": drifted,
        }
        lines = [
            f"{title}: {counted(found.count, 'image')} "
            f"({listed([each.line() for each in found.examples], form=str, total=found.count)})."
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
    """Compare two commits of one store.

    Parameters
    ----------
    previous : Commit or None
        The earlier commit, if there is one.
    current : Commit
        The later commit.

    Returns
    -------
    Changes
        What `current` has changed.
    """
    if previous is None:
        return Changes(None, new=Images(current.images))
    if previous.splits == current.splits:
        return Changes(previous.number)

    found = changed_positions(previous, current)
    images = {}
    for kind, (now, before) in found.items():
        gone = kind in ("removed", "unreadable", "dropped")
        images[kind] = _images(previous, before) if gone else _images(current, now)
    for kind, name in {"moved": lambda _, image: str(image), "relabelled": _label_of}.items():
        pairs = zip(images[kind].examples, _images(previous, found[kind][1]).examples, strict=True)
        examples = (replace(a, before=name(previous, b), after=name(current, a)) for a, b in pairs)
        images[kind] = replace(images[kind], examples=tuple(examples))
    return Changes(
        since=previous.number,
        new_classes=tuple(sorted(set(current.classes) - set(previous.classes))),
        removed_classes=tuple(sorted(set(previous.classes) - set(current.classes))),
        drifted=drift(previous, current),
        **images,
    )


def changed_positions(
    previous: Commit, current: Commit
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Find all the images that differ between two commits of one store.

    Parameters
    ----------
    previous, current : Commit

    Returns
    -------
    dict of str to (int array, int array)
        For each attribute of `Changes` that holds `Images`, their positions in `current` and in
        `previous`. A position is -1 where that commit lacks the image.
    """
    before, after = _Rows.of(previous), _Rows.of(current)
    # Each row pairs at most once: first in place, then by content elsewhere, then by place alone.
    kept_from, kept = _pair(
        before, after, before.place ^ before.content, after.place ^ after.content
    )
    unreadable = before.unpaired[np.isin(before.place[before.unpaired], _failed_places(current))]
    unreadable = np.union1d(unreadable, _behind_dead_links(previous, before.unpaired, current))
    before.unpaired = np.setdiff1d(before.unpaired, unreadable)
    moved_from, moved = _pair(before, after, before.content, after.content)
    dropped, restored = before.take_dropped_in(current), after.take_dropped_in(previous)
    edited_from, edited = _pair(before, after, before.place, after.place)
    old, now = np.r_[kept_from, moved_from], np.r_[kept, moved]
    relabelled = now[before.label[old] != after.label[now]]
    former = np.full(current.images, -1)
    former[np.r_[now, edited]] = np.r_[old, edited_from]

    fresh = np.concatenate([after.unpaired, edited, relabelled])
    typicality = current.read("typicality")[fresh]
    low = typicality <= _outlier_limits(current)[fresh]
    present = {
        "new": after.unpaired,
        "edited": np.sort(edited),
        "moved": np.setdiff1d(moved, relabelled),
        "relabelled": np.sort(relabelled),
        "restored": restored,
        "outliers": fresh[low][np.argsort(typicality[low], kind="stable")],
    }
    gone = {"removed": before.unpaired, "unreadable": unreadable, "dropped": dropped}
    found = {kind: (at, former[at]) for kind, at in present.items()}
    return found | {kind: (np.full(len(at), -1), at) for kind, at in gone.items()}


def _label_of(commit: Commit, example: Example) -> str:
    split = commit.splits[example.split]
    if example.row < split.bounds[-1]:
        return commit.classes[bisect_right(split.bounds, example.row) - 1]
    return str(split.read("label", slice(example.row, example.row + 1))[0])


@dataclass
class _Rows:
    """A 64-bit hash of the place (split and path), content and label at each position."""

    place: np.ndarray
    content: np.ndarray
    label: np.ndarray
    #: The positions that have no partner in the other commit yet.
    unpaired: np.ndarray

    @classmethod
    def of(cls, commit: Commit) -> "_Rows":
        """Hash a commit's rows, which takes 32 bytes of memory for each image."""
        places, labels = [], []
        for split in commit.splits.values():
            places.append(_text_hashes(split, "path", 0) * _ODD + _hashes([split.name]))
            labels.append(np.repeat(_hashes(list(commit.classes)), np.diff(split.bounds)))
            labels.append(_text_hashes(split, "label", split.bounds[-1]))
        everything = np.arange(commit.images)
        return cls(np.concatenate(places), commit.keys(), np.concatenate(labels), everything)

    def take_dropped_in(self, other: Commit) -> np.ndarray:
        """Return the unpaired positions whose content `other` has dropped, and mark them paired."""
        applied = Applied.of(other)
        keys = digest_keys(applied.read("digest")[applied.positions >= other.images])
        found = np.isin(self.content[self.unpaired], keys)
        taken, self.unpaired = self.unpaired[found], self.unpaired[~found]
        return taken


def _failed_places(commit: Commit) -> np.ndarray:
    """The places of a commit's failed images, hashed as in `_Rows`."""
    failed = [entry for entry in commit.summary.get("failures", ()) if "image" in entry]
    paths, splits = ([entry[key] for entry in failed] for key in ("image", "split"))
    return _hashes(paths) * _ODD + _hashes(splits)


def _behind_dead_links(previous: Commit, positions: np.ndarray, current: Commit) -> np.ndarray:
    """Those of some positions in `previous` whose folder is now a link that leads nowhere."""
    failures = current.summary.get("failures", ())
    folders = tuple(f"{entry['path']}/" for entry in failures if entry.get("split") == "")
    behind = []
    for split, found, rows in previous.locate(positions) if folders else ():
        for position, path in zip(found, split.read("path", rows).tolist(), strict=True):
            if path.startswith(folders) or f"{split.name}/{path}".startswith(folders):
                behind.append(position)
    return np.array(behind, int)


def _hashes(texts: list[str]) -> np.ndarray:
    return np.fromiter(map(hash, texts), np.int64, len(texts)).view(np.uint64)


def _text_hashes(split: Split, column: str, start: int) -> np.ndarray:
    blocks = (slice(first, first + _BLOCK) for first in range(start, split.rows, _BLOCK))
    return np.concatenate([_hashes([]), *(_hashes(split.read(column, b).tolist()) for b in blocks)])


def _pair(
    before: _Rows, after: _Rows, old_keys: np.ndarray, new_keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pair off unpaired rows that have equal keys, one to one, and mark them as paired.

    Returns their positions in the earlier commit, and those in the later one.
    """
    old, new = (
        rows.unpaired[np.argsort(keys[rows.unpaired])]
        for rows, keys in ((before, old_keys), (after, new_keys))
    )
    have, want = old_keys[old], new_keys[new]
    # The nth copy of a key takes the nth copy on the other side.
    places = np.searchsorted(have, want) + np.arange(len(want)) - np.searchsorted(want, want)
    found = places < np.searchsorted(have, want, side="right")
    before.unpaired, after.unpaired = np.sort(np.delete(old, places[found])), np.sort(new[~found])
    return old[places[found]], new[found]


def _outlier_limits(commit: Commit) -> np.ndarray:
    """The typicality at or below which the image at each position is an outlier."""
    # Typicality is a percentile, so a class of n has no member under 1 / n.
    sizes = np.diff(commit.splits[TRAIN].bounds)
    limits = np.append(np.clip(1.001 / np.maximum(sizes, 1), OUTLIER, 0.1001), OUTLIER)
    counts = (np.diff([*split.bounds, split.rows]) for split in commit.splits.values())
    return np.concatenate([np.repeat(limits, count) for count in counts])


def _images(commit: Commit, positions: np.ndarray) -> Images:
    shown, examples = positions[:EXAMPLES], {}
    for split, found, rows in commit.locate(shown):
        paths = split.read("path", rows).tolist()
        for position, row, path in zip(found.tolist(), rows.tolist(), paths, strict=True):
            examples[position] = Example(split.name, row, path)
    return Images(len(positions), tuple(examples[position] for position in shown.tolist()))


def drift(previous: Commit, current: Commit) -> dict[str, float]:
    """Find the classes whose mean has moved, as `Changes.drifted` holds them.

    The shift is the paper's distance between the two means, over that of one standard deviation.
    """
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
