"""The CNN stage through `typica run` on full-size JPEGs, beside torch loops in the same run.

    python benchmarks/extraction.py DATA [--models NAME ...] [--int8] [--square] [--size PX]

typica's steady rate is the slope between a run on 16 images and a large one, so it includes
everything that grows with the collection. Its start-up is what remains of the small run.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from sources import write_photographs
from timing import first_run, row, timed, typica

from typica.vision.models.identity import DEFAULT_MODEL

HERE, FEW = Path(__file__).parent, 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds imagenet-full-size/")
    parser.add_argument(
        "--models", nargs="+", default=[DEFAULT_MODEL, "resnet50.tv_in1k", "vgg16.tv_in1k"]
    )
    parser.add_argument("--seconds", type=float, default=15, help="of work for each torch loop")
    parser.add_argument("--loops", nargs="*", default=["plain", "tuned", "compiled"])
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--square", action="store_true", help="cut the photographs square")
    parser.add_argument("--size", type=int, help="also time typica at this size")
    options = parser.parse_args()
    row(
        "Model",
        "Way",
        "Images/s",
        "typica's rate over this",
        "Start-up, s",
        "Largest, MB",
        "All, MB",
    )
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(model, Path(folder), options)


def compare(model, folder, options):
    def alone(source):
        return timed(sys.executable, HERE / "engine.py", source, model, "--check", 0)

    def photographs(name, count, classes):
        return write_photographs(options.data, folder / name, count, classes, options.square)

    def slope(*arguments):
        small, large = (first_run(source, "--model", model, *arguments) for source in (few, many))
        return (4 * count - FEW) / (large.seconds - small.seconds), small, large

    few = photographs("few", FEW, 2)
    first_run(few, "--model", model)  # Downloads and converts, once for each machine.
    count = 32 * max(round(alone(few).result["rate"] * options.seconds / 48), 1)
    some, many = photographs("some", count, 4), photographs("many", 4 * count, 10)
    ours, small, large = slope()

    def report(way, rate, start_up, done):
        memory = f"{done.largest:,.0f}", f"{done.together:,.0f}"
        row(model, way, f"{rate:.1f}", f"{ours / rate:.2f}", f"{start_up:.1f}", *memory)

    report(f"typica run ({large.result['engines'][0]})", ours, small.seconds - FEW / ours, large)
    others = {"decoding and engine alone": alone(some)}
    for loop in options.loops:
        others[f"{loop} loop"] = timed(sys.executable, HERE / "torch_loop.py", some, model, loop)
    for way, done in others.items():
        report(way, done.result["rate"], done.seconds - count / done.result["rate"], done)
    if options.size:
        first_run(few, "--model", model, "--size", options.size)
        rate, small, large = slope("--size", options.size)
        report(f"typica run, {options.size} px", rate, small.seconds - FEW / rate, large)
    if options.int8:
        # One store, whose collection grows twice after the run that calibrates.
        arguments = "--store", folder / "int8", "--model", model, "--precision", "int8"
        first, small, large = (
            typica("run", photographs("grown", size, 10), *arguments)
            for size in (128, 128 + FEW, 128 + FEW + 4 * count)
        )
        assert (small.result["extracted"], large.result["extracted"]) == (FEW, 4 * count)
        rate = (4 * count - FEW) / (large.seconds - small.seconds)
        report("typica run, int8", rate, first.seconds - 128 / rate, first)
        print(*(note for note in large.result["notes"] if "int8" in note))


if __name__ == "__main__":
    main()
