"""Kill the driver or a worker of `typica run` at random moments, and check what is left.

    python benchmarks/faults.py --kills 30

After each kill, no process may remain, the last commit must open whole and be the old result or
the new one, and the same command must finish with the result of a run that was never disturbed.
A moment is drawn evenly between a run's first write to the store and its end.
"""

import argparse
import contextlib
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import xarray as xr
from PIL import Image

from typica import api
from typica.storage.store.root import Store

CLASSES = 4


def write_images(root, numbers):
    """Noisy stripes, at one angle for each class. Every fifth image goes to `val`."""
    y, x = np.mgrid[:48, :48]
    for label in range(CLASSES):
        stripes = 60 * np.sin(0.6 * (x * np.cos(label * 0.7) + y * np.sin(label * 0.7)))
        for number in numbers:
            pixels = np.random.default_rng([label, number]).normal(128 + stripes, 25)
            path = root / ("train" if number % 5 else "val") / f"class{label}" / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def start(source, store):
    """Start the command, and return once it has first written to the store."""
    before = set(store.glob("runs/*"))
    command = [sys.executable, "-m", "typica.cli", "run", source, "--store", store]
    command += ["--model=phog", "--workers=2", "--json"]
    driver = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    while driver.poll() is None and set(store.glob("runs/*")) == before:
        time.sleep(0.01)
    return driver


def finish(driver):
    output = driver.communicate(timeout=900)[0]
    assert driver.returncode == 0, f"the run ended with status {driver.returncode}"
    return json.loads(output)


def results(store):
    """All that the last commit says, having read every chunk; nothing before the first one."""
    if not Store.find(str(store)):
        return {}
    status = api.status(store, verify=True)
    assert status.whole, status.problems
    return {split: api.open_dataset(store, split).load() for split in status.splits}


def difference(ours, theirs):
    """How two results differ beyond rounding; empty if they do not."""
    try:
        trees = (xr.DataTree.from_dict(splits) for splits in (ours, theirs))
        xr.testing.assert_allclose(*trees, rtol=1e-4, atol=1e-5)
    except AssertionError as error:
        return str(error) or "different"
    return ""


def running(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                yield process


def kill(driver, victim, rng):
    """Return the run's processes, or None if it ended before it could be hit."""
    with contextlib.suppress(psutil.NoSuchProcess, IndexError):
        top = psutil.Process(driver.pid)
        family = top.children(recursive=True)
        # The driver starts the cluster, which starts a fork server, which starts the workers.
        workers = [w for c in top.children() for f in c.children() for w in f.children()]
        worker = rng.choice(workers)
        (top if victim == "driver" else worker).kill()
        return family
    return None


def trial(source, store, victim, moment, rng, old, new):
    """Return what the kill left and the images extracted after it, or None for a miss."""
    driver = start(source, store)
    time.sleep(moment)
    family = kill(driver, victim, rng)
    if victim == "driver" and family:
        driver.communicate()
    else:
        finish(driver)  # A run outlives its worker.
    if not family:
        return None
    deadline = time.monotonic() + 30
    while remaining := list(running(family)):
        assert time.monotonic() < deadline, f"processes were left behind: {remaining}"
        time.sleep(0.05)
    left = results(store)
    finished = not difference(left, new)
    if not finished:
        assert victim == "driver", difference(left, new)
        assert not difference(left, old), f"Neither old nor new: {difference(left, old)}"
    extracted = finish(start(source, store))["extracted"]
    wrong = difference(results(store), new)
    assert not wrong, f"The repeated run differs from an undisturbed one: {wrong}"
    return ("new commit" if finished else "old commit" if old else "no commit"), extracted


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--per-class", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        source, base, clean, store = (Path(scratch, n) for n in ("in", "base", "clean", "out"))
        write_images(source, range(40))
        finish(start(source, base))
        write_images(source, range(40, options.per_class))
        driver, began = start(source, clean), time.monotonic()
        images, length = finish(driver)["images"], time.monotonic() - began
        old, new = results(base), results(clean)
        print(f"{images:,} images; an undisturbed run writes for {length:.1f} s.")
        print("kill  victim  run     at (s)  left        extracted after")
        kills = 0
        while kills < options.kills:
            victim, first = ("driver", "worker")[kills % 2], kills % 5 == 2
            shutil.rmtree(store, ignore_errors=True)
            if not first:
                shutil.copytree(base, store)
            moment = rng.uniform(0, length)
            if outcome := trial(source, store, victim, moment, rng, {} if first else old, new):
                kills += 1
                kind = "first " if first else "update"
                row = f"{kills:4}  {victim}  {kind}  {moment:6.1f}  {outcome[0]:10}  {outcome[1]:,}"
                print(row, flush=True)
    print(f"All {kills} kills left a whole store and no process, and ended in the clean result.")


if __name__ == "__main__":
    main()
