"""MNIST, its relatives and CIFAR, in the files that torchvision downloads and reads."""

import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from ....errors import TypicaError
from ....phrases import listed
from ....vision import datasets
from ...files import gunzip
from ..entries import IMAGE, Diagnostics, Origin, mix
from ..inventory import inventory
from ..ranges import Content, Item, Place, read_range
from ..reading import read_files
from . import Dataset, Source
from .npz import list_rows, parse_row

_ACCESS = "torchvision"
_FILES = (
    r"(?:^|/)(?:(?:train|t10k)-(?:images[-.]idx3|labels[-.]idx1)-ubyte(?:\.gz)?"
    r"|cifar-100-python/(?:train|test|meta)"
    r"|cifar-10-batches-py/(?:data_batch_\d|test_batch|batches\.meta))$"
)


def claim(files: pd.DataFrame, url: str) -> pd.Series:
    """Mark every file of a source that holds such a data set and no images."""
    found = not files["name"].str.contains(IMAGE).any() and not _own_files(files, url).empty
    return pd.Series(found, files.index)


def list_items(source: Source) -> Iterator[pd.DataFrame]:
    """Yield the labelled rows of each of the data set's splits."""
    own = _own_files(source.files, source.url)
    stamp = mix(*own["stamp"].tolist())
    for split, (images, labels) in _load(own, source.url).items():
        # The stamp keeps a long-lived worker from serving pixels that it read in an earlier run.
        array = f"{split} {stamp}"
        origin = Origin(source.url, _ACCESS, array=array, dtype="u1", shape=images.shape[1:])
        rows = list_rows(origin, len(images), 0, mix(stamp, split == "train"))
        yield rows.assign(split=split, label=pd.array(labels, dtype="str"))


def read(place: Place, items: Sequence[Item]) -> Iterator[Content]:
    """Return some images as arrays, from their split's pixels."""
    pixels = _load_pixels(place.origin)
    decode = partial(parse_row, place.origin)
    return read_range(place, items, decode, lambda start, stop: pixels[start:stop])


@lru_cache(maxsize=2)
def _load_pixels(origin: Origin) -> bytes:
    """Return all of one split's images, which these formats only yield together."""
    split, stamp = origin.array.split()
    own = _own_files(inventory(origin.url, (), Diagnostics()), origin.url)
    if mix(*own["stamp"].tolist()) != int(stamp):
        raise origin.changed_error()
    return _load(own, origin.url)[split][0].tobytes()


def _own_files(files: pd.DataFrame, url: str) -> pd.DataFrame:
    """Return the data set's files. The source may be the very folder that holds them."""
    whole = f"{posixpath.basename(url)}/" + files["name"]
    own = files.assign(name=whole)[whole.str.contains(_FILES)].sort_values("name")
    folders = sorted({posixpath.dirname(name) for name in own["name"]})
    if len(folders) > 1:
        raise TypicaError(f"{url} holds several data sets ({listed(folders)}): name one.")
    return own[~own["name"].str.removesuffix(".gz").duplicated()]


def _load(own: pd.DataFrame, url: str) -> dict[str, tuple[np.ndarray, list[str]]]:
    """Copy the files to a temporary folder, as the loaders read only local, unpacked ones."""
    folder = posixpath.dirname(own["name"].iloc[0])
    with tempfile.TemporaryDirectory(prefix="typica-") as temporary:
        cifar = re.search(r"cifar-100-python$|cifar-10-batches-py$", folder)
        target = Path(temporary, cifar[0] if cifar else "")
        target.mkdir(exist_ok=True)
        for name, data in read_files(own).items():
            plain = posixpath.basename(name).removesuffix(".gz").replace(".idx", "-idx")
            (target / plain).write_bytes(gunzip(data, name) if name.endswith(".gz") else data)
        try:
            if cifar:
                return datasets.read_cifar(target)
            place = "/".join(f"{posixpath.dirname(url)}/{folder}".lower().split("/")[-2:])
            return datasets.read_mnist(target, fashion="fashion" in place)
        except (RuntimeError, ValueError, TypeError, AssertionError, OSError) as error:
            raise TypicaError(
                f"The files in {url} are incomplete or differ from the published ones, "
                "so torchvision will not read them: download them again."
            ) from error


FORMAT = Dataset(claim=claim, list_items=list_items, read=read, sequential_access=(_ACCESS,))
