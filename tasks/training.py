"""What a new store learns once from its collection: a network's weights, or its int8 ranges."""

from functools import partial

import numpy as np
import pandas as pd

from ..errors import Failure, TypicaError
from ..storage.sources.reading import read_items
from ..storage.store.extractors import local_copy
from ..vision.decoding import UnreadableImageError, decode
from ..vision.engines.base import EngineError
from ..vision.models.base import TrainedFamily
from ..vision.models.identity import Identity
from ..vision.preprocessing import Preprocessing


def sample(items: pd.DataFrame, size: int) -> pd.DataFrame:
    """Choose rows by a hash of their paths, so that every run chooses the same ones.

    Parameters
    ----------
    items : DataFrame
        Rows of a listing.
    size : int
        The most rows to choose.

    Returns
    -------
    DataFrame
        The chosen rows, in the listing's order.
    """
    keys = pd.util.hash_pandas_object(items["path"], index=False).to_numpy()
    return items.take(np.sort(np.argsort(keys, kind="stable")[:size]))


def train_on(items: pd.DataFrame, identity: Identity) -> bytes:
    """Train a network on labelled images.

    Parameters
    ----------
    items : DataFrame
        Rows of a listing, each with a label.
    identity : Identity
        The identity of a network that needs training.

    Returns
    -------
    bytes
        Its weights, as a safetensors file.
    """
    family = identity.family
    assert isinstance(family, TrainedFamily)
    pixels, rows = _pixels(items, identity.preprocessing)
    classes = pd.factorize(items["label"], sort=True)[0][rows].astype(np.int64)
    return family.train(np.stack(pixels), classes)


def calibrate_on(items: pd.DataFrame, identity: Identity, files: dict[str, bytes]) -> bytes:
    """Quantise a network to eight bits, with the ranges that some images give.

    Parameters
    ----------
    items : DataFrame
        Rows of a listing.
    identity : Identity
        The network's identity.
    files : dict of str to bytes
        The files that the identity names, by digest, since no store holds them yet.

    Returns
    -------
    bytes
        The file that the store keeps in the role "int8".

    Raises
    ------
    TypicaError
        If the network cannot be converted, or is not faithful in eight bits.
    """
    from ..vision.engines.int8 import calibrate_int8
    from ..vision.engines.openvino import converted

    paths = {
        role: local_copy(digest, partial(files.__getitem__, digest))
        for role, digest in identity.frozen.items()
    }
    try:
        folder = converted(identity, paths.__getitem__)
    except EngineError as error:
        raise TypicaError(
            f"{identity.name} has no int8 ({error}): leave --precision out."
        ) from error
    return calibrate_int8(folder, _pixels(items, identity.preprocessing)[0])


def _pixels(
    items: pd.DataFrame, preprocessing: Preprocessing
) -> tuple[list[np.ndarray], list[int]]:
    """Return the readable images and their positions. Extraction will report the others."""
    pixels, rows = [], []
    for row, content in enumerate(read_items(items)):
        try:
            if not isinstance(content, Failure):
                pixels.append(preprocessing(decode(content, preprocessing.decoding_size)))
                rows.append(row)
        except UnreadableImageError:
            continue
    if not rows:
        raise TypicaError("None of the images can be read: run `typica check` on the source.")
    return pixels, rows
