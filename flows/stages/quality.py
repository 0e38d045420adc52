"""The stage that judges each image's pixels against the collection."""

import numpy as np

from ...methods.audit.quality import find_defects
from ...storage.store.commits import TRAIN, Commit


def judge_quality(commit: Commit) -> None:
    """Write the columns `defect` and `defect_score` of every split of a draft.

    The distinct images of `train` set the standard, so another split changes no finding. This is a
    few sums over five numbers an image, which is too little to hand to the workers.
    """
    reference = np.unique(commit.splits[TRAIN].keys(), return_index=True)[1]
    measures, width, height = map(commit.read, ("quality", "width", "height"))
    defect, score = find_defects(measures, width, height, reference)
    commit.write(defect=defect, defect_score=score)
