"""A commit with the owner's decisions laid over it, including those that no run has applied yet."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...errors import TypicaError
from ...methods.audit.findings import (
    COPY_KINDS,
    KINDS,
    PARTNER,
    Topic,
    is_kept_class,
    open_copies,
    topics_of,
)
from ...methods.keys import digest_keys
from ...phrases import hint
from ..store.commits import TRAIN, Commit
from ..store.findings import IMAGE_KINDS, Findings, open_findings
from ..store.schema import COLUMNS, TEXT
from .applied import SOURCE_COLUMNS, Applied
from .record import (
    DECISIONS,
    DROP,
    KEEP,
    RELABEL,
    UNDO,
    Batch,
    ClassDecision,
    File,
    ImageDecision,
    Record,
)
from .rules import Images, Outcome, Rules


class Choice(NamedTuple):
    """A decision that is to be recorded for one image.

    Attributes
    ----------
    position : int
        The image.
    decision : {"keep", "drop", "relabel", "undo"}
    label : str
        The new label, for "relabel". An unlabelled image outside `train` that gets a label which
        `train` lacks moves into `train`, so that the label becomes a class.
    kind : str
        For "keep", the kind of finding that is wrong. By default all of the image's findings are.
    """

    position: int
    decision: str
    label: str = ""
    kind: str = ""


class DecidedCollection:
    """The images of a commit, as all the store's decisions leave them.

    The images that the commit has dropped get the positions that follow its own, up to `size`.
    An object must be used by one thread at a time.

    Parameters
    ----------
    commit : Commit
        The store's latest commit.

    Attributes
    ----------
    commit : Commit
    size : int
        The number of positions.
    outcome : Outcome
        Has `dropped`, `dismissed` and more for each position. `refresh` may replace it.
    """

    def __init__(self, commit: Commit) -> None:
        self.commit, self._applied = commit, Applied.of(commit)
        self.size = commit.images + int((self._applied.positions >= commit.images).sum())
        self._record = Record(commit.store)
        self._images = Images(*self._source_labels(), lambda: self._keys, self.files)
        self._record.read_new()
        self.outcome = Outcome.of(self._images, Rules(self._record.batches))

    def refresh(self) -> bool:
        """Take in the decisions that anyone has recorded since, and say whether there were any."""
        new = self._record.read_new()
        if not new:
            return False
        in_order = self._record.batches[-len(new)] is new[0]
        if in_order and not any(batch.classes or batch.reverts for batch in new):
            self.outcome.update({key for batch in new for key in self.outcome.rules.add(batch)})
        else:
            self.outcome = Outcome.of(self._images, Rules(self._record.batches))
        return True

    def read_ahead(self) -> None:
        """Read now what the first decision would wait for. Another thread may be at work too."""
        next(self._images.with_content([0]))
        self._copies_by_group  # noqa: B018

    @property
    def batches(self) -> list[Batch]:
        """The store's whole record, the oldest first."""
        return self._record.batches

    @property
    def pending(self) -> int:
        """The number of batches of decisions that no run has applied yet."""
        return max(len(self.batches) - self.commit.batches, 0)

    def labels(self, positions: np.ndarray) -> np.ndarray:
        """Return the label, as decided, of the image at each of some positions."""
        return np.array(list(self.outcome.numbers), TEXT)[self.outcome.labels[positions]]

    def classes(self, positions: np.ndarray | slice = slice(None)) -> list[str]:
        """The sorted labels, as decided, of all or some of the images that are not dropped."""
        labels, names = self.outcome.labels[positions], list(self.outcome.numbers)
        used = np.flatnonzero(np.bincount(labels[~self.outcome.dropped[positions]]))
        return sorted({names[number] for number in used} - {""})

    def present(self, name: str) -> tuple[str, bool]:
        """What one of the commit's classes is called now, and whether it has been dropped."""
        outcome, commit = self.outcome, self.commit
        now, dropped = outcome.rules.fate(name, commit.batches - 1)
        place = bisect_left(commit.classes, name)
        if self.pending and commit.classes[place : place + 1] == (name,):
            # The decision that gave the class its name may have been taken back since.
            rows = range(*commit.splits[TRAIN].bounds[place : place + 2])
            if outcome.numbers.get(now) not in outcome.labels[rows.start : rows.stop]:
                states = outcome.states
                for at in (at for at in rows if at not in states or states[at].label is None):
                    return outcome.rules.fate(self._images.names[int(self._images.labels[at])])
        return now, dropped

    def read(self, column: str, positions: np.ndarray) -> np.ndarray:
        """Read a column of the commit at some positions, in their order.

        An image that the commit has dropped has only its split, path, label, stamp, digest, pack
        and row. Its other columns read as their fill values.
        """
        entry, commit = COLUMNS[column], self.commit
        if column == "split":  # Format 1 has no such column.
            values = np.array(list(commit.splits), TEXT)[commit.split_indices(positions)]
        else:
            shape = entry.shape(len(positions), commit.splits[TRAIN].width)
            values = np.full(shape, entry.fill, entry.dtype)
            for split, found, rows in commit.locate(positions):
                if len(found):
                    own = (found[0] <= positions) & (positions <= found[-1])
                    values[own] = split.read(column, rows)[found.searchsorted(positions[own])]
        if column in SOURCE_COLUMNS:
            self._overlay(column, positions, values, positions >= commit.images)
        return values

    def read_source(self, column: str, positions: np.ndarray) -> np.ndarray:
        """Read the "split", "path" or "label" that the source gives the images at `positions`."""
        if column == "label":
            return np.array(self._images.names, TEXT)[self._images.labels[positions]]
        values = self.read(column, positions)
        self._overlay(column, positions, values, np.isin(positions, self._applied.positions))
        return values

    def files(self, positions: np.ndarray) -> list[File]:
        """Read the source's split, path and label of the image at each of some positions."""
        columns = (self.read_source(column, positions).tolist() for column in File._fields)
        return list(map(File, *columns))

    def findings(self) -> Findings:
        """Open the commit's findings, without those that later decisions have settled."""
        stored = open_findings(self.commit)
        if not self.pending:
            return stored
        return stored.only({kind: self.open_rows(stored, kind) for kind in stored.counts})

    def open_rows(self, findings: Findings, kind: str) -> np.ndarray:
        """Return the rows of the stored `findings` of one kind that no decision has settled."""
        span = findings.rows(kind)
        rows, outcome = np.arange(span.start, span.stop), self.outcome
        if not (self.pending and len(rows)):
            return rows
        if kind not in IMAGE_KINDS:
            found = findings.read(span)
            pairs = zip(found["label"].tolist(), found["suggested_label"].tolist(), strict=True)
            return rows[[not self._is_settled(kind, *pair) for pair in pairs]]
        at = findings.positions(span)
        if kind in COPY_KINDS:
            members, groups, keep = self._copies
            splits, gone = self.commit.split_indices(members), outcome.dropped[members]
            found = open_copies(groups, splits, keep, gone, outcome.dismissed[members])
            return rows[found[kind][members.searchsorted(at)]]
        is_open = ~outcome.dropped[at] & (outcome.dismissed[at] & topics_of(kind).value == 0)
        if kind == "mixed_class" and outcome.rules.classes:
            names, places = np.unique(findings.read(span)["label"], return_inverse=True)
            is_open &= ~np.array([self._is_settled(kind, name) for name in names.tolist()])[places]
        return rows[is_open]

    def decide(self, images: Iterable[Choice] = (), classes: Iterable[ClassDecision] = ()) -> str:
        """Record some decisions as one batch, which is on the disk when this returns.

        Parameters
        ----------
        images : iterable of Choice
            Later ones overrule earlier ones.
        classes : iterable of ClassDecision
            They take effect before `images`. "relabel" renames a class, or merges it into another.

        Returns
        -------
        str
            The batch's name, by which `revert` takes it back.

        Raises
        ------
        TypicaError
            If a decision is not valid, or the store cannot be written to. Nothing is recorded then.
        """
        self.refresh()
        images, classes = list(images), self._checked_classes(list(classes))
        for choice in images:
            _check(choice.decision, choice.label, choice.kind)
            if not 0 <= choice.position < self.size:
                raise TypicaError(f"There is no image at position {choice.position}.")
        batch = self._batch(images, classes)
        if self.outcome.unrecorded:
            self._append(Batch(self.outcome.unrecorded))
        return self._append(batch)

    def revert(self, name: str) -> str:
        """Take back exactly the batch called `name`. Return the name of the batch that does so."""
        self.refresh()
        if name not in {batch.name for batch in self.batches}:
            raise TypicaError(f"{self.commit.store} has no decisions called {name!r}.")
        return self._append(Batch(reverts=name))

    def _append(self, batch: Batch) -> str:
        name = self._record.append(batch)
        self.refresh()
        return name

    def _checked_classes(self, decisions: list[ClassDecision]) -> list[ClassDecision]:
        known, checked = set(self.classes() if decisions else ()), []
        for decision in decisions:
            _check(decision.decision, decision.label, decision.kind)
            name, label = decision.name, decision.label
            if name not in known and not self.outcome.rules.changes_to_undo(name):
                raise TypicaError(f"There is no class called {name!r}{hint(name, known)}")
            if decision.decision == UNDO:
                known.update(c.decision.name for c in self.outcome.rules.changes_to_undo(name))
            elif name not in known:
                raise TypicaError(
                    f"The class {name!r} has been renamed or dropped: undo that first."
                )
            checked.append(decision._replace(merges=label in known))
            if decision.decision in (RELABEL, DROP):
                known = known - {name} | {label}
        return checked

    def _batch(self, choices: list[Choice], classes: list[ClassDecision]) -> Batch:
        choices = [each for choice in choices for each in self._implied(choice)]
        positions = np.array([choice.position for choice in choices], int)
        digests = self._digests[positions] if choices else np.zeros((0, 16), np.uint8)
        texts = [digest.tobytes().hex() for digest in digests]
        keys = dict(zip(texts, digest_keys(digests).tolist(), strict=True))
        twins = dict(zip(keys, self._images.with_content(keys.values()), strict=True))
        files = self._images.files(twins.values())
        places = {at: number for group in twins.values() for number, at in enumerate(group)}
        labels = self._present_names({c.label for c in choices if c.decision == RELABEL}, classes)
        trained = {*self._trained(), *(c.label for c in classes if c.decision == RELABEL)}
        decisions = []
        for digest, (position, decision, label, kind) in zip(texts, choices, strict=True):
            label, file = labels[label] if decision == RELABEL else "", files[position]
            joins = bool(label) and not file.label and file.split != TRAIN
            joins = joins and (label not in trained or position < self.commit.splits[TRAIN].rows)
            decisions.append(ImageDecision(digest, places[position], decision, label, kind, joins))
        return Batch(classes, decisions, {d: [files[at] for at in twins[d]] for d in twins})

    def _trained(self) -> list[str]:
        """The present names of the commit's classes."""
        return [self.present(name)[0] for name in self.commit.classes]

    def _present_names(self, labels: set[str], classes: list[ClassDecision]) -> dict[str, str]:
        """What each label is called now, since the commit may show a class by a former name."""
        known = set(self.classes() if labels else ())
        names, later = {}, Rules([Batch(classes)])
        # A name that `classes` hand on to another class means its new holder.
        handed_on = {now for now, dropped in map(later.fate, known) if not dropped}
        for label in labels:
            if label in handed_on:
                names[label] = label
                continue
            if label in known:
                name, dropped = label, False
            elif label in self.commit.classes:
                name, dropped = self.present(label)
            else:
                name, dropped = self.outcome.rules.fate(label)
            names[label], dropped_now = later.fate(name)
            if dropped or dropped_now:
                raise TypicaError(f"The class {name!r} is dropped: undo that, or name another.")
        return names

    def _implied(self, choice: Choice) -> Sequence[Choice]:
        """A choice, and what else has to be recorded for it to mean what it says."""
        position, decision, _, kind = choice
        if decision in (DROP, RELABEL):
            return [choice._replace(kind="")]
        if decision == UNDO:
            partners = self._partners(position)
            return [Choice(position, UNDO), *(Choice(at, UNDO, kind=PARTNER) for at in partners)]
        implied, state = [choice], self.outcome.states.get(position)
        # To keep an image is to keep it as the commit shows it.
        if state and state.step >= self.commit.batches and Topic.LABEL in topics_of(kind):
            implied.insert(0, Choice(position, UNDO, kind="wrong_label"))
        if Topic.COPY in topics_of(kind):
            implied += [Choice(at, KEEP, kind=PARTNER) for at in self._partners(position)]
        return implied

    def _partners(self, position: int) -> list[int]:
        """The copies whose findings stand or fall with those of the image at `position`.

        They are the keepers of its group, or the whole group if it is a keeper itself.
        """
        members, groups, keep = self._copies
        place = members.searchsorted(position)
        if place == len(members) or members[place] != position:
            return []
        order, ranked = self._copies_by_group
        group = order[slice(*(ranked.searchsorted(groups[place], s) for s in ("left", "right")))]
        return members[group[(group != place) & (keep[group] | keep[place])]].tolist()

    def _is_settled(self, kind: str, name: str, other: str = "") -> bool:
        """Whether a finding about the commit's class `name` is dismissed, or no longer applies."""
        (name, dropped), (other, other_dropped) = self.present(name), self.present(other)
        kept = is_kept_class(self.outcome.rules.kept_classes(), kind, name, other)
        return dropped or other_dropped or name == other or kept

    @cached_property
    def _copies(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sorted positions of the images that have a copy, their groups, and their `keep`."""
        if "group_key" in self.commit.splits[TRAIN].absent:
            return np.zeros(0, int), np.zeros(0, np.uint64), np.zeros(0, bool)
        groups = self.commit.read("group_key")
        ranked = np.sort(groups)
        members = np.flatnonzero(np.isin(groups, ranked[1:][ranked[1:] == ranked[:-1]]))
        return members, groups[members], self.commit.read("keep")[members]

    @cached_property
    def _copies_by_group(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(groups := self._copies[1], kind="stable")
        return order, groups[order]

    @cached_property
    def _digests(self) -> np.ndarray:
        dropped = self.read("digest", np.arange(self.commit.images, self.size))
        return np.concatenate([self.commit.read("digest"), dropped])

    @property
    def _keys(self) -> np.ndarray:
        return digest_keys(self._digests)

    def _overlay(
        self, column: str, positions: np.ndarray, values: np.ndarray, changed: np.ndarray
    ) -> None:
        if changed.any():
            rows = self._applied.positions.searchsorted(positions[changed])
            values[changed] = self._applied.read(column, rows)

    def _source_labels(self) -> tuple[list[str], np.ndarray]:
        """The source's labels, and each position's place among them. Most follow from `bounds`."""
        numbers = {name: number for number, name in enumerate(self.commit.classes)}

        def numbered(texts: np.ndarray) -> list[int]:
            return [numbers.setdefault(text, len(numbers)) for text in texts.tolist()]

        labels = np.zeros(self.size, np.int32)
        for name, start in self.commit.starts.items():
            split = self.commit.splits[name]
            sizes, rest = np.diff(split.bounds), slice(split.bounds[-1], split.rows)
            labels[start : start + rest.start] = np.repeat(np.arange(len(sizes)), sizes)
            labels[start + rest.start : start + rest.stop] = numbered(split.read("label", rest))
        labels[self._applied.positions] = numbered(self._applied.read("label"))
        return list(numbers), labels


def _check(decision: str, label: str, kind: str) -> None:
    if decision not in DECISIONS:
        raise TypicaError(f"{decision!r} is not a decision: choose among {', '.join(DECISIONS)}.")
    if decision == RELABEL and not label.strip():
        raise TypicaError("A decision to relabel needs the new label.")
    if kind and kind not in KINDS:
        raise TypicaError(f"There is no kind of finding called {kind!r}{hint(kind, KINDS)}")
