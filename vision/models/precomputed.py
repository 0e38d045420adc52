"""The family of features that the source holds already, made by a model that is not known."""

from .base import Family
from .identity import PRECOMPUTED, Identity

FAMILY = Family(name=PRECOMPUTED, listed_as="", reads_images=False, shares_units=False)


def takes(model: str | None) -> bool:
    """Tell whether a value of `--model` suits a source of features."""
    return model in (None, PRECOMPUTED)


def identity_of(width: int) -> Identity:
    """Make the identity of a source whose rows have `width` features."""
    return Identity(PRECOMPUTED, PRECOMPUTED, width)
