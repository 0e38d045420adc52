"""The unseen classes of a commit with their accuracy and their images, as the pages show them.

Everything comes from the predictions that the fit has stored, so no image is classified here.
"""

from dataclasses import dataclass

import numpy as np

from ..methods.zeroshot.metrics import harmonic_mean
from ..methods.zeroshot.model import ZeroShotModel
from ..storage.store.commits import Commit
from ..storage.store.zeroshot.model import read_zeroshot_model
from ..storage.store.zeroshot.predictions import StoredPredictions, read_predictions
from .recognition import FIGURE_NAMES, LEGEND, OUTDATED, WHOLE_SPLIT, Cost, Fitted, percentage

_MOST_NAMED = 5


@dataclass(frozen=True)
class UnseenClass:
    """One unseen class, and how it fares in all the splits together.

    Attributes
    ----------
    name : str
    description : str
        What the user wrote about it, which may be nothing.
    relatives : list of str
        The first few of the seen classes that the hierarchy relates it to.
    predicted : int
        The number of images that the model gives this class.
    labelled : int
        The number of images that have it as their own label.
    accuracy : float or None
        The share of those that the model recognises, or None if there are none.
    mistaken_for : list of (str, int)
        The few classes that got most of the others, with their counts.
    """

    name: str
    description: str
    relatives: list[str]
    predicted: int
    labelled: int
    accuracy: float | None
    mistaken_for: list[tuple[str, int]]


class Recognised:
    """What a commit's zero-shot model makes of the commit's images. `of` opens it.

    Attributes
    ----------
    summary : str
        One sentence on the method and the classes.
    notes : list of str
        Further sentences on the fit and the figures.
    table : list of list of str
        A header, and the accuracy on each split that has labels. It is empty if none has.
    classes : list of UnseenClass
    costs : list of Cost
        What each seen class pays on single images, the greatest loss first.
    """

    summary: str
    notes: list[str]
    table: list[list[str]]
    classes: list[UnseenClass]
    costs: list[Cost]

    def __init__(self, commit: Commit) -> None:
        assert commit.zeroshot
        model, notes = read_zeroshot_model(commit.zeroshot)
        nothing = StoredPredictions(*np.full((3, commit.images), -1, np.int16))
        self._stored, about = read_predictions(commit.zeroshot) or (nothing, None)
        self._taxonomy, fitted = model.taxonomy, Fitted.of(model, notes, {})
        self._numbers = {name: number for number, name in enumerate(model.taxonomy.classes)}
        self.summary, *self.notes = fitted.description()
        self.costs, self.classes = fitted.costs, self._classes(model)
        rows = [row for name in commit.splits if (row := self._accuracy(commit, name))]
        self.table = [["Split", *FIGURE_NAMES[:3]], *rows] if rows else []
        if not about:
            self.notes.append(OUTDATED)
        elif rows:
            self.notes += [LEGEND, *([WHOLE_SPLIT] if model.adapts else []), *about["caveats"]]

    @classmethod
    def of(cls, commit: Commit) -> "Recognised | None":
        """Open a commit's zero-shot results, or return None if it has no zero-shot model."""
        return cls(commit) if commit.zeroshot else None

    def images(self, name: str) -> np.ndarray:
        """The positions of the images that are predicted as the class `name`, the surest first."""
        return self._surest_first(self._stored.predicted == self._numbers.get(name, -2))

    def missed(self, name: str) -> np.ndarray:
        """The positions of the images that are labelled `name`, but predicted as another class."""
        number, (predicted, _, label) = self._numbers.get(name, -2), self._stored
        return self._surest_first((label == number) & (predicted != number) & (predicted >= 0))

    def captions(self, positions: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The predicted class of the images at some positions, and its probability.

        They are "" and 0 for a training image of a seen class, and for an image that was dropped.
        """
        stored = positions < len(self._stored.predicted)
        at = np.where(stored, positions, 0)
        predicted = np.where(stored, self._stored.predicted[at], -1)
        names = [self._taxonomy.classes[number] if number >= 0 else "" for number in predicted]
        return names, np.where(predicted >= 0, self._stored.confidence[at], 0).astype(np.float32)

    def _surest_first(self, chosen: np.ndarray) -> np.ndarray:
        positions = np.flatnonzero(chosen)
        return positions[np.argsort(-self._stored.confidence[positions], kind="stable")]

    def _classes(self, model: ZeroShotModel) -> list[UnseenClass]:
        taxonomy, (predicted, _, label) = model.taxonomy, self._stored
        names, seen, texts = taxonomy.classes, taxonomy.seen, model.settings.descriptions
        descriptions = dict(zip(taxonomy.indices(texts).tolist(), texts.values(), strict=True))
        given = np.bincount(predicted[predicted >= seen], minlength=len(names))
        known = (label >= seen) & (predicted >= 0)
        confusion = np.zeros((len(names) - seen, len(names)), np.int32)
        np.add.at(confusion, (label[known] - seen, predicted[known]), np.int32(1))
        classes = []
        for number, counts in enumerate(confusion, seen):
            size, others = int(counts.sum()), np.flatnonzero(counts)
            others = others[others != number]
            others = others[np.argsort(-counts[others], kind="stable")[:_MOST_NAMED]]
            classes.append(
                UnseenClass(
                    names[number],
                    descriptions.get(number, ""),
                    [names[other] for other in taxonomy.relatives[number - seen][:_MOST_NAMED]],
                    int(given[number]),
                    size,
                    int(counts[number]) / size if size else None,
                    [(names[other], int(counts[other])) for other in others],
                )
            )
        return classes

    def _accuracy(self, commit: Commit, name: str) -> list[str] | None:
        """A split's row of the table, or None if no predicted image of it has a label."""
        rows = slice(commit.starts[name], commit.starts[name] + commit.splits[name].rows)
        predicted, label = self._stored.predicted[rows], self._stored.label[rows]
        known = (predicted >= 0) & (label >= 0)
        if not known.any():
            return None
        predicted, label = predicted[known], label[known]
        present, sizes = np.unique(label, return_counts=True)
        right = np.bincount(label, predicted == label)[present] / sizes
        seen = present < self._taxonomy.seen
        sides = [float(right[side].mean()) if side.any() else np.nan for side in (seen, ~seen)]
        return [f"{name}, {len(label):,} images", *map(percentage, [*sides, harmonic_mean(*sides)])]
