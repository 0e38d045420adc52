"""The paper's signature topic sets, and recognition by them (Eq. 6, 7 and 9)."""

import numpy as np

from .hierarchy import Taxonomy


def seen_sets(class_topics: np.ndarray) -> np.ndarray:
    """Eq. 7, repaired: the topics above 1/K in each row of Eq. 8, or else the top one.

    As printed, the equation maximises a sum of probabilities, and so picks every topic.
    """
    sets = class_topics > 1 / class_topics.shape[1]
    sets[np.arange(len(sets)), class_topics.argmax(axis=1)] = True
    return sets


def all_sets(sets: np.ndarray, taxonomy: Taxonomy, seed: int) -> np.ndarray:
    """Add to the seen `sets` each unseen class's: the union over a random pair of its relatives.

    Classes that the hierarchy cannot tell apart draw the same pair, since any difference between
    them would be luck.
    """
    rng = np.random.default_rng(seed)
    unions = [sets[rng.permutation(kin)[:2]].any(axis=0) for kin in taxonomy.relatives]  # Eq. 6
    return np.vstack([sets, *unions])[taxonomy.twins]


def set_probabilities(mixtures: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Eq. 9: each class's share of the summed p(z|d) over the classes' sets."""
    mass = mixtures.astype(np.float64) @ sets.T
    return mass / mass.sum(axis=1, keepdims=True)
