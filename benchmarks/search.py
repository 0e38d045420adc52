"""Search by text beside CLIP on every image, and the names that are suggested for classes.

    python benchmarks/search.py DATA [--work FOLDER] [CASE ...]

A case first shows every image to CLIP, which gives the baselines and is kept in the work folder.
A copy of that store is then prepared from a sample, and searched through the API.
"""

import argparse
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from rated_sets import print_table

from typica import api
from typica.analysis.search import suggest_names
from typica.flows.services import local_services
from typica.methods.text import sketches
from typica.methods.text.sampling import MOST_SAMPLED
from typica.storage.store.root import Store
from typica.storage.text import read_sample, read_vocabulary
from typica.vision.text.descriptions import embed_descriptions
from typica.wordnet import readable

#: The collection, the size of its sample, and whether sketches are as short as at ImageNet's size.
CASES = {
    "cifar100": ("cifar100", 4096, False),
    "rare": ("rare", 4096, False),
    "caltech40": ("caltech40", 4096, False),
    "imagewoof": ("imagewoof", 4096, False),
    "cifar100-thin": ("cifar100", 800, True),
    "rare-thin": ("rare", 800, True),
    "caltech40-thin": ("caltech40", 320, True),
}


def held_out(data):
    """The later half of CIFAR-100's classes. The method's constants come from the earlier half."""
    return np.unique(np.load(data / "cifar100/test.npz")["labels"])[50:]


def write_rare(data, folder):
    """10,000 images: five of each held-out class, among CIFAR-10 and the other classes."""
    files = [np.load(data / f"{name}.npz") for name in ("cifar100/test", "cifar100/train")]
    files += [np.load(data / f"{name}.npz") for name in ("cifar10/test", "cifar10/train")]
    images = np.concatenate([file["images"] for file in files])
    labels = np.concatenate([file.get("labels_clean", file["labels"]) for file in files])
    rank = pd.Series(labels).groupby(labels).cumcount()
    rows = np.flatnonzero(~np.isin(labels, held_out(data)) | (rank < 5))[:10_000]
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "train.npz", images=images[rows], labels=labels[rows])


def fully_embedded(name, options):
    """A store of the collection in which CLIP has seen every image."""
    store, source = options.work / f"search-{name}", options.data / name
    if not ((found := Store.find(str(store))) and found.commit_names() and found.latest().text):
        if name == "rare":
            write_rare(options.data, source := options.work / "search-rare-images")
        api.run(source, store)
        api.prepare_search(store, sample=MOST_SAMPLED)
    return store


def measure(case, options):
    name, size, short = CASES[case]
    whole, store = fully_embedded(name, options), options.work / "search-sampled"
    shutil.rmtree(store, ignore_errors=True)
    shutil.copytree(whole, store)
    with mock.patch.object(sketches, "_SKETCH_BYTES", 0 if short else sketches._SKETCH_BYTES):
        prepared = api.prepare_search(store, sample=size)
    commit = Store.open(str(whole)).latest()
    labels, seen = commit.read("label").astype(object), read_sample(commit.text)
    rivalry = sketches.rivalry(seen.embeddings, read_vocabulary(commit.text).embeddings)
    queries = {case: np.unique(labels)}
    if name == "cifar100":
        queries = {case: held_out(options.data)}
    elif name == "rare":
        common = np.unique(np.load(options.data / "cifar10/test.npz")["labels"])
        queries = {case: held_out(options.data), f"{case}, CIFAR-10's classes": common}
    for title, classes in queries.items():
        texts, hits = [readable(str(label)) for label in classes], []
        for label, text, vector in zip(classes, texts, embed_descriptions(texts), strict=True):
            cosines = seen.embeddings @ vector
            found = [[match.label for match in api.search(store, text).matches]]
            for scores in cosines, sketches.match_score(cosines, rivalry):
                found.append(labels[seen.positions[np.argsort(-scores)[:20]]].tolist())
            hits.append([each.count(label) for each in found])
        ours, plain, _ = (hits := np.array(hits)).T
        groups = [np.flatnonzero(labels == label) for label in classes]
        names = suggest_names(Store.open(str(store)).latest(), groups)
        named = np.mean([is_named(*pair) for pair in zip(texts, names, strict=True)])
        record = f"{(ours > plain).sum()}, {(ours == plain).sum()}, {(ours < plain).sum()}"
        yield title, len(classes), prepared.sampled, *hits.mean(axis=0) / 20, record, named


def is_named(text, names):
    """Whether one of the names is the class's own, or its first or last word."""
    words = text.lower().replace("_", " ").split()
    return bool({" ".join(words), words[0], words[-1]} & {name.lower() for name in names})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the sets, as docs/search.md lists them")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_intermixed_args()
    header = ["Case", "Queries", "Sample", "typica", "CLIP", "CLIP, with rivals"]
    header += ["Better, equal, worse", "Named"]
    with local_services():
        print_table(header, (row for c in options.cases or CASES for row in measure(c, options)))
