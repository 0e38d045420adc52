"""A commit's zero-shot model and its settings, as arrays and attributes of one group."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from scipy import sparse

from ..errors import TypicaError
from ..methods.calibration import Calibration
from ..methods.embedding import Embedding
from ..methods.hierarchy import Taxonomy
from ..methods.zeroshot import ZeroShotModel
from ..methods.zeroshot_settings import ZeroShotSettings
from .arrays import Group
from .commits import Commit
from .prototypes import read_scaling, write_scaling

_FOREST = {
    "roots": ["tree"],
    "feature": ["node"],
    "threshold": ["node"],
    "children": ["node", "side"],
}
_CSR = {"data": ["entry"], "indices": ["entry"], "indptr": ["edge"]}


def write_model(group: Group, model: ZeroShotModel, notes: Sequence[str]) -> None:
    taxonomy, embedding, topic_model = model.taxonomy, model.embedding, model.topic_model
    group.make(
        {
            "settings": model.settings.to_record(),
            "classes": list(taxonomy.classes),
            "calibration": asdict(model.calibration),
            "power": embedding and embedding.power,
            "sample_width": topic_model and topic_model.sample_width,
            "notes": list(notes),
        }
    )
    space = "topic" if topic_model else "axis"
    group.put("membership", taxonomy.membership, ["class", "group"])
    group.put("like", taxonomy.like, ["class", "other_class"])
    group.put("means", model.means, ["seen_class", space])
    if model.refined is not None:
        group.put("refined", model.refined, ["unseen_class", space])
    if embedding:
        group.put("centre", embedding.centre, ["input"])
        group.put("axes", embedding.axes, ["input", "axis"])
        write_scaling(group, embedding.scaling)
    if topic_model:
        group.put("topics", topic_model.topics, ["word", "topic"])
        for name, dims in _FOREST.items():
            group.put(name, getattr(topic_model.forest, name), dims)


def model_group(commit: Commit) -> Group:
    if not commit.zeroshot:
        raise TypicaError(
            f"{commit.store} has no zero-shot model: "
            "fit one with `typica zeroshot fit STORE --hierarchy FILE`."
        )
    return commit.zeroshot


def read_model(group: Group) -> tuple[ZeroShotModel, list[str]]:
    """The model, and the notes from its fit."""
    attrs, read = group.attrs, group.read
    settings, means = ZeroShotSettings.from_record(attrs["settings"]), read("means")
    taxonomy = Taxonomy(tuple(attrs["classes"]), len(means), read("membership"), read("like"))
    embedding = attrs["power"] and Embedding(
        attrs["power"], read("centre"), read("axes"), read_scaling(group)
    )
    topic_model = None
    if attrs["sample_width"]:
        from ..methods.forest import Forest
        from ..methods.topics import TopicModel

        topic_model = TopicModel(Forest(*map(read, _FOREST)), attrs["sample_width"], read("topics"))
    refined = read("refined") if settings.unlabelled and taxonomy.unseen else None
    parts = embedding, topic_model, means, Calibration(**attrs["calibration"]), refined
    return ZeroShotModel(settings, taxonomy, *parts), attrs["notes"]


def write_histograms(group: Group, counts: sparse.csr_array, rows: np.ndarray) -> None:
    """Store bag-of-words counts in CSR form, with the row of `train` that each belongs to."""
    group.make({"shape": counts.shape}).put("row", rows, ["image"])
    for name, dims in _CSR.items():
        group.put(name, getattr(counts, name), dims)


def read_histograms(group: Group) -> sparse.csr_array:
    return sparse.csr_array(tuple(map(group.read, _CSR)), tuple(group.attrs["shape"]))
