"""Small collections for the tests, in which every file's content is its own name."""

import io
import tarfile
import zipfile

import numpy as np
from PIL import Image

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


def picture(seed, shade=0):
    """A PNG of smooth noise. `shade` tilts its stripes, which makes it one of a class."""
    noise = np.random.default_rng(seed).integers(0, 120, (8, 8, 3), np.uint8)
    pixels = np.array(Image.fromarray(noise).resize((48, 48), Image.Resampling.BILINEAR))
    y, x = np.mgrid[:48, :48]
    pixels[np.sin(0.6 * (x * np.cos(shade) + y * np.sin(shade))) > 0] += 120
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()
