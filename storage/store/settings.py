"""The options that a store remembers. Each holds until its owner changes or clears it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from ...methods.zeroshot.hierarchy import Hierarchy
from ...methods.zeroshot.settings import ZeroShotSettings
from .commits import Commit
from .upgrade import settings_record


@dataclass(frozen=True)
class Settings:
    """Everything besides the model and the images that shapes a commit's results.

    Attributes
    ----------
    typica : str
        The version that computed the results. Another version computes them again.
    options : dict
        The remembered options of `run` that have been given and have no attribute of their own
        here. `head` is one: "auto", "fitted", or the classes of the network's own head.
    labels : dict
        For each split, the URL of its label table, or None if it has none. A split is absent if
        typica 0.1 wrote it, which did not record this.
    tree : dict or None
        The groups of each class, if the source is a group/class tree.
    use_tree : bool
        Whether the tree may serve as the hierarchy. Removing the zero-shot model ends that.
    hierarchy : str or None
        The URL of the hierarchy's file, if one was given. It overrules the tree.
    zeroshot : ZeroShotSettings or None
        The hierarchy's content and the options of `zeroshot fit`. They are kept even while no
        model can be fitted with them.
    inputs : list of str
        Every table that was ever read, which no output may replace.
    """

    typica: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str | None] = field(default_factory=dict)
    tree: Mapping[str, list[str]] | None = None
    use_tree: bool = True
    hierarchy: str | None = None
    zeroshot: ZeroShotSettings | None = None
    inputs: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, commit: Commit | None) -> "Settings":
        """The settings that a commit holds, or the defaults if there is no commit."""
        record = settings_record(commit) if commit else {}
        own = {f.name: record[f.name] for f in fields(cls) if f.name in record}
        if own.get("zeroshot"):
            own["zeroshot"] = ZeroShotSettings.from_record(own["zeroshot"])
        return cls(**own, options={name: record[name] for name in record if name not in own})

    def to_record(self) -> dict[str, Any]:
        """The settings as a commit's record holds them."""
        record = asdict(self)
        return record.pop("options") | record

    @property
    def head(self) -> str | list[str]:
        """The head option, which is "auto" unless another was given."""
        return self.options.get("head", "auto")

    def with_hierarchy(self, hierarchy: Hierarchy, url: str | None) -> "Settings":
        """The same zero-shot options with the hierarchy of the file `url`, or else of the tree."""
        zeroshot = replace(self.zeroshot or ZeroShotSettings(hierarchy), hierarchy=hierarchy)
        return replace(self.reading(url), hierarchy=url, zeroshot=zeroshot, use_tree=True)

    def is_new(self, hierarchy: Hierarchy | None) -> bool:
        """Whether a hierarchy is given that is not the remembered one."""
        known = self.zeroshot.hierarchy if self.zeroshot else None
        return hierarchy not in (None, known)

    def reading(self, *urls: str | None) -> "Settings":
        """The same settings, with some more tables among the inputs."""
        return replace(self, inputs=sorted({*self.inputs, *filter(None, urls)}))

    def shown(self) -> dict[str, Any]:
        """The remembered options by name, as `status` shows them."""
        shown: dict[str, Any] = {
            **self.options,
            "head": self.head,
            "labels": {split: url for split, url in self.labels.items() if url},
            "hierarchy": None,
            "zeroshot": None,
        }
        if self.zeroshot:
            if self.zeroshot.hierarchy:
                shown["hierarchy"] = self.hierarchy or "the source's group/class folders"
            shown["zeroshot"] = self.zeroshot.options()
        return shown
