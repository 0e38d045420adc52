"""What `clean --auto` changes: the open findings that are safe to act on unseen.

An image on which its owner has decided anything is left alone, and an image goes as a copy only if
one that stays has been confirmed to show the same, under the same label.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress

import numpy as np
import pandas as pd
from PIL import Image

from ..methods.audit.confirmation import LONG_SIDE, is_same_picture
from ..methods.odds import odds_score
from ..phrases import listed
from ..storage.decisions.collection import DecidedCollection
from ..storage.originals import Originals
from ..storage.store.commits import TRAIN
from ..vision.decoding import UnreadableImageError, decode

#: Takes a title and a total, and provides a function that is told each amount that is done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

# A hard image can get a confident prediction. What marks a slip is that its label is out of the
# question too. The odds against it must grow with the classes, as one of many rivals wins by luck.
_LEAST_ODDS, _ODDS_FOR_A_CLASS = 100, 10
_PAIRS_AT_ONCE = 64


class AutomaticCleaning:
    """Works out the automatic changes to a collection. It records nothing.

    Parameters
    ----------
    collection : DecidedCollection
    images : DataFrame
        What `decided_images` gives.
    originals : Originals
    progress : callable

    Attributes
    ----------
    images : DataFrame
        A copy that the methods change.
    notes : list of str
        What was left for review, and why.
    """

    def __init__(
        self,
        collection: DecidedCollection,
        images: pd.DataFrame,
        originals: Originals,
        progress: Progress,
    ) -> None:
        self._collection, self._originals, self._progress = collection, originals, progress
        self._findings = collection.findings()
        self.images, self.notes = images.copy(), []

    def drop_blanks(self) -> None:
        """Drop the images that show nothing."""
        self._drop(self._within_reason(self._open("blank"), "blank"), "blank")

    def relabel(self, confidence: float) -> None:
        """Correct each plainly wrong label whose likelier class has at least this confidence."""
        collection, found = self._collection, self._open("wrong_label")
        odds = max(_LEAST_ODDS, _ODDS_FOR_A_CLASS * len(collection.commit.classes))
        found = found[collection.read("suspicion", found) >= odds_score(np.log([odds]))]
        suggested, predicted, sure = (
            collection.read(name, found) for name in ("suggested_label", "predicted", "confidence")
        )
        if np.isnan(sure).any():
            self.notes.append("The store has no confidences yet: repeat `typica run` to add them.")
        # The commit may know a class by a name that has since been changed, or dropped.
        fates = {name: collection.present(name) for name in set(suggested.tolist())}
        present = {name: None if dropped else now for name, (now, dropped) in fates.items()}
        labels = pd.Series(suggested.tolist(), found, "str").map(present)
        labels = labels[(suggested == predicted) & (sure >= confidence)].dropna()
        differs = labels.astype("str") != self.images["label"][labels.index]
        chosen = self._within_reason(labels.index[differs].to_numpy(), "wrong_label")
        self.images.loc[chosen, "label"] = labels[chosen].astype("str")
        self.images.loc[chosen, "reason"] = "wrong_label"

    def drop_copies(self) -> None:
        """Drop the training copies of other splits' labelled images, and copies within a split."""
        members = self._members()
        # Identical files come first, since they are copies whatever the closer look says of others.
        for group, reason in [(g, r) for g in ("content", "group") for r in ("leak", "duplicate")]:
            members = members[~self.images["dropped"][members.index]]
            keepers = _keepers(members, group, across=reason == "leak")
            if reason == "leak":
                keepers = keepers[self._within_reason(keepers.index.to_numpy(), reason)]
            if group == "group":
                keepers = keepers[self._confirmed(keepers)]
            self._drop(keepers.index.to_numpy(), reason)
            self.images.loc[keepers.index, "keeper"] = keepers
            # A keeper may go in its turn, in favour of a better one.
            passed_on = self.images["keeper"][self.images["keeper"].isin(keepers.index)]
            self.images.loc[passed_on.index, "keeper"] = keepers[passed_on].to_numpy()

    def left_for_review(self) -> list[str]:
        """A note that counts the images whose findings were not safe to act on, if any."""
        untouched, counts = (self.images["reason"] == "").to_numpy(), {}
        for kind in ("wrong_label", "duplicate"):
            found = self._open(kind)
            found = found[~self._collection.read("keep", found)] if kind == "duplicate" else found
            counts[kind] = int(untouched[found].sum())
        left = ", ".join(f"{kind} {count:,}" for kind, count in counts.items() if count)
        return [f"Too unsure to change, and left for `typica review`: {left}."] if left else []

    def _open(self, kind: str) -> np.ndarray:
        """The positions with an open finding of one kind, about which nothing has been decided."""
        found = self._findings.positions(self._findings.rows(kind))
        return np.sort(found[self._collection.outcome.dismissed[found] == 0])

    def _drop(self, positions: np.ndarray, reason: str) -> None:
        self.images.loc[positions, "dropped"] = True
        self.images.loc[positions, "reason"] = reason

    def _within_reason(self, positions: np.ndarray, kind: str) -> np.ndarray:
        """Leave out the classes that would lose most of their training images."""
        images = self.images[["split", "label", "dropped"]]
        training = images["label"][(images["split"] == TRAIN) & ~images["dropped"]]
        lost = training[training.index.isin(positions)].value_counts()
        spared = sorted(lost.index[2 * lost > training.value_counts()[lost.index]])
        note = f"Over half of {listed(spared)} has the finding {kind}, so that is left for review."
        if spared and note not in self.notes:
            self.notes.append(note)
        return positions[~images["label"][positions].isin(spared).to_numpy()]

    def _members(self) -> pd.DataFrame:
        """The images that have a copy, the better to keep first. Disputed groups are left out."""
        collection = self._collection
        groups = pd.Series(collection.commit.read("group_key"))
        groups = groups[~self.images["dropped"].to_numpy()[: len(groups)]]
        groups = groups[groups.duplicated(keep=False)]
        members = self.images.loc[groups.index, ["split", "label"]].assign(group=groups)
        labels = members["label"].mask(members["label"] == "")
        members = members[labels.groupby(groups).transform("nunique") <= 1]
        at = members.index.to_numpy()
        keep, width, height, size, digest = (
            collection.read(name, at) for name in ("keep", "width", "height", "file_size", "digest")
        )
        return members.assign(
            content=np.unique(digest, axis=0, return_inverse=True)[1].ravel(),
            labelled=members["label"] != "",
            stays=keep | ~np.isin(at, self._open("duplicate")),
            pixels=width.astype(np.int64) * height,
            size=size,
        ).sort_values(["labelled", "stays", "pixels", "size"], ascending=False, kind="stable")

    def _confirmed(self, keepers: pd.Series) -> np.ndarray:
        """Whether each image, on a closer look, shows nothing that its keeper does not."""
        if keepers.empty or not (self._originals.has_pictures or self._originals.notes):
            return np.zeros(len(keepers), bool)
        pairs, verdicts = np.c_[keepers.index, keepers], []
        sources = self._originals.entries(self.images.loc[np.unique(pairs)])
        with (
            ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool,
            self._progress("Checking copies", len(pairs)) as advance,
        ):
            for batch in np.split(pairs, range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE)):
                wanted = (entries[entries.index.isin(batch.ravel())] for entries in sources)
                contents = dict(item for some in wanted for item in self._originals.read_all(some))
                verdicts += pool.map(_is_same, *(map(contents.get, side) for side in batch.T))
                advance(len(batch))
        return np.array(verdicts, bool)


def _keepers(members: pd.DataFrame, group: str, across: bool) -> pd.Series:
    """For each member that can go, the position of the one that would stay in its place.

    That is the best of its `group` in its own split or, if `across`, the best labelled one outside
    `train`. An unlabelled copy tests nothing, so a training image never gives way to it.
    """
    members = members.assign(position=members.index)
    if across:
        tests = members[(members["split"] != TRAIN) & members["labelled"]]
        best = tests.drop_duplicates(group).set_index(group)["position"]
        own = members[(members["split"] == TRAIN) & members[group].isin(best.index)]
        keepers = pd.Series(best[own[group]].to_numpy(), own.index)
    else:
        keepers = members.groupby([group, "split"])["position"].transform("first")
    return keepers[(keepers != keepers.index) & ~members["stays"][keepers.index]].sort_index()


def _is_same(*contents: bytes | np.ndarray | None) -> bool:
    with suppress(UnreadableImageError):
        images = [decode(content, LONG_SIDE) for content in contents if content is not None]
        for image in images:
            image.thumbnail((LONG_SIDE, LONG_SIDE), Image.Resampling.BICUBIC)
        return len(images) == 2 and is_same_picture(*map(np.asarray, images))
    return False
