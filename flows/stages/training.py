"""Makes the store, after training or calibrating a model that learns from the collection."""

from dataclasses import replace

from ...storage.store.root import Store
from ...tasks import training
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .model import Choice, with_weights
from .prepare import Preparation


def claim_store(url: str, found: Preparation) -> Store:
    """Open the store, or make it. Call this only after every guard that needs no features."""
    choice = found.choice
    if not found.store:
        if choice.identity.library == "lenet" and "weights" not in choice.identity.frozen:
            choice = _train_lenet(found)
        if choice.identity.fidelity == "int8":
            choice = _calibrate(found, choice)
    return Store.claim(url, choice.identity, choice.files)


@stage("Train LeNet")
def _train_lenet(found: Preparation) -> Choice:
    sample = training.lenet_sample(found.listing.items)
    (tensors,) = fan_out("Training LeNet", training.train_lenet_on, [sample])
    trained = with_weights("lenet", tensors)
    fidelity = found.choice.identity.fidelity
    return replace(trained, identity=replace(trained.identity, fidelity=fidelity))


@stage("Calibrate int8")
def _calibrate(found: Preparation, choice: Choice) -> Choice:
    sample = training.sample(found.listing.items, training.INT8_IMAGES)
    (calibration,) = fan_out("Calibrating int8", training.calibrate_on, [sample], choice)
    return choice.freezing("int8", calibration)
