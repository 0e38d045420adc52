"""Choosing the words that best fit a group of images."""

from typing import NamedTuple

import numpy as np

# The text model is unsure of rare words, so among thousands some fit by chance.
_RARITY_COST = 0.0015
# Words such as "background" fit every image of a collection, and so name no group.
_COMMON_SHARE = 0.3


class Vocabulary(NamedTuple):
    """The words from which names are suggested.

    Attributes
    ----------
    words : array of str, of shape (word,)
    embeddings : float16 array of shape (word, dimension)
    rarity : array of shape (word,)
        Roughly the negative logarithm of each word's frequency.
    """

    words: np.ndarray
    embeddings: np.ndarray
    rarity: np.ndarray


def best_words(
    groups: np.ndarray, common: np.ndarray, vocabulary: Vocabulary, count: int
) -> np.ndarray:
    """Name some groups of images.

    Parameters
    ----------
    groups : array of shape (group, dimension)
        The mean embedding of each group.
    common : array of shape (dimension,)
        The mean embedding of the collection.
    vocabulary : Vocabulary
    count : int
        The number of words for each group.

    Returns
    -------
    array of str, of shape (group, count)
        The best word first.
    """
    fits = (groups - _COMMON_SHARE * common) @ vocabulary.embeddings.astype(np.float32).T
    fits -= _RARITY_COST * vocabulary.rarity
    return vocabulary.words[np.argsort(-fits, axis=1)[:, :count]]
