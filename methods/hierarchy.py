"""Classes and their groups: as the user wrote them, and as a model holds them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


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
