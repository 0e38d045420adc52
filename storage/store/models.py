"""How fitted models are kept in a store: a `write_` and a `read_` function for each part.

A commit's `model` group holds the scaling, the groups of copies, the prototypes, the scorer, the
reference for typicality and the neighbour index.
"""

from functools import lru_cache

import numpy as np

from ...methods.audit.outliers import Members
from ...methods.neighbours import Index, Neighbours, ReadVectors
from ...methods.scaling import Scaling
from ...methods.typicality.confidence import ConfidenceCurve
from ...methods.typicality.evidence import Classifiers
from ...methods.typicality.groups import Groups
from ...methods.typicality.head import Head
from ...methods.typicality.leave_one_out import LeaveOneOut
from ...methods.typicality.model import Model
from ...methods.typicality.prototypes import Prototypes
from ...methods.typicality.scores import Blend, Reference, Scorer
from .arrays import ALL, Group, Rows
from .commits import TRAIN, Commit, Split

BY_CLASS = ("class", "feature")
VECTORS = "index_vectors"

_DIRECTION_PREFIX = "matcher_"
# The arrays of a `LeaveOneOut`, with their dimensions.
_LEAVE_ONE_OUT = {
    "counts": ["class"],
    "centre": ["direction"],
    "offsets": ["class", "direction"],
    "whitener": ["direction", "whitened_direction"],
    "scatter_weight": [],
    "separations": ["head", "class"],
}


def class_names(commit: Commit) -> np.ndarray:
    """Return the names of a commit's classes, in the order of its prototypes.

    Parameters
    ----------
    commit : Commit

    Returns
    -------
    array of shape (class,)
        A collection without labels is described as one class, whose name is empty.
    """
    return np.array(commit.classes or ("",))


def read_labels(commit: Commit, split: Split, rows: Rows = ALL) -> np.ndarray:
    """Read the class of some rows, as an index into `class_names`.

    Parameters
    ----------
    commit : Commit
    split : Split
    rows : slice or int array, optional
        By default, all rows.

    Returns
    -------
    int array of shape (n,)
        It is -1 for a row with no label, or with a label that `train` lacks.
    """
    labels = split.read("class_index", rows).astype(np.intp)
    return labels if commit.classes or split.name != TRAIN else np.zeros_like(labels)


def read_model(commit: Commit) -> Model:
    """Read the `Model` that scores images against a commit's training rows."""
    prototypes, reference = read_prototypes(commit.model), read_reference(commit.model)
    return Model(class_names(commit), read_scorer(commit), prototypes, reference)


def write_scaling(group: Group, scaling: Scaling) -> None:
    """Store a scaling. Its offset and factor are left out if the features need none."""
    group.put("usual_length", scaling.length, [])
    if scaling.offset is not None and scaling.factor is not None:
        group.put("scaling", [scaling.offset, scaling.factor], ["offset_and_factor", "feature"])


def read_scaling(group: Group) -> Scaling:
    """Read a group's scaling. A group that has none takes features as they are."""
    length = float(group.read("usual_length")) if group.has("usual_length") else 0.0
    return Scaling(length, *group.read("scaling")) if group.has("scaling") else Scaling(length)


def _head_prefix(scaling: Scaling) -> str:
    """`weights` and `bias` are in the features' own units, so a head in others is kept apart."""
    return "" if scaling.factor is None else "scaled_"


def _write_head(model: Group, head: Head, prefix: str = "") -> None:
    model.put(f"{prefix}weights", head.weights, BY_CLASS)
    model.put(f"{prefix}bias", head.bias, ["class"])
    if head.folds:
        model.put(f"{prefix}fold_weights", [f.weights for f in head.folds], ["fold", *BY_CLASS])
        model.put(f"{prefix}fold_bias", [f.bias for f in head.folds], ["fold", "class"])


def _read_head(model: Group, with_folds: bool, prefix: str = "") -> Head:
    weights, bias = model.read(f"{prefix}weights"), model.read(f"{prefix}bias")
    if not with_folds:
        return Head(weights, bias)
    folds = map(Head, model.read(f"{prefix}fold_weights"), model.read(f"{prefix}fold_bias"))
    return Head(weights, bias, tuple(folds))


def write_prototypes(model: Group, prototypes: Prototypes, typical: np.ndarray) -> None:
    """Store the prototypes and their numbers of `typical` members. `write_scorer` adds the head."""
    model.put("mean", prototypes.mean, BY_CLASS)
    model.put("std", prototypes.std, BY_CLASS)
    model.put("typical", typical, ["class"])


def read_prototypes(model: Group) -> Prototypes:
    """Read the prototypes from a commit's `model` group."""
    return Prototypes(*map(model.read, ["mean", "std", "weights", "bias"]))


def write_groups(model: Group, groups: Groups) -> None:
    """Store how each training row counts, in place of what was stored before."""
    model.put("groups", np.column_stack(groups), ["image", "role"])


def read_groups(model: Group, rows: Rows = ALL) -> Groups:
    """Read how some training rows count. By default, all are read."""
    return Groups(*np.ascontiguousarray(model.read("groups", rows).T))


def write_heads(model: Group, classifiers: Classifiers) -> None:
    """Store the heads of some classifiers."""
    _write_head(model, classifiers.head, _head_prefix(classifiers.scaling))
    if classifiers.direction_head:
        _write_head(model, classifiers.direction_head, _DIRECTION_PREFIX)


def read_classifiers(commit: Commit, kinds: int) -> Classifiers:
    """Read the classifiers that give the first `kinds` kinds of evidence.

    Parameters
    ----------
    commit : Commit
    kinds : int
        A pretrained head gives two, a fitted one adds directions, and its whitening alignments.

    Returns
    -------
    Classifiers
    """
    model, fitted = commit.model, kinds > 2
    scaling, grouped = read_scaling(model), model.has("groups")
    head = _read_head(model, fitted and grouped, _head_prefix(scaling))
    direction_head = _read_head(model, grouped, _DIRECTION_PREFIX) if fitted else None
    groups = read_groups(model) if grouped else Groups.single(_training_labels(commit))
    leave_one_out = _read_leave_one_out(model) if kinds > 3 else None
    return Classifiers(head, direction_head, groups, scaling, leave_one_out)


def _training_labels(commit: Commit) -> np.ndarray:
    """The bounds give every training row's class without a read."""
    train = commit.splits[TRAIN]
    bounds = train.bounds if commit.classes else (0, train.rows)
    return np.repeat([*range(len(bounds) - 1), -1], np.diff([*bounds, train.rows]))


def _read_leave_one_out(model: Group) -> LeaveOneOut:
    arrays = {name: model.read(f"loo_{name}") for name in _LEAVE_ONE_OUT}
    return LeaveOneOut(**arrays, basis=model.read("basis") if model.has("basis") else None)


def write_scorer(model: Group, scorer: Scorer, head: Head) -> None:
    """Store what `write_heads` leaves of a scorer, and its `head` in the features' own units."""
    write_groups(model, scorer.classifiers.groups)
    if _head_prefix(scorer.classifiers.scaling):
        _write_head(model, head)
    if leave_one_out := scorer.classifiers.leave_one_out:
        for name, dims in _LEAVE_ONE_OUT.items():
            model.put(f"loo_{name}", getattr(leave_one_out, name), dims)
    model.put("evidence_weights", scorer.evidence_weights, ["evidence"])
    model.put("typicality_weights", scorer.typicality_weights, ["typicality_evidence"])
    model.put("fit_weights", scorer.blend, ["statistic", "sign"])
    if scorer.members:
        model.put("closeness", scorer.members, ["median_and_spread"])
    if scorer.calibration:
        model.put("calibration", scorer.calibration, ["curve_parameter"])


def read_scorer(commit: Commit) -> Scorer:
    """Read a commit's scorer."""
    model, weights = commit.model, commit.model.read("evidence_weights")
    # Some older stores have one set of weights for both uses.
    separate = model.has("typicality_weights")
    typicality_weights = model.read("typicality_weights") if separate else weights
    members = Members(*model.read("closeness").tolist()) if model.has("closeness") else None
    blend = Blend(*model.read("fit_weights"))
    line = model.read("calibration").tolist() if model.has("calibration") else None
    calibration = ConfidenceCurve(*line) if line else None
    classifiers = read_classifiers(commit, len(weights))
    return Scorer(classifiers, weights, typicality_weights, blend, members, calibration)


def write_reference(model: Group, reference: Reference) -> None:
    """Store the raw typicality of the training rows, sorted by class."""
    model.put("reference_fits", reference.values, ["member"])
    model.put("reference_edges", reference.edges, ["class_edge"])


def read_reference(model: Group) -> Reference:
    """Read the raw typicality of the training rows, sorted by class."""
    return Reference(model.read("reference_fits"), model.read("reference_edges"))


def write_centroids(model: Group, centroids: np.ndarray) -> None:
    """Store the centres of the index's cells, (cell, feature)."""
    model.put("index_centroids", centroids, ["cell", "feature"])


def write_index(model: Group, index: Index, chunk_rows: int) -> None:
    """Write the cells' members, and declare their vectors for tasks to fill."""
    model.put("index_order", index.order.astype(np.int32), ["entry"])
    model.put("index_edges", index.edges, ["cell_edge"])
    shape = (len(index.order), index.centroids.shape[1])
    model.create(VECTORS, shape, np.float16, ["entry", "feature"], chunk_rows)


def read_index(commit: Commit) -> tuple[Index, ReadVectors]:
    """Read a commit's neighbour index, as `neighbours.search` takes it.

    Parameters
    ----------
    commit : Commit

    Returns
    -------
    index : Index
    read_vectors : callable
        Reads a slice of the index's vectors. Asked in order, it fetches each chunk once.
    """
    model, size = commit.model, commit.splits[TRAIN].chunk_rows

    @lru_cache(maxsize=1)
    def chunk(start: int) -> np.ndarray:
        return model.read(VECTORS, slice(start, start + size))

    def read_vectors(entries: slice) -> np.ndarray:
        starts = range(entries.start // size * size, entries.stop, size)
        return np.vstack([chunk(s)[max(entries.start - s, 0) : entries.stop - s] for s in starts])

    centroids, order, edges = map(model.read, ["index_centroids", "index_order", "index_edges"])
    return Index(centroids, order, edges, read_scaling(model)), read_vectors


def read_neighbours(split: Split, rows: Rows) -> Neighbours:
    """Read the nearest training rows of some rows of a split."""
    return Neighbours(split.read("neighbours", rows), split.read("neighbour_similarity", rows))
