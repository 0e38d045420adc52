"""Small networks with random weights, so that most tests need no download."""

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from sklearn.datasets import load_sample_image


def save_random_weights(path, name="test_resnet", classes=3, seed=0):
    torch.manual_seed(seed)
    model = timm.create_model(name, num_classes=classes)
    save_file(model.state_dict(), path)
    return path


def photographs(count):
    """Parts of scikit-learn's two photographs, of many shapes."""
    rng = np.random.default_rng(0)
    whole = [Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")]
    corners = rng.integers([0, 0, 300, 250], [150, 120, 640, 427], (count, 4)).tolist()
    return [whole[i % 2].crop(box) for i, box in enumerate(corners)]
