"""Fitting, using and measuring a model of classes that have no training images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..analysis.lookup import Image, locate_all
from ..analysis.recognition import Evaluation, Fitted, Prediction, _columns, _predict
from ..errors import Failure, TypicaError
from ..flows.options import Location, flow_parameters
from ..flows.services import local_services
from ..flows.zeroshot_plan import fit_settings, plan_evaluation
from ..methods.zeroshot.settings import Codebook, Method, Option
from ..storage.export import write_csv
from ..storage.files import require_not_input, require_suffix
from ..storage.store.models import read_zeroshot_model, zeroshot_group
from ..storage.store.root import Store, until_committed
from ..storage.store.selection import without_labels
from ..storage.store.settings import Settings


def zeroshot_fit(
    store: Location,
    hierarchy: Location | None = None,
    *,
    method: Method | None = None,
    codebook: Codebook | None = None,
    unseen: Sequence[str] = (),
    unlabelled: str | None = None,
    trees: int | None = None,
    leaves: int | None = None,
    topics: int | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    clear: Sequence[Option] = (),
) -> Fitted:
    """Fit a zero-shot model and commit it. Later runs refit it with the same settings.

    The options are those of `typica zeroshot fit`. Each that is left out stays as the store has
    it, unless `clear` names it.
    """
    parameters = flow_parameters(dict(locals()))
    # The server and the cluster start in other processes while this one checks and imports.
    with local_services(scheduler):
        until_committed(lambda: fit_settings(parameters))
        from ..flows.runtime.launch import launch
        from ..flows.zeroshot import fit

        return launch(fit, **parameters)


@dataclass(frozen=True)
class Removal:
    """Whether a store had a zero-shot model or settings to remove, and its latest commit now."""

    removed: bool
    commit: int


def zeroshot_remove(store: Location) -> Removal:
    """Remove the zero-shot model with its hierarchy and settings. Starts no server or cluster.

    Later runs fit none, not even from a group/class tree, until a hierarchy is given or
    `zeroshot_fit` is called.
    """
    opened = Store.open(os.fspath(store))

    def attempt() -> Removal:
        commit = opened.latest()
        before = Settings.of(replace(commit, zeroshot=None))
        if not (commit.zeroshot or before.zeroshot):
            return Removal(False, commit.number)
        settings = replace(before, hierarchy=None, zeroshot=None, use_tree=False)
        draft = replace(commit, zeroshot=None, settings=settings.to_record())
        with opened.building_on(commit):
            return Removal(True, opened.commit(draft, after=commit).number)

    return until_committed(attempt)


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
    parameters = flow_parameters(locals() | {"held_out": list(held_out)})
    with local_services(scheduler):
        plan_evaluation(parameters)
        from ..flows.evaluation import evaluate
        from ..flows.runtime.launch import launch

        return launch(evaluate, **parameters)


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
    model, _ = read_zeroshot_model(zeroshot_group(commit))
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
