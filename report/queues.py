"""The open findings, as a queue of questions for each kind.

A question is about one image, one group of copies, or one or two classes. Its number stays the same
for as long as the commit does, whatever is decided.
"""

from typing import Any

import numpy as np

from ..analysis.search import suggest_names
from ..errors import TypicaError
from ..methods.audit.findings import COPY_KINDS, KINDS
from ..storage.store.commits import TRAIN
from ..storage.store.findings import IMAGE_KINDS, Findings, has_findings, open_findings
from .scene import Scene, Shown

#: The questions that come with a queue. The page asks for the others as it nears them.
FIRST_QUESTIONS = 24

# The most images that are pictured of a group of copies, and of a class in doubt.
_COPIES, _EXAMPLES = 12, 24


def stored_findings(scene: Scene) -> Findings | None:
    """The commit's table of findings, which a commit of format 1 lacks."""
    commit = scene.commit
    return scene.once("findings", lambda: open_findings(commit) if has_findings(commit) else None)


def open_rows(scene: Scene, kind: str) -> np.ndarray:
    """The rows of the findings of a kind that are still open, the worst first."""

    def find() -> np.ndarray:
        if stored := stored_findings(scene):
            return scene.collection.open_rows(stored, kind)
        doubted = _positions(scene)
        is_open = [kind == "wrong_label" and not scene.state(at) for at in doubted.tolist()]
        return np.flatnonzero(is_open)

    if kind not in KINDS:
        raise TypicaError(f"There is no kind of finding called {kind!r}.")
    return scene.current(("open", kind), find)


def open_positions(scene: Scene, kind: str) -> np.ndarray:
    """The images that have an open finding of a kind, the worst first."""
    return _positions(scene)[open_rows(scene, kind)]


def open_kinds(scene: Scene) -> np.ndarray:
    """For each position, its open finding as a place in `IMAGE_KINDS`, or -1."""

    def find() -> np.ndarray:
        kinds = np.full(scene.collection.size, -1, np.int8)
        for kind in sorted(IMAGE_KINDS, key=lambda kind: (kind not in COPY_KINDS, kind)):
            kinds[open_positions(scene, kind)] = IMAGE_KINDS.index(kind)
        return kinds

    return scene.current("kinds", find)


def _positions(scene: Scene) -> np.ndarray:
    """The image of each row of findings. In format 1, the rows are the labels to review."""

    def read() -> np.ndarray:
        if stored := stored_findings(scene):
            return stored.positions(stored.rows())
        doubted = np.flatnonzero(scene.column("review"))
        return doubted[np.argsort(-scene.column("suspicion")[doubted], kind="stable")]

    return scene.once("finding positions", read)


def copy_groups(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """All positions in the order of their groups of copies, and the sorted keys of those."""

    def sort() -> tuple[np.ndarray, np.ndarray]:
        keys = scene.column("group_key")[: scene.commit.images]
        order = np.argsort(keys, kind="stable")
        return order, keys[order]

    return scene.once("copy groups", sort)


def _first_rows(scene: Scene, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The number of each open question, the worst first, and its first row of findings."""
    rows = open_rows(scene, kind)
    if kind not in IMAGE_KINDS or not len(rows):
        return rows, rows
    numbers = open_positions(scene, kind)
    if kind in COPY_KINDS:
        order, keys = copy_groups(scene)
        numbers = order[keys.searchsorted(scene.column("group_key")[numbers])]
    elif kind == "mixed_class":
        numbers = scene.column("class_index")[numbers]
    first = np.sort(np.unique(numbers, return_index=True)[1])
    return numbers[first], rows[first]


def queue(scene: Scene, kind: str, count: int = FIRST_QUESTIONS) -> dict[str, Any]:
    """The `numbers` of all the open questions of a kind, and the first `count` `questions`."""
    numbers = _first_rows(scene, kind)[0].tolist()
    first = questions(scene, kind, numbers[:count])
    return {"total": len(numbers), "numbers": numbers, "questions": first}


def questions(scene: Scene, kind: str, numbers: list[int]) -> list[dict[str, Any]]:
    """Lay out some questions of a kind, leaving out those that have been settled.

    Parameters
    ----------
    scene : Scene
    kind : str
    numbers : list of int
        From `queue`.

    Returns
    -------
    list of dict
        Each has its `number`, its `score`, the `suggested` class and the `images` to show. Copies
        and mixed classes also have all their `members`, and classes have `classes`.
    """
    known, rows = _first_rows(scene, kind)
    wanted = np.isin(known, numbers)
    known, rows, stored = known[wanted], rows[wanted], stored_findings(scene)
    if stored:
        table = stored.read(rows)
    else:
        columns = {"score": "suspicion", "label": "label", "suggested_label": "suggested_label"}
        table = {key: scene.read(column, known) for key, column in columns.items()}
    cells = (table[name].tolist() for name in ("score", "label", "suggested_label"))
    asked = []
    for number, score, label, other in zip(known.tolist(), *cells, strict=True):
        question = {"number": number, "score": round(score, 3), "suggested": scene.present(other)}
        if kind in COPY_KINDS:
            question |= _copies(scene, number)
        elif kind == "mixed_class":
            question |= _mixed(scene, number)
        elif kind in IMAGE_KINDS:
            question["images"] = Shown(np.array([number]))
        else:
            question |= _classes(scene, [scene.present(name) for name in (label, other) if name])
        asked.append(question)
    return asked


def _copies(scene: Scene, first: int) -> dict[str, Any]:
    order, keys = copy_groups(scene)
    key, keep = scene.column("group_key")[first], scene.column("keep")
    members = scene.alive(order[keys.searchsorted(key) : keys.searchsorted(key, "right")])
    members = members[np.argsort(~keep[members], kind="stable")]
    shown = members[:_COPIES]
    return {
        "images": Shown(shown),
        "members": members.tolist(),
        "keepers": members[keep[members]].tolist(),
        "identical": len(np.unique(scene.column("digest")[shown], axis=0)) == 1,
    }


def smaller_part(scene: Scene, number: int) -> np.ndarray:
    """The open images of the smaller part of the commit's class `number`."""
    positions = open_positions(scene, "mixed_class")
    return positions[scene.column("class_index")[positions] == number]


def _mixed(scene: Scene, number: int) -> dict[str, Any]:
    name, part = scene.present(scene.commit.classes[number]), smaller_part(scene, number)
    rest = np.setdiff1d(scene.members(name), part)
    return {
        "classes": [name],
        "names": scene.once(("part", number), lambda: suggest_names(scene.commit, [part])[0]),
        "members": part.tolist(),
        "sizes": [len(part), len(rest)],
        "images": _examples(scene, part),
        "others": _examples(scene, rest),
    }


def _classes(scene: Scene, names: list[str]) -> dict[str, Any]:
    """The smaller class comes first, since that is the one to merge into the other."""
    names = sorted(names, key=lambda name: len(scene.members(name, TRAIN)))
    members = [scene.members(name) for name in names]
    pictured = zip(("images", "others"), (_examples(scene, each) for each in members), strict=False)
    return {"classes": names, "sizes": list(map(len, members)), **dict(pictured)}


def _examples(scene: Scene, positions: np.ndarray) -> Shown:
    return Shown(evenly(scene.by_typicality(positions), _EXAMPLES))


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """Choose up to `most` of some `rows`, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]
