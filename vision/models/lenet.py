"""The prototype paper's pilot network: a LeNet with 128 features, trained on the collection."""

import math

import numpy as np
import torch
from safetensors.torch import save
from torch import nn

from ..preprocessing import Preprocessing

LENET_PREPROCESSING = Preprocessing([28, 28], [28, 28], "squash", "bilinear", [0.5] * 3, [0.5] * 3)

_BATCH, _EPOCHS, _LEAST_STEPS = 64, 4, 300


def lenet(classes: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(512, 128), nn.ReLU()),
        *(nn.Dropout(0.25), nn.Linear(128, classes)),
    )


def train_lenet(pixels: np.ndarray, classes: np.ndarray, random_state: int = 0) -> bytes:
    """Train on uint8 pixels (image, 28, 28, 3) and class indices. Returns a safetensors file."""
    images, targets = torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(classes)
    steps = max(_EPOCHS * math.ceil(len(images) / _BATCH), _LEAST_STEPS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(random_state)
        model = lenet(int(classes.max()) + 1)
        optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
        passes = math.ceil(steps * _BATCH / len(images))
        order = torch.cat([torch.randperm(len(images)) for _ in range(passes)])
        for rows in order.split(_BATCH)[:steps]:
            loss = nn.functional.cross_entropy(model(images[rows] / 127.5 - 1), targets[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return save(model.state_dict())
