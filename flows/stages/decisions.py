"""The stage that turns the collection as its source has it into the collection as decided."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ...analysis.diff import DIGEST
from ...errors import RefusedError
from ...phrases import counted, listed
from ...storage.decisions.record import ADOPTED, RENAMED, Batch, ClassDecision, File, Record
from ...storage.decisions.rules import Images, Outcome, Rules
from ...storage.store.commits import TRAIN

_COLUMNS = ["path", "label", "stamp", *DIGEST, "pack", "row"]


@dataclass(frozen=True)
class Decided:
    """A collection with its owner's decisions applied.

    Attributes
    ----------
    tables : dict of str to DataFrame
        The rows of each split that has any left, with `train` first. If there are decisions, each
        row also has `dismissed`, and an index that is unique among all the splits.
    sources : dict of str to str
        The URL that each split was read from.
    changed : DataFrame
        The rows that were dropped, moved or relabelled, as the source has them, under that index.
    batches : int
        The number of batches of decisions.
    kept_classes : list of (str, str, str)
        The findings about classes that are dismissed.
    notes : list of str
        For the run's summary.
    """

    tables: dict[str, pd.DataFrame]
    sources: Mapping[str, str]
    changed: pd.DataFrame
    batches: int = 0
    kept_classes: list[tuple[str, str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        """The sorted classes of `train`."""
        return sorted(set(self.tables[TRAIN]["label"].unique()) - {""})


def apply_decisions(
    store: str,
    tables: Mapping[str, pd.DataFrame],
    sources: Mapping[str, str],
    stored: pd.DataFrame | None = None,
) -> Decided:
    """Apply all the decisions that a store has recorded so far.

    Parameters
    ----------
    store : str
        The store's URL.
    tables : dict of str to DataFrame
        The rows of each split, as the source has them.
    sources : dict of str to str
        The URL of each split.
    stored : DataFrame, optional
        What the source said at the last commit. With it, the decisions follow a class that the
        source has renamed since, and the notes say which labels the source has overruled.

    Returns
    -------
    Decided

    Raises
    ------
    RefusedError
        If the decisions leave no training image.
    """
    tables = dict(sorted(tables.items(), key=lambda item: (item[0] != TRAIN, item[0])))
    record = Record(store)
    if not record.read_new():
        return Decided(tables, sources, tables[TRAIN][:0])
    parts = [table[_COLUMNS].assign(split=name) for name, table in tables.items()]
    rows = pd.concat([part.astype({"label": "str"}) for part in parts], ignore_index=True)
    relabelled = _relabelled_at_source(rows, stored)
    rules, renamed = Rules(record.batches), _renamed_classes(rows, stored, relabelled)
    back = rules.follow(set(stored["label"].unique())) if stored is not None and renamed else []
    news = back + [ClassDecision(n, ADOPTED) for n in _adopted_classes(rows, relabelled, rules)]
    if news := news + [ClassDecision(old, RENAMED, new) for old, new in renamed.items()]:
        record.append(Batch(news))
        record.read_new()
        rules = Rules(record.batches)
    outcome = Outcome.of(_images(rows), rules)

    labels = pd.array(list(outcome.numbers), "str").take(outcome.labels)
    decided = rows.assign(label=labels, dismissed=outcome.dismissed)
    joins = outcome.joins & (rows["split"] != TRAIN).to_numpy()
    decided.loc[joins, "path"] = rows["split"][joins] + "/" + rows["path"][joins]
    decided.loc[joins, "split"] = TRAIN
    left = dict(iter(decided[~outcome.dropped].groupby("split")))
    if TRAIN not in left:
        raise RefusedError(
            f"The decisions in {store} drop every training image: undo some with `typica decide`."
        )
    differs = (decided["label"] != rows["label"]).to_numpy()
    overruled = rows.loc[sorted(outcome.overruled.intersection(relabelled.index))]
    return Decided(
        {name: left[name] for name in tables if name in left},
        sources,
        rows[outcome.dropped | joins | differs],
        len(record.batches),
        rules.kept_classes(),
        _notes(outcome.dropped, differs, renamed, overruled),
    )


def _images(rows: pd.DataFrame) -> Images:
    def read_files(positions: np.ndarray) -> list[File]:
        return list(map(File._make, rows[list(File._fields)].take(positions).to_numpy().tolist()))

    labels, names = pd.factorize(rows["label"])
    return Images(names.tolist(), labels, rows[DIGEST[0]].to_numpy, read_files)


def _relabelled_at_source(rows: pd.DataFrame, stored: pd.DataFrame | None) -> pd.DataFrame:
    """The `label` and `former` label of the rows whose content had only other labels before."""
    now = rows[[*DIGEST, "label"]].assign(place=rows.index)
    before = (rows[:0] if stored is None else stored)[[*DIGEST, "label"]]
    pairs = now.merge(before.rename(columns={"label": "former"}).drop_duplicates(), on=DIGEST)
    same = pairs["place"][pairs["label"] == pairs["former"]]
    return pairs[~pairs["place"].isin(same)].set_index("place")


def _renamed_classes(
    rows: pd.DataFrame, stored: pd.DataFrame | None, relabelled: pd.DataFrame
) -> dict[str, str]:
    """The labels that the source has replaced as a whole by one that it did not have."""
    if stored is None or relabelled.empty:
        return {}
    # An image that is filed in two classes says nothing about which became which.
    moves = relabelled[~relabelled.index.duplicated(keep=False)][["former", "label"]]
    moves = moves[~moves["former"].isin(["", *rows["label"].unique()])].drop_duplicates()
    moves = moves[~moves["former"].duplicated(keep=False) & ~moves["label"].duplicated(keep=False)]
    moves = moves[~moves["label"].isin(["", *stored["label"].unique()])]
    return dict(moves.to_numpy().tolist())


def _adopted_classes(rows: pd.DataFrame, relabelled: pd.DataFrame, rules: Rules) -> list[str]:
    """The names that have passed to another class, by decision and now in the source as well.

    The decisions about such a name were meant for its former holder. If two names were swapped,
    for instance, they would swap them back.
    """
    moves, sizes = relabelled.value_counts(["former", "label"]), rows["label"].value_counts()
    return [
        label
        for former, label, count in moves.reset_index().to_numpy().tolist()
        if 2 * count > sizes[label] and rules.fate(former) == (label, False) != rules.fate(label)
    ]


def _notes(
    dropped: np.ndarray, differs: np.ndarray, renamed: dict[str, str], overruled: pd.DataFrame
) -> list[str]:
    notes = []
    if (dropped | differs).any():
        notes.append(
            f"Your decisions drop {counted(int(dropped.sum()), 'image')} "
            f"and relabel {int((differs & ~dropped).sum()):,}."
        )
    if renamed:
        names = listed([f"{old} to {new}" for old, new in renamed.items()], form=str)
        notes.append(f"The source has renamed {names}, and your decisions follow.")
    if len(overruled):
        names = listed((overruled["split"] + "/" + overruled["path"]).tolist(), form=str)
        notes.append(
            f"The source has changed the label of {counted(len(overruled), 'image')} that you had "
            f"relabelled ({names}), and the source's label wins."
        )
    return notes
