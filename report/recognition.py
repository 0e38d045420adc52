"""The pictures of a zero-shot model that `typica zeroshot evaluate` draws."""

import io
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm

from ..methods.zeroshot.methods import Composition
from ..methods.zeroshot.metrics import Measurement
from ..methods.zeroshot.model import ZeroShotModel
from ..storage.files import replacing
from ..wordnet import readable
from .figures import ATYPICAL, drawing

#: A picture with more classes than this shows the unseen ones and their relatives first.
_MOST_CLASSES = 100


def write_pictures(folder: str, model: ZeroShotModel, found: Measurement) -> list[str]:
    """Write `confusion.png` and `topics.png`.

    Parameters
    ----------
    folder : str
        The path or URL of the folder to write into.
    model : ZeroShotModel
        The model to draw.
    found : Measurement
        Its test.

    Returns
    -------
    list of str
        The two files.
    """
    pictures = {"confusion": confusion_picture(model, found), "topics": composition_picture(model)}
    files = {f"{folder.rstrip('/')}/{name}.png": png for name, png in pictures.items()}
    for url, png in files.items():
        with replacing(url) as file:
            file.write(png)
    return list(files)


def confusion_picture(model: ZeroShotModel, found: Measurement) -> bytes:
    """Draw each true class's predictions when all classes compete, as a PNG file."""
    shown, sizes = _shown(model), found.confusion.sum(axis=1)
    tested = shown[sizes[shown] > 0] if sizes[shown].any() else shown
    shares = found.confusion[np.ix_(tested, shown)] / np.maximum(sizes[tested, None], 1)
    composition = Composition(shares, shown, "predicted class", "share of images")
    return _heat_map(model, tested, "true class", composition)


def composition_picture(model: ZeroShotModel) -> bytes:
    """Draw what each class is made of, as a PNG file. The method decides what that shows."""
    shown = _shown(model)
    return _heat_map(model, shown, "class", model.method.composition(model, shown, _MOST_CLASSES))


def _shown(model: ZeroShotModel) -> np.ndarray:
    """The classes to draw, group by group."""
    taxonomy = model.taxonomy
    families = [[index, *some[:4]] for index, some in enumerate(taxonomy.relatives, taxonomy.seen)]
    wanted = [*(index for family in families for index in family), *range(taxonomy.seen)]
    shown = np.sort(list(dict.fromkeys(wanted))[:_MOST_CLASSES])
    return shown[np.argsort(taxonomy.membership[shown].argmax(axis=1), kind="stable")]


def _heat_map(model: ZeroShotModel, rows: np.ndarray, row_title: str, shown: Composition) -> bytes:
    """Draw a heat map with one row for each of the classes `rows`, as a PNG file."""
    values, columns, column_title, value_title = shown
    height, width = values.shape
    cell, file = min(0.4, 10 / max(height, width)), io.BytesIO()
    with drawing(file, 3.2 + cell * max(width, 6), 2 + cell * max(height, 4)) as figure:
        axes = figure.subplots()
        image = axes.imshow(values, cmap="Blues", norm=PowerNorm(0.6, 0, 1), aspect="auto")
        figure.colorbar(image, label=value_title, shrink=min(1, 12 / height) ** 0.5, aspect=25)
        axes.set(ylabel=f"{row_title} (unseen in orange)", xlabel=column_title, xticks=[])
        _name_ticks(axes.yaxis, model, rows, size=min(9, 64 * cell))
        if columns is not None:
            _name_ticks(axes.xaxis, model, columns, size=min(9, 64 * cell), rotation=90)
    return file.getvalue()


def _name_ticks(axis: Any, model: ZeroShotModel, classes: np.ndarray, **style: Any) -> None:
    names = [readable(model.taxonomy.classes[index]) for index in classes]
    axis.set_ticks(range(len(names)), [n if len(n) < 24 else f"{n[:22]}…" for n in names], **style)
    for label, index in zip(axis.get_ticklabels(), classes, strict=True):
        if index >= model.taxonomy.seen:
            label.set(color=ATYPICAL, weight="bold")
