"""The stage that groups the copies of each image."""

import numpy as np

from ...storage.store.commits import Commit, Part


def group_copies(commit: Commit) -> None:
    """Write the columns `group_key`, `copy_group` and `keep` of every split of a draft."""
    keys = commit.keys()
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    names = np.where(sizes[group] > 1, np.char.mod("%016x", keys), "")
    keep = first[group] == np.arange(len(keys))
    for name, start in commit.starts.items():
        split = commit.splits[name]
        rows = slice(start, start + split.rows)
        whole = Part(split, slice(0, split.rows))
        whole.write(group_key=keys[rows], copy_group=names[rows], keep=keep[rows])
