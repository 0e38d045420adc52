"""Placing new images against a store: the steps that read features, and the stored result."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..errors import TypicaError
from ..methods.labelling.novelty import Known, novelty_evidence
from ..methods.labelling.placement import ACCURACY, LABELLED, SECTION_ROWS, Batch, place, statuses
from ..methods.labelling.proposals import LINKED_ROWS, Clusters, cluster
from ..methods.vectors import batches
from ..storage.store.commits import TRAIN, Commit, Split
from ..storage.store.models import read_groups, read_scaling

#: A batch is compared with at least this many classes, if there are as many.
LEAST_CLASSES = 32
#: The training images of a class that are sampled, unless the batch has more of that class.
LEAST_MEMBERS, USUAL_MEMBERS = 4, 48


def batch_rows(split: Split) -> slice:
    """Return the rows of a split that are placed: all of them, or in `train` the unlabelled."""
    return slice(split.bounds[-1] if split.name == TRAIN else 0, split.rows)


def is_placed(commit: Commit) -> bool:
    """Whether a commit has classes, and was made by a version that places images among them."""
    return bool(commit.classes) and "novelty" not in commit.splits[TRAIN].absent


def weigh_images(commit: Commit, features: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the `novelty_evidence` of some images, given their features and predicted classes."""
    wanted = np.bincount(predicted, minlength=len(commit.classes))
    scaled = read_scaling(commit.model)(features)
    return novelty_evidence(scaled, predicted, _read_known(commit, wanted))


def cluster_images(
    commit: Commit,
    read_features: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    predicted: np.ndarray,
) -> Clusters:
    """Cluster some `rows`, which are in a shuffled order and have the classes `predicted`."""
    scaling, rest = read_scaling(commit.model), np.sort(rows[LINKED_ROWS:])
    sample = scaling(read_features(rows[:LINKED_ROWS]))
    others = (scaling(read_features(rest[part])) for part in batches(len(rest), sample.shape[1]))
    wanted = np.bincount(predicted, minlength=len(commit.classes)).clip(max=1)
    found = cluster(sample, others, _read_known(commit, wanted))
    found.numbers[LINKED_ROWS:] = found.numbers[LINKED_ROWS:][rest.searchsorted(rows[LINKED_ROWS:])]
    return found


def place_images(commit: Commit, features: np.ndarray, batch: Batch) -> dict[str, np.ndarray]:
    """Return what `place` does for images that no run has seen, as if they were a split."""

    def weigh(sections: list[np.ndarray]) -> list[np.ndarray]:
        return [weigh_images(commit, features[rows], batch.predicted[rows]) for rows in sections]

    def clusters(rows: np.ndarray) -> Clusters:
        return cluster_images(commit, features.__getitem__, rows, batch.predicted[rows])

    return place(batch, features.shape[1], weigh, clusters)


def _read_known(commit: Commit, wanted: np.ndarray) -> Known:
    """Sample the trusted training images, with at least `wanted` of each class if it has them."""
    train, included = commit.splits[TRAIN], wanted > 0
    if included.sum() < LEAST_CLASSES:
        included[np.linspace(0, len(wanted) - 1, LEAST_CLASSES).astype(int)] = True
    classes, bounds = np.flatnonzero(included), np.array(train.bounds)
    labels = np.repeat(classes, np.diff(bounds)[classes])
    rows = np.concatenate([np.arange(*bounds[index : index + 2]) for index in classes])
    groups = read_groups(commit.model, rows)
    # A class with no trusted image is still better shown by its doubted ones than by none.
    trusted = groups.trusted > 0
    usable = (groups.counted >= 0) & (trusted | (np.bincount(labels, trusted) == 0)[labels])
    order = np.lexsort((train.keys(rows), labels))
    rows, labels = rows[order[usable[order]]], labels[order[usable[order]]]
    least = np.clip(SECTION_ROWS // 2 // len(classes), LEAST_MEMBERS, USUAL_MEMBERS)
    kept = np.arange(len(rows)) - labels.searchsorted(labels) < np.maximum(wanted, least)[labels]
    return Known(read_scaling(commit.model)(train.read("features", rows[kept])), labels[kept])


@dataclass(frozen=True)
class ProposedClass:
    """A group of new images that seem to show the same thing.

    Attributes
    ----------
    name : str
        It comes from the content of one member, so it lasts from run to run while that one stays.
    positions : int array
        Its members, the most surely new first.
    nearest : str
        The known class that most of its members would otherwise be given.
    """

    name: str
    positions: np.ndarray
    nearest: str


@dataclass(frozen=True)
class Placement:
    """Where the images of a split belong. Each array has the shape (n,).

    Attributes
    ----------
    positions
        The images, in ascending order.
    status
        Places in `STATUSES`.
    predicted, runner_up
        Places in the commit's classes. A lone class has the runner-up -1.
    confidence, novelty
        The chances that `predicted` is right, and that the image is of no known class.
    group
        Places in `groups`, or -1.
    groups : list of ProposedClass
        The largest first.
    """

    positions: np.ndarray
    status: np.ndarray
    predicted: np.ndarray
    runner_up: np.ndarray
    confidence: np.ndarray
    novelty: np.ndarray
    group: np.ndarray
    groups: list[ProposedClass]

    @property
    def expected_accuracy(self) -> float:
        """The share of the labelled images that should be right. It is NaN if there are none."""
        sure = self.confidence[self.status == LABELLED]
        return float(sure.mean(dtype=float)) if len(sure) else float("nan")


def label_split(
    commit: Commit, name: str, accuracy: float = ACCURACY, dropped: np.ndarray | None = None
) -> Placement:
    """Read where the run placed a split's images, and decide which are safe to label.

    Parameters
    ----------
    commit : Commit
    name : str
        The split, whose own labels play no part. Of `train`, only the unlabelled images are placed.
    accuracy : float
        The share of the labelled images that must be right.
    dropped : bool array, optional
        For each position, whether the image is to be left out.

    Returns
    -------
    Placement

    Raises
    ------
    TypicaError
        If `accuracy` is out of range, there is no class or nothing to label, or the commit is older
        than these results.
    """
    split = commit.split(name)
    _require_placed(commit, split, accuracy)
    span = batch_rows(split)
    positions = commit.starts[name] + np.arange(span.start, span.stop)
    kept = slice(None) if dropped is None else ~dropped[positions]
    columns = "predicted_index", "runner_up_index", "confidence", "novelty", "proposed_class"
    predicted, runner_up, confidence, novelty, proposed = (
        split.read(column, span)[kept] for column in columns
    )
    positions, members = positions[kept], {}
    grouped = np.flatnonzero(proposed != "")
    grouped = grouped[np.argsort(-novelty[grouped], kind="stable")]
    for row, title in zip(grouped.tolist(), proposed[grouped].tolist(), strict=True):
        members.setdefault(title, []).append(row)
    group, groups = np.full(len(positions), -1, np.int32), []
    for title, rows in sorted(members.items(), key=lambda item: (-len(item[1]), item[0])):
        group[rows], nearest = len(groups), np.bincount(predicted[rows]).argmax()
        groups.append(ProposedClass(title, positions[rows], commit.classes[nearest]))
    status = statuses(confidence, novelty, accuracy)
    return Placement(positions, status, predicted, runner_up, confidence, novelty, group, groups)


def _require_placed(commit: Commit, split: Split, accuracy: float) -> None:
    if not 0.5 <= accuracy < 1:
        raise TypicaError(
            f"Cannot label at an accuracy of {accuracy:g}: give a share of at least 0.5 and "
            "below 1, such as 0.97."
        )
    if not commit.classes:
        raise TypicaError(
            f"The training images of {commit.store} have no labels to learn from: choose some to "
            "label with `typica select`, record them with `typica decide`, and run `typica update`."
        )
    if batch_rows(split).start == split.rows:
        raise TypicaError(
            f"Every image of {split.name} has a label already: name another split, or add new "
            "images as one with `typica run FOLDER --split NAME`."
        )
    if not is_placed(commit):
        raise TypicaError(
            f"{commit.store} was last run by a version of typica that did not place new images: "
            "repeat its `typica run`, which reuses the stored features."
        )
