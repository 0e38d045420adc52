"""What makes features comparable: the weights, the preprocessing and the fidelity."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ..preprocessing import Preprocessing
    from .base import Family

Precision = Literal["auto", "float32", "int8"]
View = Literal["crop", "whole"]
Device = Literal["auto", "cpu", "cuda"]

DEFAULT_MODEL = "vit_small_patch14_dinov2.lvd142m"
#: The digest of the default model's published tensors.
DEFAULT_WEIGHTS = "d4beb1360dfcd99a14d0b06416bc128677c582027b6f902b4234caf3bd3bfd5c"
PRECOMPUTED = "precomputed"

# Stores find their packs by `Identity.key`, so this list must never change.
_FORMAT_1_FIELDS = (
    *("name", "library", "width", "fidelity"),
    *("weights", "options", "sample_width", "frozen"),
)


@dataclass(frozen=True)
class Identity:
    """The one model that a store belongs to. The engine and the device are no part of it.

    Attributes
    ----------
    name : str
        The model's full name, as `--model` takes it.
    library : str
        The name of the model's family. Ask `family` about it, and do not compare it.
    width : int
        The number of features of one image.
    fidelity : {"default", "float32", "int8"}
        How closely the features follow those computed in float32.
    weights : str
        The digest of a network's tensors. It is empty for other models.
    options : dict
        The arguments of a network's `Preprocessing`, or the settings of a descriptor.
    sample_width : int or None
        The length of one local sample, where an image's features are a row of such samples.
    frozen : dict of str to str
        The digests of the files that the store keeps because they cannot be downloaded, by their
        role: "weights" or "int8".
    """

    name: str
    library: str
    width: int
    fidelity: Literal["default", "float32", "int8"] = "float32"
    weights: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    sample_width: int | None = None
    frozen: dict[str, str] = field(default_factory=dict)

    @property
    def family(self) -> "Family":
        """The model's family, whose attributes say how other layers should treat it."""
        from .families import family_named  # The families' modules import this one.

        return family_named(self.library)

    @property
    def is_network(self) -> bool:
        """Whether the model has weights, and so runs on an engine."""
        return bool(self.weights)

    @property
    def preprocessing(self) -> "Preprocessing":
        """How a network's input is made from an image. Other models have none."""
        from ..preprocessing import Preprocessing  # It imports NumPy, which `--help` must not.

        return Preprocessing(**self.options)

    @property
    def framing(self) -> str:
        """A network's view and size, as in "whole view at 224 px". It is empty for other models."""
        if "crop" not in self.options:
            return ""
        return f"{self.preprocessing.view} view at {self.preprocessing.size} px"

    @property
    def needs_training(self) -> bool:
        """Whether the model learns from the collection's labels, and has not done so yet."""
        return self.family.learns_from_labels and "weights" not in self.frozen

    @property
    def key(self) -> str:
        """A digest of the fields. One added after format 1 counts only if it is not at its default.

        A store's packs of features lie under this key, so a new field hides none of them.
        """
        defaults = vars(type(self)(self.name, self.library, self.width))
        counted = {
            name: value
            for name, value in asdict(self).items()
            if name in _FORMAT_1_FIELDS or value != defaults[name]
        }
        return hashlib.sha256(json.dumps(counted, sort_keys=True).encode()).hexdigest()[:24]

    def __str__(self) -> str:
        if not self.is_network:
            return f"{self.name} ({self.width} features)"
        parts = [f"weights {self.weights[:8]}", self.framing, f"{self.fidelity} fidelity"]
        return f"{self.name} ({', '.join(filter(None, parts))})"
