"""What a store holds, which options it remembers, and whether it is whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import DamagedStoreError
from ..phrases import listed
from ..storage.decisions.record import Record
from ..storage.store.health import find_damage, stored_bytes
from ..storage.store.root import Store
from ..storage.store.settings import Settings
from ..vision.models.identity import Identity


@dataclass(frozen=True)
class Status:
    """What a store holds, and whether it is whole.

    Attributes
    ----------
    store : str
        Its absolute path or URL.
    format : int
        The version of its format.
    model : Identity
        The model that it belongs to, with its `name`, `width` and `fidelity`.
    commit : int or None
        The number of the latest commit, or None if no run has finished.
    time : str or None
        When that commit was made, in ISO 8601.
    commits : int
        The commits that have not been pruned.
    images, classes : int
        The images in all splits, and the classes of `train`.
    splits : dict of str to int
        The images in each split.
    failed : int
        The files that could not be used.
    zeroshot : bool
        Whether it has a zero-shot model.
    packs, bytes : int
        Its packs, and the size of all its files.
    whole : bool
        Whether `problems` is empty.
    problems : list of str
        A sentence for each missing or damaged part.
    sources : dict of str to str
        Where each split came from.
    settings : dict
        The options that later runs keep: `head`, `labels` (by split), `hierarchy` and `zeroshot`.
    pending_decisions : bool
        Whether it has decisions that no run has applied yet.
    """

    store: str
    format: int
    model: Identity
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
    sources: dict[str, str]
    settings: dict[str, Any]
    pending_decisions: bool

    def lines(self) -> list[str]:
        """The status as the command prints it."""
        splits = ", ".join(f"{name} {count:,}" for name, count in self.splits.items())
        latest = [
            f"Commit   {self.commit} of {self.time}",
            f"Images   {self.images:,} in {self.classes:,} classes ({splits})",
            f"Failed   {self.failed:,}",
            *self._setting_lines(),
            *(["Pending  decisions, which `typica update` applies"] * self.pending_decisions),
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
        places = {"Source": self.sources, "Labels": self.settings["labels"]}
        for title, by_split in (places | {"Pictures": self.settings.get("images", {})}).items():
            for url in dict.fromkeys(by_split.values()):
                splits = ", ".join(split for split in by_split if by_split[split] == url)
                yield f"{title:8} {url} ({splits})"
        for name, value in self.settings.items():
            if name == "head" and not isinstance(value, str):
                yield f"Head     its own, of {len(value):,} classes"
            elif name not in ("labels", "images", "hierarchy", "zeroshot"):
                yield f"{name.capitalize():8} {value}"
        if options := self.settings["zeroshot"]:
            shown = dict(options)
            if "unseen" in shown:
                shown["unseen"] = listed(shown["unseen"], 12)
            named = "; ".join(f"{name} {value}" for name, value in shown.items())
            state = "a zero-shot model" if self.zeroshot else "zero-shot settings, but no model"
            yield f"Also     {state} ({named})"
        if self.settings["hierarchy"]:
            yield f"Groups   from {self.settings['hierarchy']}"


def status_of(store: Store, verify: bool) -> Status:
    """Describe a store's latest commit. `verify` also tests every checksum."""
    commit, settings, problems, pending = None, Settings(), [], False
    try:
        if commit := store.newest():
            problems += find_damage(store, commit, verify)
        settings = Settings.of(commit)
        pending = len(Record(store.url).read_new()) > (commit.batches if commit else 0)
    except DamagedStoreError as error:
        problems = problems or [str(error)]
    return Status(
        store=store.url,
        format=store.stored_format(),
        model=store.identity,
        commit=commit.number if commit else None,
        time=commit.time if commit else None,
        commits=len(store.commit_names()),
        images=commit.images if commit else 0,
        classes=len(commit.classes) if commit else 0,
        splits={name: split.rows for name, split in commit.splits.items()} if commit else {},
        failed=commit.summary["failed"] if commit else 0,
        zeroshot=bool(commit and commit.zeroshot),
        packs=len(store.packs.names()),
        bytes=stored_bytes(store),
        whole=not problems,
        problems=problems,
        sources=commit.sources if commit else {},
        settings=settings.shown(),
        pending_decisions=pending,
    )
