"""What a commit remembers of the decisions that it applied.

Its splits hold the collection as decided. The group `model/decided` holds what the source says of
each image that is dropped, moved or relabelled there, so that any decision can be undone without
the source. A commit that applied no decisions has no such group.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...methods.keys import DIGEST_BYTES
from ..store.arrays import ALL, Group, Rows
from ..store.commits import Commit
from ..store.schema import COLUMNS

#: The columns of a split that are kept for each changed image.
SOURCE_COLUMNS = ("split", "path", "label", "stamp", "digest", "pack", "row")

_GROUP, _CHUNK_ROWS = "decided", 4096


@dataclass(frozen=True)
class Applied:
    """The images that a commit holds otherwise than their source does, and what was dismissed.

    Attributes
    ----------
    group : Group or None
        Where they are stored. It is None if the commit applied no decisions.
    positions : int array of shape (changed,)
        Each one's position in the commit, in rising order. The dropped images come last, at the
        positions that follow the commit's own.
    """

    group: Group | None
    positions: np.ndarray

    @classmethod
    def of(cls, commit: Commit) -> "Applied":
        """Open what a commit or a draft remembers."""
        if not commit.batches:
            return cls(None, np.zeros(0, np.int64))
        group = commit.model.child(_GROUP)
        return cls(group, group.read("position"))

    def read(self, column: str, rows: Rows = ALL) -> np.ndarray:
        """Read one of `SOURCE_COLUMNS`, for some or all of the changed images."""
        if self.group:
            return self.group.read(column, rows)
        return np.zeros((0, DIGEST_BYTES) if column == "digest" else 0, COLUMNS[column].dtype)

    def dismissed(self, commit: Commit) -> np.ndarray:
        """The topics on which the image at each position gets no finding, as bits of `Topic`."""
        return self.group.read("dismissed") if self.group else np.zeros(commit.images, np.uint8)

    def kept_classes(self) -> list[tuple[str, str, str]]:
        """The kind, the class and the other class of each dismissed finding about classes."""
        return list(map(tuple, self.group.attrs["kept_classes"])) if self.group else []


def write_applied(
    commit: Commit,
    changed: Mapping[str, np.ndarray],
    dismissed: np.ndarray,
    kept_classes: Sequence[tuple[str, str, str]],
) -> None:
    """Store what a draft has to remember of its decisions.

    Parameters
    ----------
    commit : Commit
        The commit being built.
    changed : dict of arrays
        The `position` and the `SOURCE_COLUMNS` of the changed images, in the order of `position`.
    dismissed, kept_classes
        As `Applied` returns them.
    """
    group = commit.model.child(_GROUP).make({"kept_classes": kept_classes})
    for name, values in changed.items():
        group.put(name, values, ["changed", "byte"][: values.ndim], _CHUNK_ROWS)
    group.put("dismissed", dismissed, ["position"])
