"""The words among which a name is suggested for a group of images."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from ...methods.text.naming import Vocabulary
from ...wordnet import lemmas, readable
from ..cache import cached
from ..engines.openvino import cache_key, precisions
from . import TEXT_MODEL
from .descriptions import PROMPTS, TextTower

# WordNet's nouns for kinds of people lie between these ids. Many of them judge or insult.
_PEOPLE = "n09483738", "n11408559"
_PLAIN_PEOPLE = ("person", "child", "baby", "face")


def embed_vocabulary() -> Vocabulary:
    """Embed some thousands of common nouns from ImageNet-21k, once on each machine.

    Returns
    -------
    Vocabulary

    Raises
    ------
    TypicaError
        If the text model cannot be downloaded.
    """

    def make(folder: Path) -> None:
        tower = TextTower(precisions()[0])
        tokens = _common_words(tower)
        embeddings = tower([PROMPTS[0].format(word) for word in tokens]).astype(np.float16)
        # The tokenizer numbers its tokens from the commonest on.
        rarity = np.array([np.log1p(ids[:2]).sum() for ids in tokens.values()], np.float32)
        np.savez(folder / "words.npz", words=list(tokens), embeddings=embeddings, rarity=rarity)

    with np.load(cached(f"words-{cache_key(TEXT_MODEL)}", make) / "words.npz") as arrays:
        return Vocabulary(**arrays)


def _common_words(tower: TextTower) -> dict[str, list[int]]:
    """The words with their tokens. A common word has few, but a well-known class may have more."""
    most_tokens = dict.fromkeys([*lemmas(), *_PLAIN_PEOPLE], 1)
    most_tokens |= dict.fromkeys(_synsets("imagenet12k"), 2)
    most_tokens |= dict.fromkeys(_synsets("imagenet"), 8)
    words = {}
    for synset, most in most_tokens.items():
        word = readable(synset)
        tokens = tower.tokenizer.encode(word, add_special_tokens=False).ids
        proper = most < 8 and not word.islower()
        if len(tokens) <= most and not proper and not _PEOPLE[0] <= synset < _PEOPLE[1]:
            words[word] = tokens
    return dict(sorted(words.items()))


def _synsets(subset: str) -> list[str]:
    file = distribution("timm").locate_file(f"timm/data/_info/{subset}_synsets.txt")
    return Path(str(file)).read_text("utf-8").split()
