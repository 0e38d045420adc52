"""What fitting and evaluating a zero-shot model found, as data and as text."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from ..methods.zeroshot.hierarchy import Taxonomy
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
    method: str
    seen: list[str]
    unseen: list[str]
    #: Sets of classes that the model cannot tell apart.
    ties: list[list[str]]
    #: The split whose images the model also learnt from.
    unlabelled: str | None
    notes: list[str]

    @classmethod
    def of(cls, model: ZeroShotModel, notes: list[str]) -> "Fitted":
        taxonomy, settings = model.taxonomy, model.settings
        seen, unseen = list(taxonomy.classes[: taxonomy.seen]), list(taxonomy.unseen)
        return cls(settings.method, seen, unseen, model.ties, settings.unlabelled, notes)

    def lines(self) -> list[str]:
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
            remedy = "more --topics" if self.method == "paper" else "other groups, or `like`"
            lines.append(f"Tied, since nothing tells them apart (give {remedy}): {ties}.")
        return lines


@dataclass(frozen=True)
class Trial:
    seed: int
    unseen_classes: list[str]
    ties: list[list[str]]
    images: int
    figures: Figures
    chance: Figures

    @classmethod
    def of(cls, model: ZeroShotModel, found: Measurement) -> "Trial":
        unseen, images = list(model.taxonomy.unseen), round(found.confusion.sum())
        return cls(model.settings.seed, unseen, model.ties, images, found.figures, found.chance)


@dataclass(frozen=True)
class Result:
    #: Classes held out of each group; None for the stored model.
    q: int | None
    mean: Figures
    standard_deviation: Figures
    chance: Figures
    trials: list[Trial]

    @classmethod
    def of(cls, q: int | None, trials: list[Trial]) -> "Result":
        chance, _ = mean_and_spread([trial.chance for trial in trials])
        return cls(q, *mean_and_spread([trial.figures for trial in trials]), chance, trials)

    def rows(self) -> Iterator[list[str]]:
        name = "Stored model" if self.q is None else f"q = {self.q}, {len(self.trials)} seeds"
        yield [name, *percentages(self.mean)]
        if len(self.trials) > 1:
            yield ["  standard deviation", *percentages(self.standard_deviation)]
        yield ["  chance", *percentages(self.chance)]


@dataclass(frozen=True)
class Evaluation:
    method: str
    split: str
    #: Whether the model also learnt from unlabelled images.
    transductive: bool
    results: list[Result]
    notes: list[str]
    pictures: list[str]

    @property
    def title(self) -> str:
        return f"Zero-shot by {self.method}{', transductive,' * self.transductive} on {self.split}"

    def table(self) -> list[list[str]]:
        return [["", *FIGURE_NAMES], *(row for result in self.results for row in result.rows())]

    def lines(self) -> list[str]:
        table = self.table()
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        rows = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table]
        tied = any(trial.ties for result in self.results for trial in result.trials)
        ties = ["Some classes are tied: a tie of n that holds the true class scores 1/n."] * tied
        written = [f"Wrote {' and '.join(self.pictures)}."] if self.pictures else []
        return [self.title, *rows, LEGEND, *ties, *self.notes, *written]


def percentages(figures: Figures) -> list[str]:
    return ["-" if math.isnan(value) else f"{100 * value:.1f}" for value in astuple(figures)]


def images_to_test(split: Split, taxonomy: Taxonomy, notes: list[str]) -> Selection:
    """The images that a model can be measured on. Adds to `notes` what is missing."""
    images, strangers = select(split, taxonomy)
    if strangers:
        notes.append(f"Left out of {split.name}, as the model lacks them: {listed(strangers)}.")
    present = {taxonomy.classes[index] for index in set(images.labels.tolist())}
    if absent := [name for name in taxonomy.unseen if name not in present]:
        notes.append(f"{split.name} has no images of the unseen {listed(absent, _NAMED)}.")
    if len(absent) == len(taxonomy.unseen):
        notes.append("To measure unseen classes, hold some out: `typica zeroshot evaluate -q 1`.")
    return images


def caveats(identity: Identity, settings: ZeroShotSettings, split: str) -> list[str]:
    """What to know before quoting a figure."""
    notes = []
    if split == TRAIN:
        notes.append("Each fit left out a fifth of train's images, to be tested on.")
    if settings.unlabelled:
        notes.append(f"Transductive: the model learnt from the images of {settings.unlabelled}.")
    if identity.library not in ("phog", "gist"):
        notes.append("Whatever made the features may have been trained on the unseen classes.")
    return notes


@dataclass(frozen=True)
class Prediction:
    path: str
    #: The likeliest of all classes, and the likeliest unseen one. In a tie, the first by name.
    predicted: str
    predicted_unseen: str
    #: The probability of `predicted`. Tied classes have the same each.
    confidence: float
    #: All the classes that tie for `predicted`, or for `predicted_unseen`; empty if none does.
    ties: list[str]
    ties_unseen: list[str]


def _predict(model: ZeroShotModel, paths: list[str], features: np.ndarray) -> Iterator[Prediction]:
    probabilities, seen = model.probabilities(features), model.taxonomy.seen
    names = np.array(model.taxonomy.classes, object)
    won, won_unseen = winners(probabilities), winners(probabilities[:, seen:])
    for row, path in enumerate(paths):
        best, unseen = sorted(names[won[row]]), sorted(names[seen:][won_unseen[row]])
        ties = (tie if len(tie) > 1 else [] for tie in (best, unseen))
        yield Prediction(
            path, best[0], min(unseen, default=""), probabilities[row].max().item(), *ties
        )


def _columns(block: list[Prediction]) -> dict[str, list[Any]]:
    columns = {name: [vars(each)[name] for each in block] for name in vars(block[0])}
    return columns | {name: list(map("|".join, columns[name])) for name in ("ties", "ties_unseen")}
