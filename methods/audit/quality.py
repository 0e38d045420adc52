"""Which images are blank, dark, overexposed, blurred or tiny, by the standard of their collection.

An image has a defect only if it is both poor in itself and far from what is usual among the others.
"""

import numpy as np

#: The defects. The column `defect` holds a place in this list.
DEFECTS = ("blank", "dark", "overexposed", "blurred", "tiny")

#: What is measured of an image's pixels, as `vision.quality` defines it.
MEASURES = ("contrast", "highlight", "shadow", "clipping", "sharpness")


def find_defects(
    measures: np.ndarray, width: np.ndarray, height: np.ndarray, reference: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each image at most one defect, which is the cause of any others that it shows.

    Parameters
    ----------
    measures : ndarray of shape (n_images, n_measures)
        The `MEASURES` of each image. NaN stands for one that is unknown.
    width, height : ndarray of shape (n_images,)
        Its size in pixels, or -1 if that is unknown.
    reference : ndarray of int
        The rows that say what is usual. If none of them has some measure, all the rows do.

    Returns
    -------
    defect : int8 ndarray of shape (n_images,)
        A place in `DEFECTS`, or -1.
    score : float32 ndarray of shape (n_images,)
        From 0.5 for a defect at its limit to 1 for the worst possible one. It is 0 without one.
    """
    contrast, highlight, shadow, clipping, sharpness = measures.T
    side = np.where(width > 0, np.sqrt(np.abs(width.astype(float) * height)), np.nan)

    def shortfall(values: np.ndarray, poor: float, share: float, usual: float = 0.5) -> np.ndarray:
        """How far below its limit each value lies, as a share of the limit.

        The limit is the lower of `poor` and a `share` of the reference's quantile `usual`.
        """
        known = values[reference][np.isfinite(values[reference])]
        known = known if len(known) else values[np.isfinite(values)]
        limit = min(poor, share * float(np.quantile(known, usual))) if len(known) else 0
        return 1 - (values + 1e-6) / limit if limit > 0 else np.full(len(values), -1.0)

    # Drawings and documents look clipped, so a quarter of them is enough to set the standard.
    burnt = shortfall(np.maximum(2 - clipping, 0), 1.74, 0.87, 0.25)
    washed = shortfall(255 - shadow, 115, 0.65)
    # In order of cause: a tiny image has too few pixels to be judged by, unless it is blank.
    shortfalls = {
        "blank": np.where(contrast == 0, 1, shortfall(contrast, 1.1, 0.25)),
        "tiny": shortfall(side, 112, 0.3),
        "dark": shortfall(highlight, 85, 0.4),
        "overexposed": np.fmax(burnt, washed),
        "blurred": shortfall(sharpness, 0.4, 0.68),
    }
    defect, score = np.full(len(side), -1, np.int8), np.zeros(len(side), np.float32)
    for name, values in shortfalls.items():
        found = (values > 0) & (defect < 0)
        defect[found], score[found] = DEFECTS.index(name), 0.5 + values[found] / 2
    return defect, score
