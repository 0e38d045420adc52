"""PHOG against one written with scikit-image's Canny and NumPy, on one core.

python benchmarks/phog.py
"""

import time

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data, feature

from typica.vision.descriptors.phog import phog


def reference_phog(image, levels=3, bins=20, angle=180):
    """Blurs once, votes once at the finest level, and sums upward, as typica does."""
    smooth = ndimage.gaussian_filter(np.asarray(image.convert("L"), "f4") / 255, 1, mode="nearest")
    y, x = np.nonzero(feature.canny(smooth, sigma=0, mode="nearest"))
    down, across = ndimage.sobel(smooth, 0)[y, x], ndimage.sobel(smooth, 1)[y, x]
    chosen = np.floor(np.degrees(np.arctan2(down, across)) / angle * bins).astype(int) % bins
    side = 2**levels
    cell = y * side // image.height * side + x * side // image.width
    finest = np.bincount(cell * bins + chosen, np.hypot(down, across), side * side * bins)
    flat = np.concatenate(
        [
            finest.reshape(2**level, side >> level, 2**level, -1, bins).sum(axis=(1, 3)).ravel()
            for level in range(levels + 1)
        ]
    )
    return flat / (flat.sum() or 1)


def milliseconds(function, images):
    rounds = []
    for _ in range(15):
        start = time.process_time()
        for image in images:
            function(image)
        rounds.append(time.process_time() - start)
    return 1000 * np.median(rounds) / len(images)


def main():
    photos = [Image.fromarray(a) for a in (data.astronaut(), data.coffee(), data.chelsea())]
    print("| Image | typica, ms | scikit-image and NumPy, ms | Ratio | Largest L1 difference |")
    print("|---|---|---|---|---|")
    for size in [(32, 32), (224, 224), (500, 375)]:
        images = [photo.resize(size) for photo in photos]
        gap = max(np.abs(phog(image) - reference_phog(image)).sum() for image in images)
        ours, theirs = milliseconds(phog, images), milliseconds(reference_phog, images)
        print(f"| {size} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} | {gap:.4f} |")


if __name__ == "__main__":
    main()
