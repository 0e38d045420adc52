"""The commands that ask questions of a finished store."""

from typing import Literal

import click

from .. import api
from ..wordnet import readable
from .output import json_option, show

split_option = click.option("--split", default="train", show_default=True, help="Which split.")


@click.command()
@click.argument("store")
@click.option("-o", "--output", help="List the findings in this .csv or .parquet file.")
@click.option("--kind", metavar="KIND", help="Only this kind, such as wrong_label or blurred.")
@json_option
def findings(store: str, output: str | None, kind: str | None, as_json: bool) -> None:
    """Show what is wrong with the collection: images, labels, copies and classes."""
    result = api.count_findings(store, output, kind=kind)
    show(result, result.lines(), as_json)


@click.command()
@click.argument("store")
@click.option("-o", "--output", required=True, help="A .csv, .parquet, .npz or .zarr name.")
@click.option("--split", default="train", show_default=True, help="Which split, or all.")
@json_option
def export(store: str, output: str, split: str, as_json: bool) -> None:
    """Write the labels and scores of one split, or of all, to a file.

    The .npz and .zarr formats add the features and signatures.
    """
    result = api.export(store, output, split=split)
    lines = [
        f"Wrote {result.rows:,} rows of {'all splits' if split == 'all' else split} to {output}."
    ]
    if not result.up_to_date:
        lines.append("They do not reflect your latest decisions: `typica update` applies those.")
    show(result, lines, as_json)


@click.command()
@click.argument("store")
@click.option("-o", "--output", default="report.html", show_default=True, help="An .html name.")
@json_option
def report(store: str, output: str, as_json: bool) -> None:
    """Write the report, one HTML file that opens offline."""
    result = api.report(store, output)
    show(result, [f"Wrote {output} ({result.bytes / 1e6:.1f} MB): open it in a browser."], as_json)


@click.command()
@click.argument("store")
@json_option
def changes(store: str, as_json: bool) -> None:
    """Show what the latest commit changed."""
    result = api.changes(store)
    show(result, result.lines(), as_json)


@click.command()
@click.argument("store")
@click.option("-o", "--output", help="List every pair in this .csv file.")
@json_option
def duplicates(store: str, output: str | None, as_json: bool) -> None:
    """Find copies and near-copies, also across splits."""
    found = api.duplicates(store, output)
    line = (
        f"Pairs: {found.pairs:,}. Exact copies: {found.identical:,}. Across splits: "
        f"{found.across_splits:,}. With two different labels: {found.labels_differ:,}."
    )
    show(found, [line, f"They are listed in {output}." if output else "-o lists them."], as_json)


@click.command()
@click.argument("store")
@click.argument("image")
@click.option("-o", "--picture", help="Also draw the explanation, to this .png.")
@json_option
def explain(store: str, image: str, picture: str | None, as_json: bool) -> None:
    """Show why an image scored as it did.

    IMAGE is a file, or a path as `typica export` lists it.
    """
    result = api.explain(store, image, picture=picture)
    show(result, result.lines(), as_json)


@click.command()
@click.argument("store")
@split_option
@click.option("--classes", default=20, show_default=True, help="How many classes, from the first.")
@click.option("--per-class", default=50, show_default=True, help="The most images from each.")
@click.option("-o", "--picture", help="Also draw a growing number of classes, to this .png.")
@json_option
def compare(
    store: str, split: str, classes: int, per_class: int, picture: str | None, as_json: bool
) -> None:
    """Compare descriptors by how well K-means finds the classes."""
    result = api.compare(store, split=split, classes=classes, per_class=per_class, picture=picture)
    show(result, result.lines(), as_json)


@click.command()
@click.argument("store")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@json_option
def score(store: str, images: tuple[str, ...], as_json: bool) -> None:
    """Describe new images against the stored prototypes.

    IMAGE is a file, a folder, or the path of an image in the store.
    """
    result = api.score(store, images)
    lines = [
        f"{found.path}: {readable(found.predicted) or 'no class'}"
        + (
            f" (labelled {readable(found.label)})"
            if found.label not in ("", found.predicted)
            else ""
        )
        + (f", {found.status}, confidence {found.confidence:.2f}" if found.status else "")
        + f", typicality {found.typicality:.2f}, distance {found.distance:.4g}, "
        + f"semantic value {found.semantic_value:.4g}"
        for found in result.scores
    ]
    lines += [f"{failure.path}: failed, {failure.reason}" for failure in result.failures]
    show(result, lines, as_json)


@click.command()
@click.argument("store")
@click.argument("image")
@click.option("-n", "--count", default=10, show_default=True, help="How many images to list.")
@click.option(
    "--by",
    type=click.Choice(["features", "signature"]),
    default="features",
    show_default=True,
    help="Features find what looks alike; signatures favour the same predicted class.",
)
@json_option
def similar(
    store: str, image: str, count: int, by: Literal["features", "signature"], as_json: bool
) -> None:
    """List the training images most like one image.

    IMAGE is a file, or the path of an image in the store, such as val/cat/1.jpg.
    """
    result = api.similar(store, image, count=count, by=by)
    lines = [f"{m.similarity:.3f}  {m.path}  {readable(m.label)}".rstrip() for m in result.matches]
    show(result, lines, as_json)
