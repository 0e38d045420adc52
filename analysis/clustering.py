"""Which descriptor lets K-means find the classes: the prototype paper's Table 2 and Figure 7."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, replace

import numpy as np
from PIL import Image

from ..errors import TypicaError
from ..methods.clustering import Agreement, agreement, kmeans
from ..methods.typicality.signature import normalise_halves
from ..methods.vectors import unit
from ..storage.store.commits import Commit, Split
from ..storage.store.models import read_prototypes, read_scaling
from ..vision.descriptors import classical
from ..vision.descriptors.gist import GIST_WIDTH, gist

MAX_IMAGES = 10_000
PREDICTED = "Predicted label alone"


@dataclass(frozen=True)
class DescriptorResult:
    """How well K-means finds the classes from one descriptor.

    Attributes
    ----------
    descriptor : str
        The descriptor's name.
    size : int
        The number of values that it has for an image.
    classes : int
        The number of classes in the sample, which is also the number of clusters.
    agreement : Agreement
        Five scores of the clusters against the labels, each of which is 1 if they match.
    """

    descriptor: str
    size: int
    classes: int
    agreement: Agreement


def sample_rows(split: Split, classes: int, per_class: int) -> np.ndarray:
    """Choose the images to cluster. The choice depends on their content alone.

    Parameters
    ----------
    split : Split
        The split to choose from.
    classes : int
        How many classes to take, from the first that have any images.
    per_class : int
        The most images to take of each.

    Returns
    -------
    ndarray of shape (n_images,)
        Their rows, sorted.

    Raises
    ------
    TypicaError
        If there are fewer than two classes, or more than `MAX_IMAGES` images.
    """
    keys, bounds = split.keys(), split.bounds
    members = [
        bounds[c] + np.sort(np.argsort(keys[bounds[c] : bounds[c + 1]], kind="stable")[:per_class])
        for c in np.flatnonzero(np.diff(bounds))[:classes]
    ]
    if len(members) < 2:
        raise TypicaError(
            f"Split {split.name!r} has labelled images of fewer than two classes: "
            "name one that has more with --split."
        )
    rows = np.concatenate(members)
    if len(rows) > MAX_IMAGES:
        raise TypicaError(
            f"K-means would get {len(rows):,} images, and the limit is {MAX_IMAGES:,}: "
            "lower --classes or --per-class."
        )
    return rows


def stored_descriptors(commit: Commit, split: Split, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Read features and signatures, and make the controls that show why a signature does better.

    Parameters
    ----------
    commit : Commit
        The commit, whose prototypes make the controls.
    split : Split
        One of its splits.
    rows : ndarray of shape (n_images,)
        The images to describe.

    Returns
    -------
    dict of str to ndarray of shape (n_images, size)
        Each descriptor by its name.
    """
    features, signatures = split.read("features", rows), split.read("signature", rows)
    predicted = split.read("predicted_index", rows)
    own, scaled = read_prototypes(commit.model), read_scaling(commit.model)(features)
    shifted = replace(own, weights=np.roll(own.weights, 1, axis=0), bias=np.roll(own.bias, 1))
    return {
        "Features": scaled,
        "Features, unit length": unit(scaled),
        "Signature": signatures,
        "Signature, unit halves": normalise_halves(signatures),
        "Unit halves, another class's weights": normalise_halves(
            shifted.signatures(features, predicted)
        ),
        "Unit halves, all against one class": normalise_halves(
            own.signatures(features, np.zeros_like(predicted))
        ),
        PREDICTED: predicted[:, None],
    }


def classical_descriptors(images: Iterable[Image.Image]) -> dict[str, np.ndarray]:
    """Compute the paper's hand-made descriptors of `images`, laid out as `stored_descriptors`."""
    described = [{"GIST": gist(image)[:GIST_WIDTH]} | classical.describe(image) for image in images]
    return {name: np.array([one[name] for one in described], np.float32) for name in described[0]}


def cluster_all(
    descriptors: Mapping[str, np.ndarray], labels: np.ndarray, steps: int = 1, seeds: int = 1
) -> list[DescriptorResult]:
    """Cluster the images with each descriptor, and score the clusters against the labels.

    Parameters
    ----------
    descriptors : dict of str to ndarray of shape (n_images, size)
        Each descriptor by its name.
    labels : ndarray of shape (n_images,)
        Each image's class by its number.
    steps : int
        The first k classes are clustered for this many values of k, the last being all of them.
    seeds : int
        The number of runs of K-means that each score is the mean of.

    Returns
    -------
    list of DescriptorResult
        One for each k and descriptor, in order of k.
    """
    classes = np.unique(labels)
    results = []
    for count in np.unique(np.linspace(len(classes), 2, steps).round().astype(int)).tolist():
        kept = labels <= classes[count - 1]
        for name, values in descriptors.items():
            if name == PREDICTED:  # The predicted label is a clustering already.
                runs = [values[kept, 0]]
            else:
                runs = [kmeans(values[kept], count, seed) for seed in range(seeds)]
            mean = np.mean([astuple(agreement(labels[kept], run)) for run in runs], axis=0)
            results.append(
                DescriptorResult(name, values.shape[1], count, Agreement(*mean.tolist()))
            )
    return results


def table(results: list[DescriptorResult]) -> list[str]:
    """The results for the most classes, as a Markdown table whose lines align in a terminal."""
    width = max(len(result.descriptor) for result in results)
    rows = [("Descriptor", "Size", "H", "C", "V", "ARI", "AMI"), ("-" * width, *["-----:"] * 6)]
    rows += [
        (r.descriptor, str(r.size), *(f"{score:.3f}" for score in astuple(r.agreement)))
        for r in results
        if r.classes == results[-1].classes
    ]
    return [
        f"| {name:{width}} | {' | '.join(f'{cell:>6}' for cell in cells)} |"
        for name, *cells in rows
    ]
