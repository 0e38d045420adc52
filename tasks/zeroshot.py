"""The units of work in fitting and testing a zero-shot model."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..methods.zeroshot import model as zeroshot
from ..methods.zeroshot.calibration import Calibration, Evidence
from ..methods.zeroshot.embedding import Embedding, class_sums
from ..methods.zeroshot.hierarchy import Taxonomy
from ..methods.zeroshot.model import ZeroShotModel
from ..methods.zeroshot.settings import ZeroShotSettings
from ..storage.store.arrays import Group
from ..storage.store.models import read_zeroshot_model
from ..storage.store.selection import Selection


@dataclass(frozen=True)
class Fitting:
    """What the tasks of one fit share. `scratch` holds arrays that no commit will need."""

    taxonomy: Taxonomy
    settings: ZeroShotSettings
    scratch: Group

    def write_sample(self, name: str, points: np.ndarray, labels: np.ndarray) -> None:
        group = self.scratch.child(name).make()
        group.put("points", points, ["image", "feature"])
        group.put("labels", labels, ["image"])

    def read_sample(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.scratch.child(name).read("points"), self.scratch.child(name).read("labels")


def sum_classes(part: Selection, embedding: Embedding) -> np.ndarray:
    return sums_in_part(embedding(part.features()), part.labels)


def sums_in_part(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Sums for each class from the first of the sorted `labels` to the last."""
    return class_sums(values, labels - labels[0], labels[-1] - labels[0] + 1)


def rehearse(fold: int, fitting: Fitting, refining: Calibration | None) -> Evidence:
    features, labels = fitting.read_sample("features")
    return zeroshot.rehearse(fold, features, labels, fitting.taxonomy, fitting.settings, refining)


def classify(part: Selection, group: Group) -> tuple[np.ndarray, np.ndarray]:
    """A part's probabilities under the model in `group`, and its true classes."""
    return _model(group).probabilities(part.features()), part.labels


@lru_cache(maxsize=1)
def _model(group: Group) -> ZeroShotModel:
    return read_zeroshot_model(group)[0]
