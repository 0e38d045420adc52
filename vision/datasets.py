"""The classic small data sets, through torchvision's own loaders. Nothing is downloaded."""

from pathlib import Path

import numpy as np

Splits = dict[str, tuple[np.ndarray, list[str]]]  # images and labels, by split


def read_mnist(folder: Path, fashion: bool) -> Splits:
    """Read a folder of unpacked IDX files. Classes are numbers, except for Fashion-MNIST."""
    from torchvision.datasets import mnist

    splits = {}
    for split, prefix in {"train": "train", "test": "t10k"}.items():
        if any(folder.glob(f"{prefix}-*")):
            images = mnist.read_image_file(str(folder / f"{prefix}-images-idx3-ubyte")).numpy()
            numbers = mnist.read_label_file(str(folder / f"{prefix}-labels-idx1-ubyte")).tolist()
            if len(numbers) != len(images):
                raise ValueError(f"{len(images)} images have {len(numbers)} labels")
            names = dict(enumerate(mnist.FashionMNIST.classes if fashion else ()))
            splits[split] = images, [names.get(number, str(number)) for number in numbers]
    return splits


def read_cifar(folder: Path) -> Splits:
    """Read CIFAR-10 or -100. These are pickles: torchvision opens only the published bytes."""
    from torchvision.datasets import CIFAR10, CIFAR100

    loader = CIFAR100 if folder.name == CIFAR100.base_folder else CIFAR10
    sets = {split: loader(folder.parent, train=split == "train") for split in ("train", "test")}
    return {
        split: (loaded.data, [loaded.classes[number] for number in loaded.targets])
        for split, loaded in sets.items()
    }
