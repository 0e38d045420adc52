"""The review server's start-up time, its time for each page and each save, and its memory.

    python benchmarks/review.py STORE

The store must be on a disk. The decisions go to a copy made of links, so the store stays as it is.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx
import numpy as np
import psutil
from timing import row

ROUNDS = 10


class Pages:
    """Asks what the pages ask, and times it."""

    def __init__(self, url):
        url = httpx.URL(url)
        self.client = httpx.Client(
            base_url=url.copy_with(query=None), params=url.params, timeout=120, trust_env=False
        )
        self.times = defaultdict(list)

    def send(self, title, path, sent=None):
        start = time.perf_counter()
        response = self.client.request("GET" if sent is None else "POST", path, json=sent)
        self.times[title].append(time.perf_counter() - start)
        assert response.is_success, response.text
        return response

    def view(self, title, view, **sent):
        return self.send(title, f"views/{view}", sent).json()["data"]

    def save(self, title, **sent):
        return self.send(title, "decisions", sent).json()["data"]["batch"]


def visit(pages, about, rng):
    """Save first, since a decision makes the server forget what it has worked out."""
    split, name = about["splits"][0], rng.choice(about["classes"]).item()
    some = pages.view("A class's images", "members", name=name, split=split, order="typical")
    image, *others = rng.permutation(some["images"]).tolist()
    pages.save("Save one decision", images=[[image, "drop"]], shown=[image])
    pages.view("Overview", "overview")
    choices = [[other, "keep"] for other in others[:60]]
    batch = pages.save("Save 60 decisions", images=choices, shown=others[:60])
    pages.view("List of classes", "classes")
    pages.save("Undo", revert=batch, shown=others[:60])
    pages.view("Queue", "queue", kind=max(about["counts"], key=about["counts"].get))
    pages.view("An image's comparison", "context", image=others[0])
    pages.view("A class's plane and signatures", "portrait", name=name)
    pages.view("More like this", "similar", image=others[0], split=split)
    if len(about["splits"]) > 1:
        pages.view("The same, in another split", "similar", image=image, split=about["splits"][1])
    for label, predicted, _ in pages.view("Confusions", "confusions")["pairs"][:1]:
        pages.view("A confused pair", "confused", label=label, predicted=predicted)
    pages.view("Map", "map", box=[0, 0, 1, 1], split="")
    corner = rng.uniform(0, 0.7, 2)
    pages.view("A region of the map", "region", box=[*corner, *corner + 0.3], split="")
    pages.view("Decisions", "decisions")
    pages.view("Changes", "changes")
    pages.send("Thumbnail", f"thumbnails/{others[0]}")
    batch = pages.save("Rename a class", classes=[[name, "relabel", "renamed"]])
    pages.save("Undo", revert=batch)


def measure(store):
    start = time.perf_counter()
    command = [sys.executable, "-m", "typica.cli", "review", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stdout if (found := re.search(r"http\S+", line)))
            started, pages = time.perf_counter() - start, Pages(url)
            about = pages.view("Opening", "about")
            pages.client.params = pages.client.params.set("scene", about["scene"])
            pages.view("Opening", "overview")
            opened = sum(pages.times.pop("Opening"))
            process = psutil.Process(server.pid)
            while process.cpu_percent(0.25) > 5:  # It reads ahead in the background.
                pass
            warm = time.perf_counter() - start
            for seed in range(ROUNDS):
                visit(pages, about, np.random.default_rng(seed))
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
        finally:
            server.terminate()
    print(f"Address after {started:.2f} s; a page opened at once takes {opened:.2f} s more.")
    print(f"Done reading ahead after {warm:.1f} s. Peak memory {int(peak[1]) / 1e3:,.0f} MB.")
    row("Request", "Median, ms", "Slowest, ms")
    for title, times in pages.times.items():
        row(title, f"{1e3 * np.median(times):.0f}", f"{1e3 * max(times):.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    store = parser.parse_args().store.resolve()
    with tempfile.TemporaryDirectory() as folder:
        for entry in store.iterdir():
            if entry.name != "decisions":
                (Path(folder) / entry.name).symlink_to(entry)
        for entry in store.glob("decisions/*"):
            (Path(folder) / "decisions").mkdir(exist_ok=True)
            (Path(folder) / "decisions" / entry.name).write_bytes(entry.read_bytes())
        measure(folder)


if __name__ == "__main__":
    main()
