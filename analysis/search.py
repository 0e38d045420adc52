"""Finding images by a description, and suggesting names for groups of images."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import TypicaError
from ..methods.text.naming import best_words
from ..methods.text.sketches import Sketcher, Sketches
from ..phrases import counted
from ..storage.store.commits import Commit
from ..storage.store.findings import Findings
from ..storage.text import read_sketcher, read_sketches, read_vocabulary, text_group

_LONGEST_TEXT = 10_000
_NAMED_FROM = 64  # A group is named from at most so many of its images.


@dataclass(frozen=True)
class Preparation:
    """What preparing a store for search did.

    Attributes
    ----------
    images : int
        The number of images that can now be searched.
    sampled : int
        The number of them that the text model has seen.
    commit : int
        The number of the new commit.
    seconds : float
        How long it took.
    notes : list of str
        Anything else that the user should know.
    """

    images: int
    sampled: int
    commit: int
    seconds: float
    notes: list[str]

    def lines(self) -> list[str]:
        """The result as the command prints it."""
        done = (
            f"Prepared {counted(self.images, 'image')} for search from a sample of "
            f"{self.sampled:,}, in {self.seconds:.1f} s. Later runs keep the store prepared."
        )
        return [done, *self.notes]


class TextSearch:
    """Searches one commit by text. What the first search has read is kept for the next.

    Parameters
    ----------
    commit : Commit

    Raises
    ------
    TypicaError
        If the commit is not prepared for text.
    """

    def __init__(self, commit: Commit) -> None:
        self._group = text_group(commit)

    def find(
        self, text: str, count: int = 20, dropped: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the images of all splits that best match a description.

        Parameters
        ----------
        text : str
            A few words of English.
        count : int, default=20
            The most images to return.
        dropped : bool array, optional
            For each position, whether its image is to be left out.

        Returns
        -------
        positions : int array of shape (n_matches,)
            The best match first.
        scores : array of shape (n_matches,)
            From 0 to 1.

        Raises
        ------
        TypicaError
            If the text or the count is not valid, or the text model cannot be downloaded.
        """
        check_query(text, count)
        with ThreadPoolExecutor(1) as pool:  # The sketches are read while the model loads.
            sketched = pool.submit(lambda: self._sketched)
            from ..vision.text.descriptions import embed_descriptions  # It imports OpenVINO.

            (embedding,) = embed_descriptions([text])
            sketcher, sketches = sketched.result()
        scores = sketcher.match(sketches, embedding)
        if dropped is not None:
            scores[dropped[: len(scores)]] = -1
        least = np.partition(scores, -count)[-count] if count < len(scores) else 0
        best = np.flatnonzero(scores >= max(least, 0))
        best = best[np.argsort(-scores[best], kind="stable")[:count]]
        return best, scores[best]

    @cached_property
    def _sketched(self) -> tuple[Sketcher, Sketches]:
        return read_sketcher(self._group), read_sketches(self._group)


def check_query(text: str, count: int) -> None:
    """Raise a TypicaError unless `text` is a description and `count` is positive."""
    if not text.replace("_", " ").strip():
        raise TypicaError("The text to search for is empty: describe what the images show.")
    if len(text) > _LONGEST_TEXT:
        raise TypicaError(f"The text has {len(text):,} characters: give a few words.")
    if text != text.encode(errors="replace").decode():
        raise TypicaError(f"The text {text!a} is not valid Unicode: give it in UTF-8.")
    if count < 1:
        raise TypicaError(f"--count is {count}: give 1 or more.")


def suggest_names(commit: Commit, groups: Sequence[np.ndarray], count: int = 3) -> list[list[str]]:
    """Suggest names for some groups of images. No model is loaded or downloaded.

    Parameters
    ----------
    commit : Commit
    groups : sequence of int arrays
        The positions of each group's images. Those that the commit has dropped are ignored.
    count : int, default=3
        The number of names for each group.

    Returns
    -------
    list of list of str
        Each group's names, the best first. There are none unless the commit is prepared for text.
    """
    names: list[list[str]] = [[] for _ in groups]
    members = {
        n: np.asarray(group)[np.less(group, commit.images)] for n, group in enumerate(groups)
    }
    members = {n: at[:: len(at) // _NAMED_FROM + 1] for n, at in members.items() if len(at)}
    if not (commit.text and members):
        return names
    sketcher, vocabulary = read_sketcher(commit.text), read_vocabulary(commit.text)
    embeddings = sketcher.embeddings(read_sketches(commit.text, np.hstack([*members.values()])))
    parts = np.split(embeddings, np.cumsum([len(at) for at in members.values()])[:-1])
    means = np.array([part.mean(axis=0) for part in parts])
    words = best_words(means, sketcher.anchors.mean(axis=0), vocabulary, count)
    for number, best in zip(members, words.tolist(), strict=True):
        names[number] = best
    return names


def name_mixed_parts(commit: Commit, findings: Findings) -> dict[str, list[str]]:
    """Suggest names for the smaller part of each mixed class, if the commit is prepared for text.

    Parameters
    ----------
    commit : Commit
    findings : Findings
        The commit's findings.

    Returns
    -------
    dict of str to list of str
        For the `group` of each part among the findings, its names, the best first.
    """
    rows = findings.rows("mixed_class")
    if not commit.text or rows.start == rows.stop:
        return {}
    groups, positions = findings.read(rows)["group"], findings.positions(rows)
    parts = {name: positions[groups == name] for name in dict.fromkeys(groups.tolist())}
    return dict(zip(parts, suggest_names(commit, list(parts.values())), strict=True))
