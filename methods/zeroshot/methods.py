"""The zero-shot methods: one class for each, which holds all that sets it apart.

To add a method, write a subclass of `ZeroShotMethod`, enter it in `METHODS`, and add its name to
`Method` in this package's `__init__.py`. No other code compares the names of methods.

Every command reads a store's settings and so imports this module. It must therefore not import
SciPy or Numba until they are needed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..vectors import unit
from . import Codebook, Method
from .hierarchy import Taxonomy, first_equal

if TYPE_CHECKING:
    from .embedding import Embedding
    from .model import ZeroShotModel

MAX_TOPICS = 1_024

#: The share of an unseen class's score that comes from the one relative nearest to the image.
_NEAREST_RELATIVE = 0.45
#: In the method `names`, what each kind of evidence is multiplied by to give a logit.
_SEEN_IMAGES, _SEEN_NAME, _UNSEEN_NAME, _RELATIVES = 15.0, 100.0, 200.0, 4.5
#: The same for the choice among the seen classes, whose images tell them apart better than names.
_AMONG_IMAGES, _AMONG_NAME = 22.0, 40.0


@dataclass(frozen=True)
class Recipe:
    """How to fit a topic model: its forest, and its pLSA.

    Attributes
    ----------
    trees, leaves, topics, iterations : int
        The number of trees, of leaves in each tree, of topics, and the most iterations of EM.
    codebook : {"coarse", "fine", "jcofi", "cofi"}
        The labels that the trees split on.
    seed : int
        Seeds the trees and the start of EM.
    splitter : {"best", "random"}
        How a tree chooses its thresholds, as in scikit-learn.
    local_samples : bool
        Whether the trees take an image cell by cell, where its features have cells.
    random_start : bool
        Whether EM starts from random topics. Otherwise it starts from the words of each class.
    smoothing : float
        How much of the average topic is added to every topic after EM.
    tolerance : float
        When EM has converged: see `plsa.maximise_likelihood`.
    """

    trees: int
    leaves: int
    topics: int
    iterations: int
    codebook: Codebook = "cofi"
    seed: int = 0
    splitter: str = "best"
    local_samples: bool = False
    random_start: bool = False
    smoothing: float = 0.0
    tolerance: float = 1e-4


class Composition(NamedTuple):
    """What some classes are made of, as the data of a heat map.

    Attributes
    ----------
    values : ndarray of shape (class, column)
        Values from 0 to 1.
    columns : ndarray of shape (column,) or None
        The class of each column, or None if the columns are not classes.
    column_title, value_title : str
        What the columns and the values are.
    """

    values: np.ndarray
    columns: np.ndarray | None
    column_title: str
    value_title: str


class ZeroShotMethod(ABC):
    """One way to recognise unseen classes. It has no state: what is learnt is in the model.

    A model passes an image's features through the method's embedding, if it has one, and then
    through its topic model, if it has one. `place` turns the result into a point, and `scores`
    compares that point with the `signatures` of the classes.

    Attributes
    ----------
    calibration_folds : int
        How many folds of held-out classes the calibration is fitted on, if it has one.
    reference_folds : int
        How many folds of held-out images show what the seen classes lose. With 0, they are not
        protected, and the method learns nothing from a split.
    reads_names : bool
        Whether it compares images with the classes' names, and so needs no hierarchy.
    fold_in_steps : int
        The steps of EM that find a new image's topics, if the method has a topic model.
    tie_remedy : str
        What a user can give to tell tied classes apart.
    """

    calibration_folds = reference_folds = 0
    reads_names = False
    fold_in_steps = 0
    tie_remedy = "other groups, or `like`"

    def recipe(self, seen: int) -> Recipe | None:
        """The default topic model for `seen` classes, or None if the method has no topics."""
        return None

    def fit_embedding(
        self, features: np.ndarray, labels: np.ndarray, taxonomy: Taxonomy
    ) -> Embedding | None:
        """Learn the space that the method works in. None takes the features as they are."""
        return None

    def place(self, model: ZeroShotModel, values: np.ndarray) -> np.ndarray:
        """Turn embedded images, or their p(z|d), into points in the space of the signatures."""
        return values

    def first_tied(self, model: ZeroShotModel) -> np.ndarray:
        """For every class, the first class that always scores the same."""
        return first_equal(model.signatures)

    def logits(
        self, model: ZeroShotModel, features: np.ndarray, likeness: np.ndarray | None
    ) -> np.ndarray:
        """The (image, class) logits of single images, given their `likeness` to any names."""
        scores = self.scores(model, model.locate(features))
        return model.calibration.logits(scores, np.arange(scores.shape[1]) >= model.taxonomy.seen)

    @abstractmethod
    def signatures(self, model: ZeroShotModel) -> np.ndarray:
        """One row for every class, seen or unseen, which images are compared with."""

    @abstractmethod
    def scores(self, model: ZeroShotModel, points: np.ndarray) -> np.ndarray:
        """Score `points` for every class, in an array of shape (image, class)."""

    @abstractmethod
    def composition(self, model: ZeroShotModel, classes: np.ndarray, most: int) -> Composition:
        """What `classes` are made of. Where columns can be left out, keep at most `most`."""


class Prototypes(ZeroShotMethod):
    """Cosines to class prototypes, in features that are whitened within classes.

    A seen class's prototype is its mean direction, and an unseen class's is the weighted mean of
    its relatives' prototypes.
    """

    calibration_folds = reference_folds = 5

    def fit_embedding(
        self, features: np.ndarray, labels: np.ndarray, taxonomy: Taxonomy
    ) -> Embedding:
        """Whiten the features."""
        from .embedding import fit_whitening

        return fit_whitening(features, labels, taxonomy)

    def place(self, model: ZeroShotModel, values: np.ndarray) -> np.ndarray:
        """Keep only the direction."""
        return unit(values)

    def first_tied(self, model: ZeroShotModel) -> np.ndarray:
        """Classes tie when they have the same relatives."""
        return model.taxonomy.first_tied

    def signatures(self, model: ZeroShotModel) -> np.ndarray:
        """The prototypes, of unit length."""
        seen = self.place(model, model.means)
        if model.refined is not None:
            return np.vstack([seen, model.refined])
        return np.vstack([seen, unit(model.taxonomy.relative_weights @ seen)])

    def scores(self, model: ZeroShotModel, points: np.ndarray) -> np.ndarray:
        """Cosines. An unseen class blends in the cosine of its nearest relative."""
        scores = points @ model.signatures.T
        if model.refined is None:
            for index, relatives in enumerate(model.taxonomy.relatives, model.taxonomy.seen):
                nearest = scores[:, relatives].max(axis=1)
                scores[:, index] += _NEAREST_RELATIVE * (nearest - scores[:, index])
        return scores.take(model.first_tied, axis=1)

    def composition(self, model: ZeroShotModel, classes: np.ndarray, most: int) -> Composition:
        """Each class's likeness to the seen ones among `classes`."""
        seen = classes[classes < model.taxonomy.seen]
        likeness = np.maximum(model.signatures[classes] @ model.signatures[seen].T, 0)
        return Composition(likeness, seen, "seen class", "cosine of prototypes")


class ByName(Prototypes):
    """Unseen classes by how well their names describe an image, and seen ones by their images too.

    Each kind of evidence is measured from its usual value for an image of the class, so the weights
    hold for any collection, and nothing is calibrated on the seen classes' names.
    """

    calibration_folds = 0
    reads_names = True
    tie_remedy = "other names or descriptions"

    def first_tied(self, model: ZeroShotModel) -> np.ndarray:
        """Unseen classes tie when they have the same relatives, and names that read the same."""
        assert model.names
        seen = model.taxonomy.seen
        unseen = np.hstack([model.names.vectors[seen:], model.taxonomy.relative_weights])
        return np.append(np.arange(seen), seen + first_equal(unseen))

    def logits(
        self, model: ZeroShotModel, features: np.ndarray, likeness: np.ndarray | None
    ) -> np.ndarray:
        """Only its name speaks for an unseen class, so that counts for more than a seen one's."""
        assert likeness is not None
        seen = model.taxonomy.seen
        if not seen:
            return _SEEN_NAME * likeness.take(model.first_tied, axis=1)
        cosines = model.locate(features) @ model.signatures.T
        usual = np.linalg.norm(model.means, axis=1).mean()
        related = model.taxonomy.relative_weights.any(axis=1) * (cosines[:, seen:] - usual / 2)
        on_seen = _SEEN_IMAGES * (cosines[:, :seen] - usual) + _SEEN_NAME * likeness[:, :seen]
        on_unseen = _RELATIVES * related + _UNSEEN_NAME * likeness[:, seen:]
        among = _AMONG_IMAGES * cosines[:, :seen] + _AMONG_NAME * likeness[:, :seen]
        on_unseen += (among.max(axis=1) - on_seen.max(axis=1))[:, None]
        return np.hstack([among, on_unseen]).take(model.first_tied, axis=1)

    def composition(self, model: ZeroShotModel, classes: np.ndarray, most: int) -> Composition:
        """How alike the classes' names are, apart from what all names have in common."""
        assert model.names
        names = unit(model.names.vectors - model.names.vectors.mean(axis=0))[classes]
        return Composition(np.maximum(names @ names.T, 0), classes, "class", "likeness of names")


class Topics(Prototypes):
    """The paper's forest and pLSA, with classes scored as prototypes among topic distributions."""

    # Each fold refits a forest and pLSA, so fewer are used.
    calibration_folds = reference_folds = 3
    # Stopping early leaves an image weight on its second-best topics, which unseen classes need.
    fold_in_steps = 10

    def recipe(self, seen: int) -> Recipe:
        """One topic for each class. Random thresholds are cheap, and make more varied words."""
        return Recipe(100, 128, min(seen, MAX_TOPICS), 5, splitter="random", smoothing=0.05)

    def fit_embedding(
        self, features: np.ndarray, labels: np.ndarray, taxonomy: Taxonomy
    ) -> Embedding:
        """Trees cut along axes, so give them the whitened axes along which classes differ."""
        whitening = super().fit_embedding(features, labels, taxonomy)
        return whitening.between_classes(features, labels, taxonomy.seen)

    def place(self, model: ZeroShotModel, values: np.ndarray) -> np.ndarray:
        """Take square roots, as Hellinger's distance does, and centre on the average class."""
        return unit(np.sqrt(values) - np.sqrt(model.means).mean(axis=0))

    def composition(self, model: ZeroShotModel, classes: np.ndarray, most: int) -> Composition:
        """Each class's distribution over the topics that `classes` use most."""
        topics = np.vstack([model.means, model.taxonomy.relative_weights @ model.means])[classes]
        used = np.argsort(-topics.max(axis=0), kind="stable")[:most]
        in_order = used[np.argsort(topics[:, used].argmax(axis=0), kind="stable")]
        return Composition(topics[:, in_order], None, "topic", "p(topic | class)")


class Paper(ZeroShotMethod):
    """Algorithm 1 of Hoo and Chan, in which a class's signature is a set of topics.

    An unseen class's set is the union of two relatives' sets. Eq. 9 never scores a union below
    either of its parts, so those two seen classes are seldom predicted.
    """

    fold_in_steps = 40
    tie_remedy = "more --topics"

    def recipe(self, seen: int) -> Recipe:
        """The sizes that the paper uses."""
        return Recipe(10, 100, 10, 100, local_samples=True, random_start=True)

    def signatures(self, model: ZeroShotModel) -> np.ndarray:
        """Whether each topic is in each class's set.

        A seen class has its topics above 1/K, or else its top one. This repairs Eq. 7, which as
        printed maximises a sum of probabilities, and so picks every topic.

        An unseen class has the union over a random pair of its relatives (Eq. 6). Classes with the
        same relatives get the same pair, since any difference between them would be luck.
        """
        sets = model.means > 1 / model.means.shape[1]
        sets[np.arange(len(sets)), model.means.argmax(axis=1)] = True
        rng = np.random.default_rng(model.settings.seed)
        unions = [sets[rng.permutation(some)[:2]].any(axis=0) for some in model.taxonomy.relatives]
        return np.vstack([sets, *unions])[model.taxonomy.first_tied]

    def scores(self, model: ZeroShotModel, points: np.ndarray) -> np.ndarray:
        """Eq. 9: the sum of p(z|d) over a class's set, as a share of all the classes' sums."""
        mass = points.astype(np.float64) @ model.signatures.T
        return (mass / mass.sum(axis=1, keepdims=True)).take(model.first_tied, axis=1)

    def logits(
        self, model: ZeroShotModel, features: np.ndarray, likeness: np.ndarray | None
    ) -> np.ndarray:
        """The scores are the probabilities."""
        return np.log(np.maximum(self.scores(model, model.locate(features)), 1e-300))

    def composition(self, model: ZeroShotModel, classes: np.ndarray, most: int) -> Composition:
        """Each class's set of topics."""
        return Composition(model.signatures[classes], None, "topic", "in its set")


METHODS: dict[Method, ZeroShotMethod] = {
    "prototypes": Prototypes(),
    "names": ByName(),
    "topics": Topics(),
    "paper": Paper(),
}
