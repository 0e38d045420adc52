"""Generated features with a known truth."""

import numpy as np


def blobs(rows, width=32, classes=4, spread=1.0, seed=0):
    """Features around one centre a class, and their labels. The centres ignore `seed`."""
    centres = np.random.default_rng(width).normal(size=(classes, width))
    labels = np.arange(rows) % classes
    noise = np.random.default_rng(seed).normal(size=(rows, width))
    return (centres[labels] + spread * noise).astype(np.float32), labels


def mislabel(labels, share, seed=0):
    rng, classes = np.random.default_rng(seed), labels.max() + 1
    others = (labels + rng.integers(1, classes, len(labels))) % classes
    return np.where(rng.random(len(labels)) < share, others, labels)


def random_keys(rows, seed=0):
    return np.random.default_rng(seed).integers(0, 2**63, rows).astype(np.uint64)


def burst(features, frames, jitter=0.02, seed=0):
    """Each row several times over, with a little noise, as the frames of a burst are."""
    repeated = np.repeat(features, frames, axis=0)
    noise = np.random.default_rng(seed).normal(size=repeated.shape)
    return (repeated + jitter * noise).astype(np.float32)
