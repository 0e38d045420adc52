"""What a run tells its caller and the Prefect UI."""

from dataclasses import asdict, dataclass, field

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from ...analysis.changes import changes_between
from ...analysis.summary import RunSummary
from ...errors import DamagedStoreError, Failure
from ...phrases import listed
from ...storage.decisions.collection import DecidedCollection
from ...storage.store.commits import Commit
from ...storage.store.root import Store
from ..runtime.progress import Timing, publish_lines, table, watched
from .decisions import Decided
from .extract import Extraction

_MOST_ROWS = 500


@dataclass(frozen=True)
class Outcome:
    """The commit that describes the collection now, and how the run came to it."""

    store: Store
    previous: Commit | None
    commit: Commit
    decided: Decided
    notes: list[str]
    failures: list[Failure] = field(default_factory=list)
    ignored: dict[str, int] = field(default_factory=dict)


def summarise(
    outcome: Outcome, extractions: list[Extraction], timings: list[Timing], seconds: float
) -> RunSummary:
    """Count up a finished run, over all its attempts at a commit."""
    store, previous, commit = outcome.store, outcome.previous, outcome.commit
    decided, failures = outcome.decided, outcome.failures
    extracted = sum(extraction.extracted for extraction in extractions)
    engine_notes = sorted({note for extraction in extractions for note in extraction.notes})
    try:
        changes = changes_between(previous, commit).lines() if previous else []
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
        ignored=outcome.ignored,
        to_review=sum(int(split.read("review").sum()) for split in commit.splits.values()),
        changes=changes,
        notes=[*outcome.notes, *decided.notes, *engine_notes, *_untrained_classes(decided)],
        engines=sorted({engine for extraction in extractions for engine in extraction.engines}),
        timings=[asdict(timing) for timing in timings],
        seconds=seconds,
        findings=DecidedCollection(commit).findings().counts,
    )


def _untrained_classes(decided: Decided) -> list[str]:
    labels = {label for table in decided.tables.values() for label in table["label"].unique()}
    names = sorted(labels - {"", *decided.classes})
    if not names:
        return []
    return [
        f"`train` has no images of {listed(names, 5, str)}, "
        "so those are described by their predicted class."
    ]


def publish(summary: RunSummary) -> None:
    """Show a run's summary in the Prefect UI: in its log, and as artifacts."""
    if not watched():
        return
    get_run_logger().info("\n".join(summary.lines()))
    # The indented lines name failed files, which get a table of their own.
    story = [line for line in summary.lines() if not line.startswith(" ")]
    publish_lines(story, "what-changed", "What changed")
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
