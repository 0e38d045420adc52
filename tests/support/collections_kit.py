"""Small collections in which each file's content is its own name, and ways to compare results."""

import io
import tarfile
import zipfile

import xarray as xr

from typica import api
from typica.storage.sources.reading import read_items


def make_tree(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(name.encode(errors="surrogateescape"))
    return str(root)


def named(names):
    return {name: name.encode() for name in names}


def tar_of(members, compression=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def zip_of(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def rows(listing):
    return sorted(map(tuple, listing.items[["split", "path", "label"]].to_numpy()))


def labels_by_content(listing):
    """Read every item, so that a label on the wrong file shows."""
    contents = [data.decode() for data in read_items(listing.items)]
    return dict(zip(contents, listing.items["label"], strict=True))


def assert_same_results(store, other):
    """Both stores are whole and say the same of every image."""
    status = api.status(store, verify=True)
    assert (status.problems, status.splits) == ([], api.status(other).splits)
    for split in status.splits:
        ours, theirs = (api.open_dataset(place, split).load() for place in (store, other))
        xr.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
