"""Generated features whose classes lie around the centres of their groups."""

import numpy as np

CLASSES = [f"{group}{member}" for group in "abcd" for member in range(4)]
GROUPS = {name: [name[0]] for name in CLASSES}
UNSEEN = [name for name in CLASSES if name.endswith("3")]
SEEN = [name for name in CLASSES if name not in UNSEEN]


def families(names, each, seed, width=48):
    """`each` rows of every named class, and their names. The centres ignore `seed`."""
    rng = np.random.default_rng(0)
    centres = np.repeat(rng.normal(size=(4, width)), 4, axis=0) + 0.7 * rng.normal(size=(16, width))
    labels = np.repeat(names, each)
    noise = np.random.default_rng(seed).normal(size=(len(labels), width))
    return (centres[np.searchsorted(CLASSES, labels)] + noise).astype("f4"), labels
