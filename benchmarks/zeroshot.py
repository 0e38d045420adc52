"""Zero-shot accuracy on CIFAR-100 and on photographs, beside ESZSL, CLIP and the ordinary head.

python benchmarks/zeroshot.py DATA [--work FOLDER] [--seeds 5] [CASE ...]

DATA holds cifar100/{train,test}.npz, hierarchies/cifar100.csv and caltech40/<class>/. The features
and CLIP's embeddings of every image are made once, and kept in the work folder. The fits run in
this process, by the flow's steps. All constants, ESZSL's too, were chosen with other seeds, and
without CIFAR-100's test images.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from typica import api
from typica.analysis.recognition import percentage
from typica.flows.services import local_services
from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.text.mapping import directions, fit_text_map
from typica.methods.text.sampling import MOST_SAMPLED, choose_sample, default_size
from typica.methods.vectors import unit
from typica.methods.zeroshot import calibration
from typica.methods.zeroshot.embedding import class_sums
from typica.methods.zeroshot.hierarchy import Hierarchy, match
from typica.methods.zeroshot.metrics import harmonic_mean, winners
from typica.methods.zeroshot.model import fit, learn_split
from typica.methods.zeroshot.names import Names
from typica.methods.zeroshot.settings import ZeroShotSettings
from typica.phrases import markdown_table
from typica.storage.store.root import Store
from typica.storage.tables import read_hierarchy
from typica.storage.text import read_sample

#: A seen class of photographs, and an unseen one that has it as its only relative.
PAIRS = [
    ("gerenuk", "okapi"),
    ("rooster", "pigeon"),
    ("ant", "mayfly"),
    ("ferry", "car_side"),
    ("camera", "binocular"),
    ("dolphin", "bass"),
]


def load(name, options):
    """Each image's features, label and embedding, if it is in train, and the names' vectors."""
    file = options.work / f"zeroshot-{name}.npz"
    if not file.exists():
        from typica.vision.text.descriptions import embed_descriptions

        store = options.work / f"search-{name}"
        with local_services():
            api.run(options.data / name, store)
            api.prepare_search(store, sample=MOST_SAMPLED)
        commit = Store.open(str(store)).latest()
        sample, labels = read_sample(commit.text), np.array(commit.read("label").tolist())
        order = np.argsort(sample.positions)
        rows = sample.positions[order]
        np.savez(
            file,
            features=commit.read("features")[rows],
            labels=labels[rows],
            embeddings=sample.embeddings[order],
            train=rows < commit.splits["train"].rows,
            vectors=embed_descriptions(np.unique(labels).tolist()),
        )
    return dict(np.load(file))


@dataclass
class Problem:
    """One choice of unseen classes, with the rows of `data` to learn from and to predict."""

    data: dict
    settings: ZeroShotSettings
    train: np.ndarray
    split: np.ndarray

    def __post_init__(self):
        self.classes = np.unique(self.data["labels"]).tolist()
        self.taxonomy, _ = self.settings.check(self.classes, [])
        self.features, self.labels = (
            self.data["features"],
            self.taxonomy.indices(self.data["labels"]),
        )
        self.train = self.train[self.labels[self.train] < self.taxonomy.seen]
        self.train = self.train[np.argsort(self.labels[self.train], kind="stable")]
        self.plain = self.split[self.labels[self.split] < self.taxonomy.seen]
        self.vectors = self.data["vectors"][np.searchsorted(self.classes, self.taxonomy.classes)]

    def names(self, rows):
        """The names, with a map from a sample of `rows`. Each image is mapped only once."""
        sample = rows[choose_sample(directions(self.features[rows]), default_size(len(rows)))[0]]
        mapped = fit_text_map(self.features[sample], self.data["embeddings"][sample])(self.features)
        numbers = {row.tobytes(): number for number, row in enumerate(self.features)}
        return Names.of(lambda rows: mapped[[numbers[r.tobytes()] for r in rows]], self.vectors)

    def fit(self, names=None, unlabelled=None, **options):
        """Return the model for single images, and a function that gives the model for a split."""
        settings = replace(self.settings, **options)
        taxonomy, _ = settings.check(self.classes, [])
        extra = None if unlabelled is None else self.features[unlabelled]
        known = self.features[self.train], self.labels[self.train]
        model, training = fit(*known, taxonomy, settings, None, extra, names)
        return model, lambda rows: model.for_split(
            learn_split(model, training, self.features[rows])
        )

    def head(self):
        head = PrototypeDescriptor().fit(self.features[self.train], self.labels[self.train])
        return head.predict_proba

    def accuracies(self, probabilities, rows):
        """Each class's accuracy, or NaN. A tie of n classes scores 1/n."""
        won, truth = winners(probabilities), self.labels[rows]
        won = np.pad(won, [(0, 0), (0, len(self.classes) - won.shape[1])])
        credit = won[np.arange(len(rows)), truth] / won.sum(axis=1)
        sizes = np.bincount(truth, minlength=len(self.classes))
        return np.bincount(truth, credit, len(sizes)) / np.where(sizes, sizes, np.nan)

    def figures(self, probabilities, rows):
        """Seen, unseen, H, and the greatest share of its accuracy that a seen class loses."""
        seen, right = self.taxonomy.seen, self.accuracies(probabilities, rows)
        alone = self.accuracies(probabilities[:, :seen], rows)[:seen]
        sides = np.nanmean(right[:seen]), np.nanmean(right[seen:])
        return (
            *sides,
            harmonic_mean(*sides),
            np.nanmax(1 - right[:seen][alone > 0] / alone[alone > 0]),
        )

    def top1(self, probabilities, rows):
        return np.mean(probabilities.argmax(axis=1) == self.labels[rows])


def eszsl(features, labels, taxonomy, gamma=10.0, lam=10.0):
    """Romera-Paredes and Torr 2015, on group and class indicators. Returns a scoring function."""
    centre = unit(features).mean(axis=0)
    points = unit(features) - centre
    attributes = np.hstack([taxonomy.membership, np.eye(len(taxonomy.classes))])
    seen = attributes[: taxonomy.seen]
    targets = class_sums(points, labels, taxonomy.seen).T @ seen
    mapping = np.linalg.solve(points.T @ points + gamma * np.eye(points.shape[1]), targets)
    weights = mapping @ np.linalg.solve(seen.T @ seen + lam * np.eye(seen.shape[1]), attributes.T)
    return lambda new: ((unit(new) - centre) @ weights)[:, taxonomy.first_tied]


def calibrated_eszsl(features, labels, taxonomy, seed, **options):
    folds = []
    for number in range(calibration.FOLDS):
        fold = calibration.validation_fold(taxonomy, labels, number, seed)
        known = ~fold.tested
        scores = eszsl(features[known], fold.labels[known], fold.taxonomy, **options)
        folds.append(calibration.top_scores(fold, scores(features[fold.tested])))
    fitted = calibration.fit_calibration(folds, taxonomy)
    scores = eszsl(features, labels, taxonomy, **options)
    unseen = np.arange(len(taxonomy.classes)) >= taxonomy.seen
    return lambda new: calibration.probabilities_of(fitted.logits(scores(new), unseen))


def thinned(rows, labels, least, rng):
    """Make the classes' sizes fall geometrically to `least`, in a random order of classes."""
    classes = [rng.permutation(rows[labels[rows] == name]) for name in np.unique(labels)]
    sizes = rng.permutation(np.geomspace(len(classes[0]), least, len(classes)).round())
    return np.concatenate([some[: int(size)] for some, size in zip(classes, sizes, strict=True)])


def cifar_problem(data, hierarchy, seed, uneven):
    """One class of each group is unseen."""
    train, split, rng = (
        *map(np.flatnonzero, (data["train"], ~data["train"])),
        np.random.default_rng(seed),
    )
    if uneven:
        train, split = (
            thinned(train, data["labels"], 5, rng),
            thinned(split, data["labels"], 2, rng),
        )
    hidden = match(hierarchy, np.unique(data["labels"]).tolist())[0].hold_out(1, seed)
    return Problem(data, ZeroShotSettings(hierarchy, unseen=hidden, seed=seed), train, split)


def cifar_trial(problem, slow):
    """For each method its `figures`, and its top-1 on the split without the unseen classes."""
    features, split, plain = problem.features, problem.split, problem.plain
    test, found = np.flatnonzero(~problem.data["train"]), {}

    def single(title, classify):
        probabilities = classify(test)
        top1 = problem.top1(probabilities[test.searchsorted(plain)], plain)
        found[title] = *problem.figures(probabilities, test), top1

    def both(title, model, for_split=None):
        single(f"{title}, single images", lambda rows: model.probabilities(features[rows]))
        if for_split:
            figures = problem.figures(for_split(split).probabilities(features[split]), split)
            top1 = problem.top1(for_split(plain).probabilities(features[plain]), plain)
            found[f"{title}, whole split"] = *figures[:3], np.nan, top1

    if slow:
        both("`topics`", *problem.fit(method="topics"))
        both("`paper`", problem.fit(method="paper")[0])
        return found
    found["The ordinary head"] = *[np.nan] * 4, problem.top1(problem.head()(features[plain]), plain)
    known = features[problem.train], problem.labels[problem.train]
    baseline = calibrated_eszsl(*known, problem.taxonomy, problem.settings.seed)
    single("ESZSL", lambda rows: baseline(features[rows]))
    model, for_split = problem.fit()
    both("`prototypes` without margins", replace(model, margins=None))
    both("`prototypes`", model, for_split)
    both("`prototypes --unlabelled`", problem.fit(unlabelled=split)[0])
    both("`prototypes --unlabelled`, of no unseen image", problem.fit(unlabelled=plain)[0])
    single("CLIP alone", lambda rows: problem.data["embeddings"][rows] @ problem.vectors.T + 1)
    alone, names = (
        {"method": "names", "hierarchy": None},
        problem.names(np.r_[problem.train, split]),
    )
    both(
        "`names`, map from seen classes only", problem.fit(problem.names(problem.train), **alone)[0]
    )
    both("`names`", *problem.fit(names, **alone))
    both("`names --unlabelled`", problem.fit(names, split, **alone)[0])
    both("`names --hierarchy`", *problem.fit(names, method="names"))
    return found


def unlabelled_trial(problem):
    """Top-1 among all the classes, for a collection that is the split alone, without labels."""
    settings = ZeroShotSettings(None, "names", unseen=problem.classes)
    problem = Problem(problem.data, settings, problem.train, split := problem.split)
    model, _ = problem.fit(problem.names(split), split)
    clip = problem.data["embeddings"][split] @ problem.vectors.T
    ours = model.probabilities(problem.features[split])
    return {"CLIP alone": [problem.top1(clip, split)], "`names`": [problem.top1(ours, split)]}


def pair_trial(data, seed):
    """The accuracy of a pair's seen class and of its unseen one, on half of the images."""
    seen, unseen = PAIRS[seed]
    order = np.random.default_rng(seed).permutation(len(data["labels"]))
    order = order[np.argsort(data["labels"][order], kind="stable")]
    settings = ZeroShotSettings(Hierarchy({seen: ["pair"], unseen: ["pair"]}), unseen=[unseen])
    problem = Problem(data, settings, order[::2], order[1::2])
    pair, split, plain, found = (
        problem.taxonomy.indices(PAIRS[seed]),
        problem.split,
        problem.plain,
        {},
    )

    def add(title, classify, classify_plain=None):
        right = problem.accuracies(classify(problem.features[split]), split)[pair]
        without = (classify_plain or classify)(problem.features[plain])
        found[title] = *right, problem.top1(without, plain)

    add("The ordinary head", problem.head())
    by_name = {"names": problem.names(order), "method": "names", "hierarchy": None}
    for title, options in {"`prototypes`": {}, "`names`": by_name}.items():
        model, for_split = problem.fit(**options)
        if not options:
            add(f"{title} without margins", replace(model, margins=None).probabilities)
        add(f"{title}, single images", model.probabilities)
        add(f"{title}, whole split", for_split(split).probabilities, for_split(plain).probabilities)
    return found


def print_trials(title, header, trials):
    """Print each row's mean over the trials, and for a column of losses the greatest too."""
    rows = []
    for name in trials[0]:
        values = np.array([trial[name] for trial in trials])
        cells = list(map(percentage, values.mean(axis=0)))
        if "H" in header and cells[2] != "-":
            cells[2] += f" ± {percentage(values[:, 2].std(ddof=1))}"
            cells[3] += f" ({percentage(values[:, 3].max())})" * (cells[3] != "-")
        rows.append([name, *cells])
    print(f"\n{title}\n\n{markdown_table(['Method', *header], rows)}", flush=True)


def run(case, options):
    if case == "pairs":
        data = load("caltech40", options)
        trials = [pair_trial(data, seed) for seed in range(len(PAIRS))]
        return print_trials(case, ["Seen one", "Unseen one", "No unseen image"], trials)
    data = load("cifar100", options)
    hierarchy = read_hierarchy(str(options.data / "hierarchies" / "cifar100.csv"))
    seeds = range(1 if case == "no-labels" else options.seeds)
    problems = [cifar_problem(data, hierarchy, seed, "uneven" in case) for seed in seeds]
    if "no-labels" in case:
        return print_trials(case, ["Top-1"], list(map(unlabelled_trial, problems)))
    trials = [cifar_trial(problem, slow=case == "topics") for problem in problems]
    return print_trials(case, ["Seen", "Unseen", "H", "Worst loss", "No unseen image"], trials)


if __name__ == "__main__":
    cases = ["even", "uneven", "no-labels", "no-labels-uneven", "pairs", "topics"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; by default all")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_intermixed_args()
    for name in arguments.cases or cases:
        run(name, arguments)
