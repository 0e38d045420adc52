"""Drawn shapes, the collection that most tests describe."""

import numpy as np
from PIL import Image, ImageDraw

SHAPES = ("circle", "cross", "square")


def draw_shape(shape, seed):
    """A picture that even PHOG can classify, and that differs for every seed."""
    rng = np.random.default_rng([seed, SHAPES.index(shape)])
    image = Image.new("RGB", (48, 48), tuple(rng.integers(170, 256, 3).tolist()))
    low, high = rng.integers(5, 12, 2).tolist(), rng.integers(36, 43, 2).tolist()
    pen, colour = ImageDraw.Draw(image), tuple(rng.integers(0, 90, 3).tolist())
    if shape == "cross":
        pen.line([*low, *high], colour, 5)
        pen.line([low[0], high[1], high[0], low[1]], colour, 5)
    else:
        (pen.ellipse if shape == "circle" else pen.rectangle)([*low, *high], colour)
    return image


def write_photos(root, train=12, val=4):
    for split, seeds in {"train": range(train), "val": range(1000, 1000 + val)}.items():
        for shape in SHAPES:
            for seed in seeds:
                (root / split / shape).mkdir(parents=True, exist_ok=True)
                draw_shape(shape, seed).save(root / split / shape / f"{seed}.png")
    return root
