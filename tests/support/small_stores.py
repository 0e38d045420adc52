"""Stores written directly, for tests of what reads them. No server or cluster starts."""

import hashlib
import io
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from typica.methods.typicality.prototypes import Prototypes
from typica.storage.store.commits import Commit, Split
from typica.storage.store.root import Store
from typica.vision.models.identity import PRECOMPUTED, Identity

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


def commit_rows(url, splits, *, thumbnail=None, summary=None):
    """Commit `splits`, a dict of lists of rows. `thumbnail` maps a row to JPEG bytes."""
    library = "phog" if thumbnail else PRECOMPUTED
    store = Store.claim(str(url), Identity(library, library, WIDTH), {})
    classes = sorted({row.label for row in splits["train"]} - {""})
    index = {name: number for number, name in enumerate(classes)}
    splits = {
        name: sorted(rows, key=lambda row: index.get(row.label, len(index)))
        for name, rows in splits.items()
    }
    members = {name: [] for name in classes}
    for row in splits["train"]:
        members.get(row.label, []).append(row.features)
    mean, std = (np.array([f(m, axis=0) for m in members.values()]) for f in (np.mean, np.std))
    prototypes = Prototypes(mean, std, mean, -(mean**2).sum(axis=1) / 2)
    run = store.new_run()
    model = run.child("model").make()
    for name, values in vars(prototypes).items():
        model.put(name, values, ("class", "feature")[: values.ndim])

    train = _unit(np.array([row.features for row in splits["train"]]))
    made, packs = {}, []
    for name, rows in splits.items():
        columns = _columns(rows, index, prototypes, train, leave_out=name == "train")
        jpegs = [thumbnail(row) for row in rows] if thumbnail else []
        packs.append(store.packs.write([r.digest for r in rows], columns["features"], jpegs, {}))
        columns |= {"pack": np.full(len(rows), packs[-1]), "row": np.arange(len(rows))}
        group, chunk_rows = run.child(name).make(), max(16, len(rows) // 4)
        for column, values in columns.items():
            group.put(column, values, ("image", f"{column}_part")[: values.ndim], chunk_rows)
        known = columns["class_index"][columns["class_index"] >= 0]
        bounds = tuple(np.searchsorted(known, np.arange(len(classes) + 1)).tolist())
        made[name] = Split(name, group, len(rows), WIDTH, bounds, chunk_rows)
    commit = Commit(store.url, tuple(classes), made, model, packs=packs, summary=summary or {})
    return store.commit(commit, after=store.newest())


def plain_jpeg(row):
    colour = tuple(hashlib.sha256(row.looks.encode()).digest()[:3])
    Image.new("RGB", (24, 20), colour).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def _columns(rows, index, prototypes, train, leave_out):
    features = np.array([row.features for row in rows])
    labels = np.array([index.get(row.label, -1) for row in rows])
    predicted = (features @ prototypes.weights.T + prototypes.bias).argmax(axis=1)
    own = np.where(labels >= 0, labels, predicted)
    distance = prototypes.distance(features, own)
    nearest = np.zeros(len(rows), int)
    for start in range(0, len(rows), 1024):
        cosines = _unit(features[start : start + 1024]) @ train.T
        if leave_out:
            np.fill_diagonal(cosines[:, start:], -1)
        nearest[start : start + 1024] = cosines.argmax(axis=1)
    names = np.array(list(index))
    return {
        "path": np.array([row.path for row in rows]),
        "label": np.array([row.label for row in rows]),
        "class_index": labels,
        "digest": np.array([list(row.digest) for row in rows], np.uint8),
        "features": features,
        "predicted_index": predicted,
        "predicted": names[predicted],
        "suggested_label": names[predicted],
        "semantic_value": prototypes.semantic_value(features, own),
        "distance": distance,
        "typicality": np.array(
            [np.mean(distance[own == c] > d) for c, d in zip(own, distance, strict=True)], "f4"
        ),
        "suspicion": (own != predicted).astype("f4"),
        "review": own != predicted,
        "signature": prototypes.signatures(features, predicted).astype("f4"),
        "nearest": nearest,
        "nearest_similarity": (_unit(features) * train[nearest]).sum(axis=1),
    }


def _unit(features):
    return features / np.linalg.norm(features, axis=1, keepdims=True)


@cache
def _noise(text):
    seed = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
    return np.random.default_rng(seed).standard_normal(WIDTH, np.float32)
