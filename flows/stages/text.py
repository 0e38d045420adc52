"""The stages that prepare a commit for text: a sample, its embeddings, the map and the sketches.

The text model sees only the sample. A later commit reuses those embeddings, and adds the images
that the sample does not cover.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from distributed import Future, get_worker

from ...errors import DamagedStoreError, TypicaError
from ...methods.keys import digest_keys
from ...methods.text.mapping import directions, fit_text_map
from ...methods.text.naming import Vocabulary
from ...methods.text.sampling import choose_pool, choose_sample, default_size
from ...methods.text.sketches import Sketcher, fit_sketcher
from ...phrases import counted
from ...storage import text
from ...storage.decisions.collection import DecidedCollection
from ...storage.originals import Originals
from ...storage.store.arrays import Group
from ...storage.store.commits import TRAIN, Commit
from ...storage.store.extractors import Hardware
from ...storage.store.models import read_scaling
from ...storage.store.root import Store
from ...tasks.text import Portion, embed_images, sketch_images
from ...vision.text import TEXT_MODEL, TEXT_WIDTH
from ..runtime.cluster import connection
from ..runtime.fanout import Window, cluster, fan_out
from ..runtime.progress import progress_bar, stage

_PORTION_IMAGES = 128
_LEAST_LEFT = 0.9  # A map is kept while this share of its sample is still in the collection.
_NO_IMAGES = text.Sample(
    np.zeros(0, np.int64),
    np.zeros(0, np.uint64),
    np.zeros((0, TEXT_WIDTH), np.float32),
    np.zeros(0, bool),
)


@dataclass(frozen=True)
class _Earlier:
    """What an earlier commit has to offer."""

    sample: text.Sample = _NO_IMAGES
    coverage: text.Coverage = text.Coverage()  # noqa: RUF009
    vocabulary: Vocabulary | None = None

    @classmethod
    def of(cls, commit: Commit | None) -> "_Earlier":
        with suppress(DamagedStoreError):  # What is lost is then made again.
            if commit and (group := commit.text):
                coverage = text.read_coverage(group)
                if coverage.model == TEXT_MODEL:
                    return cls(text.read_sample(group, True), coverage, text.read_vocabulary(group))
        return cls()


def prepare_text(
    draft: Commit,
    run: Group,
    previous: Commit | None,
    notes: list[str],
    *,
    size: int | None = None,
    source: str | None = None,
    embed: bool = True,
) -> Commit:
    """Give a commit the group `text_model`, unless it has one.

    Parameters
    ----------
    draft : Commit
        A commit or a draft whose splits have been scored.
    run : Group
        The run's folder in the store.
    previous : Commit or None
        The commit whose embeddings are reused.
    notes : list of str
        Gets what the user should know.
    size : int, optional
        The size of the sample. By default it stays as it was, or follows from the collection's.
    source : str, optional
        Where the images are now, if not where the last run found them.
    embed : bool, default=True
        If false, no image joins the sample unless none of it is left.

    Returns
    -------
    Commit
        The draft, with `text` set.

    Raises
    ------
    TypicaError
        If the store has no images, or the text model cannot be downloaded.
    """
    if draft.text:
        return draft
    store, earlier = Store.open(draft.store), _Earlier.of(previous)
    if not draft.settings.get("images"):
        text.require_images(store)
    vocabulary = earlier.vocabulary or _embed_vocabulary()
    collection, coverage = DecidedCollection(draft), earlier.coverage
    keys = digest_keys(collection.read("digest", np.arange(collection.size)))
    known = _still_present(earlier.sample, keys)
    kept = known.positions[known.positions < draft.images]
    if size and size != coverage.size:
        coverage, kept = text.Coverage(size), kept[:0]
    pool, chosen, reach = _choose(draft, keys[: draft.images], kept, coverage)
    if embed or not len(kept):
        coverage = replace(coverage, reach=reach)
        wanted = np.setdiff1d(chosen, known.positions[~known.from_thumbnail])
        fresh = _embed_sample(collection, wanted, known, source, notes)
        previous = None if len(fresh.positions) else previous
        known = _joined([fresh, known.take(~np.isin(known.positions, fresh.positions))])
        known = known.take(np.isin(known.positions, chosen) | (known.positions >= draft.images))
    draft = replace(draft, text=(group := run.child("text_model")))
    sample = known.take(np.lexsort((known.keys, known.positions >= draft.images)))
    text.write_sample(group, sample, coverage)
    text.write_vocabulary(group, vocabulary)
    sample = sample.take(sample.positions < draft.images)
    _map_images(draft, keys[: draft.images], sample, pool, previous)
    return draft


def refresh_text(
    draft: Commit, run: Group, previous: Commit, notes: list[str], read_source: bool
) -> Commit:
    """Keep a prepared store prepared, as `prepare_text` does, but never fail the run for that.

    If the text model cannot be loaded, the earlier sample serves. Failing that, `text` stays unset.
    """
    problem = None
    for embed in [True, False] if read_source else [False]:
        try:
            draft = prepare_text(draft, run, previous, notes, embed=embed)
            break
        except DamagedStoreError:
            raise
        except TypicaError as error:
            problem = error
    if problem:
        state = "may miss new kinds of images" if draft.text else "has to be prepared again"
        notes.append(f"Search {state}. {problem}")
    return draft


@stage("Vocabulary")
def _embed_vocabulary() -> Vocabulary:
    from ...vision.text.vocabulary import embed_vocabulary  # It imports OpenVINO.

    return embed_vocabulary()


def _still_present(sample: text.Sample, keys: np.ndarray) -> text.Sample:
    """The images of an earlier sample that have one of `keys`, at their present positions."""
    distinct, first = np.unique(keys, return_index=True)
    sample = sample.take(np.isin(sample.keys, distinct))
    return sample._replace(positions=first[distinct.searchsorted(sample.keys)])


def _joined(samples: Sequence[text.Sample]) -> text.Sample:
    return text.Sample(*map(np.concatenate, zip(_NO_IMAGES, *samples, strict=True)))


@stage("Sample")
def _choose(
    commit: Commit, keys: np.ndarray, kept: np.ndarray, coverage: text.Coverage
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the features of some images, the positions of the sample, and its reach."""
    size = coverage.size or default_size(commit.images)
    crowding = [
        split.read("neighbour_similarity", block).mean(axis=1)
        for split in commit.splits.values()
        for block in split.blocks(16)
    ]
    pool = choose_pool(keys, np.concatenate(crowding), size, commit.splits[TRAIN].width)
    pool = np.concatenate([kept, pool[~np.isin(pool, kept)]])
    features = text.read_features(commit, pool)
    vectors = directions(read_scaling(commit.model)(features))
    rows, reach = choose_sample(vectors, size, len(kept), coverage.reach)
    return features[-4096:].copy(), pool[rows], reach


@stage("Embeddings")
def _embed_sample(
    collection: DecidedCollection,
    positions: np.ndarray,
    known: text.Sample,
    source: str | None,
    notes: list[str],
) -> text.Sample:
    """Embed some images on the workers. Those that are `known` are so only from their originals."""
    if not len(positions):
        return _NO_IMAGES
    store, originals = Store.open(collection.commit.store), Originals(collection, source)
    portions = _portions(collection, originals, positions, known.positions)
    gpu = bool(portions and cluster()) and connection().uses_gpus

    def submit(portion: Portion) -> Future:
        resources = {"GPU": 0.5} if gpu else None
        return cluster().submit(_embed, portion, store, gpu, resources=resources, pure=False)

    def crashed(portion: Portion) -> Sequence[Portion]:
        raise TypicaError("The text model keeps killing its worker: give the workers more memory.")

    done = []
    if portions:
        with progress_bar("Embeddings", sum(len(p.images) for p in portions), "images") as advance:
            for portion, embedded in Window(submit, crashed, on_gpus=gpu).run(portions):
                done.append(embedded)
                advance(len(portion.images))
    fresh = _joined(done)
    if not len(fresh.positions) and not (known.positions < collection.commit.images).any():
        raise TypicaError(
            f"No image of {store.url} could be read for the text model: "
            "give their folder to `typica search STORE --prepare` as --source."
        )
    if blurred := int(fresh.from_thumbnail.sum()):
        notes += originals.notes
        notes.append(
            f"The text model saw {counted(blurred, 'thumbnail')} in place of originals that could "
            "not be read, which makes search less exact. When they can be read, run "
            "`typica search STORE --prepare`, with --source if they have moved."
        )
    return fresh


def _portions(
    collection: DecidedCollection, originals: Originals, positions: np.ndarray, seen: np.ndarray
) -> list[Portion]:
    """Divide some images among tasks, in the order in which their sources are cheapest to read."""
    digests = collection.read("digest", positions)
    columns = {name: collection.read(name, positions).tolist() for name in ("pack", "row")}
    columns |= {n: collection.read_source(n, positions).tolist() for n in ("split", "path")}
    images = pd.DataFrame(columns, positions)
    images = images.assign(key=digest_keys(digests), digest=[row.tobytes() for row in digests])
    portions, rest = [], images
    for locator in dict.fromkeys(originals.locators.values()):
        own = images[images["split"].map(originals.locators) == locator]
        with suppress(TypicaError):  # The source is gone.
            entries = locator.entries(own["split"], own["path"])
            portions += [Portion(images.loc[part.index], part) for part in _cut(entries)]
            rest = rest.drop(index=entries.index)
    rest = rest[~rest.index.isin(seen)].sort_values(["pack", "row"])
    return portions + [Portion(part, part[:0]) for part in _cut(rest)]


def _cut(table: pd.DataFrame) -> list[pd.DataFrame]:
    edges = [*range(0, len(table), _PORTION_IMAGES), len(table)]
    return [table.iloc[start:stop] for start, stop in pairwise(edges)]


def _embed(portion: Portion, store: Store, gpu: bool) -> text.Sample:
    return embed_images(portion, store, Hardware(get_worker().state.nthreads, gpu))


@stage("Text map")
def _map_images(
    commit: Commit, keys: np.ndarray, sample: text.Sample, pool: np.ndarray, previous: Commit | None
) -> None:
    """Sketch every image, with the map of `previous` if that still serves, or else a new one."""
    group, earlier, sources = text.text_group(commit), None, np.full(len(keys), -1)
    sketcher = None
    if previous and previous.text:
        with suppress(DamagedStoreError):
            distinct, first = np.unique(previous.keys(), return_index=True)
            sketcher = _copy_map(previous.text, group, sample)
            places = distinct.searchsorted(keys).clip(max=len(distinct) - 1)
            sources = np.where(distinct[places] == keys, first[places], -1)
            earlier = previous.text if sketcher else None
    spans = text.declare_sketches(group, commit, sketcher or _fit_map(commit, sample, pool))
    # Every task is sent the commit, and needs none of its long lists.
    light = replace(commit, packs=(), settings={}, summary={}, files={})
    work = [(span.start, sources[span]) for span in spans]
    list(fan_out("Sketches", sketch_images, work, light, earlier))


def _copy_map(earlier: Group, group: Group, sample: text.Sample) -> Sketcher | None:
    """Copy an earlier map and return its sketcher, unless the sample has changed too much."""
    keys = text.read_landmark_keys(earlier)
    if not np.isin(sample.keys, keys).all() or len(sample.keys) < _LEAST_LEFT * len(keys):
        return None
    text.write_landmark_keys(group, keys)
    text.write_text_map(group, text.read_text_map(earlier))
    return text.read_sketcher(earlier)


def _fit_map(commit: Commit, sample: text.Sample, pool: np.ndarray) -> Sketcher:
    """Fit and store the map. The sketcher's axes come from `pool`, the features of some images."""
    group, features = text.text_group(commit), text.read_features(commit, sample.positions)
    text_map = fit_text_map(features, sample.embeddings, read_scaling(commit.model))
    text.write_landmark_keys(group, sample.keys)
    text.write_text_map(group, text_map)
    return fit_sketcher(text_map(features), *text_map.place(pool), commit.images)
