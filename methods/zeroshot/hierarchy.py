"""Classes and their groups: as the user wrote them, and matched to a collection's classes."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...errors import TypicaError
from ...phrases import hint, listed


@dataclass(frozen=True)
class Hierarchy:
    """Each class's groups, and the seen classes that it is like.

    If `nested`, `groups` holds is-a edges instead: the parents of every node.
    """

    groups: Mapping[str, Sequence[str]]
    like: Mapping[str, Sequence[str]] = field(default_factory=dict)
    nested: bool = False


@dataclass(frozen=True)
class Taxonomy:
    """The classes of one model: the `seen` ones first, then the unseen."""

    classes: tuple[str, ...]
    seen: int
    membership: np.ndarray  # (class, group), bool
    like: np.ndarray  # (class, class), bool

    @property
    def unseen(self) -> tuple[str, ...]:
        return self.classes[self.seen :]

    @cached_property
    def kinship(self) -> np.ndarray:
        """(unseen, seen) weights whose rows sum to 1, or to 0 for a class without relatives.

        A small group counts for more than a large one, and `like` for as much as all groups.
        """
        seen = self.membership[: self.seen].astype(np.float32)
        shared = self.membership[self.seen :] / np.maximum(seen.sum(axis=0), 1) ** 2 @ seen.T
        return _shares(_shares(shared) + _shares(self.like[self.seen :, : self.seen]))

    @cached_property
    def relatives(self) -> list[np.ndarray]:
        """For each unseen class, the seen classes that it is like, or else shares a group with."""
        likes = self.like[self.seen :, : self.seen]
        pairs = zip(likes, self.kinship, strict=True)
        return [np.flatnonzero(like if like.any() else weights) for like, weights in pairs]

    @cached_property
    def twins(self) -> np.ndarray:
        """For each class, the first that the hierarchy cannot tell it apart from."""
        return np.concatenate([np.arange(self.seen), self.seen + first_equal(self.kinship)])

    def rearranged(self, seen: Iterable[int], unseen: Iterable[int]) -> "Taxonomy":
        """The same relations among other choices of seen and unseen classes."""
        seen = list(seen)
        order = np.array([*seen, *unseen], int)
        names = tuple(self.classes[index] for index in order)
        return Taxonomy(names, len(seen), self.membership[order], self.like[np.ix_(order, order)])

    def indices(self, names: Iterable[str]) -> np.ndarray:
        """Each name's class, or -1. Case and separators need not be the same."""
        loose = {loosely(name): index for index, name in enumerate(self.classes)}
        exact = {name: index for index, name in enumerate(self.classes)}
        return np.array([exact.get(name, loose.get(loosely(name), -1)) for name in names], int)

    def draw_groups(self, rng: np.random.Generator) -> np.ndarray:
        """One coarse label for each seen class. Of several groups, smaller ones are likelier."""
        seen = self.membership[: self.seen]
        seen = seen[:, seen.any(axis=0)]
        return (seen / seen.sum(axis=0) / rng.standard_exponential(seen.shape)).argmax(axis=1)

    def hold_out(self, q: int, seed: int) -> list[str]:
        """Seen classes to treat as unseen: `q` from each group that is left with a seen class."""
        seen, rng = self.membership[: self.seen], np.random.default_rng(seed)
        held = np.zeros(self.seen, bool)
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


def loosely(name: str) -> str:
    """Also drops a number in front of a word, as in Caltech-256's `012.binoculars`."""
    name = re.sub(r"^\d+\.(?=[^\W\d])", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"(?<=\w)[\s_+-]+(?=\w)", " ", name)


def _shares(weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(np.float32)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)


MAX_CLASSES = 5_000

_NAMED = 12


def match(
    hierarchy: Hierarchy, trained: Sequence[str], hidden: Collection[str] = (), strict: bool = True
) -> tuple[Taxonomy, list[str]]:
    """The taxonomy for a collection with training images of `trained`, and notes for its user.

    The `hidden` classes are unseen even if they have training images. If `strict`, a name that
    looks like a misspelt class is refused. Otherwise it gets a note, since a hierarchy that was
    right when it was given stays right when the collection gains a class with a similar name.
    """
    notes: list[str] = []
    spelling = _spellings(hierarchy, trained, hidden)
    if changed := [f"{old!r} as {new!r}" for old, new in spelling.items()]:
        notes.append(f"Read the hierarchy's {listed(changed, _NAMED, str)}.")
    hidden = {spelling.get(name, name) for name in hidden}
    seen = [name for name in trained if name not in hidden]
    groups, like = (_respelt(table, spelling) for table in (hierarchy.groups, hierarchy.like))
    like = {name: [spelling.get(other, other) for other in others] for name, others in like.items()}
    for name in sorted(hidden - set(groups)):
        raise TypicaError(f"The unseen class {name!r} is not in the hierarchy{hint(name, groups)}")
    if hierarchy.nested:
        groups = cut_into_groups(groups, seen, sorted(hidden))
    unseen = sorted(set(groups) - set(seen))
    _refuse_sizes(groups, trained, seen)
    for doubt in _misspellings(groups, trained):
        if strict:
            raise TypicaError(doubt)
        notes.append(doubt)
    _refuse_strangers(groups, like, trained, seen)

    if loners := [name for name in seen if not groups.get(name)]:
        notes.append(
            f"No group is given for {listed(loners, _NAMED)}: each stands in a group of its own."
        )
    if unknowable := sorted({other for name in unseen for other in like.get(name, ())} - set(seen)):
        notes.append(
            f"Ignored {listed(unknowable, _NAMED)} under `like`: only seen classes count there."
        )
    taxonomy = _taxonomy(seen, unseen, groups, like)
    counts = np.count_nonzero(taxonomy.kinship, axis=1)
    if orphans := [name for name, count in zip(unseen, counts, strict=True) if count == 0]:
        notes.append(
            f"Left out the unseen {listed(orphans, _NAMED)}: "
            "give each a group with seen classes in it, or name some under `like`."
        )
    if lonely := [name for name, count in zip(unseen, counts, strict=True) if count == 1]:
        notes.append(
            f"The unseen {listed(lonely, _NAMED)} can draw on only one seen relative: "
            "two or more give far better results."
        )
    return taxonomy.rearranged(range(len(seen)), len(seen) + np.flatnonzero(counts)), notes


def _taxonomy(
    seen: list[str],
    unseen: list[str],
    groups: Mapping[str, Sequence[str]],
    like: Mapping[str, Sequence[str]],
) -> Taxonomy:
    classes = {name: index for index, name in enumerate([*seen, *unseen])}
    # A tuple cannot collide with a group that the user named.
    homes = [sorted(groups.get(name, ())) or [(name,)] for name in classes]
    columns = {group: n for n, group in enumerate(dict.fromkeys(g for h in homes for g in h))}
    membership = np.zeros((len(classes), len(columns)), bool)
    likeness = np.zeros((len(classes), len(classes)), bool)
    for name, index in classes.items():
        membership[index, [columns[group] for group in homes[index]]] = True
        likeness[index, [classes[other] for other in like.get(name, ())]] = True
    return Taxonomy(tuple(classes), len(seen), membership, likeness)


def _refuse_sizes(
    groups: Mapping[str, Sequence[str]], trained: Sequence[str], seen: Sequence[str]
) -> None:
    if len(seen) < 2:
        raise TypicaError(f"Zero-shot needs two seen classes, not {len(seen)}: train on more.")
    names = {group for some in groups.values() for group in some}
    if max(len({*groups, *trained}), len(names)) > MAX_CLASSES:
        raise TypicaError(f"Zero-shot takes up to {MAX_CLASSES:,} classes and groups: use fewer.")


def _misspellings(groups: Mapping[str, Sequence[str]], trained: Sequence[str]) -> Iterator[str]:
    unlisted = [name for name in trained if name not in groups]
    for name in sorted(set(groups) - set(trained)):
        if meant := _misspelt(name, unlisted):
            yield (
                f"The hierarchy's {name!r} looks like a misspelling of the class {meant!r}, which "
                f"it lacks: correct it, or add a row for {meant!r} if they are different classes."
            )


def _refuse_strangers(
    groups: Mapping[str, Sequence[str]],
    like: Mapping[str, Sequence[str]],
    trained: Sequence[str],
    seen: Sequence[str],
) -> None:
    known = {*groups, *trained}
    if not set(groups) & set(seen) and not like:
        raise TypicaError(
            f"The hierarchy names none of the training classes ({listed(seen)}): "
            "spell its classes as the collection does."
        )
    for name, others in like.items():
        for other in sorted(set(others) - known):
            raise TypicaError(f"{name!r} is like {other!r}, which is no class{hint(other, seen)}")


def _misspelt(name: str, candidates: Sequence[str]) -> str | None:
    """The candidate that `name` is a slip for. Names whose numbers differ are no slips."""
    digits, loose = re.findall(r"\d+", name), loosely(name)
    alike = {loosely(other): other for other in candidates if re.findall(r"\d+", other) == digits}
    swapped = [other for other in alike if sorted(other) == sorted(loose)]
    close = swapped or difflib.get_close_matches(loose, alike, 1, cutoff=0.8)
    return alike[close[0]] if close else None


def _spellings(
    hierarchy: Hierarchy, trained: Sequence[str], hidden: Collection[str]
) -> dict[str, str]:
    """Names that differ from exactly one training class only in case or separators."""
    matches = defaultdict(list)
    for name in trained:
        matches[loosely(name)].append(name)
    likes = (other for others in hierarchy.like.values() for other in others)
    written = sorted({*hierarchy.groups, *hidden, *likes} - set(trained))
    return {name: found[0] for name in written if len(found := matches[loosely(name)]) == 1}


def _respelt(
    table: Mapping[str, Sequence[str]], spelling: Mapping[str, str]
) -> dict[str, list[str]]:
    merged: dict[str, list[str]] = {}
    for name, values in table.items():
        merged.setdefault(spelling.get(name, name), []).extend(values)
    return merged


#: A node is a group once this many seen classes lie beneath it.
_ENOUGH = 3


def cut_into_groups(
    parents: Mapping[str, Sequence[str]], seen: Sequence[str], unseen: Sequence[str]
) -> dict[str, list[str]]:
    """Each class's group is its ancestor with the fewest seen classes beneath it, yet enough.

    A seen class also belongs to the group of any unseen class that it lies beneath, since those
    relatives may all have found smaller groups. Classes that the graph lacks are left out.
    """
    above = {name: _ancestors(name, parents) for name in [*seen, *unseen] if name in parents}
    beneath = Counter(node for name in seen for node in above.get(name, ()))

    def fitness(node: str) -> tuple[int, int]:
        return max(_ENOUGH - beneath[node], 0), beneath[node]

    own = {name: min(nodes, key=fitness) for name, nodes in above.items() if nodes}
    needed = {own[name] for name in unseen if name in own}
    return {
        name: sorted({group} if name in unseen else {group, *needed.intersection(above[name])})
        for name, group in own.items()
    }


def _ancestors(name: str, parents: Mapping[str, Sequence[str]]) -> list[str]:
    """Nearest first. A cycle does no harm."""
    found, known = [name], {name}
    for node in found:
        fresh = sorted(set(parents.get(node, ())) - known)
        found += fresh
        known.update(fresh)
    return found[1:]
