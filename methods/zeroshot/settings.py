"""Everything that decides a zero-shot model, apart from the collection."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

from ...errors import TypicaError
from ...phrases import hint
from . import OPTIONS, Codebook, Method
from . import Option as Option
from .hierarchy import Hierarchy, Taxonomy, match

MAX_TOPICS = 1_024
#: Words times topics: each worker holds a few float32 arrays of this size.
MAX_PARAMETERS = 2**25


@dataclass(frozen=True)
class Recipe:
    """The sizes of the forest and of pLSA, with a method's defaults filled in."""

    codebook: Codebook
    trees: int
    leaves: int
    topics: int
    iterations: int
    tolerance: float = 1e-4


@dataclass(frozen=True)
class ZeroShotSettings:
    hierarchy: Hierarchy
    method: Method = "prototypes"
    codebook: Codebook | None = None
    #: Classes to treat as unseen, whether or not they have training images.
    unseen: Sequence[str] = ()
    #: A split whose images, but never labels, refine the unseen classes.
    unlabelled: str | None = None
    trees: int | None = None
    leaves: int | None = None
    topics: int | None = None
    iterations: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "unseen", tuple(self.unseen))  # JSON gives it back as a list.
        for name, choices in (("method", Method), ("codebook", Codebook)):
            if (value := getattr(self, name)) and value not in get_args(choices):
                raise TypicaError(f"There is no {name} {value!r}: choose from {get_args(choices)}.")
        limits = {
            "trees": (1, 1_000),
            "leaves": (2, 4_096),
            "topics": (2, MAX_TOPICS),
            "iterations": (1, 10_000),
            "seed": (0, 2**32),
        }
        for name, (least, most) in limits.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise TypicaError(f"--{name} is {value}: choose from {least} to {most:,}.")
        if self.unlabelled and self.method == "paper":
            raise TypicaError(
                "--method paper cannot learn from --unlabelled: choose another method, "
                "or add --clear unlabelled."
            )

    def check(
        self, classes: Sequence[str], splits: Sequence[str], strict: bool = False
    ) -> tuple[Taxonomy, list[str]]:
        """Match the settings to a collection. Returns the model's classes and notes, or raises.

        `strict` is for a hierarchy that is new: see `match`.
        """
        if self.unlabelled and self.unlabelled not in splits:
            name = self.unlabelled
            raise TypicaError(f"--unlabelled {name!r} is not a split here{hint(name, splits)}")
        taxonomy, notes = match(self.hierarchy, classes, self.unseen, strict)
        recipe = self.recipe(taxonomy.seen)
        if self.method == "prototypes":
            if self.codebook or self.trees or self.leaves or self.topics or self.iterations:
                notes.append("The method 'prototypes' has no forest or topics: see --method.")
        elif recipe.trees * recipe.leaves * recipe.topics > MAX_PARAMETERS:
            raise TypicaError(
                f"{recipe.trees} trees x {recipe.leaves} leaves x {recipe.topics} topics is over "
                f"the limit of {MAX_PARAMETERS:,}: lower one of them."
            )
        return taxonomy, notes

    def recipe(self, seen: int) -> Recipe:
        paper = self.method == "paper"
        return Recipe(
            self.codebook or "cofi",
            self.trees or (10 if paper else 100),
            self.leaves or (100 if paper else 128),
            self.topics or (10 if paper else min(seen, MAX_TOPICS)),
            self.iterations or (100 if paper else 5),
        )

    def options(self) -> dict[str, Any]:
        """The method, and each other option of `zeroshot fit` that is not at its default."""
        given = {name: value for name in OPTIONS if (value := getattr(self, name))}
        return given | ({"unseen": list(self.unseen)} if self.unseen else {})

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "ZeroShotSettings":
        return replace(cls(**record), hierarchy=Hierarchy(**record["hierarchy"]))
