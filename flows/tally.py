"""Counts up a finished run."""

from dataclasses import asdict, dataclass
from time import perf_counter

from ..errors import DamagedStoreError, Failure
from ..phrases import listed
from ..report.changes import changes_between
from ..storage.commits import Commit
from ..storage.store import Store
from .comparison import Comparison
from .extraction import Extraction
from .stages import Timing
from .summary import RunSummary


@dataclass(frozen=True)
class Outcome:
    """The commit that describes the collection now, and how the run came to it."""

    store: Store
    commit: Commit
    state: Comparison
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


def _untrained_classes(state: Comparison, commit: Commit) -> list[str]:
    names = sorted(set(state.described()["label"].unique()) - {"", *commit.classes})
    if not names:
        return []
    return [
        f"`train` has no images of {listed(names, 5, str)}, "
        "so those are described by their predicted class."
    ]
