"""What a new store learns from its collection once, and then keeps frozen: LeNet and int8."""

from functools import partial

import numpy as np
import pandas as pd

from ..errors import Failure, TypicaError
from ..flows.stages.model import Choice
from ..storage.sources.reading import read_items
from ..storage.store.commits import TRAIN
from ..storage.store.extractors import local_copy
from ..vision.decoding import UnreadableImageError, decode
from ..vision.engines.base import EngineError
from ..vision.engines.selection import network_of
from ..vision.preprocessing import Preprocessing

LENET_IMAGES = 100_000
INT8_IMAGES = 128


def sample(items: pd.DataFrame, size: int) -> pd.DataFrame:
    """Rows chosen by their paths alone, in the listing's order."""
    keys = pd.util.hash_pandas_object(items["path"], index=False).to_numpy()
    return items.take(np.sort(np.argsort(keys, kind="stable")[:size]))


def lenet_sample(items: pd.DataFrame) -> pd.DataFrame:
    labelled = items[(items["split"] == TRAIN) & (items["label"] != "")]
    if labelled["label"].nunique() < 2:
        raise TypicaError("lenet learns from labels: give it two or more classes in `train`.")
    return sample(labelled, LENET_IMAGES)


def train_lenet_on(items: pd.DataFrame) -> bytes:
    from ..vision.models.lenet import LENET_PREPROCESSING, train_lenet

    pixels, rows = _pixels(items, LENET_PREPROCESSING)
    return train_lenet(pixels, pd.factorize(items["label"], sort=True)[0][rows].astype(np.int64))


def calibrate_on(items: pd.DataFrame, choice: Choice) -> bytes:
    from ..vision.engines.int8 import calibrate_int8
    from ..vision.engines.openvino import converted

    identity = choice.identity
    files = {
        role: local_copy(digest, partial(choice.files.__getitem__, digest))
        for role, digest in identity.frozen.items()
    }
    try:
        folder = converted(identity, partial(network_of, identity, files.__getitem__))
    except EngineError as error:
        raise TypicaError(
            f"{identity.name} has no int8 ({error}): leave --precision out."
        ) from error
    return calibrate_int8(folder, _pixels(items, Preprocessing(**identity.options))[0])


def _pixels(items: pd.DataFrame, preprocessing: Preprocessing) -> tuple[np.ndarray, list[int]]:
    """The readable images and their positions. Extraction will report the others."""
    pixels, rows = [], []
    for row, content in enumerate(read_items(items)):
        try:
            if not isinstance(content, Failure):
                pixels.append(preprocessing(decode(content, 2 * max(preprocessing.resize))))
                rows.append(row)
        except UnreadableImageError:
            continue
    if not rows:
        raise TypicaError("None of the images can be read: run `typica check` on the source.")
    return np.stack(pixels), rows
