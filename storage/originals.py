"""The images of a store, read back from their source.

What is read counts only if it has the stored digest. A file that has changed is therefore never
passed off as the stored image, and a store cannot be made to show any other file.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from ..errors import Failure, TypicaError
from ..methods.keys import digest_of
from ..phrases import listed
from ..vision.decoding import THUMBNAIL_PIXELS, UnreadableImageError, decode, thumbnail
from .decisions.collection import DecidedCollection
from .sources.trust import is_near, was_named
from .store.commits import TRAIN
from .store.root import Store
from .urls import absolute

if TYPE_CHECKING:  # Reading a source needs pandas, without which the review app starts sooner.
    import pandas as pd

    from .sources.locating import Locator


class Originals:
    """Reads a collection's images by their positions. Any number of threads may use it.

    For a store of features, the images are those of the folder that `run --images` named.

    Parameters
    ----------
    collection : DecidedCollection
    source : str, optional
        Where the source of `train` is now, if not where the last run found it. Any other source
        of the store can be named too, by the URL that the run was given.

    Attributes
    ----------
    urls : dict of str to str
        For each split whose images may be read, its source.
    checked : bool
        Whether the stored digests are those of images, and not of features.
    notes : list of str
        Why some splits' images will not be read.
    """

    def __init__(self, collection: DecidedCollection, source: str | None = None) -> None:
        commit = collection.commit
        self._collection, self._store = collection, Store.open(commit.store)
        self.checked = self._store.identity.family.reads_images
        urls = commit.sources if self.checked else dict(commit.settings.get("images", {}))
        given = absolute(source) if source else None
        if given and given not in urls.values():
            moved = urls.get(TRAIN)
            urls |= {name: given for name in commit.sources if urls.get(name) == moved}
        self.urls: dict[str, str] = {}
        self.notes: list[str] = []
        for url in dict.fromkeys(filter(None, urls.values())):
            if url == given or (self.checked and is_near(url, commit.store)) or was_named(url):
                self.urls |= {name: url for name in urls if urls[name] == url}
            else:
                self.notes.append(
                    f"The store says that its images are in {url}, which you have not named on "
                    "this machine: give it as --source to let typica read them."
                )

    @cached_property
    def locators(self) -> "dict[str, Locator]":
        """For each split in `urls`, what finds its images. Splits of one source share it."""
        from .sources.locating import Locator, PictureLocator

        kind = Locator if self.checked else PictureLocator
        by_url = {url: kind(url) for url in self.urls.values()}
        return {name: by_url[url] for name, url in self.urls.items()}

    @property
    def has_pictures(self) -> bool:
        """Whether there is anything to show, which a store of features alone has not."""
        return self.checked or bool(self.urls)

    def read(self, position: int, patience: float | None = 0.25) -> bytes | np.ndarray | None:
        """Read one image from its source.

        Parameters
        ----------
        position : int
        patience : float or None, default=0.25
            The seconds to wait if the source must be listed first, as an archive must. The listing
            goes on in the background. With None, it waits as long as that takes.

        Returns
        -------
        bytes, ndarray or None
            The image file's bytes, or the pixels of an array's row. It is None if the image has
            gone or changed, or cannot be read in time.
        """
        return next(self._read(np.array([position]), patience))

    def thumbnails(self, positions: Sequence[int] | np.ndarray) -> list[bytes]:
        """Return a small JPEG of the image at each of some positions, or no bytes if none."""
        positions = np.asarray(positions, np.int64)
        if self.checked:
            packs, rows = (self._collection.read(name, positions) for name in ("pack", "row"))
            return self._store.packs.thumbnails(packs, rows)
        return [_thumbnail(content) for content in self._read(positions, None)]

    def entries(self, images: "pd.DataFrame") -> "list[pd.DataFrame]":
        """Look many images up in the listings of their sources.

        Parameters
        ----------
        images : DataFrame
            Their `source_split` and `path`, under their positions.

        Returns
        -------
        list of DataFrame
            For each source, what `Locator.entries` gives.

        Raises
        ------
        TypicaError
            If a source is not to be read, or cannot be listed.
        """
        splits = set(images["source_split"].unique())
        if unknown := splits - self.urls.keys():
            raise TypicaError(
                " ".join(self.notes)
                or f"{self._store.url} has only features of {listed(sorted(unknown))}, and no "
                "images: name their folder with `typica run --images`."
            )
        found = []
        for locator in dict.fromkeys(self.locators[name] for name in sorted(splits)):
            own = images[images["source_split"].isin(self._splits_of(locator))]
            try:
                found.append(locator.entries(own["source_split"], own["path"]))
            except TypicaError as error:
                raise TypicaError(f"{error} If it has moved, give --source.") from error
        return found

    def count_unknown(self, images: "pd.DataFrame") -> int:
        """Count the files that the listed sources have besides some `images`, as in `entries`."""
        count = 0
        for locator in set(self.locators.values()):
            if self.checked and locator.listed:
                own = images[images["source_split"].isin(names := self._splits_of(locator))]
                count += locator.count(names) - len(
                    locator.entries(own["source_split"], own["path"])
                )
        return count

    def _splits_of(self, locator: "Locator") -> list[str]:
        return [name for name, url in self.urls.items() if url == locator.url]

    def read_all(self, entries: "pd.DataFrame") -> Iterator[tuple[int, bytes | np.ndarray | None]]:
        """Yield the position and content of each of one source's `entries`, as `read` gives it."""
        from .sources.reading import read_items

        digests = self._collection.read("digest", entries.index.to_numpy())
        for at, content, digest in zip(entries.index, read_items(entries), digests, strict=True):
            usable = not isinstance(content, Failure) and self._is_stored(content, digest)
            yield at, cast(bytes | np.ndarray, content) if usable else None

    def _read(
        self, positions: np.ndarray, patience: float | None
    ) -> Iterator[bytes | np.ndarray | None]:
        columns = (self._collection.read_source(name, positions) for name in ("split", "path"))
        digests = self._collection.read("digest", positions)
        for split, path, digest in zip(*columns, digests, strict=True):
            if split not in self.urls:
                yield None
                continue
            with closing(self.locators[split].candidates(split, path, patience)) as contents:
                found = next((c for c in contents if self._is_stored(c, digest)), None)
            yield found

    def _is_stored(self, content: bytes | np.ndarray, digest: np.ndarray) -> bool:
        """Return whether `content` is the image that has the stored `digest`, if that can tell."""
        return not self.checked or digest_of(content) == digest.tobytes()


def _thumbnail(content: bytes | np.ndarray | None) -> bytes:
    with suppress(UnreadableImageError):
        return b"" if content is None else thumbnail(decode(content, THUMBNAIL_PIXELS))
    return b""
