"""The time of `typica search` on a large store.

    python benchmarks/search_scale.py STORE

A store of features only, such as `benchmarks/scale.py` makes, has no images for the text model. It
is prepared in place with random embeddings, which serve as well as real ones for timing.
"""

import sys
import time
from contextlib import ExitStack
from unittest import mock

import numpy as np
from timing import row, typica

from typica import api
from typica.flows.stages import text as stages
from typica.methods.vectors import unit
from typica.storage.store.root import Store
from typica.storage.text import Sample

TEXTS = ["goldfish", "a red tractor in a field", "two dogs playing", "pizza", "snowy mountain"]


def random_embeddings(collection, positions, *_):
    embeddings = unit(np.random.default_rng(0).normal(size=(len(positions), 512)))
    keys = collection.commit.keys()[positions]
    return Sample(positions, keys, embeddings, np.zeros(len(positions), bool))


def prepare(store):
    with ExitStack() as stack:
        if not store.identity.family.reads_images:
            stack.enter_context(mock.patch.object(stages, "_embed_sample", random_embeddings))
            for module in "typica.api.text", "typica.storage.text":
                stack.enter_context(mock.patch(f"{module}.require_images"))
        row("Preparing", f"{api.prepare_search(store.url).seconds:.1f}", "")


if __name__ == "__main__":
    store = Store.open(sys.argv[1])
    row(f"{store.latest().images:,} images", "Seconds", "Largest process, MB")
    if not store.latest().text:
        prepare(store)
    runs = [typica("search", store.url, text) for text in TEXTS]
    seconds = np.median([run.seconds for run in runs])
    row("typica search, median", f"{seconds:.2f}", f"{max(run.largest for run in runs):,.0f}")
    for title, text in ("api.search, first call", TEXTS[0]), ("api.search, later", TEXTS[1]):
        start = time.perf_counter()
        api.search(store.url, text)
        row(title, f"{time.perf_counter() - start:.2f}", "")
