"""`PrototypeDescriptor`: the steps of the flow on plain arrays, as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from . import neighbours as nearest
from .audit.copies import group_by_features
from .keys import feature_keys
from .typicality.evidence import Classifiers, Images
from .typicality.groups import Groups, look_past_copies
from .typicality.head import Head, class_statistics
from .typicality.model import (
    Columns,
    Model,
    Passes,
    TrainingSet,
    assessment_columns,
    describe,
    learn_scorer,
)
from .typicality.prototypes import build_prototypes, member_moments
from .typicality.scores import Reference, assess, screen

_TABLE = [
    "predicted",
    "semantic_value",
    "distance",
    "typicality",
    "suspicion",
    "suggested_label",
    "review",
    "nearest",
    "nearest_similarity",
    "off_topic",
    "outlier",
]


class PrototypeDescriptor(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Class prototypes, signatures, typicality and wrong labels, from features and labels.

    This is the method of `typica run`, for features that fit in memory. As a classifier it is a
    linear head. As a transformer it turns features into signatures, the global semantic
    descriptor of Vidal Pino, Nascimento and Campos. Features may be in any units.

    Parameters
    ----------
    weights : array-like of shape (n_classes, n_features), default=None
        The weights of a pretrained head, with its rows in the order of the sorted classes. By
        default, a head is fitted by shrinkage linear discriminant analysis.
    bias : array-like of shape (n_classes,), default=None
        The bias of the pretrained head, which is zero by default. It is used only with `weights`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. The prototypes and the columns of `predict_proba` are in this order.
    prototypes_ : Prototypes
        Each class's `mean`, `std`, `weights` and `bias`, with the distances and signatures.
    n_typical_ : ndarray of shape (n_classes,)
        The number of each class's members that were predicted as their label, and so make up its
        prototype. Where this is 0, all the class's members were used.
    scores_ : DataFrame with n_samples rows
        The scores of the training rows, with the columns of `describe`. No row vouches for its
        own label, so use this table, and not `describe`, to look for wrong training labels.
    n_features_in_ : int
        The number of features that `fit` saw.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those features, if `X` had column names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from typica.methods.descriptor import PrototypeDescriptor
    >>> X, y = load_digits(return_X_y=True)
    >>> y[0] = 7  # The first image shows a 0.
    >>> model = PrototypeDescriptor().fit(X[:1500], y[:1500])
    >>> model.scores_.loc[[0, 10], ["suggested_label", "review"]]
        suggested_label  review
    0                 0    True
    10                0   False
    >>> model.predict(X[1501:1504])
    array([7, 4, 6])
    >>> model.transform(X[1500:]).shape
    (297, 16)
    """

    def __init__(self, weights: ArrayLike | None = None, bias: ArrayLike | None = None) -> None:
        self.weights = weights
        self.bias = bias

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        keys: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the head and the prototypes, and score the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The labels, some of which may be wrong.
        keys : array-like of shape (n_samples,), default=None
            A uint64 hash of each row's content, which decides its fold and whether it is sampled.
            Only exact copies may share a key. By default, the features are hashed as `typica run`
            hashes the rows of a .npz file, so that the two give the same results.
        groups : array-like of shape (n_samples,), default=None
            A name or number that each row shares with its copies, such as the frames of one burst.
            A group counts as one image, so that its members cannot vouch for each other's label.
            By default, copies are found from the features, as `typica run` does for a .npz file.

        Returns
        -------
        self : PrototypeDescriptor

        Raises
        ------
        ValueError
            If `X` is not finite, or `weights` and `bias` do not match the classes and features.
        """
        features, y = self._validate(X, y=y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        keys = feature_keys(features) if keys is None else np.asarray(keys, np.uint64)
        check_consistent_length(features, keys, groups)
        classes, width = len(self.classes_), features.shape[1]
        pretrained = self._pretrained_head(classes, width)
        train = TrainingSet(features.__getitem__, labels, keys, self.classes_, width, pretrained)

        scaling, sample = train.draw_sample()
        scaled = scaling(features)
        centroids = nearest.fit_centroids(sample, nearest.cell_count(len(features)))
        cells = nearest.nearest_cells(scaled, centroids)[:, 0]
        self.index_ = replace(nearest.build_index(centroids, cells), scaling=scaling)
        self.vectors_ = nearest.index_vectors(scaled[self.index_.order])
        own = np.arange(len(features))
        searched = self.index_, self.vectors_.__getitem__
        closest = nearest.search(features, *searched, own_rows=own)
        if groups is None:
            groups = group_by_features(features, keys, labels, closest, scaling)
        grouped = Groups.of(np.unique(groups, return_inverse=True)[1], keys, labels)
        leaders = grouped.leaders
        neighbours = look_past_copies(
            closest, leaders, leaders, features.__getitem__, lambda: searched
        )

        def images(classifiers: Classifiers) -> Images:
            return Images.training(features, labels, neighbours, classifiers.groups, slice(None))

        passes = Passes(
            lambda basis: [class_statistics(scaled, grouped.counted, grouped.folds, basis)],
            lambda classifiers, weights: screen(classifiers, weights, images(classifiers)),
            neighbours.__getitem__,
        )
        scorer, head = learn_scorer(train, grouped, scaling, sample, passes)
        found = assess(scorer, images(scorer.classifiers))
        moments = member_moments(features, labels, found.predicted, scaling.wild(features))
        self.prototypes_, self.n_typical_ = build_prototypes([moments], head.weights, head.bias)
        reference = Reference.of(found.raw_typicality, labels, classes)
        self.model_ = Model(self.classes_, scorer, self.prototypes_, reference)
        described = describe(
            self.prototypes_, reference, features, labels, found.predicted, found.raw_typicality
        )
        self.scores_ = _table(
            assessment_columns(found, self.classes_) | described | closest.columns()
        )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the class of new rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The class with the highest logit.
        """
        logits = self._logits(self._validate_new(X))
        return self.classes_[logits.argmax(axis=1)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Estimate the probability of each class for new rows.

        These are the softmax of the head's logits. A fitted head takes all classes to be equally
        common and is often too sure of itself, so use `sklearn.calibration.CalibratedClassifierCV`
        where the probabilities must be calibrated.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Each row sums to 1, and is highest for the class that `predict` gives.
        """
        return softmax(self._logits(self._validate_new(X)).astype(np.float64), axis=1)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Compute the signature of new rows, each against its predicted class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        signatures : float32 ndarray of shape (n_samples, signature_length)
            The first half of a row sums to its semantic value, and the second to its distance.
        """
        features = self._validate_new(X)
        return self.prototypes_.signatures(features, self._logits(features).argmax(axis=1))

    def describe(self, X: ArrayLike, y: ArrayLike | None = None) -> pd.DataFrame:
        """Score rows that were not given to `fit`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
            The labels to check. A row without a label, or with one that `fit` never saw, is held
            against its predicted class.

        Returns
        -------
        scores : DataFrame with n_samples rows
            `predicted` is the head's class. `semantic_value` and `distance` are the logit of the
            row's class and the distance from its prototype. `typicality` is the row's percentile
            among the training rows of that class, from 0 to 1. `suspicion` is above 0.5 if
            another class, `suggested_label`, is likelier than the label, and `review` is true if
            it is far likelier. `nearest` is the nearest training row, and `nearest_similarity`
            is its cosine. `off_topic` is above 0.5 if the row seems to belong to no class, and it
            is then an `outlier` and not marked for `review`. A copy of a training row is scored
            without that row's help.
        """
        features = self._validate_new(X)
        labels = np.full(len(features), -1)
        if y is not None:
            check_consistent_length(features, y)
            labels = pd.Index(self.classes_).get_indexer(pd.Index(np.asarray(y)))
        return _table(self.model_.look_up(features, labels, self.index_, self.vectors_.__getitem__))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _validate(self, X: Any, **options: Any) -> Any:
        # scikit-learn looks for infinity by a sum, which large finite values overflow.
        with np.errstate(over="ignore", invalid="ignore"):
            return validate_data(self, X, dtype=np.float32, order="C", **options)

    def _validate_new(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._validate(X, reset=False)

    def _pretrained_head(self, classes: int, width: int) -> Head | None:
        if self.weights is None:
            return None
        bias = np.zeros(classes) if self.bias is None else self.bias
        head = Head(np.asarray(self.weights, np.float32), np.asarray(bias, np.float32))
        if head.weights.shape != (classes, width) or head.bias.shape != (classes,):
            raise ValueError(
                f"weights and bias must have the shapes {(classes, width)} and {(classes,)}, "
                f"not {head.weights.shape} and {head.bias.shape}."
            )
        return head

    def _logits(self, features: np.ndarray) -> np.ndarray:
        classifiers = self.model_.scorer.classifiers
        return classifiers.head.logits(classifiers.scaling(features))


def _table(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame({name: columns[name] for name in _TABLE})
