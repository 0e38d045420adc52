"""The demo's collection."""

import io
from pathlib import Path

import numpy as np

from ..store.records import write_bytes

_WRONG = 12


def write_digits(folder: Path) -> Path:
    """Save scikit-learn's 1,797 handwritten digits, with twelve labels changed for typica to find.

    Parameters
    ----------
    folder : Path
        Where to write. A file that is there already is kept.

    Returns
    -------
    Path
        The .npz file.
    """
    from sklearn.datasets import load_digits

    pixels, digits = map(np.asarray, load_digits(return_X_y=True))
    rng = np.random.default_rng(0)
    labels, wrong = digits.copy(), rng.choice(len(digits), _WRONG, replace=False)
    labels[wrong] = (digits[wrong] + rng.integers(1, 10, _WRONG)) % 10
    images = np.round(255 - pixels.reshape(-1, 8, 8) * 255 / 16).astype(np.uint8)
    names = [f"{row:04}-written-as-{digit}" for row, digit in enumerate(digits)]
    np.savez(file := io.BytesIO(), images=images, labels=labels, names=names)
    path = folder / "digits.npz"
    if not path.exists():
        write_bytes(str(path), file.getvalue())
    return path
