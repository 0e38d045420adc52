"""The words among which a name is suggested for a group of images."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from ...wordnet import lemmas, readable
from ..cache import cached
from ..engines.openvino import cache_key, precisions
from . import TEXT_MODEL
from .descriptions import PROMPTS, TextTower

# WordNet's nouns for kinds of people lie between these ids. Many of them judge or insult.
_PEOPLE = "n09483738", "n11408559"
_PLAIN_PEOPLE = ("person", "child", "baby", "face")


def embed_vocabulary() -> tuple[np.ndarray, np.ndarray]:
    """Embed some thousands of common nouns from ImageNet-21k, once on each machine.

    Returns
    -------
    words : array of str, of shape (n_words,)
    embeddings : float16 array of shape (n_words, n_dimensions)

    Raises
    ------
    TypicaError
        If the text model cannot be downloaded.
    """

    def make(folder: Path) -> None:
        tower = TextTower(precisions()[0])
        words = _common_words(tower)
        embeddings = tower([PROMPTS[0].format(word) for word in words])
        np.savez(folder / "words.npz", words=words, embeddings=embeddings.astype(np.float16))

    with np.load(cached(f"vocabulary-{cache_key(TEXT_MODEL)}", make) / "words.npz") as arrays:
        return arrays["words"], arrays["embeddings"]


def _common_words(tower: TextTower) -> list[str]:
    """The commoner a word, the fewer tokens it has. A class with many images may have more."""
    most_tokens = dict.fromkeys(lemmas(), 1)
    most_tokens |= dict.fromkeys(_synsets("imagenet12k"), 2)
    most_tokens |= dict.fromkeys(_synsets("imagenet"), 8)
    words = set(_PLAIN_PEOPLE)
    for synset, most in most_tokens.items():
        word = readable(synset)
        tokens = tower.tokenizer.encode(word, add_special_tokens=False).ids
        latin = most < 8 and not word.islower()
        if len(tokens) <= most and not latin and not _PEOPLE[0] <= synset < _PEOPLE[1]:
            words.add(word)
    return sorted(words)


def _synsets(subset: str) -> list[str]:
    file = distribution("timm").locate_file(f"timm/data/_info/{subset}_synsets.txt")
    return file.read_text("utf-8").split()
