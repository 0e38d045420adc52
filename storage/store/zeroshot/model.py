"""How a zero-shot model is kept in a commit's `zeroshot` group."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from scipy import sparse

from ....errors import TypicaError
from ....methods.zeroshot.adaptation import Adaptation
from ....methods.zeroshot.calibration import Calibration
from ....methods.zeroshot.embedding import Embedding
from ....methods.zeroshot.hierarchy import Taxonomy
from ....methods.zeroshot.model import ZeroShotModel
from ....methods.zeroshot.names import Names
from ....methods.zeroshot.settings import ZeroShotSettings
from ...text import read_text_map, write_text_map
from ..arrays import Group
from ..commits import Commit
from ..models import read_scaling, write_scaling

# The arrays of a model that may be absent, of an adaptation, of a forest and of a sparse matrix.
_OPTIONAL = {
    "margins": ["seen_class"],
    "costs": ["seen_class", "without_and_with"],
    "refined": ["unseen_class", "axis"],
}
_ADAPTATION = {"prototypes": ["class", "axis"], "found": ["unseen_class"], "bias": ["class"]}
_FOREST = {
    "roots": ["tree"],
    "feature": ["node"],
    "threshold": ["node"],
    "children": ["node", "side"],
}
_CSR = {"data": ["entry"], "indices": ["entry"], "indptr": ["edge"]}


def zeroshot_group(commit: Commit) -> Group:
    """Return the group that holds a commit's zero-shot model.

    Raises
    ------
    TypicaError
        If the commit has no such model.
    """
    if not commit.zeroshot:
        raise TypicaError(
            f"{commit.store} has no zero-shot model: fit one with `typica zeroshot fit STORE` and "
            "--unseen CLASS or --hierarchy FILE."
        )
    return commit.zeroshot


def write_zeroshot_model(group: Group, model: ZeroShotModel, notes: Sequence[str]) -> None:
    """Store a zero-shot model in a new group, with the `notes` that its fit left for the user."""
    taxonomy, embedding, topic_model = model.taxonomy, model.embedding, model.topic_model
    optional = [name for name in _OPTIONAL if getattr(model, name) is not None]
    group.make(
        {
            "settings": model.settings.to_record(),
            "classes": list(taxonomy.classes),
            "calibration": asdict(model.calibration),
            "power": embedding.power if embedding else None,
            "sample_width": topic_model.sample_width if topic_model else None,
            "optional": optional,
            "adapted": bool(model.adaptation),
            "notes": list(notes),
        }
    )
    group.put("membership", taxonomy.membership, ["class", "group"])
    group.put("like", taxonomy.like, ["class", "other_class"])
    group.put("means", model.means, ["seen_class", "topic" if topic_model else "axis"])
    for name in optional:
        group.put(name, getattr(model, name), _OPTIONAL[name])
    if embedding:
        _write_embedding(group, embedding)
    if topic_model:
        group.put("topics", topic_model.topics, ["word", "topic"])
        for name, dims in _FOREST.items():
            group.put(name, getattr(topic_model.forest, name), dims)
    if model.names:
        names = group.child("names").make()
        write_text_map(names, model.names.text_map)
        names.put("vectors", model.names.vectors, ["class", "text_axis"])
        names.put("offsets", model.names.offsets, ["class"])
    if model.adaptation:
        write_adaptation(group.child("unlabelled"), model.adaptation)


def read_zeroshot_model(group: Group) -> tuple[ZeroShotModel, list[str]]:
    """Read a zero-shot model, and the notes that its fit left for the user."""
    attrs, read = group.attrs, group.read
    settings, means = ZeroShotSettings.from_record(attrs["settings"]), read("means")
    taxonomy = Taxonomy(tuple(attrs["classes"]), len(means), read("membership"), read("like"))
    embedding = _read_embedding(group, attrs["power"]) if attrs["power"] else None
    topic_model = names = None
    if attrs["sample_width"]:
        from ....methods.zeroshot.forest import Forest  # Numba is slow to import.
        from ....methods.zeroshot.topics import TopicModel

        topic_model = TopicModel(Forest(*map(read, _FOREST)), attrs["sample_width"], read("topics"))
    if settings.reads_names:
        own = group.child("names")
        names = Names(read_text_map(own), own.read("vectors"), own.read("offsets"))
    adaptation = read_adaptation(group.child("unlabelled")) if attrs.get("adapted") else None
    # typica 0.1 did not list its one optional array.
    optional = attrs.get("optional", ["refined"] if settings.unlabelled and taxonomy.unseen else [])
    parts = embedding, topic_model, means, Calibration(**attrs["calibration"]), names
    arrays = {name: read(name) for name in optional}
    model = ZeroShotModel(settings, taxonomy, *parts, adaptation=adaptation, **arrays)
    return model, attrs["notes"]


def write_adaptation(group: Group, adaptation: Adaptation) -> None:
    """Store what was learnt from a split in a new group."""
    _write_embedding(group.make({"power": adaptation.embedding.power}), adaptation.embedding)
    for name, dims in _ADAPTATION.items():
        group.put(name, getattr(adaptation, name), dims)


def read_adaptation(group: Group) -> Adaptation:
    """Read what `write_adaptation` stored."""
    return Adaptation(_read_embedding(group, group.attrs["power"]), *map(group.read, _ADAPTATION))


def split_group(group: Group, split: str) -> Group:
    """Where the model in `group` keeps what it has learnt from a split."""
    return group.child("splits").child(split)


def read_for_split(group: Group, split: str) -> tuple[ZeroShotModel, bool]:
    """Read the model that predicts a split, and say whether it has learnt from that split."""
    model, _ = read_zeroshot_model(group)
    # `costs` tells a model of today from one of typica 0.1, which learnt from no split.
    if model.adapts and (model.costs is not None or model.names):
        return model.for_split(read_adaptation(split_group(group, split))), True
    return model, False


def _write_embedding(group: Group, embedding: Embedding) -> None:
    group.put("centre", embedding.centre, ["input"])
    group.put("axes", embedding.axes, ["input", "axis"])
    write_scaling(group, embedding.scaling)


def _read_embedding(group: Group, power: float) -> Embedding:
    return Embedding(power, group.read("centre"), group.read("axes"), read_scaling(group))


def write_histograms(group: Group, counts: sparse.csr_array, rows: np.ndarray) -> None:
    """Store bag-of-words counts in CSR form, with the row of `train` that each belongs to."""
    group.make({"shape": counts.shape}).put("row", rows, ["image"])
    for name, dims in _CSR.items():
        group.put(name, getattr(counts, name), dims)


def read_histograms(group: Group) -> sparse.csr_array:
    """Read the counts that `write_histograms` stored, (image, word)."""
    return sparse.csr_array(tuple(map(group.read, _CSR)), tuple(group.attrs["shape"]))
