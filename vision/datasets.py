"""The classic small data sets, through torchvision's own loaders. Nothing is downloaded."""

from pathlib import Path

import numpy as np

#: The uint8 images and their labels, by the name of the split.
Splits = dict[str, tuple[np.ndarray, list[str]]]


def read_mnist(folder: Path, fashion: bool) -> Splits:
    """Read MNIST or one of its relatives.

    Parameters
    ----------
    folder : Path
        Holds the unpacked IDX files.
    fashion : bool
        Whether the classes get Fashion-MNIST's names. Otherwise they are named by their numbers.

    Returns
    -------
    dict of str to (ndarray, list of str)
        For each split found, its images of shape (n_images, height, width), and its labels.

    Raises
    ------
    ValueError
        If a split has more or fewer labels than images.
    """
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
    """Read CIFAR-10 or CIFAR-100. They are pickles, so torchvision opens only the published bytes.

    Parameters
    ----------
    folder : Path
        The unpacked archive, under its published name.

    Returns
    -------
    dict of str to (ndarray, list of str)
        For "train" and "test", the images of shape (n_images, 32, 32, 3), and their labels.
    """
    from torchvision.datasets import CIFAR10, CIFAR100

    loader = CIFAR100 if folder.name == CIFAR100.base_folder else CIFAR10
    sets = {split: loader(folder.parent, train=split == "train") for split in ("train", "test")}
    return {
        split: (loaded.data, [loaded.classes[number] for number in loaded.targets])
        for split, loaded in sets.items()
    }
