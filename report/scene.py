"""One commit as the pages show it, with the owner's decisions laid over it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..errors import TypicaError
from ..methods.audit.findings import PARTNER
from ..storage.decisions.collection import DecidedCollection
from ..storage.originals import Originals
from ..storage.store.commits import Commit
from ..storage.store.root import Store

Value = TypeVar("Value")

#: The columns that a card needs, which are worth holding in memory.
CARD_COLUMNS = (
    "predicted_index",
    "typicality",
    "path",
    "suggested_label",
    "width",
    "height",
    "file_size",
)


@dataclass(frozen=True)
class Shown:
    """Some `positions` in a view's answer. The page gets them as a list, and a card for each."""

    positions: np.ndarray


@dataclass(frozen=True)
class Listing:
    """A list of any length in a view's answer. The page asks for its cards as it needs them."""

    positions: np.ndarray


def scene_name(commit: Commit) -> str:
    """A name that differs between any two commits, even if a store is made anew in its place."""
    return f"{commit.number}-{commit.relative(commit.model).split('/')[1]}"


class Scene:
    """What the views ask their questions of. A thread must hold `lock` while it uses one.

    Parameters
    ----------
    store : Store
    commit : Commit
        The store's latest commit.
    source : str, optional
        Where the images are now, if not where the run found them.

    Attributes
    ----------
    store : Store
    commit : Commit
    name : str
        Positions mean something only together with this name.
    collection : DecidedCollection
    originals : Originals
        It needs no lock.
    lock : threading.Lock
    """

    def __init__(self, store: Store, commit: Commit, source: str | None = None) -> None:
        self.store, self.commit, self.name = store, commit, scene_name(commit)
        self.collection = DecidedCollection(commit)
        self.originals = Originals(self.collection, source)
        self.lock = threading.Lock()
        self._kept: dict[Hashable, Any] = {}
        self._computing: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._current: dict[Hashable, tuple[int, Any]] = {}

    @property
    def dropped(self) -> np.ndarray:
        """Whether the image at each position is dropped."""
        return self.collection.outcome.dropped

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute something that depends on the commit alone, and keep it."""
        if key not in self._kept:
            with self._computing[key]:
                if key not in self._kept:
                    self._kept[key] = compute()
        return self._kept[key]

    def current(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute something that depends on the decisions too, and keep it until the next one."""
        version = len(self.collection.batches)
        if self._current.get(key, (-1,))[0] != version:
            self._current[key] = version, compute()
        return self._current[key][1]

    def unlocked(self, compute: Callable[[], Value]) -> Value:
        """Do slow work that does not use `collection`, and let decisions be saved meanwhile."""
        self.lock.release()
        try:
            return compute()
        finally:
            self.lock.acquire()

    def column(self, name: str) -> np.ndarray:
        """A whole column, with a value for each position. It needs no lock."""

        def read() -> np.ndarray:
            dropped = np.arange(self.commit.images, self.collection.size)
            return np.concatenate([self.commit.read(name), self.collection.read(name, dropped)])

        return self.once(("column", name), read)

    def read(self, name: str, positions: np.ndarray) -> np.ndarray:
        """Some values of a column, without waiting for all of it to be read."""
        if ("column", name) in self._kept:
            return self.column(name)[positions]
        return self.collection.read(name, positions)

    def by_typicality(self, positions: np.ndarray) -> np.ndarray:
        """Sort some positions, the most typical first."""
        return positions[np.argsort(-self.column("typicality")[positions], kind="stable")]

    def checked(self, positions: Any) -> np.ndarray:
        """Return the positions that a request names, or raise a TypicaError if they are none."""
        for position in positions:
            if type(position) is not int or not 0 <= position < self.collection.size:
                raise TypicaError(f"There is no image at position {position!r}.")
        return np.array(positions, int)

    def span(self, split: str) -> slice:
        """The positions of a split, or of all the splits if `split` is empty."""
        if not split:
            return slice(0, self.commit.images)
        rows = self.commit.split(split).rows
        return slice(self.commit.starts[split], self.commit.starts[split] + rows)

    def members(self, label: str, split: str = "") -> np.ndarray:
        """The positions that have a label as decided, in one split or in all."""
        outcome, span = self.collection.outcome, self.span(split)
        found = np.flatnonzero(outcome.labels[span] == outcome.numbers.get(label, -1)) + span.start
        return self.alive(found)

    def alive(self, positions: np.ndarray) -> np.ndarray:
        """Those of some positions that are not dropped."""
        return positions[~self.dropped[positions]]

    def present(self, label: str) -> str:
        """What one of the commit's classes is called now, or "" if it has been dropped."""
        name, dropped = self.collection.present(label)
        return "" if dropped else name

    def present_classes(self) -> list[str]:
        """What each of the commit's classes is called now. The last entry, for none, is ""."""
        return self.current("present", lambda: [*map(self.present, self.commit.classes), ""])

    def state(self, position: int) -> str:
        """What has been decided about an image: "dropped", "relabelled", "kept" or ""."""
        decided = self.collection.outcome.states.get(position)
        if self.dropped[position]:
            return "dropped"
        if decided and decided.label is not None:
            return "relabelled"
        return "kept" if decided and decided.kept - {PARTNER} else ""
