"""Recognising classes that have no training images."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import TypicaError
from ..flows.services import local_services
from ..flows.zeroshot_options import fit_settings, plan_evaluation, split_named
from ..methods.zeroshot import ZeroShotModel
from ..methods.zeroshot_metrics import winners
from ..methods.zeroshot_settings import Codebook, Method
from ..report.recognition import Evaluation, Fitted
from ..storage.outputs import require_not_input, require_suffix, write_csv
from ..storage.selection import without_labels
from ..storage.store import Store
from ..storage.urls import absolute
from ..storage.zeroshot import model_group, read_model
from .locating import find_stored, name_of
from .models import Image, extract_images

Location = str | os.PathLike[str]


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
    failures: list[dict[str, str]]
    rows: int
    output: str | None


def zeroshot_fit(
    store: Location,
    hierarchy: Location | None = None,
    *,
    method: Method = "prototypes",
    codebook: Codebook | None = None,
    unseen: Sequence[str] = (),
    unlabelled: str | None = None,
    trees: int | None = None,
    leaves: int | None = None,
    topics: int | None = None,
    iterations: int | None = None,
    seed: int = 0,
    scheduler: str | None = None,
) -> Fitted:
    """Fit a zero-shot model and commit it. Later runs refit it with the same settings.

    The options are those of `typica zeroshot fit`. With no hierarchy, the stored one is used.
    """
    parameters = _parameters(locals() | {"unseen": list(unseen)})
    # The server and the cluster start in other processes while this one checks and imports.
    with local_services(scheduler):
        fit_settings(parameters)
        from ..flows.runtime import launch
        from ..flows.zeroshot import fit

        return launch(fit, **parameters)


def zeroshot_evaluate(
    store: Location,
    *,
    split: str | None = None,
    held_out: Sequence[int] = (),
    seeds: int | None = None,
    first_seed: int = 0,
    hierarchy: Location | None = None,
    method: Method | None = None,
    codebook: Codebook | None = None,
    unlabelled: str | None = None,
    trees: int | None = None,
    leaves: int | None = None,
    topics: int | None = None,
    iterations: int | None = None,
    pictures: Location | None = None,
    scheduler: str | None = None,
) -> Evaluation:
    """Measure the stored model on a labelled split, or refit it with classes held out.

    The options are those of `typica zeroshot evaluate`. The stored model is never changed.
    """
    parameters = _parameters(locals() | {"held_out": list(held_out)})
    with local_services(scheduler):
        plan_evaluation(parameters)
        from ..flows.evaluation import evaluate
        from ..flows.runtime import launch

        return launch(evaluate, **parameters)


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
    if isinstance(images, str | os.PathLike | bytes | np.ndarray):
        images = [images]
    if bool(images) == bool(split):
        raise TypicaError("Name either some images or a --split to predict.")
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    model, _ = read_model(model_group(commit))
    failures: list[dict[str, str]] = []
    if split:
        stored = without_labels(split_named(commit, split))
        rows = len(stored)
        blocks = ((b.split.read("path", b.rows).tolist(), b.features()) for b in stored.batches())
    else:
        paths, features = _features(opened, images, failures)
        blocks, rows = [(paths, features)], len(paths)
    predicted = (list(_predict(model, *block)) for block in blocks)
    if not output:
        return Predictions([each for block in predicted for each in block], failures, rows, None)
    output = os.fspath(output)
    require_suffix(output, ".csv")
    require_not_input(output, commit)
    write_csv(output, map(_columns, predicted))
    return Predictions([], failures, rows, output)


def _parameters(options: dict[str, Any]) -> dict[str, Any]:
    """Make each location absolute, and refuse one with a secret before a server can store it."""
    places = [name for name in ("store", "hierarchy", "pictures") if options.get(name)]
    return options | {name: absolute(os.fspath(options[name])) for name in places}


def _features(
    store: Store, images: Sequence[Image], failures: list[dict[str, str]]
) -> tuple[list[str], np.ndarray]:
    """The names and features of the usable images. The others are added to `failures`."""
    commit = store.latest()
    stored = {place: find_stored(commit, image) for place, image in enumerate(images)}
    features = {place: row.read("features")[0] for place, row in stored.items() if row}
    if new := [place for place, row in stored.items() if not row]:
        extracted = extract_images(store, [images[place] for place in new])
        usable = iter(extracted.features)
        for place, problem in zip(new, extracted.problems, strict=True):
            if problem:
                failures.append({"path": name_of(images[place], place), "reason": problem})
            else:
                features[place] = next(usable)
    if not features:
        raise TypicaError(
            f"{failures[0]['path']} cannot be used ({failures[0]['reason']}): "
            "give a whole image file."
        )
    places = sorted(features)
    return [name_of(images[p], p) for p in places], np.array([features[p] for p in places])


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
