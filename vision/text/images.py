"""The text model's image tower, which runs on the same engines as a store's own network."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import TypicaError
from ...methods.vectors import unit
from ..extractor import Content, Extractor, load_extractor
from ..models.cards import network_card
from . import IMAGE_TOWER, unavailable

# An image is only 50 tokens, so a CPU needs many of them to repay reading the weights.
_CPU_BATCH = 16


@dataclass(frozen=True)
class ImageTower:
    """Embeds images in the text model's space. `load_image_tower` makes one.

    Attributes
    ----------
    extractor : Extractor
        Runs the network up to its last layer.
    projection : ndarray of shape (n_dimensions, n_features)
        The weights of that layer.
    """

    extractor: Extractor
    projection: np.ndarray

    def __call__(self, contents: Iterable[Content]) -> tuple[np.ndarray, np.ndarray]:
        """Embed some images. One that cannot be decoded never stops the others.

        Parameters
        ----------
        contents : iterable of bytes or ndarray
            Image files, or their uint8 pixels.

        Returns
        -------
        usable : bool array of shape (n_images,)
        embeddings : ndarray of shape (n_usable, n_dimensions)
            At unit length.
        """
        extracted = self.extractor(contents)
        usable = np.array([not problem for problem in extracted.problems], bool)
        return usable, unit(extracted.features @ self.projection.T)


def load_image_tower(device: str = "cpu", streams: int = 1, decoders: int = 0) -> ImageTower:
    """Load the image tower, which is downloaded and converted once on each machine.

    Parameters
    ----------
    device, streams, decoders
        As for `load_extractor`.

    Returns
    -------
    ImageTower
        On the fastest engine that keeps the default fidelity.

    Raises
    ------
    TypicaError
        If the model cannot be downloaded.
    """
    try:
        card = network_card(IMAGE_TOWER)
    except TypicaError as error:
        if error.__cause__:
            raise
        raise unavailable("its image tower cannot be downloaded or read") from error
    head = card.head()
    assert head
    # CLIP was trained on the whole of the central square, where timm would cut off a margin.
    options = card.identity.options | {"resize": card.identity.options["crop"]}
    identity = replace(card.identity, options=options, fidelity="default")
    extractor = load_extractor(
        identity, Path, device=device, streams=streams, decoders=decoders, batch=_CPU_BATCH
    )
    return ImageTower(extractor, head[0])
