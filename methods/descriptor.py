"""The whole method on plain arrays, as a scikit-learn estimator over the same steps as the flow."""

from dataclasses import replace
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from . import neighbours as nearest
from .scaling import SCALING_SAMPLE, Scaling, fit_scaling
from .typicality import head as heads
from .typicality.head import Head, sample_rows
from .typicality.prototypes import build_prototypes, member_moments
from .typicality.scores import (
    Classifiers,
    Images,
    LabelScores,
    Reference,
    assess,
    describe,
    fit_scorer,
    scorer_sample_size,
)


class PrototypeDescriptor(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Class prototypes, signatures, typicality and wrong labels, from features and labels.

    Parameters
    ----------
    weights, bias : arrays of shape (n_classes, n_features) and (n_classes,), optional
        A pretrained head, its rows in the order of the sorted classes. By default one is fitted.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    prototypes_ : Prototypes
        `mean`, `std`, `weights` and `bias`, the paper's distances and its three kinds of signature.
    n_typical_ : array of shape (n_classes,)
        The members behind each prototype. Where this is 0, all the class's members were used.
    scores_ : DataFrame
        The training rows' scores, in which no row vouches for its own label.
    """

    def __init__(self, weights: ArrayLike | None = None, bias: ArrayLike | None = None) -> None:
        self.weights = weights
        self.bias = bias

    def fit(self, X: ArrayLike, y: ArrayLike, keys: ArrayLike | None = None) -> Self:
        """`keys`, one uint64 a row, decide folds and samples. By default they hash the features."""
        features, y = self._validate(X, y=y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        keys = _content_keys(features) if keys is None else np.asarray(keys, np.uint64)
        check_consistent_length(features, keys)
        rows = sample_rows(keys, SCALING_SAMPLE)
        scaling = fit_scaling(features[rows], labels[rows])
        scaled = scaling(features)
        classifiers, head = self._choose_heads(scaled, labels, keys, scaling)

        count = nearest.cell_count(len(features))
        sample = scaled[sample_rows(keys, nearest.CELL_SAMPLE * count)]
        centroids = nearest.fit_centroids(sample, count)
        cells = nearest.nearest_cells(scaled, centroids)[:, 0]
        self.index_ = replace(nearest.build_index(centroids, cells), scaling=scaling)
        self.vectors_ = nearest.index_vectors(scaled[self.index_.order])
        neighbours = self._search(features, own_rows=np.arange(len(features)))

        images = Images(features, labels, neighbours, keys)
        sample = images[sample_rows(keys, scorer_sample_size(len(self.classes_)))]
        self.scorer_ = fit_scorer(classifiers, sample)
        verdicts = assess(self.scorer_, images)
        moments = member_moments(features, labels, verdicts.predicted, scaling.wild(features))
        self.prototypes_, self.n_typical_ = build_prototypes([moments], head.weights, head.bias)
        self.reference_ = Reference.of(verdicts.fit, labels, len(self.classes_))
        self.scores_ = self._table(features, labels, verdicts, neighbours)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The head's class for each new row."""
        predicted = self._predict(self._new(X))
        return self.classes_[predicted]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Each new row's signature against its predicted class, (n_samples, length)."""
        features = self._new(X)
        return self.prototypes_.signatures(features, self._predict(features))

    def describe(self, X: ArrayLike, y: ArrayLike | None = None) -> pd.DataFrame:
        """Scores of rows that were not in `fit`. A label that `fit` never saw counts as none."""
        features = self._new(X)
        labels = np.full(len(features), -1)
        if y is not None:
            check_consistent_length(features, y)
            labels = pd.Index(self.classes_).get_indexer(pd.Index(np.asarray(y)))
        neighbours = self._search(features)
        verdicts = assess(self.scorer_, Images(features, labels, neighbours))
        return self._table(features, labels, verdicts, neighbours)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _validate(self, X: Any, **options: Any) -> Any:
        # scikit-learn looks for infinity by a sum, which large finite values overflow.
        with np.errstate(over="ignore", invalid="ignore"):
            return validate_data(self, X, dtype=np.float32, order="C", **options)

    def _new(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._validate(X, reset=False)

    def _predict(self, features: np.ndarray) -> np.ndarray:
        classifiers = self.scorer_.classifiers
        return classifiers.head.logits(classifiers.scaling(features)).argmax(axis=1)

    def _choose_heads(
        self, features: np.ndarray, labels: np.ndarray, keys: np.ndarray, scaling: Scaling
    ) -> tuple[Classifiers, Head]:
        """From scaled features, the classifiers, and the head in the units of the raw ones."""
        classes, width = shape = len(self.classes_), features.shape[1]
        if self.weights is not None:
            bias = np.zeros(classes) if self.bias is None else self.bias
            head = Head(np.asarray(self.weights, np.float32), np.asarray(bias, np.float32))
            if head.weights.shape != shape or head.bias.shape != (classes,):
                raise ValueError(
                    f"weights and bias must have the shapes {shape} and {(classes,)}, "
                    f"not {head.weights.shape} and {head.bias.shape}."
                )
            return Classifiers(head.scaled(scaling), None, labels, scaling), head
        if classes == 1:
            head = heads.uniform_head(width)
            return Classifiers(head.scaled(scaling), None, labels, scaling), head
        basis = None
        if width > heads.MAX_DIRECTIONS:
            basis = heads.principal_basis(features[sample_rows(keys, heads.BASIS_SAMPLE)])
        statistics = heads.class_statistics(features, labels, keys, basis)
        head, matcher = heads.fit_heads([statistics], classes, basis)
        return Classifiers(head, matcher, labels, scaling), head.unscaled(scaling)

    def _search(
        self, features: np.ndarray, own_rows: np.ndarray | None = None
    ) -> nearest.Neighbours:
        return nearest.search(features, self.index_, self.vectors_.__getitem__, own_rows=own_rows)

    def _table(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        verdicts: LabelScores,
        neighbours: nearest.Neighbours,
    ) -> pd.DataFrame:
        found = describe(
            self.prototypes_, self.reference_, features, labels, verdicts.predicted, verdicts.fit
        )
        return pd.DataFrame(
            {
                "predicted": self.classes_[verdicts.predicted],
                "semantic_value": found.semantic_value,
                "distance": found.distance,
                "typicality": found.typicality,
                "suspicion": verdicts.suspicion,
                "suggested_label": self.classes_[verdicts.suggested],
                "review": verdicts.review,
                "nearest": neighbours.rows[:, 0],
                "nearest_similarity": neighbours.similarity[:, 0],
            }
        )


def _content_keys(features: np.ndarray) -> np.ndarray:
    digests = b"".join(blake2b(row.tobytes(), digest_size=8).digest() for row in features)
    return np.frombuffer(digests, "<u8")
