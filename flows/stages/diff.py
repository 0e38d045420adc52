"""The collection as it is now, set against the store's last commit."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...analysis.diff import (
    carried_splits,
    packs_of,
    recall,
    refuse_mass_removal,
    refuse_withheld,
    stored_table,
)
from ...errors import DamagedStoreError, Failure, RefusedError
from ...storage.decisions.record import Record
from ...storage.sources.listing import Listing
from ...storage.store.commits import TRAIN, Commit
from ...storage.store.root import Store
from ...tasks.health import verify_packs
from ..options import RunOptions
from ..runtime.cluster import connection
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .prepare import Preparation


@dataclass(frozen=True)
class Diff:
    """The listed collection beside the commit that the run builds on.

    Attributes
    ----------
    options : RunOptions
    listing : Listing
    previous : Commit or None
    table : DataFrame
        The listing's items, with each image's digest and its `pack` and `row` in the store. `row`
        is -1 for an image that has yet to be read. Extraction fills those in.
    stored : DataFrame or None
        The stored rows of the splits that this run replaces, if there are any that can be read.
    carried : dict of str to DataFrame
        The stored rows of each split that this run keeps without listing it.
    lost : list of Failure
        The images of kept splits whose features were lost to damage.
    unmeasured : frozenset of str
        The packs of `previous` that lack their images' sizes and quality. Listed images that lie in
        them count as yet to be read.
    """

    options: RunOptions
    listing: Listing
    previous: Commit | None
    table: pd.DataFrame
    stored: pd.DataFrame | None
    carried: dict[str, pd.DataFrame]
    lost: list[Failure]
    unmeasured: frozenset[str]

    @property
    def source(self) -> str:
        """The URL of the collection that the run lists."""
        return self.options.source

    def described(self) -> pd.DataFrame:
        """The rows of `table` that have features."""
        return self.table[self.table["row"] >= 0]

    def tables(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The rows of each split, from some rows of the listing and from the kept splits."""
        listed = {str(name): rows for name, rows in table.groupby("split", observed=True)}
        return listed | self.carried

    def sources(self) -> dict[str, str]:
        """The URL that each split comes from."""
        before = self.previous.sources if self.previous else {}
        listed = dict.fromkeys(self.described()["split"].unique(), self.source)
        return listed | {name: before[name] for name in self.carried}

    def failures(self, problems: dict[int, str]) -> tuple[list[Failure], dict[str, Any]]:
        """Collect everything that failed, and refuse to go on if it is too much.

        Parameters
        ----------
        problems : dict of int to str
            For each row of `table` that extraction could not use, the reason.

        Returns
        -------
        failures : list of Failure
            What failed in this run.
        summary : dict
            The commit's record of the failures, which also keeps those of the kept splits.

        Raises
        ------
        RefusedError
            If no training image is usable, or over half of a split is gone or withheld.
        """
        rows = self.table.loc[sorted(problems), ["split", "path"]]
        several = self.table["split"].nunique() > 1
        unread = [
            (Failure(f"{split}/{path}" if several else path, problems[place]), (split, path))
            for place, split, path in rows.itertuples()
        ]
        unlisted = [(f, self.listing.places.get(f.path, ("", ""))) for f in self.listing.failures]
        lost = [(f, f.path.split("/", 1)) for f in self.lost]
        found = sorted([*unlisted, *unread, *lost], key=lambda pair: pair[0].path)
        described = self.described()
        if described.empty or not (TRAIN in self.carried or (described["split"] == TRAIN).any()):
            first = (unread or found)[0][0]
            raise RefusedError(
                f"No {'' if described.empty else 'training '}image of {self.source} can be used "
                f"({first.path}: {first.reason}): check that the source is whole."
            )
        if not self.options.allow_removals:
            refuse_withheld(self.table, problems)
        self.guard_removals(described)

        earlier = self.previous.summary["failures"] if self.previous else []
        entries = [entry for entry in earlier if entry.get("split") in self.carried]
        entries += [
            {"path": failure.path, "reason": failure.reason, "split": split, "image": path}
            for failure, (split, path) in found
        ]
        entries.sort(key=lambda entry: (entry["path"], entry["split"]))
        return [failure for failure, _ in found], {"failed": len(entries), "failures": entries}

    def guard_removals(self, table: pd.DataFrame) -> None:
        """Raise RefusedError if `table` lacks over half of a split, unless that is allowed."""
        if self.previous and self.stored is not None and not self.options.allow_removals:
            # With --split, the user has said which split the source replaces.
            sources = {} if self.options.split else self.previous.sources
            relocated = [name for name, source in sources.items() if source != self.source]
            refuse_mass_removal(self.stored, table, relocated)

    def differs(self, summary: dict[str, Any]) -> bool:
        """Whether a new commit, with this record of failures, would say anything new."""
        if self.previous is None or self.stored is None or self.previous.summary != summary:
            return True
        if self.previous.sources != self.sources():
            return True
        return not self.table["same"].sum() == len(self.described()) == len(self.stored)


@stage("Compare")
def compare_with_store(store: Store, found: Preparation, options: RunOptions) -> Diff:
    """Find which of the listed images the store knows, and which stored splits the run keeps.

    Parameters
    ----------
    store : Store
        It need not have been made yet.
    found : Preparation
    options : RunOptions

    Returns
    -------
    Diff

    Raises
    ------
    TypicaError
        If there would be no `train` split, or a split has already lost over half of its images.
    """
    previous, items, dropped = found.previous, found.listing.items, options.drop_split or ()
    listed = set(items["split"].unique())
    kept = carried_splits(previous, listed, options.source, options.split is not None, dropped)
    live, unmeasured = packs_of(store, previous)
    tables, carried, lost = [], {}, []
    for name, source in previous.sources.items() if previous else ():
        if name in dropped or not previous:
            continue
        reason = f"it was lost to damage: run typica on {source} with --split {name}"
        try:
            table = stored_table(previous, name)
        except DamagedStoreError:
            if not options.verify:
                raise
            # A listed split is known again by its content. One from elsewhere cannot be.
            if name in kept:
                lost.append(Failure(f"{name}/", reason))
            continue
        if name not in kept:
            tables.append(table)
            continue
        whole = table["pack"].isin(live)
        lost += [Failure(f"{name}/{path}", reason) for path in table["path"][~whole]]
        if whole.any():
            carried[name] = table[whole]
    if TRAIN in kept and TRAIN not in carried:
        raise DamagedStoreError("The split train is damaged: run --verify on its own source first.")
    known = pd.concat(tables, ignore_index=True) if tables else None
    table = recall(items, known, live - unmeasured)
    diff = Diff(options, found.listing, previous, table, known, carried, lost, unmeasured)
    diff.guard_removals(diff.table)
    return diff


@stage("Verify")
def verify_store(store: Store) -> list[str]:
    """Read every pack, commit and decision, withdraw the damaged ones, and return notes on them."""
    connection().require_reach(store.url)
    names = store.packs.names()
    parts = [names[start : start + 16] for start in range(0, len(names), 16)]
    damage = [reason for found in fan_out("Verify", verify_packs, parts, store) for reason in found]
    notes = [f"Rebuilt after damage: {reason}." for reason in damage]
    for reason in store.withdraw_damaged_commits():
        notes.append(
            f"The record of {reason}. If it was the latest, the options, splits and zero-shot "
            "model that it added are lost: check `typica status`, and give them again."
        )
    for url in Record(store.url).withdraw_damaged():
        notes.append(
            f"The decisions in {url} are damaged, and no longer count. To get them back, restore "
            "that file from a copy and delete the `.damaged` file beside it."
        )
    return notes
