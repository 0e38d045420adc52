"""The steps from features to scores, which the estimator, the flow and queries all share.

Fitting takes them in this order:

1. `TrainingSet.draw_sample` finds the scaling, and `neighbours.search` the nearest training rows.
2. The copies are grouped, and `groups.look_past_copies` finds the neighbours that they hid.
3. `learn_scorer` fits the heads and weighs the evidence, and `scores.assess` checks every row.
4. Those results give the prototypes and the reference for typicality, which complete the `Model`.

No step needs all the features at once. The flow runs them part by part on its workers, and the
estimator runs them on one array.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..keys import sample_rows
from ..neighbours import CELL_SAMPLE, Index, Neighbours, ReadVectors, cell_count, search
from ..scaling import SCALING_SAMPLE, Scaling, fit_scaling
from ..vectors import batches
from .evidence import Classifiers, Images
from .groups import Groups, look_past_copies
from .head import BASIS_SAMPLE, MAX_DIRECTIONS, Head, Statistics, fit_heads, principal_basis
from .prototypes import Prototypes
from .scores import Assessment, Reference, Scorer, assess, fit_scorer, fit_screening, own_class

#: Results by the names of the store's columns. Each array has one row for each image.
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class TrainingSet:
    """The training rows, whose features may be too many to hold.

    Attributes
    ----------
    read_features : callable
        Returns the features of the rows at some indices.
    labels : int array of shape (n,)
        Each row's class, or -1 if it has none.
    keys : uint64 array of shape (n,)
    names : array of shape (class,)
    width : int
        The number of features.
    pretrained : Head or None
        A head with a row for each class, to use in place of a fitted one.
    """

    read_features: Callable[[np.ndarray], np.ndarray]
    labels: np.ndarray
    keys: np.ndarray
    names: np.ndarray
    width: int
    pretrained: Head | None = None

    @property
    def classes(self) -> int:
        """The number of classes."""
        return len(self.names)

    @property
    def fits_head(self) -> bool:
        """Whether a head has to be fitted."""
        return self.pretrained is None and self.classes > 1

    @property
    def projected(self) -> bool:
        """Whether a head has to be fitted in a subspace, because the features are so wide."""
        return self.fits_head and self.width > MAX_DIRECTIONS

    def draw_sample(self, *, columns: bool = True) -> tuple[Scaling, np.ndarray]:
        """Read one sample for the scaling, the basis and the index, as scattered rows are slow.

        Parameters
        ----------
        columns : bool
            Whether the scaling may change single columns, as in `fit_scaling`.

        Returns
        -------
        scaling : Scaling
        sample : array of shape (sampled rows, feature)
            Scaled features, in a shuffled order.
        """
        size = max(SCALING_SAMPLE, CELL_SAMPLE * cell_count(len(self.keys)))
        size = max(size, BASIS_SAMPLE) if self.projected else size
        rows = self._sample(np.arange(len(self.keys)), size)
        sample, labels = self.read_features(rows), self.labels[rows]
        scaling = fit_scaling(sample[:SCALING_SAMPLE], labels[:SCALING_SAMPLE], columns=columns)
        return scaling, scaling(sample)

    def scorer_rows(self, groups: Groups) -> np.ndarray:
        """Choose the rows for `fit_scorer`. The more classes there are, the fewer rows it holds."""
        size = min(8192, max(2_000_000 // self.classes, 256))
        return self._sample(np.flatnonzero(groups.counted >= 0), size)

    def _sample(self, rows: np.ndarray, size: int) -> np.ndarray:
        # Of copies whose labels differ, the first is sampled. So that an array gives what a store
        # does, rows are put in a store's order: by their labels as text, and the unlabelled last.
        _, ranks = np.unique(self.names.astype(str), return_inverse=True)
        ranks = np.append(ranks, self.classes)
        rows = rows[np.argsort(ranks[self.labels[rows]], kind="stable")]
        return rows[sample_rows(self.keys[rows], size)]


class Passes(NamedTuple):
    """The steps of `learn_scorer` that go over the training rows, part by part or all at once.

    Attributes
    ----------
    sum_classes : callable
        Takes a basis or None, and returns the `class_statistics` of each part of the scaled
        rows. It is called only if a head is fitted.
    screen : callable
        Takes classifiers and weights, and returns what `scores.screen` finds for all the rows. It
        is called only if there are several classes.
    read_neighbours : callable
        Returns the neighbours of the rows at some indices.
    """

    sum_classes: Callable[[np.ndarray | None], Iterable[Statistics]]
    screen: Callable[[Classifiers, np.ndarray], np.ndarray]
    read_neighbours: Callable[[np.ndarray], Neighbours]


def learn_scorer(
    train: TrainingSet, groups: Groups, scaling: Scaling, sample: np.ndarray, passes: Passes
) -> tuple[Scorer, Head]:
    """Choose the heads, find the labels that they doubt, and weigh the evidence.

    Parameters
    ----------
    train : TrainingSet
    groups : Groups
    scaling, sample
        What `train.draw_sample` returned.
    passes : Passes

    Returns
    -------
    scorer : Scorer
    head : Head
        The head in the features' own units, for the prototypes.
    """
    classifiers, head = _choose_classifiers(train, groups, scaling, sample, passes)
    rows = train.scorer_rows(groups)
    features, neighbours = train.read_features(rows), passes.read_neighbours(rows)
    images = Images.training(features, train.labels[rows], neighbours, groups, rows)
    if train.classes > 1:
        # The folds are much cheaper than leaving one out, and do for a first look.
        first = replace(classifiers, leave_one_out=None)
        doubted = passes.screen(first, fit_screening(first, images))
        classifiers = replace(classifiers, groups=groups.doubting(doubted))
    return fit_scorer(classifiers, images), head


def _choose_classifiers(
    train: TrainingSet, groups: Groups, scaling: Scaling, sample: np.ndarray, passes: Passes
) -> tuple[Classifiers, Head]:
    """The pretrained head if there is one, a uniform one for a lone class, or else a fitted one."""
    if not train.fits_head:
        # To a lone class, no feature matters more than another.
        uniform = np.full((1, train.width), 1 / train.width, np.float32)
        head = train.pretrained or Head(uniform, np.zeros(1, np.float32))
        return Classifiers(head.scaled(scaling), None, groups, scaling), head
    basis = principal_basis(sample[:BASIS_SAMPLE]) if train.projected else None
    head, directions, leave_one_out = fit_heads(passes.sum_classes(basis), train.classes, basis)
    return Classifiers(head, directions, groups, scaling, leave_one_out), head.unscaled(scaling)


def assessment_columns(assessment: Assessment, names: np.ndarray) -> Columns:
    """Lay an assessment out as columns, with its classes called by their `names`, (class,)."""
    return {
        "predicted": names[assessment.predicted],
        "predicted_index": assessment.predicted,
        "suggested_label": names[assessment.suggested],
        "suspicion": assessment.suspicion,
        "review": assessment.review,
        "fit": assessment.raw_typicality,
        "off_topic": assessment.off_topic,
        "outlier": assessment.outlier,
        "confidence": assessment.confidence,
        "runner_up_index": assessment.runner_up,
    }


@dataclass(frozen=True)
class Model:
    """All that is learnt from the training rows, apart from the neighbour index.

    Attributes
    ----------
    names : array of shape (class,)
    scorer : Scorer
    prototypes : Prototypes
    reference : Reference
    """

    names: np.ndarray
    scorer: Scorer
    prototypes: Prototypes
    reference: Reference

    def score(self, images: Images, defective: np.ndarray | None = None) -> Columns:
        """Assess and describe images.

        Parameters
        ----------
        images : Images
        defective : bool array of shape (n,), optional
            The images with bad pixels, which get no other finding.

        Returns
        -------
        dict of arrays
            The columns of `assessment_columns` and of `describe`.
        """
        found = assess(self.scorer, images)
        found = found if defective is None else found.excusing(defective)
        described = describe(
            self.prototypes,
            self.reference,
            images.features,
            images.labels,
            found.predicted,
            found.raw_typicality,
        )
        return assessment_columns(found, self.names) | described

    def look_up(
        self, features: np.ndarray, labels: np.ndarray, index: Index, read_vectors: ReadVectors
    ) -> Columns:
        """Find the neighbours of images that no run has seen, and score them.

        Parameters
        ----------
        features : array of shape (n, feature)
        labels : int array of shape (n,)
            Each row's class, or -1 if it has none.
        index, read_vectors
            As `neighbours.search` takes them.

        Returns
        -------
        dict of arrays
            The columns of `score` and of `Neighbours`.
        """
        groups, nearest = self.scorer.classifiers.groups, search(features, index, read_vectors)
        own = groups.leaders_by_likeness(nearest, features.shape[1])
        neighbours = look_past_copies(
            nearest, own, groups.leaders, features.__getitem__, lambda: (index, read_vectors)
        )
        return self.score(Images.new(features, labels, neighbours, own)) | nearest.columns()


def describe(
    prototypes: Prototypes,
    reference: Reference,
    features: np.ndarray,
    labels: np.ndarray,
    predicted: np.ndarray,
    raw_typicality: np.ndarray,
) -> Columns:
    """Describe rows that are assessed already, as the training rows are before any prototype is.

    Parameters
    ----------
    prototypes : Prototypes
    reference : Reference
    features : array of shape (n, feature)
    labels : int array of shape (n,)
        Each row's class, or -1 if it has none.
    predicted, raw_typicality : arrays of shape (n,)
        From the rows' `Assessment`.

    Returns
    -------
    dict of arrays
        `semantic_value`, `distance` and `typicality` against each row's `own_class`, and
        `signature` against its predicted class.
    """
    own = own_class(labels, predicted)
    parts = batches(len(features), 8 * features.shape[1])

    def measure(method: Callable[..., np.ndarray], classes: np.ndarray) -> np.ndarray:
        return np.concatenate([method(features[part], classes[part]) for part in parts])

    return {
        "semantic_value": measure(prototypes.semantic_value, own),
        "distance": measure(prototypes.distance, own),
        "typicality": reference.percentiles(raw_typicality, own),
        "signature": measure(prototypes.signatures, predicted),
    }
