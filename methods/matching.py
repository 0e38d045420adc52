"""Matches a hierarchy as the user wrote it to a collection's classes, and refuses its mistakes."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from ..errors import TypicaError
from ..phrases import hint, listed
from .hierarchy import Hierarchy, Taxonomy, loosely
from .wordnet import cut_into_groups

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
