"""The one place that brings the records of an older store up to date.

A record is upgraded in memory when it is read. Nothing is rewritten, and the rest of typica sees
only the current form.

A new column needs no new format, and nothing here: older versions ignore it, and `commit_record`
notes which commits lack it. A new format is needed when an older version would misread the store
or fail on it. To add one:

1. Raise `schema.FORMAT`, and change the lists of fields there.
2. In `root_record` and `commit_record`, turn an older record into a current one. One store holds
   commits of several formats, so each has a field `format`.
3. Add an example store with `tests/storage/store/formats/make_example.py`, and keep the older ones.

`Store.commit` writes the new number to an older root before it publishes a commit, and older
versions refuse the store from then on. Packs of format 1 have no `facts`: `Packs.unmeasured` finds
them, and `tasks.extraction` replaces them.
"""

from typing import TYPE_CHECKING, Any

from ...errors import TypicaError
from ...methods.zeroshot.hierarchy import Hierarchy
from ...methods.zeroshot.settings import ZeroShotSettings
from .schema import COLUMNS, FORMAT

if TYPE_CHECKING:
    from .commits import Commit

#: Stands for a hierarchy's file in a store that recorded only the file's content.
SOME_FILE = "a file"


def root_record(record: dict[str, Any], url: str) -> dict[str, Any]:
    """Return a store's root record in its current form.

    Parameters
    ----------
    record : dict
        The record as it is stored.
    url : str
        The store, for the message.

    Raises
    ------
    TypicaError
        If the store has a newer format than this version knows.
    """
    version = int(record["format"])
    if version > FORMAT:
        raise TypicaError(
            f"{url} has format {version}, and this typica reads up to {FORMAT}: upgrade typica."
        )
    return record


def commit_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return a commit's record in its current form.

    Parameters
    ----------
    record : dict
        The record as it is stored.

    Returns
    -------
    dict
        The same, with every field of the current format. Each split also has `absent`: the columns
        that were added to typica after the commit was made.
    """
    # `files` cannot speak for the format's own columns: when typica 0.1 fitted a zero-shot model it
    # listed the files again, and so left out any column that had been lost.
    version = record.get("format", 1)
    later = [name for name, column in COLUMNS.items() if column.since > version]
    splits = []
    for split in record["splits"]:
        absent = [name for name in later if f"{split['group']}/{name}" not in record["files"]]
        splits.append(split | {"absent": absent})
    defaults = {"batches": 0, "emptied": {}, "text": None}
    return defaults | record | {"format": version, "splits": splits}


def settings_record(commit: "Commit") -> dict[str, Any]:
    """Return a commit's settings in their current form.

    typica 0.1 kept the zero-shot settings only in the attributes of the zero-shot model, and did
    not record where the hierarchy had come from. It also kept the last run's source, which each
    split has anyway.

    Parameters
    ----------
    commit : Commit
        A commit made by any version.

    Returns
    -------
    dict
        Its settings, with `zeroshot` and `hierarchy` filled in if it has a zero-shot model.

    Raises
    ------
    DamagedStoreError
        If the model's attributes are needed, and cannot be read.
    """
    record = {name: value for name, value in commit.settings.items() if name != "source"}
    if record.get("zeroshot") or not commit.zeroshot:
        return record
    zeroshot = commit.zeroshot.attrs["settings"]
    hierarchy = ZeroShotSettings.from_record(zeroshot).hierarchy
    from_tree = hierarchy == Hierarchy(record.get("tree") or {})
    return record | {"zeroshot": zeroshot, "hierarchy": None if from_tree else SOME_FILE}
