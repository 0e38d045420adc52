"""Decisions as a table, which people can write in a spreadsheet and which reads back unchanged."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ...errors import TypicaError
from ...methods.audit.findings import KINDS, PARTNER
from ...phrases import hint, listed
from ..export import ESCAPE
from ..files import read_input
from ..sources.labels import tidy_paths
from ..store.findings import IMAGE_KINDS
from ..tables import parse_table
from .collection import Choice, DecidedCollection
from .record import DECISIONS, DROP, KEEP, RELABEL, UNDO, ClassDecision

#: The columns of the table that lists the decisions in force.
DECISION_COLUMNS = ("split", "path", "decision", "label", "class", "kind", "time")

_OPTIONAL = ("split", "path", "label", "class", "kind", "suggested_label")
_ALIASES = {
    "decision": ("action",),
    "path": ("file path", "image path", "file name", "file", "image"),
}
_SYNONYMS = {"rename": RELABEL, "merge": RELABEL}
# The order in which one table's decisions about the same image take effect.
_ORDER = {UNDO: 0, KEEP: 1, RELABEL: 2, DROP: 3}


def list_decisions(collection: DecidedCollection) -> dict[str, list[str]]:
    """List the decisions in force, with those about classes first.

    Parameters
    ----------
    collection : DecidedCollection

    Returns
    -------
    dict of str to list of str
        The `DECISION_COLUMNS`. An image is named as its source names it now.
    """
    outcome, rows = collection.outcome, []
    for _, time, (name, decision, label, kind, _) in outcome.rules.classes:
        rows.append(("", "", decision, label, name, kind, time))
    positions = np.array(sorted(at for at, state in outcome.states.items() if state.time), int)
    images = zip(collection.files(positions), collection.labels(positions), positions, strict=True)
    for (split, path, _), label, position in sorted(images):
        state = outcome.states[position]
        decided = [(KEEP, "", kind) for kind in sorted(state.kept - {PARTNER})]
        decided += [] if state.label is None else [(RELABEL, label, "")]
        for decision, label, kind in [(DROP, "", "")] if state.dropped else decided:
            rows.append((split, path, decision, label, "", kind, state.time))
    return {name: [row[place] for row in rows] for place, name in enumerate(DECISION_COLUMNS)}


def read_decisions(
    source: "str | pd.DataFrame", collection: DecidedCollection
) -> tuple[list[Choice], list[ClassDecision]]:
    """Read a table of decisions, and find the images and classes that it names.

    Parameters
    ----------
    source : str or DataFrame
        The table, or the path or URL of its file. Rows without a decision are passed over.
    collection : DecidedCollection
        What the decisions are about.

    Returns
    -------
    images : list of Choice
    classes : list of ClassDecision
        What `DecidedCollection.decide` takes.

    Raises
    ------
    TypicaError
        If the table cannot be read, has rows but no decision, or has a wrong or ambiguous row.
    """
    where = source if isinstance(source, str) else "the table"
    data = read_input(source) if isinstance(source, str) else source.to_csv(index=False).encode()
    table = parse_table(data, where, ["decision"], [*_OPTIONAL, "new_label"], _ALIASES)
    if table.empty:
        return [], []
    table = table[table["decision"] != ""].apply(lambda c: c.str.replace(ESCAPE, "", regex=True))
    if table.empty:
        raise TypicaError(f"No row of {where} has a decision: write one of {', '.join(DECISIONS)}.")
    reader = _Reader(where, collection)
    table = reader.checked(table)
    about_images = table["path"] != ""
    classes = reader.classes(table[~about_images])
    return reader.images(table[about_images]), classes


class _Reader:
    """Finds what the rows of one table mean, and names the line of the first that is wrong."""

    def __init__(self, where: str, collection: DecidedCollection) -> None:
        self.where, self.collection = where, collection
        former = (change.decision.name for change in collection.outcome.rules.classes)
        self.names = _Spellings([*collection.classes(), *former])

    def refuse(self, rows: pd.DataFrame, problem: str) -> None:
        """Raise if there are any `rows`. `problem` may name the first one's cells in braces."""
        if len(rows):
            more = f" {len(rows) - 1:,} more lines are like it." if len(rows) > 1 else ""
            cells: dict[Any, Any] = rows.iloc[0].to_dict()
            raise TypicaError(
                f"Line {rows.index[0]} of {self.where} {problem.format_map(cells)}{more} "
                "Nothing was recorded."
            )

    def checked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give each row its `decision`, `kind`, `class` and new `label` in their usual form."""
        decision, kind = table["decision"].str.lower().replace(_SYNONYMS), table["kind"].str.lower()
        self.refuse(
            table[~decision.isin(DECISIONS)],
            f"has the decision {{decision!r}}: write one of {', '.join(DECISIONS)}.",
        )
        self.refuse(
            table[~kind.isin(["", *KINDS])],
            f"has the kind {{kind!r}}: leave it empty, or write one of {', '.join(KINDS)}.",
        )
        # In a table of findings, `label` is the class that a finding without a path is about.
        finding = (table["class"] == "") & kind.isin(KINDS.keys() - IMAGE_KINDS)
        label = table["label"].mask(finding, table["suggested_label"])
        label = label.mask((table["new_label"] != "") & (decision == RELABEL), table["new_label"])
        name = table["class"].mask(finding, table["label"])
        table = table.assign(decision=decision, kind=kind, label=label, **{"class": name})
        self.refuse(
            table[(table["path"] == "") & (name == "")],
            "names no image: give its `path`, or name a whole class in a column `class`.",
        )
        self.refuse(
            table[(decision == RELABEL) & (label == "")],
            "relabels, but to nothing: give the new class in the column `label`.",
        )
        garbled = label.str.contains(r"[\x00-\x08\x0e-\x1f]") & ~label.isin(list(self.names))
        self.refuse(table[garbled], "has a control character in the label {label!r}: remove it.")
        return table

    def classes(self, table: pd.DataFrame) -> list[ClassDecision]:
        """The decisions about whole classes, less those that are in force already."""
        rules, decisions = self.collection.outcome.rules, []
        in_force = [change.decision[:4] for change in rules.classes]
        rows = table[["class", "decision", "label", "kind"]].drop_duplicates()
        for line, (name, decision, given, kind) in zip(rows.index, rows.to_numpy(), strict=True):
            if (name := self.names.find(name)) not in self.names:
                ending = hint(name, self.names).replace("{", "{{").replace("}", "}}")
                self.refuse(table.loc[[line]], "names the unknown class {class!r}" + ending)
            label = self.names.find(given) if decision in (RELABEL, KEEP) else ""
            if label == name:  # The new name differs only in its spelling.
                label = given
            self.names.add(label)
            chosen = ClassDecision(name, decision, label, kind if decision == KEEP else "")
            decisions.append(chosen)
        if [decision[:4] for decision in decisions] == in_force:
            return []
        # A class may have its former name again, and then an earlier decision can be made anew.
        present = set(self.collection.classes() if decisions else ())
        done = {each for each in in_force if each[1] == KEEP or each[0] not in present}
        return [decision for decision in decisions if decision[:4] not in done]

    def images(self, table: pd.DataFrame) -> list[Choice]:
        """The decisions about single images."""
        if table.empty:
            return []
        table = table.assign(position=self._positions(table))
        relabels = table["decision"] == RELABEL
        new = table["label"].where(relabels, "")
        table = table.assign(label=new.map({name: self.names.find(name) for name in new.unique()}))
        shown = self.collection.read("label", table["position"].to_numpy()).tolist()
        self.refuse(
            table[relabels & (table["label"] == shown) & (table["suggested_label"] != "")],
            "relabels {path!r} as {label!r}, which is the label that was doubted: write the new "
            "class, such as {suggested_label!r}, in the column `label`, or decide to keep it.",
        )
        labels = table[relabels].drop_duplicates(["position", "label"])
        self.refuse(
            labels[labels.duplicated("position")],
            "gives {path!r} another label than an earlier line does: remove one of them.",
        )
        table = table.sort_values("decision", key=lambda each: each.map(_ORDER), kind="stable")
        rows = table[list(Choice._fields)].drop_duplicates()
        return list(map(Choice._make, rows.to_numpy().tolist()))

    def _positions(self, table: pd.DataFrame) -> pd.Series:
        """Find each row's image by its split and path, or by a path that begins with its split."""
        collection = self.collection
        everything, joined = np.arange(collection.size), np.flatnonzero(collection.outcome.joins)
        names = pd.concat(
            pd.DataFrame({c: pd.array(read(c, at).tolist(), "str") for c in ("split", "path")}, at)
            for read, at in ((collection.read, everything), (collection.read_source, joined))
        )
        names = names.assign(key=tidy_paths(names["path"])).rename_axis("position").reset_index()
        splits = _Spellings(names["split"].unique())
        rows = table.assign(key=tidy_paths(table["path"]), wanted=table["split"].map(splits.find))
        rows = rows.assign(exact=rows["path"])[["key", "wanted", "exact"]]
        rows = rows.rename_axis("line").reset_index()
        pairs = []
        for keys in (names["key"], names["split"] + "/" + names["key"]):
            found = rows.merge(names.assign(key=keys), on="key")
            pairs.append(found[(found["wanted"] == "") | (found["wanted"] == found["split"])])
            rows = rows[~rows["line"].isin(pairs[-1]["line"])]
        self.refuse(
            table.loc[rows["line"]],
            "names {path!r}, which is not in the store: give the split and the path as "
            "`typica findings` lists them.",
        )
        found = pd.concat(pairs).drop_duplicates(["line", "position"]).set_index("line")
        # Two files may differ only in how an accent is composed, or in the kind of a space.
        exact = found["exact"] == found["path"]
        found = found[exact | ~exact.groupby([found.index, found["split"]]).transform("any")]
        if len(vague := found[found.index.duplicated(keep=False)]):
            places = listed(vague["split"][vague.index == vague.index[0]].tolist())
            self.refuse(
                table.loc[vague.index.unique()],
                f"names {{path!r}}, which the splits {places} all have: add a column `split`.",
            )
        return found["position"]


class _Spellings(set[str]):
    """Known names, which are also found in another letter case or as spreadsheets save numbers."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(names)
        self._plain: dict[str, list[str]] = {}
        for name in self:
            self._plain.setdefault(_plain(name), []).append(name)

    def find(self, name: str) -> str:
        """The one known name that `name` stands for, or else `name` itself."""
        alike = self._plain.get(_plain(name), [])
        return alike[0] if name not in self and len(alike) == 1 else name


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return number[1] if (number := re.fullmatch(r"0*(\d+)([.,]0+)?", name)) else name
