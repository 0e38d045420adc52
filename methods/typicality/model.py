"""The steps from features to scores, which the estimator, the flow and queries all share.

Fitting takes them in this order:

1. `TrainingSet.draw_sample` finds the scaling, and `choose_classifiers` the heads.
2. `neighbours.search` finds the nearest training rows of every row.
3. `scores.fit_scorer` weighs the evidence, and `scores.assess` checks every training row.
4. Those results give the prototypes and the reference for typicality, which complete the `Model`.

No step needs all the features at once. The flow runs them part by part on its workers, and the
estimator runs them on one array.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..keys import sample_rows
from ..neighbours import CELL_SAMPLE, Neighbours, cell_count
from ..scaling import SCALING_SAMPLE, Scaling, fit_scaling
from ..vectors import batches
from .evidence import Classifiers, Images
from .head import BASIS_SAMPLE, MAX_DIRECTIONS, Head, Statistics, fit_heads, principal_basis
from .leave_one_out import count_copies
from .prototypes import Prototypes
from .scores import Assessment, Reference, Scorer, assess, own_class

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

    @cached_property
    def copies(self) -> np.ndarray:
        """The rows' `count_copies`."""
        return count_copies(self.keys, self.labels)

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

    def scorer_sample(self, read_neighbours: Callable[[np.ndarray], Neighbours]) -> Images:
        """Read the labelled rows for `fit_scorer`. The more classes, the fewer rows it holds."""
        size = min(8192, max(2_000_000 // self.classes, 256))
        rows = self._sample(np.flatnonzero(self.labels >= 0), size)
        features, neighbours = self.read_features(rows), read_neighbours(rows)
        return Images(features, self.labels[rows], neighbours, self.keys[rows], self.copies[rows])

    def _sample(self, rows: np.ndarray, size: int) -> np.ndarray:
        # Of copies whose labels differ, the first is sampled. So that an array gives what a store
        # does, rows are put in a store's order: by their labels as text, and the unlabelled last.
        _, ranks = np.unique(self.names.astype(str), return_inverse=True)
        ranks = np.append(ranks, self.classes)
        rows = rows[np.argsort(ranks[self.labels[rows]], kind="stable")]
        return rows[sample_rows(self.keys[rows], size)]


def choose_classifiers(
    train: TrainingSet,
    scaling: Scaling,
    sample: np.ndarray,
    sum_classes: Callable[[np.ndarray | None], Iterable[Statistics]],
) -> tuple[Classifiers, Head]:
    """Take the pretrained head if there is one, give a lone class a uniform one, or else fit one.

    Parameters
    ----------
    train : TrainingSet
    scaling, sample
        What `train.draw_sample` returned.
    sum_classes : callable
        Takes a basis or None, and returns the `class_statistics` of each part of the scaled
        training rows. It is called only if a head is fitted.

    Returns
    -------
    classifiers : Classifiers
    head : Head
        The head in the features' own units, for the prototypes.
    """
    if not train.fits_head:
        # To a lone class, no feature matters more than another.
        uniform = np.full((1, train.width), 1 / train.width, np.float32)
        head = train.pretrained or Head(uniform, np.zeros(1, np.float32))
        return Classifiers(head.scaled(scaling), None, train.labels, scaling), head
    basis = principal_basis(sample[:BASIS_SAMPLE]) if train.projected else None
    head, direction_head, leave_one_out = fit_heads(sum_classes(basis), train.classes, basis)
    classifiers = Classifiers(head, direction_head, train.labels, scaling, leave_one_out)
    return classifiers, head.unscaled(scaling)


def assessment_columns(assessment: Assessment, names: np.ndarray) -> Columns:
    """Lay an assessment out as columns, with its classes called by their `names`, (class,)."""
    return {
        "predicted": names[assessment.predicted],
        "predicted_index": assessment.predicted,
        "suggested_label": names[assessment.suggested],
        "suspicion": assessment.suspicion,
        "review": assessment.review,
        "fit": assessment.raw_typicality,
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

    def score(self, images: Images) -> Columns:
        """Assess and describe images.

        Parameters
        ----------
        images : Images

        Returns
        -------
        dict of arrays
            The columns of `assessment_columns` and of `describe`.
        """
        found = assess(self.scorer, images)
        described = self.describe(
            images.features, images.labels, found.predicted, found.raw_typicality
        )
        return assessment_columns(found, self.names) | described

    def describe(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        predicted: np.ndarray,
        raw_typicality: np.ndarray,
    ) -> Columns:
        """Describe rows that are assessed already, as the training rows are once a model exists.

        Parameters
        ----------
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
            "semantic_value": measure(self.prototypes.semantic_value, own),
            "distance": measure(self.prototypes.distance, own),
            "typicality": self.reference.percentiles(raw_typicality, own),
            "signature": measure(self.prototypes.signatures, predicted),
        }
