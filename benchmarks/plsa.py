"""Time for pLSA to reach the likelihood of scikit-learn's KL-NMF, on one core.

python benchmarks/plsa.py [--quick]

KL-NMF optimises the same objective. It runs in float32 to its own convergence test, on whichever
of dense and CSR input is faster for it. Each figure is the median over three seeds, in CPU time.
"""

import argparse
import time
import warnings

import numpy as np
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from typica.methods.zeroshot import plsa
from typica.phrases import markdown_table

# Documents, words, topics, and words in a document.
CORPORA = {"dense": (3_000, 500, 10, 2_000), "sparse": (20_000, 10_000, 50, 100)}


def corpus(documents, words, topics, length, seed=0):
    """Counts drawn from a topic model."""
    rng = np.random.default_rng(seed)
    vocabulary = rng.dirichlet(np.full(words, 0.1), topics)
    by_topic = rng.multinomial(length, rng.dirichlet(np.full(topics, 0.2), documents))
    rows = np.concatenate([np.repeat(np.arange(documents), n) for n in by_topic.T])
    drawn = [rng.choice(words, n, p=p) for n, p in zip(by_topic.sum(0), vocabulary, strict=True)]
    where = rows.astype(np.int32), np.concatenate(drawn).astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), where), shape=(documents, words))


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def nmf(counts, topics, seed, limit=200):
    """The p(z|d) and p(w|z) that KL-NMF's factors amount to."""
    options = {"solver": "mu", "beta_loss": "kullback-leibler", "init": "random"}
    model = NMF(topics, max_iter=limit, random_state=seed, **options)
    weights = model.fit_transform(counts) * model.components_.sum(axis=1)
    return weights / weights.sum(axis=1, keepdims=True), plsa.normalised(model.components_.T.copy())


def seconds_to_reach(target, counts, topics, seed):
    """One fit finds how many iterations the target takes, and a second, of that many, is timed."""
    start = plsa.random_topics(counts.shape[1], topics, seed)
    for limit in (60, 150, 400):
        reached = np.flatnonzero(np.array(plsa.fit(counts, start, 0, limit)[2]) >= target)
        for iterations in range(reached[0] + 1, limit + 1) if len(reached) else ():
            seconds, (_, _, history) = timed(plsa.fit, counts, start, 0, iterations)
            if history[-1] >= target:  # Not at once if a step was thrown away.
                return seconds
    return np.inf


def compare(counts, topics, seeds):
    forms = {"CSR": counts, "dense": counts.toarray()}
    form = min(forms, key=lambda name: timed(nmf, forms[name], topics, 0, 3)[0])
    pairs = []
    for seed in range(seeds):
        theirs, factors = timed(nmf, forms[form], topics, seed)
        target = plsa.em_step(counts, *(np.ascontiguousarray(f) for f in factors))[2]
        pairs.append((theirs, seconds_to_reach(target, forms[form], topics, seed)))
    return form, np.array(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a quarter of the documents")
    quick = parser.parse_args().quick
    warnings.simplefilter("ignore", ConvergenceWarning)
    rows = []
    for name, (documents, words, topics, length) in CORPORA.items():
        documents //= 4 if quick else 1
        with threadpool_limits(1):
            form, pairs = compare(corpus(documents, words, topics, length), topics, seeds=3)
        (theirs, ours), ratios = np.median(pairs, axis=0), pairs[:, 0] / pairs[:, 1]
        title = f"{name}, {documents:,} x {words:,}, {topics} topics"
        figures = f"{theirs:.2f}", f"{ours:.2f}", f"{np.median(ratios):.1f}"
        rows.append([title, form, *figures, ", ".join(f"{ratio:.1f}" for ratio in ratios)])
    header = ["Corpus", "KL-NMF's input", "KL-NMF, s", "pLSA, s", "Ratio", "Each seed"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
