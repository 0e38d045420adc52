"""What makes features comparable: the weights, the preprocessing and the fidelity."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Precision = Literal["auto", "float32", "int8"]
Device = Literal["auto", "cpu", "cuda"]

DEFAULT_MODEL = "vit_small_patch14_dinov2.lvd142m"
PRECOMPUTED = "precomputed"


@dataclass(frozen=True)
class Identity:
    """The one model that a store belongs to. Engine and device are no part of it."""

    name: str
    library: Literal["timm", "torchvision", "lenet", "phog", "gist", "precomputed"]
    width: int
    fidelity: Literal["default", "float32", "int8"] = "float32"
    #: Digest of the network's tensors.
    weights: str = ""
    #: Arguments of `Preprocessing`, or of the descriptor.
    options: dict[str, Any] = field(default_factory=dict)
    #: Length of one local sample, where an image's features are a row of them.
    sample_width: int | None = None
    #: Files that the store keeps because no hub has them: role ("weights", "int8") to digest.
    frozen: dict[str, str] = field(default_factory=dict)

    @property
    def is_network(self) -> bool:
        return bool(self.weights)

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:24]

    def __str__(self) -> str:
        if not self.is_network:
            return f"{self.name} ({self.width} features)"
        return f"{self.name} (weights {self.weights[:8]}, {self.fidelity} fidelity)"
