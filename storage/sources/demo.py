"""The demo's collection."""

import io
from pathlib import Path

import numpy as np

from ..store.records import write_bytes

_WRONG = 12
_FEW = 3


def write_digits(folder: Path) -> Path:
    """Save scikit-learn's 1,797 handwritten digits, with some problems for typica to find.

    Twelve labels are changed, and a fifth of the fours are turned on their side. A few other digits
    are wiped, darkened, or replaced by a pattern or by a copy of another. Their names say so.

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

    def spoil(rows: np.ndarray, name: str, spoilt: np.ndarray | int) -> None:
        images[rows] = spoilt
        for row in rows:
            names[row] = f"{row:04}-{name}"

    sound = rng.permutation(np.setdiff1d(np.arange(len(digits)), wrong))
    fours, others = sound[digits[sound] == 4], sound[digits[sound] != 4]
    turned, (wiped, dark, patterned) = fours[::5], others[: 3 * _FEW].reshape(3, -1)
    spoil(turned, "sideways", np.rot90(images[turned], axes=(1, 2)))
    spoil(wiped, "wiped", 255)
    spoil(dark, "darkened", images[dark] // 6)
    down, across = np.indices((8, 8))
    spoil(patterned, "pattern", 255 * (np.array([down, across, (down + across) // 2]) % 2))
    rest = others[3 * _FEW :]
    copies, originals = rest[digits[rest] == 2][: 2 * _FEW].reshape(2, -1)
    spoil(copies, "copy", images[originals])

    np.savez(file := io.BytesIO(), images=images, labels=labels, names=names)
    path = folder / "digits.npz"
    if not path.exists():
        write_bytes(str(path), file.getvalue())
    return path
