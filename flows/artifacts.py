"""A run's story, for the Prefect UI."""

import html
import re
from collections.abc import Iterable, Sequence

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from .progress import watched
from .summary import RunSummary

_MOST_ROWS = 500


def literal(text: object) -> str:
    """Markdown that shows `text` as it is, whatever a user has called a file or a class."""
    return re.sub(r"[\\`*_\[\]|~#!\n]", lambda m: f"&#{ord(m[0])};", html.escape(str(text), False))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *(map(literal, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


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
