"""Fitting, using and measuring a model of classes that have no training images."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..analysis.lookup import Image, locate_all
from ..analysis.recognition import (
    Evaluation,
    Fitted,
    Prediction,
    predict,
    prediction_columns,
    split_notes,
)
from ..errors import Failure, TypicaError
from ..flows.options import EvaluationOptions, FitOptions
from ..flows.parameters import Location, takes
from ..flows.services import local_services
from ..storage.export import write_csv
from ..storage.files import require_not_input, require_suffix
from ..storage.store.root import Store, until_committed
from ..storage.store.settings import Settings
from ..storage.store.zeroshot.model import read_for_split, read_zeroshot_model, zeroshot_group
from ..storage.store.zeroshot.selection import without_labels


@takes(FitOptions)
def zeroshot_fit(options: FitOptions) -> Fitted:
    """Fit a model that also recognises classes without training images, and commit it.

    Later runs refit it with the same settings. Each setting that is left out stays as the store
    has it, unless `clear` names it.

    {parameters}

    Returns
    -------
    Fitted

    Raises
    ------
    TypicaError
        If neither unseen classes nor a hierarchy are given, or they do not fit the store.

    Examples
    --------
    >>> api.zeroshot_fit("out", "hierarchy.csv").unseen
    ['triangle']
    """
    # The server and the cluster start in other processes while this one checks and imports.
    with local_services(options.scheduler):
        from ..flows.stages.prepare import prepare_fit, with_list_read

        options = with_list_read(options)
        until_committed(lambda: prepare_fit(options))
        from ..flows.runtime.launch import launch
        from ..flows.zeroshot import fit

        return launch(fit, options)


@dataclass(frozen=True)
class Predictions:
    """The zero-shot model's classes for some images.

    Attributes
    ----------
    predictions : list of Prediction
        One for each usable image, in order. It is empty if they were written to a file.
    failures : list of Failure
        The images that could not be used.
    rows : int
        The number of predictions.
    output : str or None
        The file that they were written to.
    transductive : bool
        Whether they were predicted as a whole split, and so depend on its other images.
    unseen : dict of str to int
        The number of images that were given each unseen class.
    notes : list of str
        What to know about a split's predictions, as sentences.
    """

    predictions: list[Prediction]
    failures: list[Failure]
    rows: int
    output: str | None
    transductive: bool
    unseen: dict[str, int]
    notes: list[str]


def zeroshot_predict(
    store: Location,
    images: Image | Sequence[Image] = (),
    *,
    split: str | None = None,
    output: Location | None = None,
) -> Predictions:
    """Classify images, or else a stored split, among the seen and the unseen classes.

    Images are classified one by one. For a split, the model also takes into account how much of
    each unseen class the split has, which may be none. It starts no server or cluster.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that has a zero-shot model.
    images : image or sequence of images
        A path or URL, a file's bytes, an array of pixels, or the path of a stored image as
        `export` lists it, such as "cat/1.jpg" or "val/cat/1.jpg".
    split : str, optional
        A stored split to classify, in place of `images`.
    output : str or path-like, optional
        A .csv file to which the predictions are streamed, in place of being returned.

    Returns
    -------
    Predictions

    Raises
    ------
    TypicaError
        If the store has no zero-shot model, or no image can be used.

    Examples
    --------
    >>> api.zeroshot_predict("out", split="val").predictions[0].predicted_unseen
    'triangle'
    """
    if (isinstance(images, np.ndarray) or bool(images)) == bool(split):
        raise TypicaError("Name either some images or a --split to predict.")
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    group, failures, adapted = zeroshot_group(commit), [], False
    if split:
        stored = without_labels(commit.split(split))
        (model, adapted), rows = read_for_split(group, split), len(stored)
        blocks = ((b.split.read("path", b.rows).tolist(), b.features()) for b in stored.batches())
    else:
        model, _ = read_zeroshot_model(group)
        found, failures = locate_all(opened, commit, images)
        features = np.concatenate([image.features for image in found])
        blocks, rows = [([image.name for image in found], features)], len(found)
    counts: Counter[str] = Counter()

    def predicted() -> Iterator[list[Prediction]]:
        for paths, features in blocks:
            block = list(predict(model, paths, features))
            counts.update(each.predicted for each in block)
            yield block

    if file := os.fspath(output) if output else None:
        require_suffix(file, ".csv")
        require_not_input(file, commit)
        write_csv(file, map(prediction_columns, predicted()))
    kept = [] if file else [each for block in predicted() for each in block]
    unseen = {name: counts[name] for name in model.taxonomy.unseen}
    notes = split_notes(model, split, unseen) if split else []
    return Predictions(kept, failures, rows, file, adapted, unseen, notes)


@takes(EvaluationOptions)
def zeroshot_evaluate(options: EvaluationOptions) -> Evaluation:
    """Measure the stored zero-shot model on a labelled split, or refit it with classes held out.

    The stored model is never changed.

    {parameters}

    Returns
    -------
    Evaluation

    Raises
    ------
    TypicaError
        If the split has no labelled images, or no class can be held out.

    Examples
    --------
    >>> api.zeroshot_evaluate("out").split
    'val'
    """
    with local_services(options.scheduler):
        from ..flows.stages.prepare import prepare_evaluation

        prepare_evaluation(options)
        from ..flows.evaluation import evaluate
        from ..flows.runtime.launch import launch

        return launch(evaluate, options)


@dataclass(frozen=True)
class Removal:
    """The result of `zeroshot_remove`.

    Attributes
    ----------
    removed : bool
        Whether the store had a zero-shot model or settings to remove.
    commit : int
        The number of the store's latest commit now.
    """

    removed: bool
    commit: int


def zeroshot_remove(store: Location) -> Removal:
    """Remove the zero-shot model with its hierarchy and settings.

    Later runs fit none, not even from a group/class tree, until a hierarchy is given or
    `zeroshot_fit` is called. It starts no server or cluster.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.

    Returns
    -------
    Removal

    Examples
    --------
    >>> api.zeroshot_remove("out").removed
    True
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
