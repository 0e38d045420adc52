"""Pictures drawn with matplotlib. Users' text is never read as mathtext."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from ..analysis.lookup import Term
from ..vision.decoding import open_thumbnail
from .bins import bin_edges

if TYPE_CHECKING:
    from ..analysis.clustering import DescriptorResult


TYPICAL, ATYPICAL, SOFT = "#2563d9", "#e08a1e", "#3b4252"

_FONT = "DejaVu Sans"


@contextmanager
def drawing(file: IO[bytes], width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of that many inches, and then write it to `file` as a PNG."""
    style: Any = {
        "text.parse_math": False,
        "font.family": _FONT,
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
    with mpl.rc_context(style):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        _find_glyphs(figure)
        figure.savefig(file, format="png", dpi=110)


def _find_glyphs(figure: Figure) -> None:
    """Give every text the installed fonts that it needs, as a Chinese name does.

    A character that no font has is written as its code point, where matplotlib would draw a box.
    """
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    missing = {char for text in texts for char in text.get_text() if not char.isascii()}
    sources: dict[str, str] = {}
    # The last resort has a box for every character.
    fonts = [font for font in fontManager.ttflist if not font.name.startswith("Last Resort")]
    for font in sorted(fonts, key=lambda font: (font.name != _FONT, font.weight != 400, font.name)):
        if missing and font.style == "normal" and Path(font.fname).exists():
            glyphs = get_font(font.fname).get_charmap()
            sources |= {char: font.name for char in missing if ord(char) in glyphs}
            missing -= sources.keys()
    spelt = {ord(char): f"<U+{ord(char):04X}>" for char in missing}
    for text in texts:
        if others := {sources.get(char, _FONT) for char in text.get_text()} - {_FONT}:
            text.set(fontfamily=[_FONT, *sorted(others)], fontweight="normal")
        text.set_text(text.get_text().translate(spelt))
    for axis in figure.findobj(Axis) if spelt else ():  # An axis writes its labels anew to draw.
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if any(set(label) & missing for label in labels):
            axis.set_ticks(axis.get_ticklocs(), [label.translate(spelt) for label in labels])


def draw_thumbnail(axes: Axes, jpeg: bytes) -> None:
    """Show a JPEG, or say that there is none if it is empty."""
    if jpeg:
        axes.imshow(open_thumbnail(jpeg))
    else:
        axes.text(0.5, 0.5, "no thumbnail", color=SOFT, ha="center", va="center")


def draw_strip(
    part: SubFigure, title: str, images: Sequence[tuple[bytes, str]], slots: int = 6
) -> None:
    """A row of JPEGs with captions, whose long lines are cut."""
    part.suptitle(title, fontsize=10)
    panels = part.subplots(1, slots)
    for axes in panels:
        axes.axis("off")
    for axes, (jpeg, caption) in zip(panels, images, strict=False):
        draw_thumbnail(axes, jpeg)
        lines = (line if len(line) < 20 else f"{line[:18]}…" for line in caption.splitlines())
        axes.set_title("\n".join(lines), fontsize=8)


def draw_comparison(file: IO[bytes], results: "list[DescriptorResult]") -> None:
    """Draw the paper's Figure 7: each score against the number of classes.

    Parameters
    ----------
    file : binary file
        Where the PNG is written.
    results : list of DescriptorResult
        The results to draw. Each descriptor becomes one line in each plot.
    """
    titles = ("Homogeneity", "Completeness", "V-measure", "Adjusted Rand", "Adjusted mutual info")
    names = list(dict.fromkeys(result.descriptor for result in results))
    with drawing(file, 11, 6.4) as figure:
        *panels, key = figure.subplots(2, 3, sharey=True).flat
        for metric, (axes, title) in enumerate(zip(panels, titles, strict=True)):
            for number, name in enumerate(names):
                own = [result for result in results if result.descriptor == name]
                scores = [astuple(result.agreement)[metric] for result in own]
                look = f"C{number % 7}{'.-' if number < 7 else '.:'}"
                axes.plot([result.classes for result in own], scores, look, label=name)
            axes.set(title=title, xlabel="classes", ylim=(-0.05, 1.03))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.grid(alpha=0.25)
        key.axis("off")
        key.legend(*panels[0].get_legend_handles_labels(), loc="center")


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
    """Draw why an image is as typical as it is. Without any thumbnail, only plots are drawn.

    Parameters
    ----------
    file : binary file
        Where the PNG is written.
    title : str
        The heading, which is cut to two lines.
    image : bytes
        The image as a JPEG. This and the other JPEGs may be empty.
    distance : float
        Its distance from the class's prototype.
    distances : ndarray of shape (n_members,)
        The distances of the class's members.
    terms : sequence of Term
        The features that add most to its distance.
    typical : sequence of bytes
        JPEGs of the class's most typical images.
    nearest : sequence of (bytes, str)
        JPEGs of the nearest training images, each with a caption.
    """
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
