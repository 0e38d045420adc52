"""How a commit keeps its findings, its counts of confused classes, and each class's figures.

They lie in the group `findings` within the commit's `model`. Every array costs each run some time,
so columns of one type share an array, and the group's attributes name them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import TypicaError
from ...methods.audit.findings import KINDS
from ...phrases import hint
from .arrays import Group, Rows
from .commits import Commit
from .schema import TEXT

#: The columns of the table of findings, in order.
FINDING_COLUMNS = ("kind", "split", "path", "label", "score", "suggested_label", "group", "keep")
#: The kinds of which a row stands for one image.
IMAGE_KINDS = tuple(k for k in KINDS if k not in ("incoherent_class", "overlapping_classes"))
#: The columns of the counts of confused classes, and of the classes' figures.
CONFUSION_COLUMNS = ("split", "label", "predicted", "images")
FIGURE_COLUMNS = ("split", "label", "images", "recognised", *IMAGE_KINDS)

#: The rows in a chunk of the table.
BLOCK_ROWS = 1 << 14

_GROUP = "findings"
_NUMBERS = {"score": np.float32, "keep": bool, "position": np.int64}
_TEXTS = tuple(name for name in FINDING_COLUMNS if name not in _NUMBERS)


@dataclass(frozen=True)
class Findings:
    """A commit's table of findings. It is sorted by kind, and each kind has its worst first.

    Attributes
    ----------
    group : Group
        Where it is stored.
    counts : dict of str to int
        The number of rows of every kind, in the table's order.
    conflicts : int
        The number of groups of copies whose labels conflict.
    shown : int array or None
        The stored rows of which the table consists, if it is not all of them.
    """

    group: Group
    counts: dict[str, int]
    conflicts: int
    shown: np.ndarray | None = None

    def only(self, rows: Mapping[str, np.ndarray]) -> "Findings":
        """The table of some `rows` of each kind."""
        copies = self.read(rows["duplicate"]) if self.conflicts else None
        disputed = copies["group"][copies["suggested_label"] != ""] if copies else ()
        counts, shown = {kind: len(rows[kind]) for kind in rows}, np.concatenate([*rows.values()])
        return Findings(self.group, counts, len(set(disputed)), self._stored(shown))

    def rows(self, kind: str | None = None) -> slice:
        """Return the rows of one kind, or of all. An unknown `kind` raises a TypicaError."""
        if kind is None:
            return slice(0, sum(self.counts.values()))
        start = 0
        for name, count in self.counts.items():
            if name == kind:
                return slice(start, start + count)
            start += count
        raise TypicaError(
            f"There is no kind of finding called {kind!r}{hint(kind, self.counts)} "
            f"The kinds are {', '.join(self.counts)}."
        )

    def read(self, rows: Rows) -> dict[str, np.ndarray]:
        """Read the `FINDING_COLUMNS` of some rows."""
        rows = self._stored(rows)
        columns = dict(zip(_TEXTS, self.group.read("text", rows).T, strict=True))
        columns |= {name: self.group.read(name, rows) for name in ("score", "keep")}
        return {name: columns[name] for name in FINDING_COLUMNS}

    def blocks(self, rows: slice) -> Iterator[dict[str, np.ndarray]]:
        """Read some rows a few chunks at a time. There is always at least one block."""
        for start in range(rows.start, max(rows.stop, rows.start + 1), 4 * BLOCK_ROWS):
            yield self.read(slice(start, min(start + 4 * BLOCK_ROWS, rows.stop)))

    def positions(self, rows: Rows) -> np.ndarray:
        """Read the position of each row's image in the commit. It is -1 for a row about classes."""
        return self.group.read("position", self._stored(rows))

    def _stored(self, rows: Any) -> Any:
        return rows if self.shown is None else self.shown[rows]

    def confusions(self) -> dict[str, np.ndarray]:
        """Read how many images of each split and label were taken for each other class.

        Returns
        -------
        dict of int arrays
            The `CONFUSION_COLUMNS`, with a row for each pair that occurs. Splits and classes are
            given by their places in the commit.
        """
        return dict(zip(CONFUSION_COLUMNS, self.group.read("confusions").T, strict=True))

    def class_figures(self) -> dict[str, np.ndarray]:
        """Read each class's numbers of images, of recognised images, and of findings by kind.

        Returns
        -------
        dict of int arrays
            The `FIGURE_COLUMNS`, with a row for each split and class that has images. Splits and
            classes are given by their places in the commit.
        """
        names = self.group.attrs["class_figures"]
        return dict(zip(names, self.group.read("class_figures").T, strict=True))


def has_findings(commit: Commit) -> bool:
    """Whether a commit was made by a version of typica that stores findings."""
    return commit.relative(commit.model.child(_GROUP)) in commit.files


def open_findings(commit: Commit) -> Findings:
    """Open a commit's findings, without reading any of them.

    Raises
    ------
    TypicaError
        If the commit was made before typica stored findings.
    DamagedStoreError
        If they have been lost.
    """
    if not has_findings(commit):
        raise TypicaError(
            f"{commit.store} was last run by a version of typica that stored no findings: "
            "repeat its `typica run`, which adds them and reuses the stored features."
        )
    group = commit.model.child(_GROUP)
    attrs = group.attrs
    return Findings(group, dict(attrs["counts"]), attrs["conflicts"])


def write_findings(
    commit: Commit,
    counts: Mapping[str, int],
    conflicts: int,
    blocks: Iterable[Mapping[str, np.ndarray]],
    confusions: np.ndarray,
    class_figures: np.ndarray,
) -> None:
    """Store the findings of a draft.

    Parameters
    ----------
    commit : Commit
        The commit being built.
    counts, conflicts
        As in `Findings`.
    blocks : iterable of dict
        The table, `BLOCK_ROWS` at a time, with the `FINDING_COLUMNS` and `position`.
    confusions, class_figures : int arrays
        Tables with the `CONFUSION_COLUMNS` and the `FIGURE_COLUMNS`.
    """
    names = {"text": _TEXTS, "confusions": CONFUSION_COLUMNS, "class_figures": FIGURE_COLUMNS}
    # The counts are pairs, since their order matters and a JSON object need not keep it.
    attrs = {"counts": list(counts.items()), "conflicts": conflicts, **names}
    group, rows = commit.model.child(_GROUP).make(attrs), sum(counts.values())
    group.create("text", (rows, len(_TEXTS)), TEXT, ["finding", "text_column"], BLOCK_ROWS)
    for name, dtype in _NUMBERS.items():
        group.create(name, (rows,), dtype, ["finding"], BLOCK_ROWS)
    for number, block in enumerate(blocks):
        group.write("text", number * BLOCK_ROWS, np.stack([block[n] for n in _TEXTS], axis=1))
        for name in _NUMBERS:
            group.write(name, number * BLOCK_ROWS, block[name])
    group.put("confusions", confusions.astype(np.int32), ["pair", "confusion_column"])
    group.put("class_figures", class_figures.astype(np.int32), ["split_class", "figure_column"])
