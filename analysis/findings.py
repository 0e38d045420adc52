"""A summary of what a run found wrong with a collection."""

from dataclasses import dataclass, field

from ..methods.audit.findings import KINDS
from ..phrases import counted
from ..storage.store.commits import Commit
from ..storage.store.findings import Findings
from ..wordnet import readable, titled
from .search import name_mixed_parts

# How many findings are shown of each kind, and of a kind that was asked for by name.
_FEW, _MANY = 3, 20


@dataclass(frozen=True)
class Finding:
    """One row of the table of findings.

    Attributes
    ----------
    kind : str
        What is wrong, such as "wrong_label" or "blurred".
    split, path : str
        The image. A finding about classes has the split "train" and an empty path.
    label : str
        The image's label, or the class.
    score : float
        From 0 to 1, where higher is worse. It compares findings of one kind.
    suggested_label : str
        The likelier class, or the other of two overlapping classes. A copy has one only if the
        labels of its group conflict.
    group : str
        The name of the group of copies, or of the smaller part of a mixed class.
    keep : bool
        It is false only for an image that can go because a copy of it stays.
    """

    kind: str
    split: str
    path: str
    label: str
    score: float
    suggested_label: str
    group: str
    keep: bool

    def line(self) -> str:
        """The finding as the command prints it."""
        if not self.path:
            return " and ".join(map(titled, filter(None, [self.label, self.suggested_label])))
        remarks = [f"labelled {readable(self.label)}"] if self.label else []
        if self.kind in ("duplicate", "leak"):
            remarks += [f"group {self.group}", "keep" if self.keep else "can go"]
            remarks += ["labels conflict"] if self.suggested_label else []
        elif self.suggested_label:
            remarks.append(f"likelier {readable(self.suggested_label)}")
        return f"{self.split}/{self.path}" + (f" ({', '.join(remarks)})" if remarks else "")


@dataclass(frozen=True)
class FindingSummary:
    """How many findings a store has, and the worst of them.

    Attributes
    ----------
    counts : dict of str to int
        The number of findings of every kind, or of the one that was asked for.
    conflicting_groups : int
        The number of groups of copies whose labels conflict.
    worst : list of Finding
        The first 3 findings of each kind, or the first 20 of the one that was asked for.
    output : str or None
        The file that lists them all, if one was written.
    names : dict of str to list of str
        Suggested names for the smaller part of each mixed class, by its `group`. There are none
        unless the store is prepared for search.
    """

    counts: dict[str, int]
    conflicting_groups: int
    worst: list[Finding]
    output: str | None = None
    names: dict[str, list[str]] = field(default_factory=dict)

    def lines(self) -> list[str]:
        """The summary as the command prints it."""
        lines = []
        for kind, count in self.counts.items():
            if count:
                lines.append(f"{kind}: {count:,}. {KINDS.get(kind, kind)}.")
                lines += [f"  {f.score:.2f}  {f.line()}" for f in self.worst if f.kind == kind]
            if kind == "mixed_class":
                named = list(self.names.items())[:_MANY]
                lines += [f"  {group} may be: {', '.join(words)}." for group, words in named]
        if self.conflicting_groups and "duplicate" in self.counts:
            groups = counted(self.conflicting_groups, "group")
            lines.append(f"The labels conflict in {groups} of copies, which come first.")
        total = sum(self.counts.values())
        if not total:
            lines.append("Nothing was found." if len(self.counts) > 1 else "None was found.")
        if self.output:
            lines.append(f"Wrote {counted(total, 'finding')} to {self.output}.")
        elif total > len(self.worst):
            lines.append(f"These are the worst of {total:,} findings: -o FILE lists them all.")
        return lines


def first_findings(findings: Findings, kind: str, count: int) -> list[Finding]:
    """Read the worst `count` findings of a `kind`, or as many as there are."""
    rows = findings.rows(kind)
    if rows.start == rows.stop:
        return []
    columns = findings.read(slice(rows.start, min(rows.stop, rows.start + count))).values()
    return [Finding(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def summarise(
    commit: Commit, findings: Findings, kind: str | None, output: str | None
) -> FindingSummary:
    """Count the findings of one `kind` or of all, which the file `output` may list."""
    kinds, count = (findings.counts, _FEW) if kind is None else ([kind], _MANY)
    worst = [finding for name in kinds for finding in first_findings(findings, name, count)]
    counts = {name: findings.counts[name] for name in kinds}
    names = name_mixed_parts(commit, findings) if "mixed_class" in counts else {}
    return FindingSummary(counts, findings.conflicts, worst, output, names)
