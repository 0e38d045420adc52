"""What a run tells its caller. Importing this loads nothing heavy."""

import shlex
from dataclasses import dataclass
from typing import Any

from ..errors import Failure
from ..phrases import counted, failure_lines, ignored_lines


@dataclass(frozen=True)
class RunSummary:
    """The result of a run.

    Attributes
    ----------
    store : str
        The store's absolute path or URL.
    model : str
        The name of the store's model.
    commit : int
        The number of the commit that describes the collection now.
    images, classes : int
        The images in all splits of that commit, and the classes of `train`.
    splits : dict of str to int
        The images in each split.
    extracted, reused : int
        The images that went through the model in this run, and those that did not need to.
    failed : int
        The length of `failures`.
    failures : list of Failure
        The files that this run could not use, each with the reason.
    ignored : dict of str to int
        The number of other files in the source, by the reason why they were passed over.
    to_review : int
        The images whose label is worth a look, which is the sum of the column `review`.
    changes : list of str
        Sentences on what differs from the previous commit.
    notes : list of str
        Sentences on how the source was read, and on anything unusual.
    engines : list of str
        The engines that ran the network. It is empty if nothing was extracted.
    timings : list of dict
        The `stage` and the `seconds` of each stage, in order.
    seconds : float
        The time of the whole run.
    findings : dict of str to int
        The number of findings of every kind, which `findings` lists.
    """

    store: str
    model: str
    commit: int
    images: int
    classes: int
    splits: dict[str, int]
    extracted: int
    reused: int
    failed: int
    failures: list[Failure]
    ignored: dict[str, int]
    to_review: int
    changes: list[str]
    notes: list[str]
    engines: list[str]
    timings: list[dict[str, Any]]
    seconds: float
    findings: dict[str, int]

    def lines(self) -> list[str]:
        """The summary as the command prints it."""
        splits = ", ".join(f"{name} {count:,}" for name, count in self.splits.items())
        model = f"{self.model} on {', '.join(self.engines)}" if self.engines else self.model
        found = ", ".join(f"{kind} {count:,}" for kind, count in self.findings.items() if count)
        command = f"typica findings {shlex.quote(self.store)}"
        return [
            f"Described {counted(self.images, 'image')} in "
            f"{counted(self.classes, 'class', 'classes')} ({splits}) in {self.seconds:,.1f} s.",
            f"Extracted {self.extracted:,} with {model}, reused {self.reused:,}, "
            f"failed {self.failed:,}.",
            *failure_lines(self.failures, 5),
            *ignored_lines(self.ignored),
            *self.notes,
            *self.changes,
            f"Commit {self.commit} in {self.store}",
            f"Findings: {found}. To list them: {command}" if found else "No findings.",
        ]
