"""Everything after the CNN, at ImageNet's size, on generated features in one large .npz.

    python benchmarks/scale.py [CASE ...]

Classes are Gaussian clouds whose rows are shuffled, which is the worst order for the store.
"""

import argparse
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
from timing import row, typica

from typica import api

#: Training rows, validation rows, classes and features.
CASES = {
    "tenth": (128_117, 5_000, 1000, 384),
    "imagenet": (1_281_167, 50_000, 1000, 384),
    "wide": (300_000, 0, 1000, 4096),
    "one-class": (200_000, 0, 1, 384),
}


def write_features(path, rows, classes, width):
    centres = np.random.default_rng(0).standard_normal((classes, width), np.float32) / 2
    rng = np.random.default_rng(rows)
    labels = rng.integers(classes, size=rows)
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("labels.npy", "w") as file:
            np.save(file, labels)
        with archive.open("features.npy", "w", force_zip64=True) as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
            np.lib.format.write_array_header_1_0(file, header)
            for part in np.array_split(labels, rows // 10_000 + 1):
                file.write(centres[part] + rng.standard_normal((len(part), width), np.float32))


def measure(name, folder, workers):
    train, val, classes, width = CASES[name]
    (source := folder / "in").mkdir()
    for split, rows in {"train": train, "val": val}.items():
        if rows:
            write_features(source / f"{split}.npz", rows, classes, width)
    store = folder / "out"
    done = typica("run", source, "--store", store, *(["--workers", workers] if workers else []))
    stages = ", ".join(f"{t['stage']} {t['seconds']:.1f}" for t in done.result["timings"])
    rate = f"{(train + val) / done.seconds:,.0f} rows/s; driver's CPU {done.own:.0f}; {stages}"
    row(name, "run", f"{done.seconds:.1f}", f"{done.largest:,.0f}", rate)
    if name != "imagenet":
        return
    outputs = [folder / name for name in ("train.csv", "train.npz", "report.html")]
    for command, *arguments in (
        ["run", source, "--store", store],
        ["status", store],
        ["similar", store, "train/1234567"],
        ["explain", store, "train/1234567"],
        ["duplicates", store],
        ["findings", store],
        *(["export", store, "-o", output] for output in outputs[:2]),
        ["report", store, "-o", outputs[2]],
    ):
        done = typica(command, *arguments)
        twin, start = getattr(api, command), time.perf_counter()
        twin(*(argument for argument in arguments if argument not in ("-o", "--store")))
        more = f"through the API {time.perf_counter() - start:.1f} s"
        if (made := arguments[-1]) in outputs:
            more += f"; {made.name}: {made.stat().st_size / 1e6:,.1f} MB"
        title = "run with no change" if command == "run" else command
        row(name, title, f"{done.seconds:.1f}", f"{done.largest:,.0f}", more)
    for command, *arguments in (
        ["label", "--split", "val"],
        ["select", "--count", 256_000],
        ["clean", "--auto"],
    ):
        done = typica(command, store, *arguments, "-o", folder / f"{command}.csv")
        row(name, command, f"{done.seconds:.1f}", f"{done.largest:,.0f}", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    row("Case", "Command", "Seconds", "Largest process, MB", "")
    for name in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder), options.workers)


if __name__ == "__main__":
    main()
