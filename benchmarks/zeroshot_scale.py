"""Time and memory of a zero-shot fit at ImageNet's size, on generated features.

python benchmarks/zeroshot_scale.py [--rows 128117 1281167] [--method topics]

1,000 classes with training images, so `topics` learns 1,000 topics, and 100 unseen ones.
Memory is the highest resident size of any one process: driver, server, scheduler or worker.
"""

import argparse
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from typica import api
from typica.flows.runtime.progress import timed
from typica.flows.services import local_services
from typica.phrases import markdown_table
from typica.storage.store.commits import Commit, Split, chunk_rows_for
from typica.storage.store.root import Store
from typica.storage.store.schema import COLUMNS
from typica.vision.models.identity import PRECOMPUTED, Identity

CLASSES, GROUPS = 1_000, 100


def write_store(url, rows, width):
    """Only the columns that a zero-shot fit reads have values, so no other stage is timed."""
    store = Store.claim(url, Identity(PRECOMPUTED, PRECOMPUTED, width), {})
    rng = np.random.default_rng(0)
    names = np.array([f"c{n:04}" for n in range(CLASSES)])
    labels = np.arange(rows) * CLASSES // rows
    centres = rng.normal(size=(GROUPS, width))[np.arange(CLASSES) % GROUPS]
    centres = (centres + rng.normal(size=centres.shape)).astype("f4")
    run, bounds = store.new_run(), tuple(np.searchsorted(labels, range(CLASSES + 1)).tolist())
    split = Split("train", run.child("train").make(), rows, width, bounds, chunk_rows_for(width))
    split.declare("features")
    for blank in (COLUMNS[name] for name in COLUMNS.keys() - {"features", "label", "digest"}):
        split.group.put(blank.name, np.zeros(blank.shape(rows, width), blank.dtype), blank.dims)
    for block in split.blocks():
        noise = rng.standard_normal((block.stop - block.start, width), "f4")
        split.group.write("features", block.start, centres[labels[block]] + 2 * noise)
    split.group.put("label", names[labels], ["image"])
    split.group.put("digest", rng.integers(256, size=(rows, 16), dtype="u1"), ["image", "byte"])
    store.commit(
        Commit(store.url, tuple(names.tolist()), {"train": split}, run.child("model").make()),
        after=None,
    )


@contextmanager
def watching():
    """Yields each process's peak memory and its CPU seconds so far, by id."""
    peaks, seconds, done = {}, {}, threading.Event()

    def watch():
        while not done.wait(0.2):
            for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
                with suppress(psutil.Error):
                    peaks[process.pid] = max(process.memory_info().rss, peaks.get(process.pid, 0))
                    seconds[process.pid] = sum(process.cpu_times()[:2])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks, seconds
    finally:
        done.set()
        watcher.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[128_117, 1_281_167])
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--method", default="topics")
    options = parser.parse_args()
    results = []
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            write_store(f"{folder}/store", rows, options.width)
            lines = [f"c{n:04},g{n % GROUPS}" for n in range(CLASSES + GROUPS)]
            (table := Path(folder, "hierarchy.csv")).write_text("\n".join(["class,group", *lines]))
            start, before = time.perf_counter(), time.process_time()
            with watching() as (peaks, cpu), local_services(), timed() as timings:
                api.zeroshot_fit(f"{folder}/store", table, method=options.method)
            stages = ", ".join(f"{timing.stage} {timing.seconds:.0f}" for timing in timings)
            wall, used = time.perf_counter() - start, sum(cpu.values()) - before
            peak = max(peaks.values()) / 1e9
            results.append([f"{rows:,}", f"{wall:.0f}", f"{used:.0f}", f"{peak:.2f}", stages])
    header = ["Rows", "Seconds", "CPU seconds", "Peak of a process, GB", "Seconds by stage"]
    print(markdown_table(header, results))


if __name__ == "__main__":
    main()
