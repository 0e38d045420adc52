"""The choices that a store remembers, so that a nightly run need not repeat them."""

from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from ..errors import DamagedStoreError
from ..methods.hierarchy import Hierarchy
from ..methods.zeroshot_settings import ZeroShotSettings
from ..storage.zeroshot import settings_for
from ..tasks.heads import read_head_option
from .comparison import Comparison
from .survey import Survey


@dataclass(frozen=True)
class Settings:
    head: str | list[str]
    zeroshot: ZeroShotSettings | None
    #: What the commit keeps. The zero-shot settings are kept with their model.
    record: dict[str, Any]
    changed: bool
    notes: list[str] = field(default_factory=list)


def settle(state: Comparison, found: Survey, head: str | None, verify: bool) -> Settings:
    """What is not given stays as the last commit has it."""
    before = state.previous.settings if state.previous else {}
    fitted, notes = state.previous.zeroshot if state.previous else None, []
    try:
        stored = settings_for(None, fitted)
    except DamagedStoreError:
        if not verify:
            raise
        fitted = stored = None
        notes = ["The zero-shot settings were lost to damage: repeat `typica zeroshot fit`."]
    # A group/class tree gives the hierarchy when it is new or changed, and never overrules a file.
    tree = state.listing.groups
    given = found.hierarchy or (Hierarchy(tree) if tree and tree != before.get("tree") else None)
    zeroshot = settings_for(given, fitted)
    if zeroshot:
        splits = [*state.table["split"].unique(), *state.carried]
        zeroshot.check(state.classes(state.table), splits)
    own_head = read_head_option(head) if head else before.get("head", "auto")
    record = {
        "typica": version("typica"),
        "source": state.source,
        "head": own_head,
        "tree": tree or before.get("tree"),
        "inputs": sorted({*before.get("inputs", ()), *found.inputs}),
    }
    return Settings(own_head, zeroshot, record, record != before or zeroshot != stored, notes)
