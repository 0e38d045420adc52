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

LISTED = 240
"""The most images, pairs or files in one list."""

_CARD_COLUMNS = ("path", "label", "predicted", "suggested_label", "suspicion", "typicality")


@dataclass(frozen=True)
class Card:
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
    name: str
    images: int
    #: Images whose label is one of train's classes, and those of them predicted as labelled.
    labelled: int
    recognised: int
    doubted: int


def render(store: Store, commit: Commit) -> str:
    def column(name: str) -> np.ndarray:
        return np.concatenate([split.read(name) for split in commit.splits.values()])

    def cards(positions: np.ndarray) -> list[Card]:
        return _cards(store, commit, positions)

    doubted, unlabelled = (
        np.flatnonzero(column("review")),
        np.flatnonzero(column("class_index") < 0),
    )
    duplicates = find_duplicates(commit)
    # Fitting zero-shot makes a commit of the same images, which would hide the run's changes.
    earlier = (c for c in store.history() if c.number < commit.number and c.splits != commit.splits)
    previous = next(earlier, None)
    changes = changes_between(previous, commit)
    starts = dict(zip(commit.splits, _starts(commit), strict=False))
    outliers = [starts[image.split] + image.row for image in changes.outliers.examples]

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
        doubted=cards(doubted[np.argsort(-column("suspicion")[doubted], kind="stable")[:LISTED]]),
        unlabelled=cards(unlabelled[np.argsort(column("typicality")[unlabelled])[:24]]),
        duplicates=duplicates,
        twins=cards(duplicates.pairs[:LISTED].ravel()),
        failures=commit.summary.get("failures", [])[:LISTED],
        failed=commit.summary.get("failed", 0),
        previous=previous,
        changes=changes,
        outliers=cards(np.array(outliers, int)),
        zeroshot=zeroshot,
    )


def _starts(commit: Commit) -> np.ndarray:
    return np.cumsum([0, *(split.rows for split in commit.splits.values())])


def _cards(store: Store, commit: Commit, positions: np.ndarray) -> list[Card]:
    """`positions` count through the commit's splits, laid end to end."""
    cards = {}
    for split, start in zip(commit.splits.values(), _starts(commit), strict=False):
        rows = np.unique(positions[(positions >= start) & (positions < start + split.rows)]) - start
        columns = [split.read(name, rows).tolist() for name in _CARD_COLUMNS]
        for row, *values in zip(rows, thumbnail_urls(store, split, rows), *columns, strict=True):
            cards[start + row] = Card(split.name, *values)
    return [cards[position] for position in positions]


def _summarise(split: Split) -> SplitSummary:
    labelled = split.bounds[-1]
    recognised = np.sum(split.read("predicted_index") == split.read("class_index"))
    doubted = split.read("review").sum()
    return SplitSummary(split.name, split.rows, labelled, int(recognised), int(doubted))
