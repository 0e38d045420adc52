"""Small stores for tests of what reads them, scored by the flow's own stages in this process."""

import hashlib
import inspect
import io
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from typica.analysis.diff import digest_columns
from typica.flows import describe
from typica.flows.stages import gather, score
from typica.methods.audit.quality import MEASURES
from typica.storage.store.commits import Commit, Part
from typica.storage.store.root import Store
from typica.vision.decoding import decode_fully
from typica.vision.models.identity import PRECOMPUTED, Identity
from typica.vision.quality import Inspection, inspect_image

WIDTH = 64


@dataclass(frozen=True)
class Row:
    """An image whose features depend on `content` and lie around those of the class `looks`."""

    path: str
    label: str
    content: str
    looks: str
    spread: float = 0.6

    @property
    def digest(self):
        return hashlib.sha256(self.content.encode()).digest()[:16]

    @property
    def features(self):
        return _noise(self.looks) + self.spread * _noise(self.content)


def rows_of(label, count, prefix=""):
    return [Row(f"{label}/{n}.jpg", label, f"{prefix}{label}{n}", label) for n in range(count)]


def commit_rows(url, splits, *, image=None, thumbnail=None, summary=None):
    """Commit `splits`, a dict of lists of rows.

    `image` maps a row to a file's bytes or to pixels, which are measured as a run would. Or else
    `thumbnail` maps it to JPEG bytes, which count as an image without defects.
    """
    library = "phog" if image or thumbnail else PRECOMPUTED
    store = Store.claim(str(url), Identity(library, library, WIDTH), {})
    classes = sorted({row.label for row in splits["train"]} - {""})
    run, made, packs = store.new_run(), {}, []
    for name, rows in splits.items():
        features = np.array([row.features for row in rows])
        seen = [_inspect(image(row)) for row in rows] if image else []
        seen += [_flawless(thumbnail(row)) for row in rows] if thumbnail else []
        jpegs, facts = [one.thumbnail for one in seen], [one.facts for one in seen]
        packs.append(store.packs.write([row.digest for row in rows], features, jpegs, {}, facts))
        table = pd.DataFrame(digest_columns(np.array([list(row.digest) for row in rows], "u1")))
        table = table.assign(path=[row.path for row in rows], label=[row.label for row in rows])
        table = table.assign(pack=packs[-1], row=table.index, stamp=0)
        # Small chunks, so that even a small split has several.
        with mock.patch.object(
            gather, "chunk_rows_for", return_value=16 if len(rows) < 64 else 4096
        ):
            split = made[name] = gather.write_split(run, name, table, classes, WIDTH, "")
        gather.gather(Part(split, slice(0, split.rows)), store)
    summary = summary or {"failed": 0, "failures": []}
    model = run.child("model").make()
    draft = Commit(store.url, tuple(classes), made, model, packs=packs, summary=summary)
    with without_services():
        score.score_collection(draft, None)
    return store.commit(draft, after=store.newest())


def apply_decisions(url):
    """Do what `typica update` does, and return the new commit."""
    with without_services():
        return describe._update(Store.open(str(url))).commit


def _inspect(content):
    content = content if isinstance(content, bytes) else np.asarray(content)
    return inspect_image(content, decode_fully(content))


def _flawless(jpeg):
    return Inspection(jpeg, (96, 96, len(jpeg), *[np.nan] * len(MEASURES)))


def plain_jpeg(row):
    colour = tuple(hashlib.sha256(row.looks.encode()).digest()[:3])
    Image.new("RGB", (24, 20), colour).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@contextmanager
def without_services():
    """Make the stages plain functions, and run their tasks one after another."""

    def fan_out(title, task, items, *shared):
        return (task(item, *shared) for item in items)

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith(("typica.flows.stages.", "typica.flows.describe")):
                functions = {key: f for key, f in vars(module).items() if inspect.isfunction(f)}
                stages = {k: f.__wrapped__ for k, f in functions.items() if _is_stage(f)}
                stages |= {"fan_out": fan_out} if "fan_out" in functions else {}
                for key, function in stages.items():
                    stack.enter_context(mock.patch.object(module, key, function))
        yield


def _is_stage(function):
    return function.__code__.co_qualname.startswith("stage.")


@cache
def _noise(text):
    seed = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
    return np.random.default_rng(seed).standard_normal(WIDTH, np.float32)
