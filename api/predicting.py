"""Images among the seen and the unseen classes, with no server or cluster."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Failure, TypicaError
from ..methods.zeroshot import ZeroShotModel
from ..methods.zeroshot_metrics import winners
from ..storage.outputs import require_not_input, require_suffix
from ..storage.selection import without_labels
from ..storage.store import Store
from ..storage.table_files import write_csv
from ..storage.zeroshot import model_group, read_model
from .locating import Image, locate_all
from .types import Location


@dataclass(frozen=True)
class Prediction:
    path: str
    #: The likeliest of all classes, and the likeliest unseen one. In a tie, the first by name.
    predicted: str
    predicted_unseen: str
    #: The probability of `predicted`. Tied classes have the same each.
    confidence: float
    #: All the classes that tie for `predicted`, or for `predicted_unseen`; empty if none does.
    ties: list[str]
    ties_unseen: list[str]


@dataclass(frozen=True)
class Predictions:
    #: Empty if they were written to a file.
    predictions: list[Prediction]
    failures: list[Failure]
    rows: int
    output: str | None


def zeroshot_predict(
    store: Location,
    images: Image | Sequence[Image] = (),
    *,
    split: str | None = None,
    output: Location | None = None,
) -> Predictions:
    """Classify images, or else a stored split, among all classes. Starts no server or cluster.

    An image is a path or URL, a file's bytes, pixels, or the path of an image in the store.
    With `output`, the predictions are streamed to that CSV file.
    """
    if (isinstance(images, np.ndarray) or bool(images)) == bool(split):
        raise TypicaError("Name either some images or a --split to predict.")
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    model, _ = read_model(model_group(commit))
    failures: list[Failure] = []
    if split:
        stored = without_labels(commit.split(split))
        rows = len(stored)
        blocks = ((b.split.read("path", b.rows).tolist(), b.features()) for b in stored.batches())
    else:
        found, failures = locate_all(opened, commit, images)
        features = np.concatenate([image.features for image in found])
        blocks, rows = [([image.name for image in found], features)], len(found)
    predicted = (list(_predict(model, *block)) for block in blocks)
    if not output:
        return Predictions([each for block in predicted for each in block], failures, rows, None)
    output = os.fspath(output)
    require_suffix(output, ".csv")
    require_not_input(output, commit)
    write_csv(output, map(_columns, predicted))
    return Predictions([], failures, rows, output)


def _predict(model: ZeroShotModel, paths: list[str], features: np.ndarray) -> Iterator[Prediction]:
    probabilities, seen = model.probabilities(features), model.taxonomy.seen
    names = np.array(model.taxonomy.classes, object)
    won, won_unseen = winners(probabilities), winners(probabilities[:, seen:])
    for row, path in enumerate(paths):
        best, unseen = sorted(names[won[row]]), sorted(names[seen:][won_unseen[row]])
        ties = (tie if len(tie) > 1 else [] for tie in (best, unseen))
        yield Prediction(
            path, best[0], min(unseen, default=""), probabilities[row].max().item(), *ties
        )


def _columns(block: list[Prediction]) -> dict[str, list[Any]]:
    columns = {name: [vars(each)[name] for each in block] for name in vars(block[0])}
    return columns | {name: list(map("|".join, columns[name])) for name in ("ties", "ties_unseen")}
