"""One image's distance taken apart, as numbers and as a picture."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from ..methods.prototypes import Prototypes
from .bins import bin_edges


@dataclass(frozen=True)
class Term:
    """What one feature adds to the distance: |weight| x |value - mean|."""

    feature: int
    distance: float
    share: float
    value: float
    mean: float
    std: float
    weight: float


def largest_terms(
    prototypes: Prototypes, features: np.ndarray, index: int, count: int = 12
) -> list[Term]:
    """For `features` (1, feature) against class `index`, the largest first."""
    (terms,) = prototypes.distance_terms(features, np.array([index])).astype(float)
    own = (values[index] for values in (prototypes.mean, prototypes.std, prototypes.weights))
    table = np.column_stack([terms, terms / (terms.sum() or 1), features[0], *own])
    return [Term(int(f), *table[f].tolist()) for f in np.argsort(-terms, kind="stable")[:count]]


def draw_explanation(
    file: IO[bytes],
    *,
    title: str,
    image: bytes,
    distance: float,
    distances: np.ndarray,
    terms: Sequence[Term],
    typical: Sequence[bytes],
    nearest: Sequence[tuple[bytes, str]],
) -> None:
    """Images are JPEGs, `nearest` with captions. If all are empty, only plots are drawn."""
    from .figures import ATYPICAL, SOFT, TYPICAL, draw_strip, draw_thumbnail, drawing

    pictured = any([image, *typical, *(jpeg for jpeg, _ in nearest)])
    with drawing(file, 9.5, 6.8 if pictured else 3.6) as figure:
        figure.suptitle(textwrap.fill(title, 110, max_lines=2), weight="bold", fontsize=11)
        if pictured:
            top, *strips = figure.subfigures(3, squeeze=False, height_ratios=[31, 16, 19]).flat
            shown, spread, bars = top.subplots(1, 3, width_ratios=[2, 3, 3.5])
            draw_thumbnail(shown, image)
            shown.axis("off")
            draw_strip(strips[0], "The class's most typical images", [(j, "") for j in typical])
            draw_strip(strips[1], "The nearest training images, with their cosines", nearest)
        else:
            spread, bars = figure.subplots(1, 2)

        edges = bin_edges(distances, 30).tolist()
        spread.hist(distances.astype(float), edges, color=TYPICAL, alpha=0.6, label="the class")
        spread.axvline(distance, color=ATYPICAL, linewidth=2, label="this image")
        spread.set(title="Distance from the prototype", yticks=[])
        spread.spines["left"].set_visible(False)
        spread.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2)

        names = [f"{t.feature} {'high' if t.value > t.mean else 'low'}" for t in terms]
        bars.barh(names, [t.distance for t in terms], color=ATYPICAL, label="this image")
        usual = [abs(t.weight) * t.std for t in terms]
        bars.barh(names, usual, height=0.25, color=SOFT, label="one standard deviation")
        bars.set(title=f"The features that make {sum(t.share for t in terms):.0%} of it")
        bars.invert_yaxis()
        bars.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2)
