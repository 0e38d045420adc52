"""Stores of real sources, made in this process with features that cost nothing."""

import io
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from small_stores import WIDTH, without_services

from typica.analysis.diff import digest_columns
from typica.flows.stages import gather, score
from typica.flows.stages.decisions import apply_decisions
from typica.methods.keys import digest_of
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items
from typica.storage.store.root import Store
from typica.storage.store.schema import COLUMNS
from typica.vision.decoding import decode, decode_fully
from typica.vision.models.identity import PRECOMPUTED, Identity
from typica.vision.quality import inspect_image

ANIMALS = ("cat", "dog", "owl")


def pixels(name, side=64):
    """A texture of its own for each name, in the colour of the first animal that the name holds."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    layers = [Image.fromarray(rng.random((n, n), np.float32)).resize((side, side)) for n in (6, 20)]
    tint = np.eye(3)[next((i for i, animal in enumerate(ANIMALS) if animal in name), 0)]
    return (70 * np.sum(layers, axis=0)[..., None] + 30 + 50 * tint).astype(np.uint8)


def encoded(array, form="PNG", **options):
    Image.fromarray(array).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def picture(name):
    return encoded(pixels(name))


def write_files(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if data is not None:
            (root / name).write_bytes(data)
    return root


def read_files(root):
    found = (path for path in Path(root).rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in found}


def store_of(source, url, *more, scored=False, **options):
    """Commit a source and the store's decisions. `more` holds pairs of a source and its split.

    Unless it is `scored`, the commit has no results, which would take most of the time.
    """
    listings = {str(source): list_collection(str(source), **options)}
    listings |= {str(other): list_collection(str(other), split=split) for other, split in more}
    images = listings[str(source)].kind == "images"
    library = "phog" if images else PRECOMPUTED
    store, tables, sources = Store.claim(str(url), Identity(library, library, WIDTH), {}), {}, {}
    for where, listing in listings.items():
        contents = list(read_items(listing.items))
        digests = [digest_of(content) for content in contents]
        seen = [inspect_image(content, decode_fully(content)) for content in contents if images]
        features = np.array([*map(_features, contents)] if images else contents, np.float32)
        jpegs, facts = [one.thumbnail for one in seen], [one.facts for one in seen]
        columns = digest_columns(np.array([list(digest) for digest in digests], "u1"))
        pack = store.packs.write(digests, features, jpegs, {}, facts)
        table = listing.items.assign(**columns, pack=pack, row=listing.items.index)
        for name, rows in table.groupby("split", observed=True):
            tables[name], sources[name] = rows, where
    with without_services():
        decided = apply_decisions(store.url, tables, sources)
        draft = gather.gather_splits(store, store.new_run(), decided, frozenset())
        if scored:
            score.score_collection(draft, None)
    if not scored:
        absent = tuple(name for name, column in COLUMNS.items() if not column.gathered)
        splits = {name: replace(split, absent=absent) for name, split in draft.splits.items()}
        draft = replace(draft, splits=splits)
    return store.commit(draft, after=store.newest())


def _features(content):
    small = np.asarray(decode(content).resize((8, 8)), np.float32)
    pattern, colour = small.mean(axis=2).ravel(), small.mean(axis=(0, 1))
    axes = np.random.default_rng(0).standard_normal((3, WIDTH))
    return (pattern - pattern.mean()) / 30 + (colour - colour.min()) / 50 @ axes + 0.01
