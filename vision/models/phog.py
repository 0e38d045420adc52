"""The family of the PHOG descriptor, which `descriptors.phog` computes."""

from typing import Any

from .base import DescriptorFamily


def _describe(image: Any, **settings: int) -> Any:
    from ..descriptors.phog import phog

    return phog(image, **settings)


FAMILY = DescriptorFamily(
    name="phog",
    listed_as="phog",
    describe=_describe,
    settings={
        "levels": (3, range(6)),
        "bins": (20, range(2, 181)),
        "angle": (180, range(180, 361, 180)),
    },
    sample_width="bins",
)
