"""From packs in any order to splits in order of class."""

from ..storage.arrays import Group
from ..storage.commits import TRAIN, Commit, Split
from ..storage.store import Store
from ..tasks.parts import Part
from ..tasks.splits import gather, write_split
from .comparison import Comparison
from .fanout import fan_out
from .stages import stage


@stage("Gather")
def gather_splits(store: Store, run: Group, state: Comparison) -> Commit:
    """Return the draft of a commit, whose splits have their images and features."""
    described = state.described()
    classes, width = state.classes(described), store.identity.width
    tables = {str(name): rows for name, rows in described.groupby("split", observed=True)}
    tables |= state.carried
    splits: dict[str, Split] = {}
    for name in sorted(tables, key=lambda name: (name != TRAIN, name)):
        carried = state.previous and name in state.carried and state.previous.splits[name]
        source = carried.source if carried else state.source
        splits[name] = write_split(run, name, tables[name], classes, width, source)
    parts = [Part(split, rows) for split in splits.values() for rows in split.blocks(8)]
    list(fan_out("Gather", gather, parts, store))
    packs = sorted({pack for table in tables.values() for pack in table["pack"].unique()})
    return Commit(store.url, tuple(classes), splits, run.child("model").make(), packs=packs)
