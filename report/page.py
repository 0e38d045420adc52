"""The report: one HTML page that needs nothing but itself."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import jinja2
import numpy as np

from ..analysis.changes import changes_between
from ..analysis.duplicates import find_duplicates
from ..storage.store.commits import Commit, Split
from ..storage.store.root import Store
from .classes import class_views
from .thumbnails import data_url, thumbnail_urls

#: The most images, pairs or files in one list.
LISTED = 240

_CARD_COLUMNS = ("path", "label", "predicted", "suggested_label", "suspicion", "typicality")


@dataclass(frozen=True)
class Card:
    """One image of a list: its split, its thumbnail as a data URL, and some of its columns."""

    split: str
    src: str
    path: str
    label: str
    predicted: str
    suggested_label: str
    suspicion: float
    typicality: float


@dataclass(frozen=True)
class SplitSummary:
    """One row of the table of splits."""

    name: str
    images: int
    #: Images whose label is one of train's classes, and those of them predicted as labelled.
    labelled: int
    recognised: int
    #: Images whose label is worth a look.
    doubted: int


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
    doubted = np.flatnonzero(commit.read("review"))
    doubted = doubted[np.argsort(-commit.read("suspicion")[doubted], kind="stable")]
    unlabelled = np.flatnonzero(commit.read("class_index") < 0)
    unlabelled = unlabelled[np.argsort(commit.read("typicality")[unlabelled])]
    duplicates = find_duplicates(commit)
    # Fitting zero-shot makes a commit of the same images, which would hide the run's changes.
    earlier = (c for c in store.history() if c.number < commit.number and c.splits != commit.splits)
    previous = next(earlier, None)
    changes = changes_between(previous, commit)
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
        splits=[_summarise(split) for split in commit.splits.values()],
        classes=class_views(store, commit),
        doubted=_cards(store, commit, doubted[:LISTED]),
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


def _cards(store: Store, commit: Commit, positions: np.ndarray) -> list[Card]:
    cards = {}
    for split, found, rows in commit.locate(positions):
        urls = thumbnail_urls(store, split, rows)
        columns = [split.read(name, rows).tolist() for name in _CARD_COLUMNS]
        for position, url, *values in zip(found, urls, *columns, strict=True):
            cards[position] = Card(split.name, url, *values)
    return [cards[position] for position in positions]


def _summarise(split: Split) -> SplitSummary:
    labelled = split.bounds[-1]
    recognised = np.sum(split.read("predicted_index") == split.read("class_index"))
    doubted = split.read("review").sum()
    return SplitSummary(split.name, split.rows, labelled, int(recognised), int(doubted))
