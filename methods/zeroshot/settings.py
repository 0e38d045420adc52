"""Everything that decides a zero-shot model, apart from the collection."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, get_args

from ...errors import TypicaError
from ...phrases import hint, listed
from . import Codebook, Method
from .hierarchy import Hierarchy, Taxonomy, match, match_names
from .methods import MAX_TOPICS, METHODS, Recipe

#: Words times topics: each worker holds a few float32 arrays of this size.
MAX_PARAMETERS = 2**25

_LIMITS = {
    "trees": (1, 1_000),
    "leaves": (2, 4_096),
    "topics": (2, MAX_TOPICS),
    "iterations": (1, 10_000),
    "seed": (0, 2**32),
}
_TOPIC_OPTIONS = ("codebook", "trees", "leaves", "topics", "iterations")


@dataclass(frozen=True)
class ZeroShotSettings:
    """The options of a zero-shot fit, as a store remembers them.

    Attributes
    ----------
    hierarchy : Hierarchy or None
        The classes and their groups. Only a method that reads names can do without.
    method : str
        A name in `METHODS`.
    codebook : {"coarse", "fine", "jcofi", "cofi"} or None
        The labels that the forest's trees split on. None is "cofi".
    unseen : sequence of str
        Classes to treat as unseen, whether or not they have training images.
    unlabelled : str or None
        A split whose images, but never labels, show what the unseen classes look like.
    trees, leaves, topics, iterations : int or None
        The sizes of the topic model: see `Recipe`. None takes the method's default.
    seed : int
        Seeds the forest, pLSA and the classes that calibration holds out.
    descriptions : mapping of str to str
        A few words on some of the classes, for a method that reads names.

    Raises
    ------
    TypicaError
        If an option is out of range, or the method cannot use `unlabelled`.
    """

    hierarchy: Hierarchy | None
    method: Method = "prototypes"
    codebook: Codebook | None = None
    unseen: Sequence[str] = ()
    unlabelled: str | None = None
    trees: int | None = None
    leaves: int | None = None
    topics: int | None = None
    iterations: int | None = None
    seed: int = 0
    descriptions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "unseen", tuple(self.unseen))  # JSON gives it back as a list.
        for name, choices in (("method", Method), ("codebook", Codebook)):
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise TypicaError(f"There is no {name} {value!r}: choose from {get_args(choices)}.")
        for name, (least, most) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise TypicaError(f"--{name} is {value}: choose from {least} to {most:,}.")
        if self.unlabelled and not METHODS[self.method].reference_folds:
            raise TypicaError(
                f"--method {self.method} cannot learn from --unlabelled: choose another method, "
                "or add --clear unlabelled."
            )

    @property
    def reads_names(self) -> bool:
        """Whether the method compares images with the classes' names, which takes a text model."""
        return METHODS[self.method].reads_names

    def check(
        self, classes: Sequence[str], splits: Sequence[str], strict: bool = False
    ) -> tuple[Taxonomy, list[str]]:
        """Match the settings to a collection.

        Parameters
        ----------
        classes : sequence of str
            The classes that have training images.
        splits : sequence of str
            The names of the collection's splits.
        strict : bool, default=False
            Whether to refuse names that look misspelt, as is right for a new hierarchy.

        Returns
        -------
        taxonomy : Taxonomy
            The classes of the model.
        notes : list of str
            What the user should know about the match.

        Raises
        ------
        TypicaError
            If the settings do not fit the collection, or the topic model would be too large.
        """
        if self.unlabelled and self.unlabelled not in splits:
            name = self.unlabelled
            raise TypicaError(f"--unlabelled {name!r} is not a split here{hint(name, splits)}")
        if self.reads_names:
            taxonomy, notes = match_names(self.hierarchy, classes, self.unseen, strict)
        elif self.hierarchy:
            taxonomy, notes = match(self.hierarchy, classes, self.unseen, strict)
        else:
            raise TypicaError(
                f"--method {self.method} needs a table of classes and groups: name one with "
                "--hierarchy FILE, or choose --method names."
            )
        if self.descriptions and not self.reads_names:
            notes.append(f"The method {self.method!r} ignores descriptions: see --method names.")
        if ignored := sorted(set(classes) & set(taxonomy.unseen)):
            notes.append(f"The labels of the unseen {listed(ignored)} in train are not used.")
        recipe = self.recipe(taxonomy.seen)
        if recipe is None:
            if self._given(_TOPIC_OPTIONS):
                notes.append(f"The method {self.method!r} has no forest or topics: see --method.")
        elif recipe.trees * recipe.leaves * recipe.topics > MAX_PARAMETERS:
            raise TypicaError(
                f"{recipe.trees} trees x {recipe.leaves} leaves x {recipe.topics} topics is over "
                f"the limit of {MAX_PARAMETERS:,}: lower one of them."
            )
        return taxonomy, notes

    def recipe(self, seen: int) -> Recipe | None:
        """The method's topic model for `seen` classes, with these options. None if it has none."""
        default = METHODS[self.method].recipe(seen)
        if default is None:
            return None
        return replace(default, seed=self.seed, **self._given(_TOPIC_OPTIONS))

    def options(self) -> dict[str, Any]:
        """The method, and each other option of `zeroshot fit` that is not at its default."""
        names = [f.name for f in fields(self) if f.name not in ("hierarchy", "descriptions")]
        return self._given(names) | ({"unseen": list(self.unseen)} if self.unseen else {})

    def to_record(self) -> dict[str, Any]:
        """The settings as values that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "ZeroShotSettings":
        """Read the settings back from what `to_record` gave."""
        hierarchy = record["hierarchy"] and Hierarchy(**record["hierarchy"])
        return replace(cls(**record), hierarchy=hierarchy)

    def renamed(self, names: Mapping[str, str], dropped: Sequence[str] = ()) -> "ZeroShotSettings":
        """The same settings for classes that have new `names`, and without the `dropped` ones."""
        return replace(
            self,
            hierarchy=self.hierarchy and self.hierarchy.renamed(names, dropped),
            unseen=[names.get(name, name) for name in self.unseen],
            descriptions={names.get(name, name): text for name, text in self.descriptions.items()},
        )

    def _given(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name))}
