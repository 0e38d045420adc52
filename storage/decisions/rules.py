"""Which decisions are in force, and what they make of a collection. Nothing here reads or writes.

The record is replayed from its start. A decision about an image belongs to its content, and among
identical files to the one that it was made for. A decision about a class holds for whatever images
the source has in that class, now and later.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...methods.audit.findings import PARTNER, Topic, topics_of
from .record import (
    ADOPTED,
    DROP,
    KEEP,
    RELABEL,
    RENAMED,
    UNDO,
    Batch,
    ClassDecision,
    File,
    ImageDecision,
)


def _name_in_split(file: File) -> tuple[str, str]:
    return file.split, posixpath.basename(file.path)


# What a file may still have in common with its former self, the surest sign first.
_LIKENESSES: tuple[Callable[[File], object], ...] = (
    lambda file: file.path,
    _name_in_split,
    lambda file: posixpath.basename(file.path),
    lambda file: (file.split, file.label),
    lambda file: file.label,
    lambda file: None,
)


@dataclass(slots=True)
class ImageState:
    """What has been decided about one file.

    Attributes
    ----------
    file : File
        The file as it was at the last decision about its content.
    source_label : str
        The source's label at the last decision about this file.
    label : str or None
        The label that it was given.
    step : int
        The number of the batch that gave it that label, from 0.
    joins, dropped : bool
        Whether it moves into `train`, and whether it leaves the collection.
    kept : frozenset of str
        The kinds of finding that were dismissed, where "" stands for all.
    time : str
        When the last decision about it was made.
    """

    file: File
    source_label: str = ""
    label: str | None = None
    step: int = -1
    joins: bool = False
    dropped: bool = False
    kept: frozenset[str] = frozenset()
    time: str = ""

    def given(self, source_label: str) -> "ImageState":
        """What still holds if the source has this label now. The source's own change wins."""
        if source_label == self.source_label:
            return self
        if self.joins and source_label == self.label:  # It agrees, so the class stays in train.
            return replace(self, source_label=source_label)
        state = replace(self, source_label=source_label, label=None, step=-1, joins=False)
        state.forget(Topic.LABEL)
        return state

    def forget(self, topics: Topic) -> None:
        """Take back the dismissal of the findings about some topics."""
        kinds = {"wrong_label", "blurred", "duplicate"} if "" in self.kept else set()
        self.kept = frozenset(k for k in self.kept | kinds if not topics_of(k) & topics)

    @property
    def dismissed(self) -> int:
        """The topics on which it gets no finding, as bits of `Topic`."""
        topics = 0 if self.label is None else Topic.LABEL.value
        for kind in self.kept:
            topics |= topics_of(kind).value
        return topics


class ClassChange(NamedTuple):
    """A decision about a class that is in force, with the `step` and `time` of its batch."""

    step: int
    time: str
    decision: ClassDecision


class Rules:
    """The decisions in force after some batches.

    Parameters
    ----------
    batches : sequence of Batch
        The record, from its start.

    Attributes
    ----------
    images : dict of int to list of ImageState
        For the key of each content that has been decided on, the files that had it.
    classes : list of ClassChange
        In their order.
    """

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.images: dict[int, list[ImageState]] = {}
        self.classes: list[ClassChange] = []
        self._steps = 0
        self._former: dict[str, str] = {}  # Of each class that the source has renamed.
        reverted: set[str] = set()
        for batch in reversed(batches):
            if batch.reverts and batch.name not in reverted:
                reverted.add(batch.reverts)
        for batch in batches:
            self.add(Batch() if batch.name in reverted else batch)

    def add(self, batch: Batch) -> list[int]:
        """Take in the next batch, which must revert nothing. Return the keys that it is about."""
        for decision in batch.classes:
            self._decide_class(decision, batch.time)
        keys = {digest: key_of(digest) for digest in batch.files}
        states = {digest: self._follow(keys[digest], batch.files[digest]) for digest in keys}
        for decision in batch.images:
            self._decide_image(states[decision.digest][decision.file], decision, batch.time)
        self._steps += 1
        return list(keys.values())

    def fate(self, label: str, step: int = -1) -> tuple[str, bool]:
        """The present name of the class that was `label` at a step, and whether it is dropped."""
        for change in self.classes:
            if change.step > step and change.decision.name == label:
                if change.decision.decision == DROP:
                    return label, True
                if change.decision.decision == RELABEL:
                    label = change.decision.label
        return label, False

    def follow(self, labels: Collection[str]) -> list[ClassDecision]:
        """Reverse each renaming by the source that its `labels` do not show, and return those.

        A run records a renaming before it commits, and may be at work still, or may have failed.
        """
        back = [
            ClassDecision(new, RENAMED, old)
            for new, old in self._former.items()
            if old in labels and new not in labels
        ]
        for decision in back:
            self._decide_class(decision, "")
        return back

    def kept_classes(self) -> list[tuple[str, str, str]]:
        """The kind, the class and the other class of each dismissed finding about classes."""
        return [
            (decision.kind, self.fate(decision.name, step)[0], self.fate(decision.label, step)[0])
            for step, _, decision in self.classes
            if decision.decision == KEEP
        ]

    def changes_to_undo(self, name: str) -> list[ClassChange]:
        """The decisions about the class `name`, or else the one that gave a class that name."""
        own = [change for change in self.classes if change.decision.name == name]
        return own or [change for change in self.classes if change.decision.label == name][-1:]

    def _follow(self, key: int, files: Sequence[File]) -> list[ImageState]:
        """Return the state of each of the files that have some content now."""
        states = self.images.setdefault(key, [])
        paired, followed = pair_files(states, files), []
        for number, file in enumerate(files):
            if number not in paired:
                states.append(ImageState(file, file.label))
            followed.append(paired.get(number, states[-1]))
            followed[-1].file = file
        return followed

    def _decide_image(self, state: ImageState, decision: ImageDecision, time: str) -> None:
        if state.source_label != state.file.label:
            now = state.given(state.file.label)
            state.source_label, state.label, state.kept = now.source_label, now.label, now.kept
            state.joins = now.joins
        state.time = time
        if decision.decision == RELABEL:
            state.label, state.step, state.joins = decision.label, self._steps, decision.joins
        elif decision.decision == KEEP:
            state.kept |= {decision.kind}
        elif decision.decision == UNDO:
            state.forget(topics := topics_of(decision.kind) if decision.kind else ~Topic(0))
            if Topic.LABEL in topics:
                state.label, state.joins = None, False
        if decision.kind != PARTNER:
            state.dropped = decision.decision == DROP

    def _decide_class(self, decision: ClassDecision, time: str) -> None:
        if decision.decision == RENAMED:
            self._rename(decision.name, decision.label)
            self._former.pop(decision.name, None)
            self._former[decision.label] = decision.name
        elif decision.decision == ADOPTED:
            self.classes = [c for c in self.classes if c.decision.name != decision.name]
        elif decision.decision == UNDO:
            for change in self.changes_to_undo(decision.name)[::-1]:
                self.classes.remove(change)
                undone = change.decision
                if undone.decision == RELABEL and not undone.merges:
                    self._rename(undone.label, undone.name, change.step)
        else:
            self.classes.append(ClassChange(self._steps, time, decision))

    def _rename(self, old: str, new: str, since: int | None = None) -> None:
        """Call a class `new` in what was decided `since` a step, or else in the source as well."""

        def named(name: str) -> str:
            return new if name == old else name

        for state in (state for states in self.images.values() for state in states):
            if since is None:
                state.source_label = named(state.source_label)
            if state.label == old and state.step >= (since or 0):
                state.label = new
        for place, (step, time, decision) in enumerate(self.classes):
            if step >= (since or 0):
                decision = decision._replace(name=named(decision.name), label=named(decision.label))
                self.classes[place] = ClassChange(step, time, decision)


def key_of(digest: str) -> int:
    """The key of the content that has a hexadecimal digest, as `digest_keys` defines it."""
    return int.from_bytes(bytes.fromhex(digest[:16]), "little")


def pair_files(states: Sequence[ImageState], files: Sequence[File]) -> dict[int, ImageState]:
    """Find which of some identical files is which, after they may have been moved or deleted.

    Parameters
    ----------
    states : sequence of ImageState
        The files as they were.
    files : sequence of File
        The files as they are.

    Returns
    -------
    dict of int to ImageState
        The state of each of `files` that is not new, by its place.
    """
    paired: dict[int, ImageState] = {}

    def pair_by(likeness: Callable[[File], object], free: Sequence[ImageState]) -> list[ImageState]:
        waiting: dict[object, list[ImageState]] = defaultdict(list)
        for state in reversed(free):
            waiting[likeness(state.file)].append(state)
        for number, file in enumerate(files):
            if number not in paired and (alike := waiting.get(likeness(file))):
                paired[number] = alike.pop()
        return [state for alike in waiting.values() for state in reversed(alike)]

    # Cleaning may move a file that stays to the very path of a dropped twin of the same name.
    places = {(file.split, file.path) for file in files}
    missing = (s.file for s in states if not s.dropped and s.file[:2] not in places)
    moved = set(map(_name_in_split, missing)) if len(files) < len(states) else set()
    yielding = {id(s): s for s in states if s.dropped and _name_in_split(s.file) in moved}
    free = pair_by(lambda file: file[:2], [s for s in states if id(s) not in yielding])
    free += yielding.values()
    # If some files are gone, they are taken to be the dropped ones, so that no survivor is lost.
    staying, dropped = ([s for s in free if s.dropped == value] for value in (False, True))
    free = staying + dropped[: max(len(files) - len(paired) - len(staying), 0)]
    for likeness in _LIKENESSES if free else ():
        free = pair_by(likeness, free)
    return paired


@dataclass(frozen=True)
class Images:
    """The images of a collection as its source has them, each at a position.

    Attributes
    ----------
    names : sequence of str
        Labels, among which "" stands for none.
    labels : int array of shape (image,)
        Each image's label, as a place in `names`.
    read_keys : callable
        Returns the key of each image's content. It is called once at most.
    read_files : callable
        Returns the `File` at each of some positions.
    """

    names: Sequence[str]
    labels: np.ndarray
    read_keys: Callable[[], np.ndarray]
    read_files: Callable[[np.ndarray], list[File]]

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self.read_keys()
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    def with_content(self, keys: Collection[int]) -> Iterator[list[int]]:
        """Yield the positions of the images that have each of some keys."""
        if keys:
            (known, order), wanted = self._sorted_keys, np.fromiter(keys, np.uint64, len(keys))
            starts, stops = (known.searchsorted(wanted, side) for side in ("left", "right"))
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
                yield order[start:stop].tolist()

    def files(self, groups: Iterable[Sequence[int]]) -> dict[int, File]:
        """Read the file at every position in some groups of positions."""
        positions = [position for group in groups for position in group]
        return dict(zip(positions, self.read_files(np.array(positions, int)), strict=True))


@dataclass
class Outcome:
    """What the decisions in force make of each image. `Outcome.of` makes one.

    Attributes
    ----------
    images : Images
    rules : Rules
    numbers : dict of str to int
        A number for each label, counted from 0 in the dict's order.
    labels : int array of shape (image,)
        The number of each image's label as decided.
    dropped, joins : bool arrays of shape (image,)
        Whether it leaves the collection, and whether it moves into `train`.
    dismissed : uint8 array of shape (image,)
        The topics on which it gets no finding, as bits of `Topic`.
    states : dict of int to ImageState
        What is in force for each position that has been decided on.
    overruled : set of int
        The positions whose decided label gave way to another new label in the source.
    unrecorded : list of ClassDecision
        What `Rules.follow` returned. It must be recorded before any further decision.
    """

    images: Images
    rules: Rules
    numbers: dict[str, int]
    labels: np.ndarray
    dropped: np.ndarray
    joins: np.ndarray
    dismissed: np.ndarray
    states: dict[int, ImageState] = field(default_factory=dict)
    overruled: set[int] = field(default_factory=set)
    unrecorded: list[ClassDecision] = field(default_factory=list)
    _fates: dict[tuple[str, int], tuple[str, bool]] = field(default_factory=dict)

    @classmethod
    def of(cls, images: Images, rules: Rules) -> "Outcome":
        """Apply all of `rules` to `images`."""
        used = np.flatnonzero(np.bincount(images.labels)).tolist()
        unrecorded = rules.follow({images.names[number] for number in used})
        fates, numbers = [rules.fate(name) for name in images.names], {}
        labels = np.array([numbers.setdefault(name, len(numbers)) for name, _ in fates], np.int32)
        dropped = np.array([gone for _, gone in fates], bool)[images.labels]
        joins, dismissed = np.zeros_like(dropped), np.zeros(len(dropped), np.uint8)
        outcome = cls(images, rules, numbers, labels[images.labels], dropped, joins, dismissed)
        outcome.unrecorded = unrecorded
        outcome.update(rules.images)
        return outcome

    def update(self, keys: Collection[int]) -> None:
        """Apply the rules anew to the images that have some keys, if no class has changed."""
        decided = [self.rules.images[key] for key in keys]
        groups = list(zip(decided, self.images.with_content(keys), strict=True))
        # One file that had no twin and has none is itself, so its name need not be read.
        files = self.images.files(at for states, at in groups if max(len(states), len(at)) > 1)
        for states, positions in groups:
            paired = {0: states[0]}
            if positions and positions[0] in files:
                paired = pair_files(states, [files[position] for position in positions])
            for number, position in enumerate(positions):
                self._set(position, paired.get(number))

    def _set(self, position: int, decided: ImageState | None) -> None:
        source = self.images.names[int(self.images.labels[position])]
        decided = decided or ImageState(File("", "", source), source)
        state = self.states[position] = decided.given(source)
        start = (source, -1) if state.label is None else (state.label, state.step)
        if start not in self._fates:
            self._fates[start] = self.rules.fate(*start)
        label, gone = self._fates[start]
        self.labels[position] = self.numbers.setdefault(label, len(self.numbers))
        self.dropped[position], self.joins[position] = gone or state.dropped, state.joins
        self.dismissed[position] = state.dismissed
        self.overruled.discard(position)
        if state.label is None and decided.label not in (None, source):
            self.overruled.add(position)
