"""The family of the prototype paper's pilot network: a LeNet, trained on the collection."""

import math
from typing import Any

from .base import Classifier, State, TrainedFamily

_WIDTH = 128
_BATCH, _EPOCHS, _LEAST_STEPS = 64, 4, 300
_PREPROCESSING = {"resize": [28, 28], "crop": [28, 28], "mean": [0.5] * 3, "std": [0.5] * 3}
_PREPROCESSING |= {"mode": "squash", "interpolation": "bilinear"}


def _layers(classes: int) -> Any:
    from torch import nn

    return nn.Sequential(
        *(nn.Conv2d(3, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(512, _WIDTH), nn.ReLU()),
        *(nn.Dropout(0.25), nn.Linear(_WIDTH, classes)),
    )


def _build(name: str, state: State | None, published: bool, feed: object) -> Classifier:
    from .networks import load_checkpoint

    state = state or {}
    return Classifier(name, load_checkpoint(_layers, state), _PREPROCESSING, state)


def _train(pixels: Any, classes: Any) -> bytes:
    import torch
    from safetensors.torch import save

    images, targets = torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(classes)
    steps = max(_EPOCHS * math.ceil(len(images) / _BATCH), _LEAST_STEPS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = _layers(int(classes.max()) + 1)
        optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
        passes = math.ceil(steps * _BATCH / len(images))
        order = torch.cat([torch.randperm(len(images)) for _ in range(passes)])
        for rows in order.split(_BATCH)[:steps]:
            loss = torch.nn.functional.cross_entropy(model(images[rows] / 127.5 - 1), targets[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return save(model.state_dict())


FAMILY = TrainedFamily(
    name="lenet",
    title="LeNet",
    listed_as="lenet",
    takes=lambda name: name == "lenet",
    build=_build,
    train=_train,
    width=_WIDTH,
    preprocessing=_PREPROCESSING,
    cpu_rate=200,
)
