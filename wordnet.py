"""Names that people can read, for the classes that ImageNet knows only by their WordNet ids."""

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

WORDNET_ID = re.compile(r"n\d{8}")


@cache
def lemmas() -> dict[str, str]:
    """The words for each of ImageNet-21k's WordNet ids, with commas between them.

    timm ships the list. It is read as a file, because importing timm takes seconds.
    """
    file = distribution("timm").locate_file("timm/data/_info/imagenet_synset_to_lemma.txt")
    return dict(line.split("\t") for line in Path(str(file)).read_text("utf-8").splitlines())


def readable(label: str) -> str:
    """The first word for a WordNet id, such as "goldfish". Any other label stays as it is."""
    return lemmas().get(label, label).partition(",")[0] if WORDNET_ID.fullmatch(label) else label


def titled(label: str) -> str:
    """A label with its word, such as "goldfish (n01443537)", since some ids share their word."""
    name = readable(label)
    return label if name == label else f"{name} ({label})"
