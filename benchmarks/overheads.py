"""What the machinery costs: small jobs, unchanged ones, small classes, more workers, slow storage.

python benchmarks/overheads.py DATA [CASE ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fsspec
import numpy as np
from PIL import Image
from sources import bucket, write_photographs
from timing import first_run, row, timed, typica

from typica.vision.models.identity import DEFAULT_MODEL

# Quick models make each overhead a larger share than it is with the default.
QUICK, QUICKEST = "resnet18.a1_in1k", "mobilenetv3_large_100.ra_in1k"


def commands(data, folder):
    store, photos = folder / "out", write_photographs(data, folder / "in", 16, 2)
    typica("run", photos, "--store", store)
    image = next(photos.glob("*/*"))
    for name, arguments in {"--help": [], "score": [store, image], "status": [store]}.items():
        times = []
        for _ in range(5):
            began = time.perf_counter()
            command = [sys.executable, "-m", "typica.cli", name, *arguments]
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - began)
        row(f"typica {name}, median of five", f"{np.median(times):.2f} s", "", "")


def small(data, folder):
    first_run(write_photographs(data, folder / "warm", 4, 2))
    photos = write_photographs(data, folder / "in", 200, 10)
    ours = first_run(photos).seconds
    loop = Path(__file__).with_name("torch_loop.py")
    plain = timed(sys.executable, loop, photos, DEFAULT_MODEL, "plain").seconds
    row("200 images; the plain script", f"{ours:.1f} s", f"{plain:.1f} s", f"{ours / plain:.2f}")


def start(data, folder, repeats=5):
    """Two images leave next to nothing but start-up and shut-down. The runs take turns."""
    first_run(write_photographs(data, folder / "warm", 4, 2))
    photos, loop = write_photographs(data, folder / "in", 2, 2), Path(__file__).parent
    grown = "run", write_photographs(data, folder / "grown", 200, 10), "--store", folder / "out"
    typica(*grown)
    times = []
    for added in range(1, repeats + 1):
        plain = timed(sys.executable, loop / "torch_loop.py", photos, DEFAULT_MODEL, "plain")
        same = typica(*grown)
        write_photographs(data, folder / "grown", 200 + added, 10)
        times.append([done.seconds for done in (plain, first_run(photos), typica(*grown), same)])
    plain, *ours = np.median(times, axis=0)
    titles = "Two images", "One image added to 200", "No change in 200"
    for title, seconds in zip(titles, ours, strict=True):
        ratio = f"{seconds / plain:.2f}"
        row(f"{title}; the plain script on two", f"{seconds:.1f} s", f"{plain:.1f} s", ratio)


def unchanged(data, folder, count=100_000):
    rng = np.random.default_rng(0)
    for number in range(count):
        (place := folder / "in" / f"class{number % 100}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8), dtype="u1")).save(place / f"{number}.bmp")
    arguments = "run", folder / "in", "--store", folder / "out", "--model", "phog:levels=1"
    typica(*arguments)
    # With server and cluster up and all imports done, as the target asks.
    from typica import api
    from typica.flows.services import local_services

    with local_services():
        for _ in range(2):
            done = api.run(folder / "in", folder / "out")
    assert (done.extracted, done.commit) == (0, 1)
    began = time.perf_counter()
    fsspec.filesystem("file").find(folder / "in", detail=True)
    listing = time.perf_counter() - began
    ratio = f"{done.seconds / listing:.2f}"
    row("No change in 100,000 files; listing", f"{done.seconds:.2f} s", f"{listing:.2f} s", ratio)
    row("The same, as a whole command", f"{typica(*arguments).seconds:.1f} s", "", "")


def classes(data, folder):
    first_run(write_photographs(data, folder / "warm", 4, 2), "--model", QUICKEST)
    photos = write_photographs(data, folder / "few", 10_000, 10)
    for path in photos.glob("*/*"):
        (place := folder / "many" / f"class{int(path.stem) % 1000}").mkdir(
            parents=True, exist_ok=True
        )
        os.link(path, place / path.name)
    many, few = (
        10_000 / first_run(folder / n, "--model", QUICKEST).seconds for n in ("many", "few")
    )
    row("1,000 classes of 10; 10 of 1,000", f"{many:.0f}/s", f"{few:.0f}/s", f"{many / few:.2f}")


def workers(data, folder):
    first_run(write_photographs(data, folder / "warm", 4, 2), "--model", QUICK)
    photos = write_photographs(data, folder / "in", 1200, 10)
    two, one = (
        first_run(photos, "--model", QUICK, "--workers", n).stage("Features") for n in (2, 1)
    )
    row("Extraction: two workers; one", f"{two:.1f} s", f"{one:.1f} s", f"{one / two:.2f}")


def s3(data, folder):
    first_run(write_photographs(data, folder / "warm", 4, 2))
    photos = write_photographs(data, folder / "in", 600, 10)
    with bucket() as delay:
        fsspec.filesystem("s3").put(f"{photos}/", "bucket/in", recursive=True)
        delay.value = 0.03
        remote, local = (600 / first_run(s).stage("Features") for s in ("s3://bucket/in", photos))
    row(
        "S3 with 30 ms a request; local",
        f"{remote:.1f}/s",
        f"{local:.1f}/s",
        f"{remote / local:.2f}",
    )


def main():
    every = commands, small, start, unchanged, classes, workers, s3
    cases = {case.__name__: case for case in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds imagenet-full-size/")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; by default all")
    options = parser.parse_args()
    for name in options.cases or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](options.data, Path(folder))


if __name__ == "__main__":
    main()
