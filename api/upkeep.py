"""What a store holds, whether it is whole, and freeing what it no longer needs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import DamagedStoreError
from ..flows.options import Location
from ..phrases import listed
from ..storage.store.health import find_damage, stored_bytes
from ..storage.store.maintenance import GRACE_HOURS, Pruned, prune_store
from ..storage.store.root import FORMAT, Store
from ..storage.store.settings import Settings
from ..vision.models.identity import Identity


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
    #: Where each split came from.
    sources: dict[str, str]
    #: The options that later runs keep: `head`, `labels` (by split), `hierarchy` and `zeroshot`.
    settings: dict[str, Any]

    def lines(self) -> list[str]:
        splits = ", ".join(f"{name} {count:,}" for name, count in self.splits.items())
        latest = [
            f"Commit   {self.commit} of {self.time}",
            f"Images   {self.images:,} in {self.classes:,} classes ({splits})",
            f"Failed   {self.failed:,}",
            *self._setting_lines(),
        ]
        return [
            f"Store    {self.store} (format {self.format})",
            f"Model    {self.model}",
            *(latest if self.commit else ["Commit   none: no run has finished"]),
            f"Size     {self.bytes / 1e6:,.1f} MB (commits {self.commits}, packs {self.packs:,})",
            f"Whole    {'yes' if self.whole else 'no'}",
            *self.problems[:10],
        ]

    def _setting_lines(self) -> Iterator[str]:
        for title, by_split in {"Source": self.sources, "Labels": self.settings["labels"]}.items():
            for url in dict.fromkeys(by_split.values()):
                splits = ", ".join(split for split in by_split if by_split[split] == url)
                yield f"{title:8} {url} ({splits})"
        head = self.settings["head"]
        yield f"Head     {head if isinstance(head, str) else f'its own, of {len(head):,} classes'}"
        if options := self.settings["zeroshot"]:
            shown = (
                options | {"unseen": listed(options["unseen"], 12)}
                if "unseen" in options
                else options
            )
            named = "; ".join(f"{name} {value}" for name, value in shown.items())
            state = "a zero-shot model" if self.zeroshot else "zero-shot settings, but no model"
            yield f"Also     {state} ({named})"
            yield f"Groups   from {self.settings['hierarchy']}"


def status(store: Location, *, verify: bool = False) -> Status:
    """Whole means that no file of the latest commit is missing or empty. `verify` reads them."""
    opened = Store.open(os.fspath(store))
    commit, settings, problems = None, Settings(), []
    try:
        if commit := opened.newest():
            problems += find_damage(opened, commit, verify)
        settings = Settings.of(commit)
    except DamagedStoreError as error:
        problems = problems or [str(error)]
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
        sources={name: split.source for name, split in commit.splits.items()} if commit else {},
        settings=settings.options(),
    )


def prune(store: Location, *, grace_hours: float = GRACE_HOURS) -> Pruned:
    """Delete what neither the last two commits nor an unfinished run needs.

    The work of an unfinished run is kept until it has written nothing for `grace_hours`.
    """
    return prune_store(Store.open(os.fspath(store)), grace_hours)
