"""Stored thumbnails as data URLs of bounded size."""

import base64
import io

import numpy as np

from ..storage.store.commits import Split
from ..storage.store.root import Store
from ..vision.decoding import open_thumbnail

_BATCH = 2048


def data_url(data: bytes, kind: str = "jpeg") -> str:
    """Return a URL that holds an image of the format `kind`, or "" if there is no `data`."""
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}" if data else ""


def thumbnail_urls(store: Store, split: Split, rows: np.ndarray, limit: int = 4000) -> list[str]:
    """One URL for each row, of a JPEG of at most `limit` bytes; empty where there is no image."""
    return [
        data_url(_shrunk(jpeg, limit))
        for start in range(0, len(rows), _BATCH)
        for jpeg in store.thumbnails(split, rows[start : start + _BATCH])
    ]


def _shrunk(jpeg: bytes, limit: int) -> bytes:
    """The JPEG at the largest size that takes at most `limit` bytes, or else at the smallest."""
    if len(jpeg) <= limit:
        return jpeg
    image = open_thumbnail(jpeg)
    for side in (96, 64, 48, 32, 16):
        if side * side > 3 * limit:  # Even smooth photographs take a third of a byte a pixel.
            continue
        image.thumbnail((side, side))
        image.save(smaller := io.BytesIO(), "JPEG", quality=70, optimize=True)
        jpeg = smaller.getvalue()
        if len(jpeg) <= limit:
            break
    return jpeg
