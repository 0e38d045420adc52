"""The report: one HTML page that needs nothing but itself."""

import base64
import io
from pathlib import PurePosixPath
from typing import Any

import jinja2
import numpy as np

from ..analysis.changes import changes_between
from ..analysis.duplicates import find_duplicates
from ..errors import DamagedStoreError
from ..methods.audit.findings import KINDS
from ..methods.typicality.prototypes import Prototypes
from ..storage.store.commits import TRAIN, Commit, Split
from ..storage.store.root import Store
from ..vision.decoding import open_thumbnail
from .bins import bin_edges
from .findings import Overview, evenly, overview

#: The most images, pairs or files in one list.
LISTED = 240
#: The most classes in the class browser.
MAX_CLASSES = 1000

# Shared among the classes, so that the page stays under 50 MB.
_IMAGES = 16_000
_IMAGE_BYTES = 24_000_000
_POINTS = 150_000

_THUMBNAIL_BATCH = 2048
_CARD_COLUMNS = ("path", "label", "predicted", "suggested_label", "suspicion", "typicality", "keep")


def render(store: Store, commit: Commit) -> str:
    """Write a commit's report.

    Parameters
    ----------
    store : Store
        The store, which has the thumbnails and the earlier commits.
    commit : Commit
        The commit to report on.

    Returns
    -------
    str
        The whole page, with its pictures, styles and script inside it.
    """
    found = overview(commit)
    doubted_in = np.bincount(commit.split_indices(found.doubted), minlength=len(commit.splits))
    pictured = [gallery.positions for each in found.galleries.values() for gallery in each]
    pictured = np.concatenate([np.zeros(0, int), *pictured])
    unlabelled = np.flatnonzero(commit.read("class_index") < 0)
    unlabelled = unlabelled[np.argsort(commit.read("typicality")[unlabelled])]
    duplicates = find_duplicates(commit)
    # Fitting zero-shot makes a commit of the same images, which would hide the run's changes.
    earlier = (c for c in store.history() if c.number < commit.number and c.splits != commit.splits)
    try:
        previous = next(earlier, None)
        changes = changes_between(previous, commit)
    except DamagedStoreError:  # A repair rebuilds the latest commit, and not those before it.
        previous, changes = None, changes_between(None, commit)
    outliers = [commit.starts[image.split] + image.row for image in changes.outliers.examples]

    zeroshot = None
    if commit.zeroshot:
        from .recognition import section

        zeroshot = section(commit)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("typica.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number="{:,}".format, data_url=data_url)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html").render(
        name=PurePosixPath(store.url).name,
        model=store.identity.name,
        commit=commit,
        splits=list(map(_summarise, commit.splits.values(), doubted_in.tolist())),
        classes=class_views(store, commit, found),
        found=found,
        kinds=KINDS,
        cards=dict(zip(pictured.tolist(), _cards(store, commit, pictured), strict=True)),
        doubted=_cards(store, commit, found.doubted[:LISTED]),
        unlabelled=_cards(store, commit, unlabelled[:24]),
        duplicates=duplicates,
        twins=_cards(store, commit, duplicates.pairs[:LISTED].ravel()),
        failures=commit.summary.get("failures", [])[:LISTED],
        failed=commit.summary.get("failed", 0),
        previous=previous,
        changes=changes,
        outliers=_cards(store, commit, np.array(outliers, int)),
        zeroshot=zeroshot,
    )


def _cards(store: Store, commit: Commit, positions: np.ndarray) -> list[dict[str, Any]]:
    """For each image of a list: its `split`, its thumbnail as `src`, and its `_CARD_COLUMNS`."""
    cards = {}
    for split, found, rows in commit.locate(positions):
        urls = thumbnail_urls(store, split, rows)
        columns = [split.read(name, rows).tolist() for name in _CARD_COLUMNS]
        for position, url, *values in zip(found, urls, *columns, strict=True):
            cells = dict(zip(_CARD_COLUMNS, values, strict=True))
            cards[position] = {"split": split.name, "src": url, **cells}
    return [cards[position] for position in positions]


def _summarise(split: Split, doubted: int) -> dict[str, Any]:
    """One row of the table of splits. `labelled` counts the images of train's classes."""
    return {
        "name": split.name,
        "images": split.rows,
        "labelled": split.bounds[-1],
        "recognised": int(np.sum(split.read("predicted_index") == split.read("class_index"))),
        "doubted": doubted,
    }


def class_views(store: Store, commit: Commit, found: Overview) -> list[dict[str, Any]]:
    """Gather what `classes.js` shows: the prototype paper's Figures 4 to 6 for every class.

    Parameters
    ----------
    store : Store
        The store, which has the thumbnails.
    commit : Commit
        The commit whose training classes are shown.
    found : Overview
        Its findings.

    Returns
    -------
    list of dict
        For each class, its counts, the `images` that are pictured, the `points` of other images,
        and its `signatures`. Of more than `MAX_CLASSES`, those with a finding of their own are
        kept, and then those with most labels in doubt.
    """
    train = commit.splits[TRAIN]
    typicality, review = train.read("typicality"), np.isin(np.arange(train.rows), found.doubted)
    value, distance = train.read("semantic_value"), train.read("distance")
    predicted = train.read("predicted_index")
    # A collection without labels is described as one class.
    names, bounds = (commit.classes, train.bounds) if commit.classes else (["All"], (0, train.rows))
    doubted = np.diff(np.r_[0, np.cumsum(review)][list(bounds)])
    sound = ~np.isin(np.arange(len(names)), list(found.faults))
    shown = np.sort(np.lexsort((-doubted, sound))[:MAX_CLASSES])
    prototypes = Prototypes(
        *(commit.model.read(name, shown) for name in ("mean", "std", "weights", "bias"))
    )
    centres = prototypes.semantic_value(prototypes.mean, np.arange(len(shown)))

    # Thumbnails and signatures are noted class by class, and then read for all classes at once.
    views, pictured, signed = [], [], []
    for index, centre in zip(shown, centres, strict=True):
        rows = np.arange(bounds[index], bounds[index + 1])
        ranked = rows[np.argsort(-typicality[rows], kind="stable")]
        kinds = _pictured(ranked, value, distance, _IMAGES // len(shown))
        rest = evenly(np.setdiff1d(rows, list(kinds)), min(_POINTS // len(shown), 1500))
        recognised = predicted[ranked] == index
        others, counts = np.unique(predicted[ranked[~recognised]], return_counts=True)
        # A stored signature is taken against the predicted class, so only these show this one.
        signed.append(ranked[recognised][[0, -1]] if recognised.any() else ranked[:0])
        images = [{"kind": kind} for kind in kinds.values()]
        pictured += zip(kinds, images, strict=True)
        views.append(
            {
                "name": names[index],
                "count": len(rows),
                "doubted": int(doubted[index]),
                "faults": found.faults.get(index, []),
                "recognised": _short(recognised.mean()),
                "confused": names[others[counts.argmax()]] if len(others) else "",
                "centre": _short(centre),
                "images": images,
                "points": [[_short(value[r]), _short(distance[r]), int(review[r])] for r in rest],
            }
        )

    rows = np.array([row for row, _ in pictured])
    urls = thumbnail_urls(store, train, rows, _IMAGE_BYTES // len(rows))
    paths, suggested = train.read("path", rows), train.read("suggested_label", rows)
    for (row, image), url, path, likelier in zip(pictured, urls, paths, suggested, strict=True):
        image.update(src=url, path=path, doubt=likelier if review[row] else "")
        image.update(
            z=_short(value[row]), d=_short(distance[row]), typicality=_short(typicality[row])
        )

    ends = np.cumsum([len(rows) for rows in signed])
    members = np.split(train.read("signature", np.concatenate(signed)), ends[:-1])
    kinds = prototypes.abstract_signatures(), prototypes.category_signatures(), members
    for view, *signatures in zip(views, *kinds, strict=True):
        view["signatures"] = _bars(np.vstack(signatures))
    return views


def _pictured(
    ranked: np.ndarray, value: np.ndarray, distance: np.ndarray, most: int
) -> dict[int, str]:
    """The rows to picture, each with its kind: "typical", "atypical", or "" for the others.

    The others are spread over the plane of semantic value against distance.
    """
    end = min(8 if most >= 32 else 6, (len(ranked) + 1) // 2)
    first, middle = ranked[:end], ranked[end:][::-1]
    last, middle = middle[:end], middle[end:]
    cells = [np.digitize(v[middle], bin_edges(v[ranked], 12)) for v in (value, distance)]
    spread = middle[np.unique(cells[0] * 16 + cells[1], return_index=True)[1]]
    groups = {"typical": first, "atypical": last, "": evenly(spread, min(most - 2 * end, 70))}
    return {row: kind for kind, rows in groups.items() for row in rows.tolist()}


def _bars(signatures: np.ndarray) -> list[tuple[str, list[int]]]:
    """Whole percentages of the tallest bar in each half, on one scale for all the rows."""
    halves = signatures.astype(float).reshape(len(signatures), 2, -1)
    tallest = np.abs(halves).max(axis=(0, 2), keepdims=True)
    bars = np.rint(100 * halves / np.where(tallest > 0, tallest, 1)).astype(int)
    titles = ("abstract prototype", "category", "a typical image", "an atypical image")
    return list(zip(titles, bars.reshape(len(signatures), -1).tolist(), strict=False))


def _short(number: Any) -> float:
    """Four significant digits, which keeps the page small."""
    return float(f"{number:.4g}")


def data_url(data: bytes, kind: str = "jpeg") -> str:
    """Return a URL that holds an image of the format `kind`, or "" if there is no `data`."""
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}" if data else ""


def thumbnail_urls(store: Store, split: Split, rows: np.ndarray, limit: int = 4000) -> list[str]:
    """One URL for each row, of a JPEG of at most `limit` bytes; empty where there is no image."""
    return [
        data_url(_shrunk(jpeg, limit))
        for start in range(0, len(rows), _THUMBNAIL_BATCH)
        for jpeg in store.thumbnails(split, rows[start : start + _THUMBNAIL_BATCH])
    ]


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
