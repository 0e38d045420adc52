"""What can be said against a listing in seconds, with no model."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ..errors import Failure
from ..phrases import listed
from ..storage.commits import TRAIN
from ..storage.sources.reading import read_items
from ..vision.decoding import UnreadableImageError, decode

_FEW_IMAGES = 5


def spread_sample(items: pd.DataFrame, count: int) -> pd.DataFrame:
    """Evenly spaced rows; or the first ones, where skipping ahead would mean decompressing."""
    if len(items) <= count or (items["sequence"] >= 0).any():
        return items[:count]
    return items.take(np.linspace(0, len(items), count, endpoint=False).astype(int))


def unreadable(items: pd.DataFrame, images: bool, with_split: bool) -> list[Failure]:
    """Read the items, decode them if they are images, and return those that fail."""
    failures = []
    for split, path, content in zip(items["split"], items["path"], read_items(items), strict=True):
        reason = content.reason if isinstance(content, Failure) else ""
        if images and not isinstance(content, Failure):
            try:
                decode(content, at_least=1)
            except UnreadableImageError as error:
                reason = str(error)
        if reason:
            failures.append(Failure(f"{split}/{path}" if with_split else path, reason))
    return failures


def class_problems(counts: dict[str, dict[str, int]]) -> list[str]:
    """`counts` holds the images of each class in each split, the unlabelled under ""."""
    names = sorted({name for split in counts.values() for name in split} - {""})
    spellings = defaultdict(list)
    for name in names:
        spellings["".join(name.casefold().replace("_", " ").split())].append(name)
    problems = [
        f"These may be one class, but count as several: {listed(same)}."
        for same in spellings.values()
        if len(same) > 1
    ][:5]
    if TRAIN not in counts:
        return [*problems, "There is no `train` split, so the store must have one already."]
    train = {name: count for name, count in counts[TRAIN].items() if name}
    if not train:
        return [*problems, "`train` has no labels: give --labels, or sort it into class folders."]
    if len(train) == 1:
        problems.append("`train` has one class, so no label can look wrong.")
    if few := [name for name, count in train.items() if count < _FEW_IMAGES]:
        problems.append(
            f"Classes with under {_FEW_IMAGES} training images, whose prototypes say little: "
            f"{len(few):,} ({listed(few)})."
        )
    if new := [name for name in names if name not in train]:
        problems.append(
            f"Classes that `train` lacks, to be described by their predicted class: "
            f"{len(new):,} ({listed(new)})."
        )
    return problems
