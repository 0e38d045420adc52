"""Timing whole commands."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

import typica.offline


@dataclass(frozen=True)
class Timed:
    seconds: float
    #: Peak resident megabytes of the largest process, and of all together.
    largest: float
    together: float
    #: CPU seconds of the command's own process, as last seen.
    own: float
    result: dict

    def stage(self, name):
        return sum(t["seconds"] for t in self.result["timings"] if t["stage"] == name)


def timed(*command, env=None):
    """Run a command that prints JSON, and watch its whole family of processes."""
    largest = together = own = 0
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=env)
        while True:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                sizes = [p.memory_info().rss for p in [parent, *parent.children(recursive=True)]]
                largest, together = max(largest, *sizes), max(together, sum(sizes))
                own = sum(parent.cpu_times()[:2])
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
                break
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        assert process.returncode == 0, errors.read().decode()
        return Timed(seconds, largest / 1e6, together / 1e6, own, json.load(output))


def typica(*arguments, env=None):
    return timed(sys.executable, "-m", "typica.cli", *arguments, "--json", env=env)


def first_run(source, *options, env=None):
    """`typica run` into a new store. Fails unless every image went through the model."""
    with tempfile.TemporaryDirectory() as folder:
        done = typica("run", source, "--store", folder, *options, env=env)
    assert done.result["extracted"] == done.result["images"], "the cache was timed"
    return done


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
