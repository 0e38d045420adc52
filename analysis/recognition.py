"""The results of fitting, using and evaluating a zero-shot model, as data and as text."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..methods.zeroshot import Method
from ..methods.zeroshot.hierarchy import Taxonomy
from ..methods.zeroshot.methods import METHODS
from ..methods.zeroshot.metrics import Figures, Measurement, mean_and_spread, winners
from ..methods.zeroshot.model import ZeroShotModel
from ..methods.zeroshot.settings import ZeroShotSettings
from ..phrases import counted, listed
from ..storage.store.commits import Split
from ..storage.store.zeroshot.selection import Selection, select
from ..vision.models.identity import Identity
from ..wordnet import readable

_FIGURES = ("seen", "unseen", "h", "unseen_top1", "balanced_accuracy", "auc")
FIGURE_NAMES = ("Seen", "Unseen", "H", "Unseen top-1", "Balanced accuracy", "AUC")

LEGEND = (
    "Per-class means, in percent. For seen, unseen and their harmonic mean H, all classes compete."
)
_MORE_LEGEND = (
    "For unseen top-1 only unseen classes do. Balanced accuracy and AUC are one class against the "
    "rest."
)
WHOLE_SPLIT = (
    "A whole split is predicted in the light of all its images, without their labels, as "
    "`zeroshot predict --split` does. That is transductive."
)
OUTDATED = (
    "An earlier typica fitted this model, so it may give many images of seen classes to unseen "
    "ones: repeat `typica zeroshot fit`."
)

_NAMED = 12


@dataclass(frozen=True)
class Cost:
    """What one seen class pays for the unseen ones, when images are classified one by one.

    It is estimated on training images that were left out of the fit.

    Attributes
    ----------
    name : str
        The class.
    before : float
        Its accuracy if only the seen classes compete, from 0 to 1.
    after : float
        Its accuracy if the unseen classes compete too.
    """

    name: str
    before: float
    after: float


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
        The classes that it knows only by name, or through the hierarchy.
    ties : list of list of str
        The sets of classes that it cannot tell apart.
    unlabelled : str or None
        The split whose images it also learnt from, without their labels.
    notes : list of str
        What was corrected, assumed or left out, as sentences.
    costs : list of Cost
        What each seen class pays on single images, the greatest loss first.
    found : dict of str to dict of str to int
        For each split, the number of its images that are predicted as each unseen class. A class
        without any is left out, and so are the seen classes' training images.
    """

    method: Method
    seen: list[str]
    unseen: list[str]
    ties: list[list[str]]
    unlabelled: str | None
    notes: list[str]
    costs: list[Cost] = field(default_factory=list)
    found: dict[str, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, model: ZeroShotModel, notes: list[str], predicted: Mapping[str, np.ndarray]
    ) -> "Fitted":
        """Describe `model`, given its fit's `notes` and each split's `predicted` classes, or -1."""
        taxonomy, settings = model.taxonomy, model.settings
        seen, unseen = list(taxonomy.classes[: taxonomy.seen]), list(taxonomy.unseen)
        pairs = [] if model.costs is None else model.costs.astype(float).round(4).tolist()
        costs = [Cost(name, *pair) for name, pair in zip(seen, pairs, strict=False)]
        costs.sort(key=lambda cost: cost.after - cost.before)
        found = {}
        for split, classes in predicted.items():
            if unseen and classes.max() >= 0:
                numbers, counts = np.unique(classes[classes >= len(seen)], return_counts=True)
                names = (taxonomy.classes[number] for number in numbers)
                found[split] = dict(zip(names, counts.tolist(), strict=True))
        parts = model.ties, settings.unlabelled, notes, costs, found
        return cls(settings.method, seen, unseen, *parts)

    def lines(self) -> list[str]:
        """The lines that `typica zeroshot fit` prints. The first is a summary."""
        found = [_found_line(split, counts) for split, counts in self.found.items()]
        return [*self.description(), *self._cost_lines(), *found]

    def description(self) -> list[str]:
        """The summary, and then the sentences that are about the model alone."""
        named = f" ({_named(self.unseen)})" if self.unseen else ""
        seen = counted(len(self.seen), "seen class", "seen classes")
        lines = [
            f"Zero-shot model by {self.method}: {seen} and {len(self.unseen):,} unseen{named}.",
            *self.notes,
        ]
        if not self.unseen:
            lines.append("For an unseen class, add a row to the hierarchy or name it by --unseen.")
        if self.unlabelled:
            lines.append(f"It also learnt from the images of {self.unlabelled}, without labels.")
        if self.ties:
            ties = listed(
                [" = ".join(repr(readable(name)) for name in tie) for tie in self.ties], _NAMED, str
            )
            remedy = METHODS[self.method].tie_remedy
            lines.append(f"Tied, since nothing tells them apart (give {remedy}): {ties}.")
        return lines

    def _cost_lines(self) -> list[str]:
        if not self.costs:
            return []
        paying = [cost for cost in self.costs if cost.after < cost.before]
        if not paying:
            return ["On single images, no seen class should lose any accuracy to the unseen ones."]
        before, after = np.mean([(cost.before, cost.after) for cost in self.costs], axis=0)
        lines = [
            f"On single images, the seen classes' accuracy should fall from {before:.1%} to "
            f"{after:.1%}. {len(paying):,} of the {len(self.costs):,} pay:",
            *(f"  {readable(c.name)}: {c.before:.0%} to {c.after:.0%}" for c in paying[:_NAMED]),
        ]
        more = len(paying) - _NAMED
        return [*lines, f"  and {more:,} more, which --json lists"] if more > 0 else lines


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
        What the model scored on single images.
    chance : Figures
        What guessing would score.
    whole_split : Figures or None
        What it scored in the light of all the test images, which is transductive. It is None if
        the model learns nothing from a split.
    """

    seed: int
    unseen_classes: list[str]
    ties: list[list[str]]
    images: int
    figures: Figures
    chance: Figures
    whole_split: Figures | None = None

    @classmethod
    def of(cls, model: ZeroShotModel, alone: Measurement, whole: Measurement | None) -> "Trial":
        """Describe the tests of `model` on each image `alone`, and on the `whole` split."""
        unseen, images = list(model.taxonomy.unseen), round(alone.confusion.sum())
        figures = alone.figures, alone.chance, whole.figures if whole else None
        return cls(model.settings.seed, unseen, model.ties, images, *figures)


@dataclass(frozen=True)
class TrialSummary:
    """The trials that held out the same number of classes, and their average.

    Attributes
    ----------
    q : int or None
        The number of classes held out of each group, or None if the stored model was tested.
    mean : Figures
        The mean of the trials' figures on single images.
    standard_deviation : Figures
        Their standard deviation, which is NaN for a single trial.
    chance : Figures
        What guessing would score on average.
    trials : list of Trial
        One trial for each seed.
    whole_split, whole_split_deviation : Figures or None
        The mean and the standard deviation of the trials' transductive figures, if they have any.
    """

    q: int | None
    mean: Figures
    standard_deviation: Figures
    chance: Figures
    trials: list[Trial]
    whole_split: Figures | None = None
    whole_split_deviation: Figures | None = None

    @classmethod
    def of(cls, q: int | None, trials: list[Trial]) -> "TrialSummary":
        """Summarise `trials` that each held `q` classes out of every group."""
        chance, _ = mean_and_spread([trial.chance for trial in trials])
        alone = mean_and_spread([trial.figures for trial in trials])
        wholes = [trial.whole_split for trial in trials if trial.whole_split]
        return cls(q, *alone, chance, trials, *(mean_and_spread(wholes) if wholes else ()))

    def rows(self, transductive: bool) -> Iterator[list[str]]:
        """Yield its rows in `Evaluation.table`.

        Parameters
        ----------
        transductive : bool
            Whether even the figures for single images are transductive.
        """
        model = "Stored model" if self.q is None else f"q = {self.q}, {len(self.trials)} seeds"
        alone = f"{model}, single images{' (transductive)' if transductive else ''}"
        for name, mean, deviation in (
            (alone, self.mean, self.standard_deviation),
            ("  whole split (transductive)", self.whole_split, self.whole_split_deviation),
        ):
            if mean and deviation:
                yield [name, *percentages(mean)]
                if len(self.trials) > 1:
                    yield ["    standard deviation", *percentages(deviation)]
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
        Whether the model has learnt from unlabelled images, so that its figures on single images
        are transductive too.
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
        rows = (row for result in self.results for row in result.rows(self.transductive))
        return [["", *FIGURE_NAMES], *rows]

    def lines(self) -> list[str]:
        """The lines that `typica zeroshot evaluate` prints."""
        table = self.table()
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        rows = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table]
        lines = [self.title, *rows, f"{LEGEND} {_MORE_LEGEND}"]
        if any(result.whole_split for result in self.results):
            lines.append(WHOLE_SPLIT)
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
    return [percentage(getattr(figures, name)) for name in _FIGURES]


def percentage(value: float) -> str:
    """Format a share as a percentage without its sign. NaN becomes a dash."""
    return "-" if math.isnan(value) else f"{100 * value:.1f}"


def split_notes(model: ZeroShotModel, split: str, counts: Mapping[str, int]) -> list[str]:
    """Say what a model has found in a split, given the `counts` of its unseen classes there."""
    if not counts:
        return []
    found = _found_line(split, {name: count for name, count in counts.items() if count})
    return [found, OUTDATED] if model.adapts and not model.adaptation else [found]


def _found_line(split: str, counts: Mapping[str, int]) -> str:
    if not counts:
        return f"No image of {split} is taken for an unseen class."
    ranked = sorted(counts, key=lambda name: -counts[name])
    names = listed([f"{readable(name)} {counts[name]:,}" for name in ranked], _NAMED, str)
    return f"Unseen classes get {counted(sum(counts.values()), 'image')} of {split}: {names}."


def _named(classes: list[str]) -> str:
    return listed([readable(name) for name in classes], _NAMED)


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
        notes.append(f"{split.name} has no images of the unseen {_named(absent)}.")
    if len(absent) == len(taxonomy.unseen):
        notes.append("To measure unseen classes, hold some out: `typica zeroshot evaluate -q 1`.")
    return images


def caveats(identity: Identity, settings: ZeroShotSettings) -> list[str]:
    """Say what a reader should know before quoting a figure.

    Parameters
    ----------
    identity : Identity
        What made the store's features.
    settings : ZeroShotSettings
        The options of the fit.

    Returns
    -------
    list of str
        One sentence for each caveat.
    """
    notes = []
    if settings.unlabelled:
        notes.append(f"Transductive: the model learnt from the images of {settings.unlabelled}.")
    if settings.reads_names:
        notes.append(
            "Transductive: the map to the text model's space was learnt from a sample of every "
            "split, without labels. That model has very likely seen these classes in pretraining."
        )
    if identity.family.may_be_trained:
        notes.append("Whatever made the features may have been trained on the unseen classes.")
    return notes
