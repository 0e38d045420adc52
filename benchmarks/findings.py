"""How many planted problems typica finds, beside Datalab (on its features) and cleanvision.

    python benchmarks/findings.py DATA [NAME ...]

Each collection is run untouched, then with problems planted in single images, and then several
times with problems planted in classes. All its runs share one store in --work, so an image goes
through the model once. A tool gets credit only for naming the right kind of problem.
"""

import argparse
import gzip
import io
import json
import warnings
from collections import Counter, defaultdict
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from planting import Item, encode, from_arrays, from_folder, spoil_classes, spoil_images, write
from rated_sets import print_table

from typica import api
from typica.flows.services import local_services

#: For the collections that get problems: the trials on classes, and the faults of a kind in each.
PLANTED = {"caltech40": (4, 3), "imagewoof": (10, 1), "cifar100": (4, 12)}
UNTOUCHED = ("cifair", "mnist", "fashion")
TOOLS = ("typica", "Datalab", "cleanvision")
CLASS_KINDS = ("mixed_class", "incoherent_class", "overlapping_classes")
IMAGE_ROWS = ("duplicate", "leak", "wrong_label", "wrong_label, in bursts of 3 to 5", "off_topic")
IMAGE_ROWS += ("blank", "dark", "overexposed", "blurred", "tiny")

#: The peers' issues that are one of typica's kinds. Their other issues are not held against them.
DATALAB = {"label": "wrong_label", "outlier": "off_topic"}
CLEANVISION = {"low_information": "blank", "dark": "dark", "light": "overexposed"}
CLEANVISION |= {"blurry": "blurred", "odd_size": "tiny"}

#: Classes of caltech40 that have nothing like them in imagewoof or cifar100.
THINGS = ("accordion", "binocular", "brain", "buddha", "camera", "electric_guitar", "euphonium")
THINGS += ("flamingo", "metronome", "pigeon", "revolver", "rooster", "scissors", "soccer_ball")
#: Ranges of WordNet ids that have nothing like them in caltech40: amphibians, lizards, snakes,
#: spiders, and from marsupials to crabs.
ANIMALS = (1629819, 1644900), (1675722, 1694178), (1728572, 1756291), (1770081, 1784675)
ANIMALS += (1877812, 1914609), (1978287, 1986214)


def load(name, options):
    data = options.data
    if name == "caltech40":
        items = enumerate(from_folder(data / name))
        return [item if row % 6 else replace(item, split="val") for row, item in items]
    if name == "imagewoof":
        return [item for s in ("train", "val") for item in from_folder(data / name / s, s)]
    if name == "cifair":
        splits = {split: np.load(data / name / f"{split}.npz") for split in ("train", "test")}
        return [
            replace(item, split=split)
            for split, arrays in splits.items()
            for item in from_arrays(arrays["images"], arrays["labels"], split, arrays["names"])
        ]
    if name == "fashion":
        files = {"train-images-idx3-ubyte.gz": 16, "train-labels-idx1-ubyte.gz": 8}
        images, labels = (
            np.frombuffer(gzip.decompress((options.fashion / file).read_bytes()), "u1")[header:]
            for file, header in files.items()
        )
        return from_arrays(images.reshape(-1, 28, 28)[-1000:], labels[-1000:])
    arrays = np.load(data / name / "train.npz")
    rows = slice(-1000 if name == "mnist" else None, None)
    return from_arrays(arrays["images"][rows], arrays["labels"][rows])


def strangers_to(name, data):
    """Photographs that belong to no class of a collection, at about the size of its own."""
    if name != "caltech40":
        things = [item for item in from_folder(data / "caltech40") if item.label in THINGS][::6]
        if name == "imagewoof":
            return things
        small = [np.asarray(ImageOps.fit(item.image, (32, 32))) for item in things]
        return from_arrays(small, [""] * len(small), stem="thing")
    found = []
    for path in sorted((data / "imagenet-full-size").iterdir()):
        if any(low <= int(path.name[1:9]) <= high for low, high in ANIMALS):
            image = ImageOps.contain(Image.open(path).convert("RGB"), (300, 300))
            found.append(Item("train", "", path.name, encode(image, ".jpg"), path.name))
    return found


@dataclass
class Answer:
    """What a tool said: each image's kinds of problem, the groups of copies, and the classes."""

    kinds: dict
    groups: list
    classes: frozenset = frozenset()


def ask_typica(source, store):
    api.run(source, store, allow_removals=True)
    kinds, groups, classes = defaultdict(set), defaultdict(list), set()
    for row in api.findings(store).itertuples():
        if row.kind in CLASS_KINDS:
            pair = row.kind == "overlapping_classes"
            classes.add((row.kind, (row.label, row.suggested_label) if pair else (row.label,)))
        if row.kind == "duplicate":
            groups[row.group].append(f"{row.split}/{row.path}")
        elif row.path and row.kind != "leak":
            kinds[f"{row.split}/{row.path}"].add(row.kind)
    return Answer(kinds, list(groups.values()), frozenset(classes))


def ask_datalab(store):
    from cleanlab import Datalab

    splits = {name: api.open_dataset(store, name) for name in api.status(store).splits}
    keys = [f"{name}/{path}" for name, split in splits.items() for path in split.path.values]
    features = np.concatenate([split.features.values for split in splits.values()])
    lab = Datalab({"label": [key.split("/")[1] for key in keys]}, label_name="label")
    lab.find_issues(features=features, issue_types={k: {} for k in [*DATALAB, "near_duplicate"]})
    sets = lab.get_issues("near_duplicate")["near_duplicate_sets"]
    groups = [[keys[row], *(keys[other] for other in others)] for row, others in enumerate(sets)]
    return Answer(_flagged(lab.issues, keys, DATALAB), [g for g in groups if len(g) > 1])


def ask_cleanvision(source):
    from cleanvision import Imagelab

    copies = "exact_duplicates", "near_duplicates"
    lab = Imagelab(filepaths=sorted(map(str, source.glob("*/*/*"))), verbose=False)
    lab.find_issues({kind: {} for kind in [*CLEANVISION, *copies]}, n_jobs=1, verbose=False)

    def keys(paths):
        return ["/".join(Path(path).parts[-3:]) for path in paths]

    groups = [keys(paths) for kind in copies for paths in lab.info[kind]["sets"]]
    return Answer(_flagged(lab.issues, keys(lab.issues.index), CLEANVISION), groups)


def _flagged(issues, keys, names):
    kinds = defaultdict(set)
    for theirs, ours in names.items():
        for row in np.flatnonzero(issues[f"is_{theirs}_issue"]):
            kinds[keys[row]].add(ours)
    return kinds


def ask_all(items, folder):
    source, store = write(items, folder / "source"), folder / "store"
    ours = ask_typica(source, store)
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        return dict(zip(TOOLS, [ours, ask_datalab(store), ask_cleanvision(source)], strict=True))


class Tally:
    """Counts of hits among cases, for each row of the table and each tool."""

    def __init__(self):
        self.hits, self.cases, self.mistakes = Counter(), Counter(), defaultdict(list)

    def add(self, row, tool, hit, wanted, about):
        self.hits[row, tool] += bool(hit)
        self.cases[row, tool] += 1
        if tool == "typica" and bool(hit) != wanted:
            self.mistakes[row].append(about)

    def count(self, row, tool="typica"):
        return f"{self.hits[row, tool]:,} of {self.cases[row, tool]:,}"

    def share(self, row, tool):
        cases = self.cases[row, tool]
        return f"{self.hits[row, tool] / cases:.1%}" if cases else "-"

    def cell(self, row, tool):
        return (
            f"{self.count(row, tool)} ({self.share(row, tool)})" if self.cases[row, tool] else "-"
        )


def score_images(tally, items, answers, alarms):
    """Count the planted problems that were found, and the false alarms in the row `alarms`."""
    origins = {item.key: item.origin for item in items}
    for tool, answer in answers.items():
        pairs = _pairs(answer)
        matched = {key for pair in pairs if origins[pair[0]] == origins[pair[1]] for key in pair}
        joined = {key for pair in pairs if origins[pair[0]] != origins[pair[1]] for key in pair}
        for item in items:
            kinds = answer.kinds.get(item.key, set())
            about = f"{item.key}: {', '.join(sorted(kinds)) or 'nothing'}"
            if item.planted in ("duplicate", "leak"):
                tally.add(item.planted, tool, item.key in matched, True, item.key)
            elif item.planted:
                tally.add(item.planted, tool, item.planted.partition(",")[0] in kinds, True, about)
            else:
                tally.add(f"{alarms}: any finding but a copy", tool, kinds, False, about)
                tally.add(
                    f"{alarms}: grouped with another file",
                    tool,
                    item.key in joined,
                    False,
                    item.key,
                )


def score_known_pairs(tally, items, answers, table):
    """Count the copies that people listed, and the links across splits that they did not."""
    keys = {item.origin: item.key for item in items}
    known = [
        (keys[f"test-{row.test}.png"], keys[f"train-{row.train}.png"]) for row in table.itertuples()
    ]
    listed = {key for pair in known for key in pair}
    for tool, answer in answers.items():
        pairs = _pairs(answer)
        for pair in known:
            tally.add("Real copies", tool, pair in pairs, True, pair)
        linked = {key for pair in pairs for key in pair if pair[0][:4] != pair[1][:4]}
        for key in sorted(set(keys.values()) - listed):
            tally.add("Other images linked to the other split", tool, key in linked, False, key)


def _pairs(answer):
    return {pair for group in answer.groups for pair in combinations(sorted(group), 2)}


def score_classes(tally, items, answer, truth, alarms):
    """Count typica's class findings. A false finding about a pair counts once."""
    for kind, classes in sorted(truth):
        tally.add(kind, "typica", (kind, classes) in answer.classes, True, classes)
    false = {classes[0]: (kind, classes) for kind, classes in answer.classes - truth}
    for label in sorted({item.label for item in items}):
        tally.add(alarms, "typica", label in false, False, false.get(label))
    mixed = {classes[0] for kind, classes in answer.classes & truth if kind == "mixed_class"}
    for item in items:
        if item.label in mixed:
            planted = bool(item.planted)
            row = f"In the mixed classes found: {'guests' if planted else 'own images'} listed"
            tally.add(row, "typica", "mixed_class" in answer.kinds[item.key], planted, item.key)


def measure(name, options):
    items, tally, folder = load(name, options), Tally(), options.work / name
    answers = ask_all(items, folder)
    score_images(tally, items, answers, "Untouched collection")
    if name == "cifair":
        score_known_pairs(tally, items, answers, pd.read_csv(options.data / name / "pairs.csv"))
    score_classes(tally, items, answers["typica"], set(), "Untouched collection: class findings")
    if name in PLANTED:
        strangers, rng = strangers_to(name, options.data), np.random.default_rng(options.seed)
        # The limits for copies, defects and classes were chosen on the other half of these.
        candidates = sorted({item.label for item in items})[1::2]
        spoilt = spoil_images(items, strangers, candidates, rng)
        score_images(tally, spoilt, ask_all(spoilt, folder), "Among planted images, untouched")
        trials, count = PLANTED[name]
        for _ in range(trials):
            spoilt, truth = spoil_classes(items, strangers, candidates, count, rng)
            answer = ask_typica(write(spoilt, folder / "source"), folder / "store")
            score_classes(tally, spoilt, answer, truth, "Among planted classes: false findings")
    (folder / "mistakes.json").write_text(json.dumps(tally.mistakes, indent=1))
    rows = dict.fromkeys([*IMAGE_ROWS, *CLASS_KINDS, *(row for row, _ in tally.cases)])
    cells = ([row, *(tally.cell(row, tool) for tool in TOOLS)] for row in rows)
    print_table([name, *TOOLS], (line for line in cells if line[1] != "-"))
    for tool, answer in answers.items():
        kinds = Counter(kind for each in answer.kinds.values() for kind in each).most_common()
        print(f"Untouched, {tool}: {', '.join(f'{k} {n}' for k, n in kinds) or 'nothing'}.")
    print(flush=True)
    return tally


def summarise(tallies):
    """Print the two tables of docs/findings.md."""
    planted = {name: tally for name, tally in tallies.items() if name in PLANTED}
    total = Tally()
    for tally in planted.values():
        total.hits.update(tally.hits)
        total.cases.update(tally.cases)
    rows = {row: row for row in (*IMAGE_ROWS, *CLASS_KINDS)}
    rows["Among planted classes: false findings"] = "False class findings, of all classes"
    print_table(
        ["Planted", *planted, "All three", *TOOLS[1:]],
        (
            [
                title,
                *(t.count(row) for t in planted.values()),
                *(total.share(row, t) for t in TOOLS),
            ]
            for row, title in rows.items()
        ),
    )
    found, classes = (
        f"Untouched collection: {s}" for s in ("any finding but a copy", "class findings")
    )
    print_table(
        ["Untouched", *TOOLS, "typica's class findings"],
        (
            [name, *(tally.share(found, tool) for tool in TOOLS), tally.count(classes)]
            for name, tally in tallies.items()
        ),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="laid out as docs/findings.md says")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join([*PLANTED, *UNTOUCHED])}")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks/findings"))
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    tallies = {}
    with local_services(workers=options.workers):
        for name in options.names or [*PLANTED, *UNTOUCHED]:
            if name == "fashion" and not options.fashion.exists():
                print(f"Fashion-MNIST is left out, as {options.fashion} does not exist.\n")
            else:
                tallies[name] = measure(name, options)
    summarise(tallies)


if __name__ == "__main__":
    main()
