"""The results of fitting, using and evaluating a zero-shot model, as data and as text."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from ..methods.zeroshot import Method
from ..methods.zeroshot.hierarchy import Taxonomy
from ..methods.zeroshot.methods import METHODS
from ..methods.zeroshot.metrics import Figures, Measurement, mean_and_spread, winners
from ..methods.zeroshot.model import ZeroShotModel
from ..methods.zeroshot.settings import ZeroShotSettings
from ..phrases import listed
from ..storage.store.commits import TRAIN, Split
from ..storage.store.selection import Selection, select
from ..vision.models.identity import Identity

FIGURE_NAMES = ("Unseen top-1", "Seen", "Unseen", "H", "Balanced accuracy", "AUC")

LEGEND = (
    "Per-class means, in percent. For unseen top-1 only unseen classes compete; for seen, unseen "
    "and their harmonic mean H, all do. Balanced accuracy and AUC are one class against the rest."
)

_NAMED = 12


@dataclass(frozen=True)
class Fitted:
    """What a zero-shot fit made.

    Attributes
    ----------
    method : str
        The name of the method.
    seen : list of str
        The classes that the model learnt from their training images.
    unseen : list of str
        The classes that it knows only through the hierarchy.
    ties : list of list of str
        The sets of classes that it cannot tell apart.
    unlabelled : str or None
        The split whose images it also learnt from, without their labels.
    notes : list of str
        What was corrected, assumed or left out, as sentences.
    """

    method: Method
    seen: list[str]
    unseen: list[str]
    ties: list[list[str]]
    unlabelled: str | None
    notes: list[str]

    @classmethod
    def of(cls, model: ZeroShotModel, notes: list[str]) -> "Fitted":
        """Describe `model`, with the `notes` from its fit."""
        taxonomy, settings = model.taxonomy, model.settings
        seen, unseen = list(taxonomy.classes[: taxonomy.seen]), list(taxonomy.unseen)
        return cls(settings.method, seen, unseen, model.ties, settings.unlabelled, notes)

    def lines(self) -> list[str]:
        """The lines that `typica zeroshot fit` prints. The first is a summary."""
        named = f" ({listed(self.unseen, _NAMED)})" if self.unseen else ""
        lines = [
            f"Zero-shot model by {self.method}: {len(self.seen):,} seen classes and "
            f"{len(self.unseen):,} unseen{named}.",
            *self.notes,
        ]
        if not self.unseen:
            lines.append("For an unseen class, add a row to the hierarchy or name it by --unseen.")
        if self.unlabelled:
            lines.append(f"It also learnt from the images of {self.unlabelled}, without labels.")
        if self.ties:
            ties = listed([" = ".join(map(repr, tie)) for tie in self.ties], _NAMED, str)
            remedy = METHODS[self.method].tie_remedy
            lines.append(f"Tied, since nothing tells them apart (give {remedy}): {ties}.")
        return lines


@dataclass(frozen=True)
class Prediction:
    """The class of one image, according to a zero-shot model.

    Attributes
    ----------
    path : str
        The image.
    predicted : str
        The likeliest of all classes. In a tie, it is the first by name.
    predicted_unseen : str
        The likeliest of the unseen classes, or empty if the model has none.
    confidence : float
        The probability of `predicted`. Tied classes have the same probability each.
    ties : list of str
        All the classes that tie for `predicted`, or empty if there is no tie.
    ties_unseen : list of str
        All the classes that tie for `predicted_unseen`, or empty if there is no tie.
    """

    path: str
    predicted: str
    predicted_unseen: str
    confidence: float
    ties: list[str]
    ties_unseen: list[str]


@dataclass(frozen=True)
class Trial:
    """One model, tested once.

    Attributes
    ----------
    seed : int
        The seed of the fit, which also chose the held-out classes if there are any.
    unseen_classes : list of str
        The classes that were unseen.
    ties : list of list of str
        The sets of classes that the model could not tell apart.
    images : int
        The number of test images.
    figures : Figures
        What the model scored.
    chance : Figures
        What guessing would score.
    """

    seed: int
    unseen_classes: list[str]
    ties: list[list[str]]
    images: int
    figures: Figures
    chance: Figures

    @classmethod
    def of(cls, model: ZeroShotModel, found: Measurement) -> "Trial":
        """Describe the test of `model` that gave the measurement `found`."""
        unseen, images = list(model.taxonomy.unseen), round(found.confusion.sum())
        return cls(model.settings.seed, unseen, model.ties, images, found.figures, found.chance)


@dataclass(frozen=True)
class TrialSummary:
    """The trials that held out the same number of classes, and their average.

    Attributes
    ----------
    q : int or None
        The number of classes held out of each group, or None if the stored model was tested.
    mean : Figures
        The mean of the trials' figures.
    standard_deviation : Figures
        Their standard deviation, which is NaN for a single trial.
    chance : Figures
        What guessing would score on average.
    trials : list of Trial
        One trial for each seed.
    """

    q: int | None
    mean: Figures
    standard_deviation: Figures
    chance: Figures
    trials: list[Trial]

    @classmethod
    def of(cls, q: int | None, trials: list[Trial]) -> "TrialSummary":
        """Summarise `trials` that each held `q` classes out of every group."""
        chance, _ = mean_and_spread([trial.chance for trial in trials])
        return cls(q, *mean_and_spread([trial.figures for trial in trials]), chance, trials)

    def rows(self) -> Iterator[list[str]]:
        """Its rows in `Evaluation.table`: the mean, the deviation of several trials, and chance."""
        name = "Stored model" if self.q is None else f"q = {self.q}, {len(self.trials)} seeds"
        yield [name, *percentages(self.mean)]
        if len(self.trials) > 1:
            yield ["  standard deviation", *percentages(self.standard_deviation)]
        yield ["  chance", *percentages(self.chance)]


@dataclass(frozen=True)
class Evaluation:
    """What evaluating a zero-shot model found.

    Attributes
    ----------
    method : str
        The name of the method.
    split : str
        The split that the test images came from.
    transductive : bool
        Whether the model also learnt from unlabelled images.
    results : list of TrialSummary
        One for each number of held-out classes, or a single one for the stored model.
    notes : list of str
        What to know before quoting a figure, as sentences.
    pictures : list of str
        The picture files that were written.
    """

    method: str
    split: str
    transductive: bool
    results: list[TrialSummary]
    notes: list[str]
    pictures: list[str]

    @property
    def title(self) -> str:
        """A heading that names the method and the split."""
        kind = ", transductive," if self.transductive else ""
        return f"Zero-shot by {self.method}{kind} on {self.split}"

    def table(self) -> list[list[str]]:
        """The figures in percent, as rows of cells. The first row is the header."""
        return [["", *FIGURE_NAMES], *(row for result in self.results for row in result.rows())]

    def lines(self) -> list[str]:
        """The lines that `typica zeroshot evaluate` prints."""
        table = self.table()
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        rows = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table]
        lines = [self.title, *rows, LEGEND]
        if any(trial.ties for result in self.results for trial in result.trials):
            lines.append("Some classes are tied: a tie of n that holds the true class scores 1/n.")
        written = [f"Wrote {' and '.join(self.pictures)}."] if self.pictures else []
        return [*lines, *self.notes, *written]


def predict(model: ZeroShotModel, paths: list[str], features: np.ndarray) -> Iterator[Prediction]:
    """Classify images.

    Parameters
    ----------
    model : ZeroShotModel
        The model.
    paths : list of str
        The images' names.
    features : ndarray of shape (image, feature)
        Their features.

    Yields
    ------
    Prediction
        One for each image, in order.
    """
    probabilities, seen = model.probabilities(features), model.taxonomy.seen
    names = np.array(model.taxonomy.classes, object)
    won, won_unseen = winners(probabilities), winners(probabilities[:, seen:])
    for row, path in enumerate(paths):
        best, unseen = sorted(names[won[row]]), sorted(names[seen:][won_unseen[row]])
        ties, ties_unseen = (tie if len(tie) > 1 else [] for tie in (best, unseen))
        confidence = probabilities[row].max().item()
        yield Prediction(path, best[0], min(unseen, default=""), confidence, ties, ties_unseen)


def prediction_columns(block: list[Prediction]) -> dict[str, list[Any]]:
    """Turn one or more predictions into the columns of a CSV, with tied names joined by `|`."""
    columns = {name: [vars(each)[name] for each in block] for name in vars(block[0])}
    return columns | {name: list(map("|".join, columns[name])) for name in ("ties", "ties_unseen")}


def percentages(figures: Figures) -> list[str]:
    """Format the figures as percentages, in the order of `FIGURE_NAMES`. NaN becomes a dash."""
    return ["-" if math.isnan(value) else f"{100 * value:.1f}" for value in astuple(figures)]


def images_to_test(split: Split, taxonomy: Taxonomy, notes: list[str]) -> Selection:
    """Select the images that a model can be measured on.

    Parameters
    ----------
    split : Split
        A labelled split.
    taxonomy : Taxonomy
        The model's classes.
    notes : list of str
        Gains a sentence on the classes that only the split has, or that it lacks.

    Returns
    -------
    Selection
        The images of the model's classes. There may be none.
    """
    images, unknown = select(split, taxonomy)
    if unknown:
        notes.append(f"Left out of {split.name}, as the model lacks them: {listed(unknown)}.")
    present = {taxonomy.classes[index] for index in set(images.labels.tolist())}
    if absent := [name for name in taxonomy.unseen if name not in present]:
        notes.append(f"{split.name} has no images of the unseen {listed(absent, _NAMED)}.")
    if len(absent) == len(taxonomy.unseen):
        notes.append("To measure unseen classes, hold some out: `typica zeroshot evaluate -q 1`.")
    return images


def caveats(identity: Identity, settings: ZeroShotSettings, split: str) -> list[str]:
    """Say what a reader should know before quoting a figure.

    Parameters
    ----------
    identity : Identity
        What made the store's features.
    settings : ZeroShotSettings
        The options of the fit.
    split : str
        The name of the split that was tested on.

    Returns
    -------
    list of str
        One sentence for each caveat.
    """
    notes = []
    if split == TRAIN:
        notes.append("Each fit left out a fifth of train's images, to be tested on.")
    if settings.unlabelled:
        notes.append(f"Transductive: the model learnt from the images of {settings.unlabelled}.")
    if identity.family.may_be_trained:
        notes.append("Whatever made the features may have been trained on the unseen classes.")
    return notes
