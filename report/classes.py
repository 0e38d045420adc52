"""The views of classes: their list, their images, their confusions, and the paper's figures."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import TypicaError
from ..methods.audit.findings import count_pairs
from ..methods.typicality.prototypes import Prototypes
from ..storage.store.commits import TRAIN
from .bins import bin_edges
from .queues import evenly, open_kinds, open_positions, open_rows, stored_findings
from .scene import Listing, Scene, Shown

# The most images of a class that are pictured in its plane, and that are drawn as dots there.
_PICTURED, _DOTS = 86, 1500
_SIGNATURES = ("Abstract prototype", "Category", "A typical image", "An atypical image")


def class_list(scene: Scene) -> list[dict[str, Any]]:
    """List the classes as decided. Images without a label count as a class whose name is empty.

    Parameters
    ----------
    scene : Scene

    Returns
    -------
    list of dict
        Each class's `name`, its `counts` of images by split, how many of those are `recognised`
        and `flagged`, the kinds of its `faults`, and the position of its `cover` image.
    """
    outcome, images = scene.collection.outcome, scene.commit.images
    names, labels = list(outcome.numbers), outcome.labels[:images]
    alive = ~outcome.dropped[:images]

    def count(chosen: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        return np.bincount(labels[span][chosen[span]], minlength=len(names))

    counts = np.array([count(alive, scene.span(split)) for split in scene.commit.splits]).T.tolist()
    recognised = count(alive & (predictions(scene) == labels)).tolist()
    flagged = count(open_kinds(scene)[:images] >= 0).tolist()
    covers, faults = np.zeros(len(names), int), _faults(scene)
    rising = scene.alive(rising_typicality(scene))
    covers[labels[rising]] = rising  # The last one that is assigned stays.
    return [
        {
            "name": name,
            "counts": counts[number],
            "recognised": recognised[number],
            "flagged": flagged[number],
            "faults": faults.get(name, []),
            "cover": int(covers[number]),
        }
        for number, name in enumerate(names)
        if any(counts[number])
    ]


def rising_typicality(scene: Scene) -> np.ndarray:
    """All the commit's positions, with the most typical images of `train` last."""

    def sort() -> np.ndarray:
        typicality = scene.column("typicality")[: scene.commit.images].copy()
        typicality[scene.span(TRAIN)] += 1
        return np.argsort(-typicality, kind="stable")[::-1].astype(np.int32)

    return scene.once("rising", sort)


def predictions(scene: Scene) -> np.ndarray:
    """Each image's predicted class, numbered as the decided labels are, or -1 if it is gone."""
    numbers = scene.collection.outcome.numbers
    present = [numbers.get(name, -1) if name else -1 for name in scene.present_classes()]
    return np.array(present, np.int32)[scene.column("predicted_index")[: scene.commit.images]]


def _faults(scene: Scene) -> dict[str, list[str]]:
    faults: dict[str, list[str]] = defaultdict(list)
    if stored := stored_findings(scene):
        for kind in ("incoherent_class", "overlapping_classes"):
            table = stored.read(open_rows(scene, kind))
            for name in {*table["label"].tolist(), *table["suggested_label"].tolist()} - {""}:
                faults[scene.present(name)].append(kind)
        mixed = scene.collection.labels(open_positions(scene, "mixed_class"))
        for name in np.unique(mixed).tolist():
            faults[name].append("mixed_class")
    return faults


def class_images(scene: Scene, name: str, split: str, order: str) -> Listing:
    """A class's images in one split. The `order` is "typical" or "atypical" first."""
    ranked = scene.by_typicality(scene.members(name, split))
    return Listing(ranked if order == "typical" else ranked[::-1])


def typical_images(scene: Scene, name: str, count: int = 6) -> Shown:
    """The most typical training images of a class, among those that no decision has moved there."""

    def find() -> np.ndarray:
        members = scene.members(name, TRAIN)
        present = np.array(scene.present_classes()) == name
        own = members[present[scene.column("class_index")[members]]]
        return scene.by_typicality(own if len(own) else members)[:count]

    return Shown(scene.current(("typical", name, count), find))


def _mistakes(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The images of training classes that are taken for another: positions, labels, and others."""

    def find() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels, predicted = scene.collection.outcome.labels, predictions(scene)
        wrong = scene.alive(
            np.flatnonzero((predicted != labels[: len(predicted)]) & (predicted >= 0))
        )
        wrong = wrong[scene.column("class_index")[wrong] >= 0]
        return wrong, labels[wrong], predicted[wrong]

    return scene.current("mistakes", find)


def confusions(scene: Scene, most: int = 20_000) -> dict[str, Any]:
    """The `most` commonest of the `total` confused `pairs`, as label, prediction and count."""
    names, pairs = list(scene.collection.outcome.numbers), count_pairs(*_mistakes(scene)[1:])
    ranked = pairs[np.argsort(-pairs[:, 2], kind="stable")[:most]].tolist()
    return {"total": len(pairs), "pairs": [[names[a], names[b], count] for a, b, count in ranked]}


def confused_images(scene: Scene, label: str, predicted: str) -> dict[str, Any]:
    """The `images` of one class that are taken for another, and `typical` images of both."""
    (positions, labels, others), numbers = _mistakes(scene), scene.collection.outcome.numbers
    found = positions[(labels == numbers.get(label, -1)) & (others == numbers.get(predicted, -1))]
    return {
        "images": Listing(found[np.argsort(-scene.column("suspicion")[found], kind="stable")]),
        "typical": [typical_images(scene, name) for name in (label, predicted)],
    }


def prototype_numbers(scene: Scene) -> dict[str, int]:
    """The prototype of each class that has one, by its present name."""
    if not scene.commit.classes:  # A collection without labels is described as one class.
        return {"": 0}
    numbers = {name: number for number, name in enumerate(scene.present_classes()) if name}
    return numbers | {name: n for n, name in enumerate(scene.commit.classes) if name in numbers}


def portrait(scene: Scene, name: str) -> dict[str, Any]:
    """The paper's figures for one class, as `portraits` describes them."""
    if name not in prototype_numbers(scene):
        raise TypicaError(f"The class {name!r} has no prototype until the results are updated.")
    return portraits(scene, [name])[0]


def portraits(
    scene: Scene, names: Sequence[str], pictured: int = _PICTURED, dots: int = _DOTS
) -> list[dict[str, Any]]:
    """Gather the prototype paper's Figures 4 to 6 for some classes of `train`.

    Parameters
    ----------
    scene : Scene
    names : sequence of str
        Keys of `prototype_numbers`.
    pictured, dots : int
        The most images of a class to show as pictures, and the most others to show as dots.

    Returns
    -------
    list of dict
        For each class, its most `typical` and `atypical` images, some `others`, the `plane` with
        the position, semantic value and distance of all these and of the dots, the semantic value
        of the prototype as `centre`, and the `signatures`.
    """
    train, known = scene.commit.splits[TRAIN], prototype_numbers(scene)
    numbers = np.array([known[name] for name in names], int)
    bounds = train.bounds if scene.commit.classes else (0, train.rows)
    value, distance = scene.column("semantic_value"), scene.column("distance")
    arrays = ("mean", "std", "weights", "bias")
    prototypes = Prototypes(*(scene.commit.model.read(name, numbers) for name in arrays))
    centres = prototypes.semantic_value(prototypes.mean, np.arange(len(numbers)))

    found, signed = [], []
    for number, centre in zip(numbers.tolist(), centres.tolist(), strict=True):
        ranked = scene.by_typicality(scene.alive(np.arange(*bounds[number : number + 2])))
        groups = _pictured(ranked, value, distance, pictured)
        shown = np.concatenate(list(groups.values()))
        drawn = np.concatenate([shown, evenly(np.setdiff1d(ranked, shown), dots)])
        columns = [
            drawn.tolist(),
            *(list(map(_short, v[drawn].tolist())) for v in (value, distance)),
        ]
        plane = list(
            zip(*columns, (open_kinds(scene)[drawn] >= 0).astype(int).tolist(), strict=True)
        )
        # A stored signature is taken against the predicted class, so only these show this one.
        recognised = ranked[scene.column("predicted_index")[ranked] == number]
        signed.append(recognised[[0, -1]] if len(recognised) else recognised)
        figures = {"plane": plane, "centre": _short(centre), "count": len(ranked)}
        found.append(figures | {kind: Shown(positions) for kind, positions in groups.items()})

    ends = np.cumsum([len(rows) for rows in signed], dtype=int)
    members = np.split(train.read("signature", np.concatenate(signed)), ends[:-1])
    kinds = prototypes.abstract_signatures(), prototypes.category_signatures(), members
    for each, *signatures in zip(found, *kinds, strict=True):
        each["signatures"] = _bars(np.vstack(signatures))
    return found


def _pictured(
    ranked: np.ndarray, value: np.ndarray, distance: np.ndarray, most: int
) -> dict[str, np.ndarray]:
    """The images to picture: both ends of the class, and others that spread over its plane."""
    end = min(8 if most >= 32 else 6, (len(ranked) + 1) // 2)
    first, middle = ranked[:end], ranked[end:][::-1]
    last, middle = middle[:end], middle[end:]
    if len(middle):
        cells = [np.digitize(v[middle], bin_edges(v[ranked], 12)) for v in (value, distance)]
        middle = middle[np.unique(cells[0] * 16 + cells[1], return_index=True)[1]]
    return {"typical": first, "atypical": last, "others": evenly(middle, max(most - 2 * end, 0))}


def _bars(signatures: np.ndarray) -> list[tuple[str, list[int]]]:
    """Whole percentages of the tallest bar in each half, on one scale for all the rows."""
    halves = signatures.astype(float).reshape(len(signatures), 2, -1)
    tallest = np.abs(halves).max(axis=(0, 2), keepdims=True)
    bars = np.rint(100 * halves / np.where(tallest > 0, tallest, 1)).astype(int)
    return list(zip(_SIGNATURES, bars.reshape(len(signatures), -1).tolist(), strict=False))


def _short(number: float) -> float:
    """Four significant digits, which keeps a page small."""
    return float(f"{number:.4g}")
