"""What a run tells its caller."""

from dataclasses import dataclass
from typing import Any

from ..errors import Failure
from ..phrases import counted, failure_lines, ignored_lines


@dataclass(frozen=True)
class RunSummary:
    store: str
    model: str
    #: The number of the commit that describes the collection now.
    commit: int
    images: int
    classes: int
    #: Images in each split.
    splits: dict[str, int]
    #: Images that went through the model in this run, and those that did not need to.
    extracted: int
    reused: int
    failed: int
    failures: list[Failure]
    #: Reason to the number of files.
    ignored: dict[str, int]
    #: Images whose label is worth a look.
    to_review: int
    changes: list[str]
    notes: list[str]
    engines: list[str]
    #: Each has `stage` and `seconds`.
    timings: list[dict[str, Any]]
    seconds: float

    def lines(self) -> list[str]:
        splits = ", ".join(f"{name} {count:,}" for name, count in self.splits.items())
        model = f"{self.model} on {', '.join(self.engines)}" if self.engines else self.model
        review = [f"Labels worth a look: {self.to_review:,}."] if self.to_review else []
        return [
            f"Described {counted(self.images, 'image')} in "
            f"{counted(self.classes, 'class', 'classes')} ({splits}) in {self.seconds:,.1f} s.",
            f"Extracted {self.extracted:,} with {model}, reused {self.reused:,}, "
            f"failed {self.failed:,}.",
            *failure_lines(self.failures, 5),
            *ignored_lines(self.ignored),
            *self.notes,
            *self.changes,
            *review,
            f"Commit {self.commit} in {self.store}",
        ]
