"""Finding the images that a store knows in their source again, by their splits and paths.

A loose file is looked for directly. Anything else needs the source's listing, which is made when it
is first needed, and then kept.
"""

import os
import posixpath
import re
import threading
from collections import Counter, deque
from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import Failure, TypicaError
from ...phrases import listed
from ..urls import absolute, is_local, resolve
from .entries import IMAGE, MAX_FILE_BYTES, Origin, join
from .formats import format_of
from .labels import tidy_paths
from .layout import split_named
from .listing import Listing, list_images
from .reading import read_items
from .trust import remember_named

# The search for a split's folder looks at so many folders, and at so many entries of each.
_FOLDERS_SEARCHED, _ENTRIES_SEARCHED = 64, 64
# Further into a compressed stream than this, one image takes seconds to reach.
_QUICK_STREAM_BYTES = 64 * 2**20


class Locator:
    """The images of one source. Any number of threads may use it.

    Parameters
    ----------
    url : str
        The source's absolute URL.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._lock = threading.Lock()
        self._listed: Future[_Listed] | None = None
        self._roots: dict[str, str] = {}

    def entries(self, splits: pd.Series, paths: pd.Series) -> pd.DataFrame:
        """Look up some images in the source's listing.

        Parameters
        ----------
        splits, paths : Series of str
            Each image's split and path, as the store has them.

        Returns
        -------
        DataFrame
            What `read_items` needs of those that were found, under the index of `paths`, in the
            order that is cheapest to read.

        Raises
        ------
        TypicaError
            If the source cannot be listed.
        """
        return self._entries(splits, paths, None)

    @property
    def listed(self) -> bool:
        """Whether anything has needed the listing so far."""
        return self._listed is not None

    def count(self, splits: Collection[str]) -> int:
        """The number of readable images that the source has now in some splits."""
        sizes = self._listing(None).sizes
        return sum(sizes.get(name, 0) for name in {"", *splits})

    def candidates(
        self, split: str, path: str, patience: float | None = None
    ) -> Generator[bytes | np.ndarray, None, None]:
        """Yield the contents that may be one image's, the quickest to find first.

        The caller stops at the right one, and the next search then starts in the same folder.

        Parameters
        ----------
        split, path : str
            The image, as the store has it.
        patience : float, optional
            The seconds to wait for the listing, which goes on in the background. If it is given,
            an image far into a compressed stream is not read either.

        Yields
        ------
        bytes or ndarray
            Nothing at all if the image or its source is gone, or cannot be read.
        """
        with suppress(Exception):  # Each file system has errors of its own.
            fs, top = resolve(self.url)
            known = self._roots.get(split)
            for root in self._guess_roots(fs, top, split) if known is None else [known]:
                if content := _read_loose(fs, join(top, root), path):
                    try:
                        yield content
                    except GeneratorExit:
                        self._roots[split] = root
                        raise
            # A listing would only confirm that the file is gone, unless its name is escaped.
            folder = join(top, join(known or "", posixpath.dirname(path)))
            if known is not None and "\\" not in path and fs.isdir(folder):
                return
            found = self._entries(pd.Series([split]), pd.Series([path]), patience)
            if len(found) and (patience is None or _is_quick(found.iloc[0])):
                yield from (
                    data for data in list(read_items(found)) if not isinstance(data, Failure)
                )

    def _entries(self, splits: pd.Series, paths: pd.Series, patience: float | None) -> pd.DataFrame:
        items, index, sizes = self._listing(patience)
        rows = np.full(len(paths), -1)
        for keys in self._spellings(splits.astype("str"), paths.astype("str"), "" not in sizes):
            rows[rows < 0] = index.find(keys[rows < 0])
        order = np.argsort(rows, kind="stable")[(rows < 0).sum() :]
        return items.take(rows[order]).set_axis(paths.index[order])

    def _listing(self, patience: float | None) -> "_Listed":
        with self._lock:
            # A listing that has failed is tried again, as its source may be back.
            if self._listed is None or (self._listed.done() and self._listed.exception()):
                self._listed = Future()
                threading.Thread(target=self._list, args=[self._listed], daemon=True).start()
            listed = self._listed
        return listed.result(patience)

    def _list(self, listed: "Future[_Listed]") -> None:
        try:
            items = list_images(self.url)
            sizes = dict(Counter(items["split"]))
            entries = items.drop(columns=["name", "split", "problem"])
            listed.set_result(_Listed(entries, _Index(self._keys(items)), sizes))
        except Exception as error:
            listed.set_exception(error)

    def _keys(self, items: pd.DataFrame) -> list[pd.Series]:
        """The names under which the listed images can be found."""
        return [items["split"].astype("str") + "/" + items["path"]]

    def _spellings(self, splits: pd.Series, paths: pd.Series, by_split: bool) -> list[pd.Series]:
        """The names under which to look for stored images, the surest first."""
        # An image that a label table moved into `train` has its former split at its path's start.
        if by_split:
            return [splits + "/" + paths, paths]
        return ["/" + paths, paths.str.replace(r"^[^/]*", "", regex=True)]

    def _guess_roots(self, fs: Any, top: str, split: str) -> Iterator[str]:
        """Yield the folders that may hold a split, since a store does not record which did."""
        yield from (split, "")
        waiting = deque([""] if is_local(fs) else [])
        for _ in range(_FOLDERS_SEARCHED):
            if not waiting:
                return
            folder = waiting.popleft()
            with suppress(OSError), os.scandir(join(top, folder)) as children:
                names = [c.name for c in islice(children, _ENTRIES_SEARCHED) if c.is_dir()]
                own = [name for name in names if split in (name, split_named(name))]
                for name in own or names[:8]:
                    waiting.append(join(folder, name))
                    yield waiting[-1]


class PictureLocator(Locator):
    """The folder or archive of pictures that belongs to a source of features.

    A row's name may be its picture's path in the folder or in the split, or just its file's name,
    each with or without the ending. No digest can confirm a match, so a name must fit one file.
    """

    def _keys(self, items: pd.DataFrame) -> list[pd.Series]:
        split, path = items["split"].astype("str") + "/", tidy_paths(items["path"])
        name = path.str.replace(r"(?s)^.*/", "", regex=True)
        keys = ["/" + tidy_paths(items["name"]), split + path, split + name]
        return keys + [key.str.replace(IMAGE, "", regex=True) for key in keys]

    def _spellings(self, splits: pd.Series, paths: pd.Series, by_split: bool) -> list[pd.Series]:
        paths, top = tidy_paths(paths), f"{self.url.lstrip('/')}/"
        inside = paths.str.removeprefix(top), paths.str.removeprefix(posixpath.basename(top[:-1]))
        return [splits + "/" + paths, "/" + paths, "/" + inside[0], inside[1]]

    def _guess_roots(self, fs: Any, top: str, split: str) -> Iterator[str]:
        yield split if fs.isdir(join(top, split)) else ""


def match_pictures(source: str, listing: Listing) -> dict[str, str]:
    """Check that a folder holds the pictures of a source of features.

    Parameters
    ----------
    source : str
        The folder or archive, as the user named it.
    listing : Listing
        The features. Its `notes` get one on the rows that have no picture.

    Returns
    -------
    dict of str to str
        The folder's absolute URL, for each split that has pictures in it.

    Raises
    ------
    TypicaError
        If the source holds images itself, or no row's name is that of a picture.
    """
    if listing.kind != "features":
        raise TypicaError("--images is for a source of features, and this one holds images.")
    url, items = absolute(source), listing.items
    found = PictureLocator(url).entries(items["split"], items["path"]).index
    bare = items["path"].drop(index=found)
    if found.empty:
        raise TypicaError(
            f"No row of the features ({listed(bare)}) names one image of {source}: "
            "save each image's path in that folder as 'names' in the .npz file."
        )
    if len(bare):
        listing.notes.append(f"Rows without a picture in {source}: {len(bare):,} ({listed(bare)}).")
    remember_named(url)
    return dict.fromkeys(map(str, items["split"][found].unique()), url)


class _Index:
    """Finds a listing's rows by name, and keeps only a hash of each.

    Of several series of names, the first that has a name decides. If it has it twice, no row fits.
    """

    def __init__(self, names: Sequence[pd.Series]) -> None:
        parts = []
        for hashes in (pd.Index(_hashed(series)) for series in names):
            parts.append(
                pd.Series(np.arange(len(hashes)), hashes).mask(hashes.duplicated(False), -1)
            )
        rows = pd.concat(parts)
        self._rows = rows[~rows.index.duplicated()].sort_index()

    def find(self, names: pd.Series) -> np.ndarray:
        known, wanted = self._rows.index.to_numpy(), _hashed(names)
        places = known.searchsorted(wanted).clip(max=len(known) - 1)
        return np.where(known[places] == wanted, self._rows.to_numpy()[places], -1)


class _Listed(NamedTuple):
    """A source's images, and how many each split has. A source without splits has the split ""."""

    items: pd.DataFrame
    lookup: _Index
    sizes: dict[str, int]


def _hashed(names: pd.Series) -> np.ndarray:
    return np.fromiter(map(hash, names), np.int64, len(names))


def _read_loose(fs: Any, folder: str, path: str) -> bytes:
    """Return the bytes of an image file beneath `folder`, or none."""
    if {"", ".."} & set(path.split("/")) or not re.search(IMAGE, path):
        return b""
    with suppress(OSError):
        info = fs.info(location := join(folder, path))
        if info["type"] == "file" and 0 < info["size"] <= MAX_FILE_BYTES:
            return fs.cat_file(location)
    return b""


def _is_quick(entry: pd.Series) -> bool:
    access = Origin.unpack(entry["origin"]).access
    return access in format_of(access).random_access or entry["offset"] < _QUICK_STREAM_BYTES
