"""What a run tells its caller."""

from dataclasses import dataclass
from typing import Any

_SHOWN_FAILURES = 5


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
    #: Each has `path` and `reason`.
    failures: list[dict[str, str]]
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
        lines = [
            f"Described {self.images:,} images in {self.classes:,} classes ({splits}) "
            f"in {self.seconds:,.1f} s.",
            f"Extracted {self.extracted:,} with {model}, reused {self.reused:,}, "
            f"failed {self.failed:,}.",
            *(f"  {f['path']}: {f['reason']}" for f in self.failures[:_SHOWN_FAILURES]),
        ]
        if self.failed > _SHOWN_FAILURES:
            lines.append(f"  and {self.failed - _SHOWN_FAILURES:,} more, which --json lists")
        if self.ignored:
            lines.append(f"Ignored {', '.join(f'{k} ({n:,})' for k, n in self.ignored.items())}.")
        review = [f"Labels worth a look: {self.to_review:,}."] if self.to_review else []
        return [
            *lines,
            *self.notes,
            *self.changes,
            *review,
            f"Commit {self.commit} in {self.store}",
        ]
