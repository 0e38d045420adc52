"""Makes the store, after training or calibrating a model that learns from the collection."""

from dataclasses import replace

from ...errors import TypicaError
from ...storage.store.commits import TRAIN
from ...storage.store.root import Store
from ...tasks.training import calibrate_on, sample, train_on
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .model import Choice, with_weights
from .prepare import Preparation

_TRAINING_IMAGES = 100_000
_INT8_IMAGES = 128


def claim_store(url: str, found: Preparation) -> Store:
    """Open the store, or make it. Call this only after every guard that needs no features.

    Parameters
    ----------
    url : str
        Where the store is, or is to be.
    found : Preparation
        The collection, the model that was chosen, and the store if it exists.

    Returns
    -------
    Store
        The store. A new one keeps the weights and the int8 calibration that were learnt here.

    Raises
    ------
    TypicaError
        If the collection is not fit to train or calibrate the model on.
    """
    choice = found.choice
    if not found.store:
        if choice.identity.needs_training:
            choice = stage(f"Train {choice.identity.family.title}")(_train)(found)
        if choice.identity.fidelity == "int8":
            choice = _calibrate(found, choice)
    return Store.claim(url, choice.identity, choice.files)


def _train(found: Preparation) -> Choice:
    identity, items = found.choice.identity, found.listing.items
    labelled = items[(items["split"] == TRAIN) & (items["label"] != "")]
    if labelled["label"].nunique() < 2:
        raise TypicaError(
            f"{identity.name} learns from labels: give it two or more classes in `train`."
        )
    images = sample(labelled, _TRAINING_IMAGES)
    (tensors,) = fan_out(f"Training {identity.family.title}", train_on, [images], identity)
    trained = with_weights(identity.name, tensors)
    chosen = replace(trained.identity, fidelity=identity.fidelity, options=identity.options)
    return replace(trained, identity=chosen)


@stage("Calibrate int8")
def _calibrate(found: Preparation, choice: Choice) -> Choice:
    images = sample(found.listing.items, _INT8_IMAGES)
    (ranges,) = fan_out("Calibrating int8", calibrate_on, [images], choice.identity, choice.files)
    return choice.with_file("int8", ranges)
