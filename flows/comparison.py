"""The collection as it is now, set against the store's last commit."""

from dataclasses import asdict, dataclass

import pandas as pd

from ..errors import DamagedStoreError, Failure, TypicaError
from ..storage.commits import TRAIN, Commit
from ..storage.sources.listing import Listing
from ..storage.store import Store
from ..tasks import guards
from ..tasks.recalling import recall, stored_table
from .stages import stage

_LOST = "its features were lost to damage: run typica on its source again"


@dataclass(frozen=True)
class Comparison:
    source: str
    listing: Listing
    previous: Commit | None
    #: The listing with each image's digest and place in a pack. Extraction fills in the gaps.
    table: pd.DataFrame
    #: The stored rows of the splits that this run replaces, if they could be read.
    stored: pd.DataFrame | None
    #: The stored rows of the splits that it keeps, and those of their images that it cannot.
    carried: dict[str, pd.DataFrame]
    lost: list[Failure]
    allow_removals: bool

    def described(self) -> pd.DataFrame:
        return self.table[self.table["row"] >= 0]

    def classes(self, table: pd.DataFrame) -> list[str]:
        train = self.carried.get(TRAIN, table[table["split"] == TRAIN])
        return sorted(set(train["label"].unique()) - {""})

    def failures(self, problems: dict[int, str]) -> list[Failure]:
        """All that failed. Raises if the failures, or the removals, are too many to go on."""
        rows = self.table.loc[sorted(problems), ["split", "path"]]
        several = self.table["split"].nunique() > 1
        unread = [
            Failure(f"{split}/{path}" if several else path, problems[place])
            for place, split, path in rows.itertuples()
        ]
        described = self.described()
        if described.empty or not (TRAIN in self.carried or (described["split"] == TRAIN).any()):
            raise TypicaError(
                f"No {'' if described.empty else 'training '}image of {self.source} can be used "
                f"({unread[0].path}: {unread[0].reason}): check that the source is whole."
            )
        if self.stored is not None and not self.allow_removals:
            guards.refuse_mass_removal(self.stored, described)
        return sorted([*self.listing.failures, *unread, *self.lost], key=lambda f: f.path)

    def differs(self, failures: list[Failure]) -> bool:
        """Whether a new commit would say anything that the last does not."""
        if self.previous is None or self.stored is None:
            return True
        if self.previous.summary["failures"] != [asdict(failure) for failure in failures]:
            return True
        return not self.table["same"].sum() == len(self.described()) == len(self.stored)


@stage("Compare")
def compare_with_store(
    store: Store, listing: Listing, source: str, split: str | None, verify: bool, removals: bool
) -> Comparison:
    previous, items = next(store.history(), None), listing.items
    kept = guards.carried_splits(previous, set(items["split"].unique()), source, split is not None)
    splits = previous.splits if previous else {}
    replaced = sum(stored.rows for name, stored in splits.items() if name not in kept)
    if not removals:
        guards.refuse_loss(replaced - len(items), replaced)

    live = store.packs.names()
    tables, carried, lost = [], {}, []
    for name, stored in splits.items():
        try:
            table = stored_table(stored)
        except DamagedStoreError:
            if not verify:
                raise
            # A listed split is known again by its content. One from elsewhere cannot be.
            lost += [Failure(f"{name}/", _LOST)] * (name in kept)
            continue
        if name not in kept:
            tables.append(table)
            continue
        whole = table["pack"].isin(live)
        lost += [Failure(f"{name}/{path}", _LOST) for path in table["path"][~whole]]
        if whole.any():
            carried[name] = table[whole]
    if TRAIN in kept and TRAIN not in carried:
        raise DamagedStoreError("The split train is damaged: run --verify on its own source first.")
    known = pd.concat(tables, ignore_index=True) if tables else None
    table = recall(items, known, live)
    return Comparison(source, listing, previous, table, known, carried, lost, removals)
