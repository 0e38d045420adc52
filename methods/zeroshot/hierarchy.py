"""Classes and their groups: as the user wrote them, and matched to a collection's classes."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...errors import TypicaError
from ...phrases import hint, listed

MAX_CLASSES = 5_000

#: A note names at most this many classes.
_NAMED = 12
#: A node of an is-a graph can be a group once this many seen classes lie beneath it.
_GROUP_SIZE = 3

#: For each name, the names that it points to: its groups, its parents, or the classes it is like.
Links = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Hierarchy:
    """The classes and their groups, as the user wrote them.

    Attributes
    ----------
    groups : mapping of str to sequence of str
        The groups of each class. If `nested`, the parents of every node instead.
    like : mapping of str to sequence of str
        For some classes, the seen classes that they resemble.
    nested : bool
        Whether `groups` is an is-a graph such as WordNet, which `match` cuts into groups.
    """

    groups: Links
    like: Links = field(default_factory=dict)
    nested: bool = False

    def renamed(self, names: Mapping[str, str], dropped: Collection[str] = ()) -> "Hierarchy":
        """Give classes new `names`, which merges any that get the same, and leave out `dropped`."""
        groups = {name: some for name, some in self.groups.items() if name not in dropped}
        like = {
            name: [names.get(other, other) for other in others if other not in dropped]
            for name, others in self.like.items()
            if name not in dropped
        }
        return Hierarchy(_renamed(groups, names), _renamed(like, names), self.nested)


@dataclass(frozen=True)
class Taxonomy:
    """The classes of one model and their relations, as arrays. A class is its index in `classes`.

    Attributes
    ----------
    classes : tuple of str
        The names of the seen classes, and then of the unseen ones.
    seen : int
        The number of seen classes.
    membership : ndarray of bool of shape (class, group)
        Whether a class is in a group.
    like : ndarray of bool of shape (class, class)
        Whether the class of the row is like the class of the column.
    """

    classes: tuple[str, ...]
    seen: int
    membership: np.ndarray
    like: np.ndarray

    @property
    def unseen(self) -> tuple[str, ...]:
        """The names of the unseen classes."""
        return self.classes[self.seen :]

    @cached_property
    def relative_weights(self) -> np.ndarray:
        """How much each seen class tells about each unseen one, of shape (unseen, seen).

        A small shared group counts for more than a large one, and `like` for as much as all groups.
        A row sums to 1, or to 0 for a class without relatives.
        """
        seen = self.membership[: self.seen].astype(np.float32)
        shared = self.membership[self.seen :] / np.maximum(seen.sum(axis=0), 1) ** 2 @ seen.T
        return _shares(_shares(shared) + _shares(self.like[self.seen :, : self.seen]))

    @cached_property
    def relatives(self) -> list[np.ndarray]:
        """For each unseen class, the seen classes that it is like, or else shares a group with."""
        likes = self.like[self.seen :, : self.seen]
        pairs = zip(likes, self.relative_weights, strict=True)
        return [np.flatnonzero(like if like.any() else weights) for like, weights in pairs]

    @cached_property
    def first_tied(self) -> np.ndarray:
        """For each class, the first class that the hierarchy cannot tell it from, often itself."""
        return np.append(np.arange(self.seen), self.seen + first_equal(self.relative_weights))

    def rearranged(self, seen: Iterable[int], unseen: Iterable[int]) -> "Taxonomy":
        """Choose other seen and unseen classes, and keep the relations between them.

        Parameters
        ----------
        seen, unseen : iterable of int
            The classes, in their new order. A class in neither is left out.

        Returns
        -------
        Taxonomy
            The chosen classes, numbered afresh.
        """
        seen = list(seen)
        order = np.array([*seen, *unseen], int)
        names = tuple(self.classes[index] for index in order)
        return Taxonomy(names, len(seen), self.membership[order], self.like[np.ix_(order, order)])

    def indices(self, names: Iterable[str]) -> np.ndarray:
        """The index of each named class, or -1. Case and separators need not be the same."""
        loose = {_loose_name(name): index for index, name in enumerate(self.classes)}
        exact = {name: index for index, name in enumerate(self.classes)}
        return np.array([exact.get(name, loose.get(_loose_name(name), -1)) for name in names], int)

    def draw_groups(self, rng: np.random.Generator) -> np.ndarray:
        """One coarse label for each seen class. Of several groups, smaller ones are likelier."""
        seen = self.membership[: self.seen]
        seen = seen[:, seen.any(axis=0)]
        return (seen / seen.sum(axis=0) / rng.standard_exponential(seen.shape)).argmax(axis=1)

    def hold_out(self, q: int, seed: int, by_fives: bool = False) -> list[str]:
        """Choose seen classes to treat as unseen in a test.

        Parameters
        ----------
        q : int
            How many to take from each group. Fewer are taken where that is needed to leave one
            seen class in every group, and two in all.
        seed : int
            Seeds the choice.
        by_fives : bool, default=False
            Whether to take random groups of five classes, as there is no hierarchy.

        Returns
        -------
        list of str
            The names of the chosen classes.
        """
        seen, rng = self.membership[: self.seen], np.random.default_rng(seed)
        held = np.zeros(self.seen, bool)
        if by_fives:
            seen = rng.permutation(self.seen)[:, None] // 5 == np.arange(self.seen // 5 + 1)
        for members in sorted(seen.T, key=np.sum):
            for candidate in rng.permutation(np.flatnonzero(members & ~held)):
                its_groups = seen[:, seen[candidate]]
                has_room = (its_groups[held].sum(axis=0) < q).all()
                if has_room and (its_groups[~held].sum(axis=0) > 1).all() and sum(~held) > 2:
                    held[candidate] = True
        return [self.classes[index] for index in np.flatnonzero(held)]


def first_equal(rows: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row that equals it."""
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(row.tobytes(), n) for n, row in enumerate(rows)], int)


def match(
    hierarchy: Hierarchy, trained: Sequence[str], hidden: Collection[str] = (), strict: bool = True
) -> tuple[Taxonomy, list[str]]:
    """Match a hierarchy to the classes of a collection.

    Parameters
    ----------
    hierarchy : Hierarchy
        What the user wrote.
    trained : sequence of str
        The classes that have training images.
    hidden : collection of str, default=()
        Classes that are unseen even if they have training images.
    strict : bool, default=True
        Whether to refuse a name that looks like a misspelt class. Otherwise it gets a note, since
        a hierarchy that was right stays right when the collection gains a similar name.

    Returns
    -------
    taxonomy : Taxonomy
        The seen classes, and the unseen classes that have a relative.
    notes : list of str
        What was corrected, assumed or left out.

    Raises
    ------
    TypicaError
        If a name is unknown or misspelt, or if there are too few or too many classes.
    """
    taxonomy, notes = _match(hierarchy, trained, hidden, strict, by_name=False)
    seen, unseen = taxonomy.seen, taxonomy.unseen
    if seen < 2:
        raise TypicaError(
            f"A hierarchy needs two seen classes, not {seen}: train on more, or choose "
            "--method names."
        )
    counts = np.count_nonzero(taxonomy.relative_weights, axis=1)
    if unrelated := [name for name, count in zip(unseen, counts, strict=True) if count == 0]:
        notes.append(
            f"Left out the unseen {listed(unrelated, _NAMED)}: give each a group with seen classes "
            "in it, name some under `like`, or choose --method names."
        )
    if with_one := [name for name, count in zip(unseen, counts, strict=True) if count == 1]:
        notes.append(
            f"The unseen {listed(with_one, _NAMED)} can draw on only one seen relative: "
            "two or more give far better results."
        )
    return taxonomy.rearranged(range(seen), seen + np.flatnonzero(counts)), notes


def match_names(
    hierarchy: Hierarchy | None,
    trained: Sequence[str],
    hidden: Collection[str] = (),
    strict: bool = True,
) -> tuple[Taxonomy, list[str]]:
    """Do as `match` does for classes that are known by name, and so need no group or relative."""
    taxonomy, notes = _match(hierarchy or Hierarchy({}), trained, hidden, strict, by_name=True)
    if len(taxonomy.classes) < 2:
        raise TypicaError(
            f"Zero-shot needs two classes to choose from, not {len(taxonomy.classes)}: "
            "name more with --unseen or --unseen-list."
        )
    seen = taxonomy.classes[: taxonomy.seen]
    new = sorted(set(hidden) & set(taxonomy.unseen) - set(trained))
    if alike := [f"{n!r} and {other!r}" for n in new[:100] if (other := _misspelt(n, seen))]:
        notes.append(f"These are taken to be different classes: {listed(alike, _NAMED, str)}.")
    return taxonomy, notes


def _match(
    hierarchy: Hierarchy,
    trained: Sequence[str],
    hidden: Collection[str],
    strict: bool,
    by_name: bool,
) -> tuple[Taxonomy, list[str]]:
    """All the classes that are named or trained on, whether they have relatives or not."""
    notes: list[str] = []
    spelling = _spellings(hierarchy, trained, hidden)
    if changed := [f"{old!r} as {new!r}" for old, new in spelling.items()]:
        notes.append(f"Read {listed(changed, _NAMED, str)}.")
    hidden = {spelling.get(name, name) for name in hidden}
    seen = [name for name in trained if name not in hidden]
    hierarchy = hierarchy.renamed(spelling)
    groups, like = hierarchy.groups, hierarchy.like
    if (missing := hidden - set(groups)) and not by_name:
        name = min(missing)
        raise TypicaError(
            f"The unseen class {name!r} is not in the hierarchy{hint(name, groups)} "
            "With --method names it need not be."
        )
    if hierarchy.nested:
        groups = groups_from_graph(groups, seen, sorted(hidden))
    unseen = sorted({*groups, *hidden} - set(seen))
    notes += _check_names(groups, like, {*trained, *hidden}, trained, strict)
    if seen and hierarchy.groups and not set(groups) & set(seen) and not like:
        raise TypicaError(
            f"The hierarchy names none of the training classes ({listed(seen)}): "
            "spell its classes as the collection does."
        )
    if hierarchy.groups and (ungrouped := [name for name in seen if not groups.get(name)]):
        notes.append(
            f"No group is given for {listed(ungrouped, _NAMED)}: each stands in a group of its own."
        )
    if ignored := sorted({other for name in unseen for other in like.get(name, ())} - set(seen)):
        notes.append(
            f"Ignored {listed(ignored, _NAMED)} under `like`: only seen classes count there."
        )
    return _taxonomy(seen, unseen, groups, like), notes


def _taxonomy(seen: list[str], unseen: list[str], groups: Links, like: Links) -> Taxonomy:
    classes = {name: index for index, name in enumerate([*seen, *unseen])}
    # A tuple cannot collide with a group that the user named.
    memberships = [sorted(groups.get(name, ())) or [(name,)] for name in classes]
    columns = {group: n for n, group in enumerate(dict.fromkeys(g for h in memberships for g in h))}
    membership = np.zeros((len(classes), len(columns)), bool)
    likeness = np.zeros((len(classes), len(classes)), bool)
    for name, index in classes.items():
        membership[index, [columns[group] for group in memberships[index]]] = True
        likeness[index, [classes[other] for other in like.get(name, ())]] = True
    return Taxonomy(tuple(classes), len(seen), membership, likeness)


def _check_names(
    groups: Links, like: Links, named: set[str], trained: Sequence[str], strict: bool
) -> list[str]:
    """Refuse too many or unknown names. Return a note on each that looks misspelt."""
    known = {*groups, *named}
    group_names = {group for some in groups.values() for group in some}
    if max(len(known), len(group_names)) > MAX_CLASSES:
        raise TypicaError(f"Zero-shot takes up to {MAX_CLASSES:,} classes and groups: use fewer.")
    unlisted = [name for name in trained if name not in groups]
    doubts = [
        f"The hierarchy's {name!r} looks like a misspelling of the class {meant!r}, which "
        f"it lacks: correct it, or add a row for {meant!r} if they are different classes."
        for name in sorted(set(groups) - set(trained))
        if (meant := _misspelt(name, unlisted))
    ]
    if doubts and strict:
        raise TypicaError(doubts[0])
    for name, others in like.items():
        if unknown := set(others) - known:
            other = min(unknown)
            raise TypicaError(
                f"{name!r} is like {other!r}, which is no class{hint(other, trained)}"
            )
    return doubts


def _misspelt(name: str, candidates: Sequence[str]) -> str | None:
    """The candidate that `name` is a misspelling of, if any. Their numbers must be the same."""
    digits, loose = re.findall(r"\d+", name), _loose_name(name)
    alike = {
        _loose_name(other): other for other in candidates if re.findall(r"\d+", other) == digits
    }
    swapped = [other for other in alike if sorted(other) == sorted(loose)]
    close = swapped or difflib.get_close_matches(loose, alike, 1, cutoff=0.8)
    return alike[close[0]] if close else None


def _spellings(
    hierarchy: Hierarchy, trained: Sequence[str], hidden: Collection[str]
) -> dict[str, str]:
    """Names that differ from exactly one training class only in case or separators."""
    matches = defaultdict(list)
    for name in trained:
        matches[_loose_name(name)].append(name)
    likes = (other for others in hierarchy.like.values() for other in others)
    written = sorted({*hierarchy.groups, *hidden, *likes} - set(trained))
    return {name: found[0] for name in written if len(found := matches[_loose_name(name)]) == 1}


def _renamed(table: Links, spelling: Mapping[str, str]) -> dict[str, list[str]]:
    merged: dict[str, list[str]] = {}
    for name, values in table.items():
        merged.setdefault(spelling.get(name, name), []).extend(values)
    return merged


def groups_from_graph(
    parents: Links, seen: Sequence[str], unseen: Sequence[str]
) -> dict[str, list[str]]:
    """Cut an is-a graph into groups.

    A class's group is its smallest ancestor with three seen classes beneath it. A seen class also
    joins the group of any unseen class that it lies beneath, since otherwise all of that class's
    relatives might be in smaller groups.

    Parameters
    ----------
    parents : mapping of str to sequence of str
        The parents of every node.
    seen, unseen : sequence of str
        The classes. Those that the graph lacks are left out.

    Returns
    -------
    dict of str to list of str
        The groups of each class.
    """
    above = {name: _ancestors(name, parents) for name in [*seen, *unseen] if name in parents}
    beneath = Counter(node for name in seen for node in above.get(name, ()))

    def preference(node: str) -> tuple[int, int]:
        return max(_GROUP_SIZE - beneath[node], 0), beneath[node]

    own = {name: min(nodes, key=preference) for name, nodes in above.items() if nodes}
    needed = {own[name] for name in unseen if name in own}
    return {
        name: sorted({group} if name in unseen else {group, *needed.intersection(above[name])})
        for name, group in own.items()
    }


def _ancestors(name: str, parents: Links) -> list[str]:
    """All the nodes above `name`, the nearest first. A cycle does no harm."""
    found, known = [name], {name}
    for node in found:
        fresh = sorted(set(parents.get(node, ())) - known)
        found += fresh
        known.update(fresh)
    return found[1:]


def _loose_name(name: str) -> str:
    """A name without case, separators or a leading number as in Caltech-256's `012.binoculars`."""
    name = re.sub(r"^\d+\.(?=[^\W\d])", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"(?<=\w)[\s_+-]+(?=\w)", " ", name)


def _shares(weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(np.float32)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
