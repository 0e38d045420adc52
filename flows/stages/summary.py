"""What a run tells its caller and the Prefect UI."""

from dataclasses import asdict, dataclass
from time import perf_counter
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from ...analysis.changes import changes_between
from ...errors import DamagedStoreError, Failure
from ...phrases import counted, failure_lines, ignored_lines, listed
from ...storage.store.commits import Commit
from ...storage.store.root import Store
from ..runtime.progress import Timing, literal, table, watched
from .diff import Diff
from .extract import Extraction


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


@dataclass(frozen=True)
class Outcome:
    """The commit that describes the collection now, and how the run came to it."""

    store: Store
    commit: Commit
    state: Diff
    failures: list[Failure]
    notes: list[str]


def summarise(
    outcome: Outcome, extractions: list[Extraction], timings: list[Timing], start: float
) -> RunSummary:
    store, commit, state, failures = outcome.store, outcome.commit, outcome.state, outcome.failures
    extracted = sum(extraction.extracted for extraction in extractions)
    engine_notes = sorted({note for extraction in extractions for note in extraction.notes})
    try:
        changes = changes_between(state.previous, commit).lines() if state.previous else []
    except DamagedStoreError:
        changes = ["The previous commit is damaged, so there is nothing to compare with."]
    return RunSummary(
        store=store.url,
        model=store.identity.name,
        commit=commit.number,
        images=commit.images,
        classes=len(commit.classes),
        splits={name: split.rows for name, split in commit.splits.items()},
        extracted=extracted,
        reused=max(commit.images - extracted, 0),
        failed=len(failures),
        failures=failures,
        ignored=state.listing.ignored,
        to_review=sum(int(split.read("review").sum()) for split in commit.splits.values()),
        changes=changes,
        notes=[*outcome.notes, *engine_notes, *_untrained_classes(state, commit)],
        engines=sorted({engine for extraction in extractions for engine in extraction.engines}),
        timings=[asdict(timing) for timing in timings],
        seconds=perf_counter() - start,
    )


def _untrained_classes(state: Diff, commit: Commit) -> list[str]:
    names = sorted(set(state.described()["label"].unique()) - {"", *commit.classes})
    if not names:
        return []
    return [
        f"`train` has no images of {listed(names, 5, str)}, "
        "so those are described by their predicted class."
    ]


_MOST_ROWS = 500


def publish(summary: RunSummary) -> None:
    if not watched():
        return
    get_run_logger().info("\n".join(summary.lines()))
    story = "\n".join(f"- {literal(line)}" for line in summary.lines() if line[0] != " ")
    create_markdown_artifact(story, "what-changed", "What changed")
    rates = []
    for timing in summary.timings:
        images = summary.extracted if timing["stage"] == "Features" else summary.images
        seconds = timing["seconds"]
        rates.append((timing["stage"], f"{seconds:,.1f}", f"{images / seconds:,.0f}"))
    throughput = table(["Stage", "Seconds", "Images a second"], rates)
    create_markdown_artifact(throughput, "throughput", "Throughput of each stage")
    if summary.failures:
        rows = [(f.path, f.reason) for f in summary.failures[:_MOST_ROWS]]
        title = f"Failed files: {len(rows):,} of {summary.failed:,}"
        create_markdown_artifact(table(["File", "Reason"], rows), "failed-files", title)
