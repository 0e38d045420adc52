"""The family of the GIST descriptor, which `descriptors.gist` computes."""

from typing import Any

from .base import DescriptorFamily


def _describe(image: Any) -> Any:
    from ..descriptors.gist import gist

    return gist(image)


FAMILY = DescriptorFamily(name="gist", listed_as="gist", describe=_describe)
