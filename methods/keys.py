"""Keys: one number for each image, from which folds and samples derive.

A key follows the image's content. Results therefore do not depend on the names or the order of
the images, and exact copies are always treated alike.
"""

import hashlib

import numpy as np

DIGEST_BYTES = 16
FOLDS = 5


def digest_of(content: bytes | np.ndarray) -> bytes:
    """Return the `DIGEST_BYTES` bytes that identify a file's bytes, pixels or a row of features."""
    if isinstance(content, np.ndarray):
        content = f"{content.dtype}{content.shape}".encode() + content.tobytes()
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def digest_keys(digests: np.ndarray) -> np.ndarray:
    """Return the uint64 key of each of some `digests`, a uint8 array (n, `DIGEST_BYTES`)."""
    return np.ascontiguousarray(digests[:, :8]).view("<u8")[:, 0]


def key_of_content(content: bytes | np.ndarray) -> int:
    """Return the key that a run gives to a file's bytes or to pixels."""
    return int.from_bytes(digest_of(content)[:8], "little")


def feature_keys(features: np.ndarray) -> np.ndarray:
    """Return the keys that a run gives to the float32 rows of a .npz file of features."""
    digests = np.frombuffer(b"".join(map(digest_of, features)), np.uint8)
    return digest_keys(digests.reshape(-1, DIGEST_BYTES))


def fold_of(keys: np.ndarray) -> np.ndarray:
    """Return the fold of each key."""
    return (keys % np.uint64(FOLDS)).astype(np.intp)


def sample_rows(keys: np.ndarray, size: int) -> np.ndarray:
    """Choose distinct images in a shuffled order that does not depend on the order of the rows.

    Parameters
    ----------
    keys : uint64 array of shape (n,)
    size : int
        The most rows to choose. A smaller sample is the start of a larger one.

    Returns
    -------
    rows : int array of shape (at most size,)
    """
    return np.unique(keys, return_index=True)[1][:size]
