"""The only code that deletes from a store."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import pandas as pd

from .store import ENDED, Store
from .urls import resolve

GRACE_HOURS = 24.0
KEPT_COMMITS = 2

_FOLDERS = ("commits", "runs", "packs")


@dataclass(frozen=True)
class Pruned:
    commits: int
    runs: int
    packs: int
    bytes: int
    #: Whether all packs were kept, for a run that may be in progress.
    busy: bool

    def line(self) -> str:
        freed = (
            f"Freed {self.bytes / 1e6:,.1f} MB: {self.commits:,} commits, "
            f"{self.runs:,} runs and {self.packs:,} packs."
        )
        return freed + " All packs were kept, as a run may be in progress." * self.busy


def prune_store(store: Store, grace: timedelta) -> Pruned:
    """Keep the last two commits with all that they use, and all that a running run may use."""
    fs, root = resolve(store.url)
    # Files are listed before commits are read, so whatever lands in between is safe either way.
    files: dict[str, dict[str, dict[str, Any]]] = {folder: defaultdict(dict) for folder in _FOLDERS}
    for folder in _FOLDERS:
        for path, info in dict(fs.find(f"{root}/{folder}", detail=True)).items():  # pyright: ignore
            stem = path.removeprefix(f"{root}/{folder}/").split("/")[0].split(".")[0]
            files[folder][stem][path] = info
    names = store.commit_names()
    kept = list(islice(map(store.read_commit, names), KEPT_COMMITS))
    used = {
        "commits": set(names[:KEPT_COMMITS]),
        "runs": {group.url.split("/")[-2] for commit in kept for group in commit.groups()},
        "packs": {pack for commit in kept for pack in commit.packs},
    }

    def recent(folder: str, stem: str) -> bool:
        return max(map(_modified, files[folder][stem].values())) > datetime.now(UTC) - grace

    # A long extraction shows that it is alive by its packs alone.
    extracting = any(recent("packs", pack) for pack in files["packs"].keys() - used["packs"])
    running = {
        run
        for run, paths in files["runs"].items()
        if run not in used["runs"] and f"{root}/runs/{run}{ENDED}" not in paths
        if extracting or recent("runs", run)
    }
    if running:
        used["runs"] |= running
        used["packs"] = set(files["packs"])
        used["commits"] |= {n for n in files["commits"] if n not in names and recent("commits", n)}
    counts, freed = [], 0
    for folder in _FOLDERS:
        doomed = sorted(files[folder].keys() - used[folder] - {""})
        counts.append(len(doomed))
        for stem in doomed:
            freed += sum(info["size"] for info in files[folder][stem].values())
            # The record goes first, so that a prune which is killed leaves nothing half alive.
            tops = {"/".join(p.split("/")[: root.count("/") + 3]) for p in files[folder][stem]}
            for top in sorted(tops, key=lambda top: (not top.endswith(".json"), top)):
                fs.rm(top, recursive=True) if "." not in top.rpartition("/")[2] else fs.rm_file(top)
    return Pruned(*counts, bytes=freed, busy=bool(running))


def _modified(info: dict[str, Any]) -> datetime:
    """File systems name and write this time in different ways."""
    when = next(
        info[key] for key in ("mtime", "LastModified", "updated", "last_modified") if key in info
    )
    return pd.to_datetime(when, unit="s" if isinstance(when, int | float) else None, utc=True)
