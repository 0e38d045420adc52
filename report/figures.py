"""Pictures drawn with matplotlib. Users' text is never read as mathtext."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from typing import IO, TYPE_CHECKING, Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from .thumbnails import open_thumbnail

if TYPE_CHECKING:
    from .comparison import Result

TYPICAL, ATYPICAL, SOFT = "#2563d9", "#e08a1e", "#3b4252"


@contextmanager
def drawing(file: IO[bytes], width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of that many inches, and then write it to `file` as a PNG."""
    style: Any = {
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        figure.savefig(file, format="png", dpi=110)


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


def draw_comparison(file: IO[bytes], results: "list[Result]") -> None:
    """Figure 7: each metric against the number of classes, one line for each descriptor."""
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
