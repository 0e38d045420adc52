"""The family of features that the source holds already, made by a model that is not known."""

from .base import Family
from .identity import PRECOMPUTED

FAMILY = Family(name=PRECOMPUTED, listed_as="", reads_images=False, shares_units=False)
