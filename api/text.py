"""Searching a collection by text, and preparing its store for that."""

import os
import sys
from dataclasses import dataclass, replace
from time import perf_counter

from ..analysis.search import Preparation, TextSearch, check_query
from ..flows.options import PrepareOptions
from ..flows.parameters import Location, takes
from ..flows.services import local_services
from ..storage.decisions.collection import DecidedCollection
from ..storage.store.root import Store, require_writable, until_committed
from ..storage.text import require_images
from ..wordnet import titled


@dataclass(frozen=True)
class Match:
    """An image that a search found.

    Attributes
    ----------
    split, path : str
        The image, as its source has it.
    score : float
        From 0 to 1, where higher is a better match. It is not a probability.
    label : str
        The image's label, with the decisions applied. It plays no part in the search.
    """

    split: str
    path: str
    score: float
    label: str


@dataclass(frozen=True)
class SearchResult:
    """The images that best match a description.

    Attributes
    ----------
    text : str
        The description.
    matches : list of Match
        The best first.
    preparation : Preparation or None
        What was done to prepare the store, if this was its first search.
    """

    text: str
    matches: list[Match]
    preparation: Preparation | None

    def lines(self) -> list[str]:
        """The result as the command prints it."""
        lines = self.preparation.lines() if self.preparation else []
        for match in self.matches:
            label = f" (labelled {titled(match.label)})" if match.label else ""
            lines.append(f"{match.score:.2f}  {match.split}/{match.path}{label}")
        return lines


def search(store: Location, text: str, count: int = 20) -> SearchResult:
    """Find the images of all splits that best match a description. Dropped images are left out.

    The first search of a store prepares it, as `prepare_search` does, and says so on stderr.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    text : str
        A few words of English, such as "red tractor".
    count : int, default=20
        The number of images to return.

    Returns
    -------
    SearchResult

    Raises
    ------
    TypicaError
        If the text is empty, the store has only features, or the model cannot be downloaded.

    Examples
    --------
    >>> [match.label for match in api.search("out", "circle", count=2).matches]
    ['circle', 'circle']
    """
    check_query(text, count)
    opened, preparation = Store.open(os.fspath(store)), None
    if not (commit := opened.latest()).text:
        require_images(opened)
        print(
            f"This is the first search of {opened.url}, which has to be prepared. That takes a few "
            "minutes, and downloads the text model (605 MB) if this machine lacks it.",
            file=sys.stderr,
        )
        preparation = prepare_search(store)
        commit = opened.latest()
    collection = DecidedCollection(commit)
    positions, scores = TextSearch(commit).find(text, count, collection.outcome.dropped)
    splits, paths = (collection.read_source(name, positions).tolist() for name in ("split", "path"))
    matches = map(Match, splits, paths, scores.tolist(), collection.labels(positions).tolist())
    return SearchResult(text, list(matches), preparation)


@takes(PrepareOptions)
def prepare_search(options: PrepareOptions) -> Preparation:
    """Show a sample of a store's images to the text model, so that the store can be searched.

    The model is downloaded on first use. Embeddings that the store has already are reused, and
    later runs keep the store prepared.

    {parameters}

    Returns
    -------
    Preparation

    Raises
    ------
    TypicaError
        If the store has only features or cannot be written, or the model cannot be downloaded.

    Examples
    --------
    >>> api.prepare_search("out").notes
    []
    """
    start, store = perf_counter(), Store.open(options.store)
    store.latest()
    require_images(store)
    require_writable(options.store)
    with local_services(options.scheduler, options.device, options.workers):
        from ..flows.runtime.launch import launch
        from ..flows.text import prepare

        prepared = launch(prepare, options)
    return replace(prepared, seconds=perf_counter() - start)


def remove_search(store: Location) -> bool:
    """Take a store's preparation for search away, so that later runs spend nothing on it.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.

    Returns
    -------
    bool
        Whether the store was prepared.

    Raises
    ------
    TypicaError
        If there is no such store, or it cannot be written.

    Examples
    --------
    >>> _ = api.remove_search("out")
    >>> api.remove_search("out")
    False
    """
    opened = Store.open(os.fspath(store))

    def attempt() -> bool:
        if (commit := opened.latest()).text:
            with opened.building_on(commit):
                opened.commit(replace(commit, text=None), after=commit)
        return bool(commit.text)

    return until_committed(attempt)
