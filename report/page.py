"""The one HTML page, and the report: that page with a bounded set of answers inside it."""

import base64
import hashlib
import io
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import numpy as np

from ..analysis.labelling import is_placed
from ..methods.audit.findings import COPY_KINDS, KINDS
from ..methods.labelling.placement import ACCURACY
from ..storage.store.commits import TRAIN, Commit
from ..storage.store.findings import IMAGE_KINDS
from ..storage.store.root import Store
from ..vision.decoding import open_thumbnail
from . import classes, growth, history, images, queues, views
from .scene import CARD_COLUMNS, Scene

#: The most images, questions or files in one list of a report.
LISTED = 240
#: The most classes in a report.
MAX_CLASSES = 1000

_STYLES = ("frame", "controls", "images", "pages", "dialogs", "narrow")
# The scripts share one scope, and the last one starts the page.
_SCRIPTS = ("elements", "data", "images", "dialogs", "queue", "questions", "classes", "plots")
_SCRIPTS += ("explore", "history", "growth", "app")

# Shared among a report's classes and lists, so that it stays under 50 MB.
_CLASS_IMAGES, _OTHER_IMAGES, _DOTS = 14_000, 2400, 100_000
# What the answers leave of this goes to the thumbnails.
_BYTES = 42_000_000
_THUMBNAIL_BATCH = 2048
# The most splits whose new images are shown.
_BATCHES = 8

#: A view's name, what the page sends with it, its answer, and the length that lists are cut to.
Answer = tuple[str, dict[str, Any], Any, int]


def page(snapshot: str = "null") -> str:
    """Put the styles and the scripts into one page, which no other script can run in.

    Parameters
    ----------
    snapshot : str, optional
        A report's answers, as JSON. Without them the page asks the server that it came from.

    Returns
    -------
    str
    """
    static = files("typica.report") / "static"
    style = "\n".join((static / f"styles/{name}.css").read_text("utf-8") for name in _STYLES)
    script = "\n".join((static / f"scripts/{name}.js").read_text("utf-8") for name in _SCRIPTS)
    hashes = [
        base64.b64encode(hashlib.sha256(t.encode()).digest()).decode() for t in (style, script)
    ]
    origin = "'self'" if snapshot == "null" else "data:"
    policy = (
        f"default-src 'none'; style-src 'sha256-{hashes[0]}'; script-src 'sha256-{hashes[1]}'; "
        f"img-src {origin} data:; connect-src {origin}; base-uri 'none'; form-action 'none'"
    )
    parts = {"policy": policy, "style": style, "script": script}
    template = (static / "page.html").read_text("utf-8")
    return template.format(**parts, snapshot=snapshot.replace("<", "\\u003c"))


def render(store: Store, commit: Commit) -> str:
    """Write a commit's report.

    Parameters
    ----------
    store : Store
        The store, which has the thumbnails, the decisions and the earlier commits.
    commit : Commit
        Its latest commit.

    Returns
    -------
    str
        The whole page, with its pictures, styles and scripts inside it.
    """
    scene, shown = Scene(store, commit), set()
    with scene.lock:
        for name in CARD_COLUMNS:
            scene.column(name)
        answers = [views.encode(answer, shown, most) for *answer, most in _answers(scene)]
        positions = np.array(sorted(shown), int)
        # Every point of a report's map can be looked at, so it has only the images that are shown.
        placed = scene.alive(positions[positions < commit.images])
        if images.map_places(scene) is None:
            placed = placed[:0]
        everything = images.map_of(scene, placed, int(np.sum(~scene.dropped[: commit.images])))
        answers.append(views.encode(["map", {"box": [0, 0, 1, 1], "split": ""}, everything], shown))
        cards = views.encode(images.cards(scene, positions), shown)
    text = f'"answers":[{",".join(answers)}],"cards":{cards}'
    pictures = dict(_thumbnails(scene, positions, (_BYTES - len(text)) * 3 // 4))
    return page(f'{{{text},"thumbnails":{views.encode(pictures, shown)}}}')


def _answers(scene: Scene) -> Iterator[Answer]:
    """All that a report's pages can ask."""

    def ask(view: str, most: int = LISTED, **sent: Any) -> Answer:
        return view, sent, views.VIEWS[view](scene, **sent), most

    yield from map(ask, ("about", "overview", "decisions"))
    for kind in KINDS:
        # A question about classes shows many images, and one about copies several.
        single = kind in IMAGE_KINDS and kind != "mixed_class"
        count = LISTED // 2 if kind in COPY_KINDS else LISTED if single else 20
        queue = queues.queue(scene, kind, count)
        queue["numbers"] = queue["numbers"][:count]
        yield "queue", {"kind": kind}, queue, 0
        if single and kind not in COPY_KINDS:
            yield from (ask("context", image=image) for image in queue["numbers"])

    yield from _class_answers(scene)
    confusions = classes.confusions(scene, LISTED)
    yield "confusions", {}, confusions, 0
    most = min(_OTHER_IMAGES // max(len(confusions["pairs"]), 1), LISTED)
    yield from (ask("confused", most, label=a, predicted=b) for a, b, _ in confusions["pairs"])

    yield from _growth_answers(scene)
    yield (changes := ask("changes"))
    for kind in changes[2]["counts"] if changes[2] else ():
        yield "changed", {"kind": kind, "start": 0}, history.changed(scene, kind, 0, LISTED), 0
    yield "failures", {"start": 0}, history.failures(scene, 0, LISTED), 0


def _class_answers(scene: Scene) -> Iterator[Answer]:
    """Of too many classes, those with a fault of their own stay, and then the most flagged."""
    listed = classes.class_list(scene)
    listed = sorted(listed, key=lambda each: (not each["faults"], -each["flagged"]))
    listed = listed[: MAX_CLASSES + any(not each["name"] for each in listed)]
    yield "classes", {}, listed, 0
    if not listed:
        return
    share, splits = _CLASS_IMAGES // len(listed), list(scene.commit.splits)
    prototypes = classes.prototype_numbers(scene)
    if names := [each["name"] for each in listed if each["name"] in prototypes]:
        dots = min(_DOTS // len(listed), 1500)
        portraits = classes.portraits(scene, names, min(share // 2, 86), dots)
        for name, portrait in zip(names, portraits, strict=True):
            yield "portrait", {"name": name}, portrait, 0
    most = min(max(share // (2 * len(splits) + 1), 6), LISTED)
    for each in listed:
        filled = [split for split, count in zip(splits, each["counts"], strict=True) if count]
        few = share < 12 * len(splits) and TRAIN in filled
        for split in filled[: 1 if few else max(share // 12, 1)]:
            for order in ("typical", "atypical"):
                sent = {"name": each["name"], "split": split, "order": order}
                yield "members", sent, classes.class_images(scene, **sent), most


def _growth_answers(scene: Scene) -> Iterator[Answer]:
    splits = growth.unlabelled_splits(scene) if is_placed(scene.commit) else []
    for split in splits[:_BATCHES]:
        sent = {"split": split, "accuracy": ACCURACY}
        parts = growth.batch(scene, **sent)[:LISTED]
        yield "batch", sent, parts, 0
        most = min(_OTHER_IMAGES // (len(splits[:_BATCHES]) * max(len(parts), 1)), LISTED)
        for one in ({**sent, "part": each["part"]} for each in parts):
            yield "batch_part", one, growth.batch_part(scene, **one, most=most), most
    if scene.commit.zeroshot:
        yield "unseen", {}, (found := growth.unseen(scene)), 0
        names = [each["name"] for each in found["classes"][:MAX_CLASSES]]
        most = min(_OTHER_IMAGES // max(len(names), 1), LISTED)
        for name in names:
            yield "unseen_images", {"name": name}, growth.unseen_images(scene, name), most


def _thumbnails(scene: Scene, positions: np.ndarray, budget: int) -> Iterator[tuple[int, str]]:
    """Each position that has a picture, with a JPEG in base 64. They share `budget` bytes."""
    limit = min(budget // max(len(positions), 1), 8000)
    for start in range(0, len(positions) if scene.originals.has_pictures else 0, _THUMBNAIL_BATCH):
        batch = positions[start : start + _THUMBNAIL_BATCH]
        for position, jpeg in zip(batch.tolist(), scene.originals.thumbnails(batch), strict=True):
            if jpeg:
                yield position, base64.b64encode(_shrunk(jpeg, limit)).decode()


def _shrunk(jpeg: bytes, limit: int) -> bytes:
    """The JPEG at the largest size that takes at most `limit` bytes, or else at the smallest."""
    if len(jpeg) <= limit:
        return jpeg
    image = open_thumbnail(jpeg)
    for side in (96, 64, 48, 32, 16):
        if side * side > 3 * limit:  # Even smooth photographs take a third of a byte a pixel.
            continue
        image.thumbnail((side, side))
        image.save(smaller := io.BytesIO(), "JPEG", quality=70, optimize=True)
        jpeg = smaller.getvalue()
        if len(jpeg) <= limit:
            break
    return jpeg
