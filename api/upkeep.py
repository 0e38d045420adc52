"""What a store holds, whether it is whole, and freeing what it no longer needs."""

import os
from dataclasses import dataclass
from datetime import timedelta

from ..storage.health import find_damage, stored_bytes
from ..storage.pruning import GRACE_HOURS, Pruned, prune_store
from ..storage.store import FORMAT, Store
from ..vision.identity import Identity
from .types import Location


@dataclass(frozen=True)
class Status:
    store: str
    format: int
    model: Identity
    #: The latest commit's number and time; None while no run has finished.
    commit: int | None
    time: str | None
    commits: int
    images: int
    classes: int
    splits: dict[str, int]
    failed: int
    zeroshot: bool
    packs: int
    bytes: int
    whole: bool
    problems: list[str]

    def lines(self) -> list[str]:
        splits = ", ".join(f"{name} {count:,}" for name, count in self.splits.items())
        latest = [
            f"Commit   {self.commit} of {self.time}",
            f"Images   {self.images:,} in {self.classes:,} classes ({splits})",
            f"Failed   {self.failed:,}",
            *["Also     a zero-shot model"] * self.zeroshot,
        ]
        return [
            f"Store    {self.store} (format {self.format})",
            f"Model    {self.model}",
            *(latest if self.commit else ["Commit   none: no run has finished"]),
            f"Size     {self.bytes / 1e6:,.1f} MB (commits {self.commits}, packs {self.packs:,})",
            f"Whole    {'yes' if self.whole else 'no'}",
            *self.problems[:10],
        ]


def status(store: Location, *, verify: bool = False) -> Status:
    """Whole means that no file of the latest commit is missing. `verify` also reads them all."""
    opened = Store.open(os.fspath(store))
    commit, problems = find_damage(opened, verify)
    return Status(
        store=opened.url,
        format=FORMAT,
        model=opened.identity,
        commit=commit.number if commit else None,
        time=commit.time if commit else None,
        commits=len(opened.commit_names()),
        images=commit.images if commit else 0,
        classes=len(commit.classes) if commit else 0,
        splits={name: split.rows for name, split in commit.splits.items()} if commit else {},
        failed=commit.summary["failed"] if commit else 0,
        zeroshot=bool(commit and commit.zeroshot),
        packs=len(opened.packs.names()),
        bytes=stored_bytes(opened),
        whole=not problems,
        problems=problems,
    )


def prune(store: Location, *, grace_hours: float = GRACE_HOURS) -> Pruned:
    """Delete what neither the last two commits nor a run in progress needs.

    An unfinished run counts as in progress until it has written nothing for `grace_hours`.
    """
    return prune_store(Store.open(os.fspath(store)), timedelta(hours=grace_hours))
