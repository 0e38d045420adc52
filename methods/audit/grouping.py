"""From lists of neighbours to groups of copies, with few of the comparisons that cost so much.

An *image* here is one distinct content, numbered in the order of the keys. Exact copies are
therefore one image, and nothing depends on the order of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..vectors import batches

#: Takes pairs of images, (pair, 2), and tells which are copies, (pair,).
Confirm = Callable[[np.ndarray], np.ndarray]

_TRIES = 3  # the nearest images outside its group with which an image is compared
_LARGE = 5  # the rows of a group that may crowd other images out of a list
_CENTRE_CHECKS = 4  # times that a chain's far images are compared with a centre


@dataclass(frozen=True)
class Candidates:
    """Lists of neighbours, among which copies are sought. An image may have several lists.

    Attributes
    ----------
    images : int array of shape (list,)
        Whose list each is.
    neighbours : int32 array of shape (list, neighbour)
        The nearest first, and -1 where there are too few.
    close : int array of shape (list, 2)
        How many of the first neighbours are worth a comparison: while the image has no known copy,
        and once it has one, as more are then likely.
    """

    images: np.ndarray
    neighbours: np.ndarray
    close: np.ndarray


def find_groups(
    rows: np.ndarray,
    lists: list[Candidates],
    confirm: Confirm,
    search: Callable[[np.ndarray], list[Candidates]],
) -> tuple[np.ndarray, np.ndarray]:
    """Group the images that are copies of each other.

    Parameters
    ----------
    rows : int array of shape (image,)
        The number of rows that each image fills, which is that of its exact copies.
    lists : list of Candidates
    confirm : callable
        Tells which of some pairs are copies. It is asked about no pair twice.
    search : callable
        Finds the neighbours that some images have among each other.

    Returns
    -------
    groups : int array of shape (image,)
        The first image of each image's group.
    links : int array of shape (link, 2)
        The confirmed pairs within the groups.
    """
    graph, searched = _Graph(rows, confirm), None
    while True:
        graph.grow(lists)
        crowded = _crowded_groups(lists, graph.groups, rows)
        if len(crowded) < 2 or (searched is not None and len(crowded) >= searched):
            break
        lists, searched = search(crowded), len(crowded)
    groups = components(len(rows), _cut_chains(graph))
    return groups, graph.links[np.equal(*groups[graph.links].T)]


def components(count: int, links: np.ndarray) -> np.ndarray:
    """For each of `count` images, the first that `links`, (link, 2), connect it with."""
    if not len(links):
        return np.arange(count, dtype=np.int32)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), (count, count))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1].astype(np.int32)[labels]


def spanning_links(links: np.ndarray) -> np.ndarray:
    """The places of the fewest `links`, (link, 2), that connect as much, the earlier preferred."""
    if not len(links):
        return np.empty(0, np.intp)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    ends = np.unique(links, return_inverse=True)[1].astype(np.int32)
    graph = coo_array((np.arange(len(links)) + 1.0, tuple(ends.T)), (ends.max() + 1,) * 2)
    return np.sort(minimum_spanning_tree(graph).data).astype(np.intp) - 1


class _Graph:
    """The pairs that were compared, the `links` among them, and the `groups` that those make."""

    def __init__(self, rows: np.ndarray, confirm: Confirm) -> None:
        self.rows, self.count, self.confirm = rows, len(rows), confirm
        self.compared, self.links = np.empty(0, np.int64), np.empty((0, 2), np.int32)
        self.groups = components(self.count, self.links)

    def compare(self, pairs: np.ndarray) -> np.ndarray:
        """Compare those of some distinct pairs that are new, and return the links among them."""
        pairs = np.sort(self._new(pairs), axis=1).astype(np.int32)
        found = pairs[self.confirm(pairs)] if len(pairs) else pairs
        self.compared = np.r_[self.compared, self._codes(pairs)]
        self.links = np.r_[self.links, found]
        return found

    def grow(self, lists: list[Candidates]) -> None:
        """Join groups in rounds, as Boruvka's algorithm does, until no group has grown."""
        grown = np.ones(self.count, bool)
        while lists and grown.any():
            copied = np.bincount(self.groups, self.rows)[self.groups] > 1
            proposed = (_proposals(each, self.groups, grown, copied) for each in lists)
            if not len(found := self.compare(self._choose(np.concatenate([*proposed])))):
                return
            self.groups = components(self.count, self.links)
            grown = np.isin(self.groups, self.groups[found])

    def _choose(self, proposals: np.ndarray) -> np.ndarray:
        """The new pairs of the lowest ranks: one for any two groups, and a few for each group."""
        proposals = self._new(proposals)
        pairs = proposals[np.lexsort(proposals.T), :2]
        pairs = pairs[np.sort(np.unique(self._codes(self.groups[pairs]), return_index=True)[1])]
        pairs = pairs[np.argsort(self.groups[pairs[:, 0]], kind="stable")]
        owners = self.groups[pairs[:, 0]]
        return pairs[np.arange(len(pairs)) - np.searchsorted(owners, owners) < _TRIES]

    def _new(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[~np.isin(self._codes(pairs[:, :2]), self.compared)]

    def _codes(self, pairs: np.ndarray) -> np.ndarray:
        return pairs.min(axis=1).astype(np.int64) * self.count + pairs.max(axis=1)


def _proposals(
    lists: Candidates, groups: np.ndarray, active: np.ndarray, copied: np.ndarray
) -> np.ndarray:
    """Rows of an active image, a close neighbour in another group, and that neighbour's rank."""
    close = np.where(copied[lists.images], lists.close[:, 1], lists.close[:, 0])
    chosen, width = np.flatnonzero(active[lists.images] & (close > 0)), lists.neighbours.shape[1]
    found = [np.empty((0, 3), np.int32)]
    for batch in batches(len(chosen), width):
        at = chosen[batch]
        images, neighbours = lists.images[at], lists.neighbours[at]
        wanted = np.arange(width) < close[at, None]
        wanted &= groups[neighbours] != groups[images, None]
        wanted[:, 1:] &= neighbours[:, 1:] != neighbours[:, :-1]
        row, rank = np.nonzero(wanted & (wanted.cumsum(axis=1) <= _TRIES))
        found.append(np.stack([images[row], neighbours[row, rank], rank], axis=1, dtype=np.int32))
    return np.concatenate(found)


def _crowded_groups(lists: list[Candidates], groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The groups whose lists are mostly filled by large groups, and the nearest of those."""
    large = np.append(np.bincount(groups, rows)[groups] >= _LARGE, False)
    crowded = np.zeros(len(groups), bool)
    for each in lists if large.any() else []:
        filled = large[each.neighbours].mean(axis=1) > 0.7
        crowded[each.images[filled]] = crowded[each.neighbours[filled, 0]] = True
    return np.unique(groups[crowded])


def _cut_chains(graph: _Graph) -> np.ndarray:
    """Choose links such that each image is at most two links from the centre of its group.

    Without this, the frames of a slow pan would be one group though its ends share nothing.
    """
    count, images = graph.count, np.arange(graph.count)
    links, chosen = graph.links, [graph.links[:0]]
    while len(links):
        linked = np.bincount(links.ravel(), minlength=count)
        # The image with the most links leads. Its number, which is as good as random, breaks ties.
        rank = (linked.max() - linked) * count + images
        if len(chosen) <= _CENTRE_CHECKS:
            groups, best = components(count, links), rank.copy()
            np.minimum.at(best, groups, rank)
            centres = best[groups] % count
            far = np.flatnonzero(_parents(links, centres == images) < 0)
            links = np.r_[links, graph.compare(np.c_[centres[far], far])]
            leads = centres == images
        else:  # What is left is a long chain, which is cut in many places at once.
            leads = np.ones(count, bool)
            leads[rank[links].max(axis=1) % count] = False
        parents = _parents(links, leads)
        members = np.flatnonzero((parents >= 0) & ~leads)
        chosen.append(np.c_[parents[members], members])
        links = links[(parents[links] < 0).all(axis=1)]
    return np.concatenate(chosen)


def _parents(links: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The image through which each is within two links of one of the `centres`, or else -1."""
    count = len(centres)
    parents = np.where(centres, np.arange(count), count)
    for _ in range(2):
        reached = parents < count
        for source, target in (links.T, links.T[::-1]):
            step = reached[source] & ~reached[target]
            np.minimum.at(parents, target[step], source[step])
    return np.where(parents < count, parents, -1)
