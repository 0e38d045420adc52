"""The costs that all of a cluster's workers share, and which more GPUs therefore do not lower.

python benchmarks/limits.py [CASE ...]
"""

import argparse
import io
import os
import tarfile
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import fsspec
import numpy as np
import psutil
from PIL import Image
from sources import bucket
from timing import row

from typica import api
from typica.flows.runtime.launch import use_api
from typica.flows.services import local_server, local_services, running
from typica.flows.stages import extract as extraction
from typica.storage.sources.listing import list_collection
from typica.storage.sources.parallel import map_locally
from typica.storage.sources.reading import read_items


def tasks(folder, classes=300):
    """CPU time for each extraction task, with a server that keeps logs and feeds the UI."""
    rng = np.random.default_rng(0)
    for number in range(classes):
        (place := folder / "in" / f"class{number}").mkdir(parents=True)
        Image.fromarray(rng.integers(256, size=(8, 8), dtype="u1")).save(place / "1.bmp")
    os.environ["PREFECT_HOME"] = str(folder)
    with local_server(lasting=True) as server, use_api(server), local_services():
        parts = {"driver": os.getpid(), "Prefect server": server.child.process.pid}
        parts["scheduler"] = running.get().cluster.process.pid

        def cost(name, size):
            before = [sum(psutil.Process(pid).cpu_times()[:2]) for pid in parts.values()]
            with mock.patch.object(extraction, "job_sizes", return_value=(size, size)):
                api.run(folder / "in", folder / name, model="phog:levels=1")
            time.sleep(8)  # The server records tasks after the fact.
            after = [sum(psutil.Process(pid).cpu_times()[:2]) for pid in parts.values()]
            return np.subtract(after, before)

        _, one, many = cost("warm", classes), cost("one", classes), cost("many", 1)
    for part, seconds in zip(parts, (many - one) / (classes - 1), strict=True):
        row(f"An extraction task, on the {part}", f"{1e3 * seconds:.0f} ms of CPU")


@contextmanager
def counting(title, count):
    """Yields a `Mapper` that notes how much of this process's work a cluster would take over."""
    shared, start = [], time.process_time()

    def mapper(function, items):
        before = time.process_time()
        results = map_locally(function, items)
        if len(items) > 1:
            shared.append(time.process_time() - before)
        return results

    yield mapper
    total = time.process_time() - start
    kept = f"{1e6 * (total - sum(shared)) / count:.0f} of them on the driver"
    row(f"Listing {title}, {count:,} files", f"{1e6 * total / count:.0f} µs a file, {kept}")


def tars(folder, classes=1000, size=1281):
    """As ImageNet is downloaded: a tar that holds a tar for each class."""
    os.environ["TYPICA_CACHE"] = str(folder / "cache")
    with tarfile.open(fileobj=(inner := io.BytesIO()), mode="w") as archive:
        for number in range(size):
            (info := tarfile.TarInfo(f"{number}.JPEG")).size = 1
            archive.addfile(info, io.BytesIO(b"x"))
    with tarfile.open(folder / "train.tar", "w") as archive:
        for number in range(classes):
            (info := tarfile.TarInfo(f"n{number:08}.tar")).size = len(inner.getvalue())
            archive.addfile(info, io.BytesIO(inner.getvalue()))
    for title in ("a tar of tars", "the same tar again"):
        with counting(title, classes * size) as mapper:
            assert len(list_collection(str(folder / "train.tar"), mapper=mapper).items) > classes


def loose(folder, classes=8, size=1000):
    with bucket() as delay:
        names = (f"bucket/c{n % classes}/{n}.jpg" for n in range(classes * size))
        fsspec.filesystem("s3").pipe(dict.fromkeys(names, b"x"), batch_size=8)
        list_collection("s3://bucket/c0")
        with counting("loose files on S3", classes * size) as mapper:
            items = list_collection("s3://bucket", mapper=mapper).items[:2000]
        delay.value, start = 0.03, time.process_time()
        assert set(read_items(items)) == {b"x"}
        cost = (time.process_time() - start) / len(items)
    row("Reading a loose file from S3, on a worker", f"{1e3 * cost:.1f} ms of CPU")


def main():
    cases = {case.__name__: case for case in (loose, tars, tasks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; by default all")
    for name in parser.parse_args().cases or cases:
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ):
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
