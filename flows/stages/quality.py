"""The stage that judges each image's pixels against the collection."""

import numpy as np

from ...storage.store.commits import Commit, Part


def judge_quality(commit: Commit) -> None:
    """Write the columns `defect` and `defect_score` of every split of a draft."""
    for split in commit.splits.values():
        whole = Part(split, slice(0, split.rows))
        whole.write(defect=np.full(split.rows, -1), defect_score=np.zeros(split.rows))
