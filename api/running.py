"""The main job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from ..flows.services import local_services
from ..flows.summary import RunSummary
from ..vision.identity import Device, Precision
from .types import Location


def run(
    source: Location,
    store: Location,
    *,
    model: str | None = None,
    weights: Location | None = None,
    precision: Precision | None = None,
    head: Location | None = None,
    split: str | None = None,
    labels: Location | None = None,
    hierarchy: Location | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    workers: int | None = None,
    verify: bool = False,
    allow_removals: bool = False,
    clear: Sequence[str] = (),
    drop_split: Sequence[str] = (),
) -> RunSummary:
    """Bring `store` up to date with the collection at `source`.

    The options are those of `typica run`. A model, precision, head, label table or hierarchy that
    is left out stays as the store has it, and `clear` names those of the last three to reset.
    """
    options, start = dict(locals()), perf_counter()
    # The server and the cluster start in other processes while this one imports and lists.
    with local_services(scheduler, device, workers):
        from ..flows.parameters import flow_parameters
        from ..flows.survey import is_near, survey, surveyed

        parameters = flow_parameters(options)
        found = survey(parameters) if is_near(parameters) else None

        from ..flows.describe import describe
        from ..flows.runtime import launch

        with surveyed(found):
            summary = launch(describe, **parameters)
    return replace(summary, seconds=perf_counter() - start)


@dataclass(frozen=True)
class Demo:
    run: RunSummary
    report: Path


def demo(folder: Location = "typica-demo") -> Demo:
    """Describe scikit-learn's handwritten digits, some of them mislabelled, and write a report."""
    from ..tasks.demo import write_digits
    from . import report

    place = Path(folder)
    summary = run(write_digits(place), place / "store", model="gist")
    report(place / "store", place / "report.html")
    return Demo(summary, (place / "report.html").resolve())
