"""Looking after a source and a store: checking one, and inspecting and pruning the other."""

import os
from typing import TYPE_CHECKING

from ..analysis.status import Status, status_of
from ..flows.parameters import Location
from ..storage.store.maintenance import GRACE_HOURS, Pruned, prune_store
from ..storage.store.root import Store

if TYPE_CHECKING:
    from ..analysis.check import Check


def check(
    source: Location,
    *,
    store: Location | None = None,
    split: str | None = None,
    labels: Location | None = None,
    sample: int = 1000,
) -> "Check":
    """Count a collection's classes and find its problems, with no model, server or cluster.

    Parameters
    ----------
    source : str or path-like
        The collection: a folder, archive or .npz file, as a path or URL.
    store : str or path-like, optional
        A store whose remembered options apply, and whose images need not be read again. Nothing
        is written to it.
    split : str, optional
        The one split to read, or the name for a source that has no splits.
    labels : str or path-like, optional
        A table of paths and labels, or ImageNet's devkit.
    sample : int, default=1000
        How many images to open, to see whether they can be read.

    Returns
    -------
    Check

    Raises
    ------
    TypicaError
        If the source cannot be listed, or its classes are unclear.

    Examples
    --------
    >>> api.check("photos").splits
    {'train': 36, 'val': 12}
    """
    from ..analysis.check import check_source

    store, labels = (os.fspath(place) if place else None for place in (store, labels))
    return check_source(os.fspath(source), store, split, labels, sample)


def status(store: Location, *, verify: bool = False) -> Status:
    """Tell what a store holds, which options it remembers, and whether it is whole.

    Parameters
    ----------
    store : str or path-like
        The store's path or URL.
    verify : bool, default=False
        Whether to read every chunk and test its checksum. Otherwise a store is whole if no file
        of its latest commit is missing or empty.

    Returns
    -------
    Status
        Damage is listed in its `problems`, and is not raised.

    Raises
    ------
    TypicaError
        If there is no store at that place.

    Examples
    --------
    >>> api.status("out", verify=True).whole
    True
    """
    return status_of(Store.open(os.fspath(store)), verify)


def prune(store: Location, *, grace_hours: float = GRACE_HOURS) -> Pruned:
    """Delete what neither the last two commits nor an unfinished run needs.

    Parameters
    ----------
    store : str or path-like
        The store's path or URL.
    grace_hours : float, default=24
        How long the work of an unfinished run is kept after its last write. The thumbnails of
        the images that the latest commit removed are kept for as long.

    Returns
    -------
    Pruned

    Raises
    ------
    TypicaError
        If `grace_hours` is negative, or a file cannot be deleted.

    Examples
    --------
    >>> api.prune("out").busy
    False
    """
    return prune_store(Store.open(os.fspath(store)), grace_hours)
