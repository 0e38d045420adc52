"""The HiC forest and pLSA as scikit-learn estimators, over the steps that the flows run."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from .zeroshot import forest, plsa
from .zeroshot.settings import Codebook
from .zeroshot.topics import count_words


class HiCForest(TransformerMixin, BaseEstimator):
    """Turns images into bag-of-words histograms, whose words are the leaves of entropy trees.

    A row of X is one image: local samples of `sample_width` values each, or else one sample.
    y has the columns (coarse, fine); with one column, every codebook is the same.
    After `fit`, `forest_` holds the trees as arrays.
    """

    def __init__(
        self,
        codebook: Codebook = "cofi",
        n_trees: int = 10,
        n_leaves: int = 100,
        sample_width: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.codebook = codebook
        self.n_trees = n_trees
        self.n_leaves = n_leaves
        self.sample_width = sample_width
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float32, multi_output=True)
        samples = X.reshape(-1, self.sample_width or X.shape[1])
        labels = np.repeat(y.reshape(len(X), -1), len(samples) // len(X), axis=0)
        coarse, fine = (np.unique(labels[:, i], return_inverse=True)[1] for i in (0, -1))
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        targets = (forest.split_labels(self.codebook, n, coarse, fine) for n in range(self.n_trees))
        trees = [forest.grow_tree(samples, target, self.n_leaves, rng) for target in targets]
        self.forest_ = forest.join(trees)
        return self

    def transform(self, X: Any) -> sparse.csr_array:
        """Counts of shape (image, word)."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        return count_words(self.forest_, X, self.sample_width or X.shape[1])

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class PLSA(TransformerMixin, BaseEstimator):
    """Probabilistic latent semantic analysis of (document, word) counts, dense or sparse.

    After `fit`, `components_` is p(w|z), of shape (topic, word), and `log_likelihoods_` has one
    value for each iteration that was kept. `transform` folds documents in, and returns p(z|d).
    """

    def __init__(
        self,
        n_components: int = 10,
        tol: float = 1e-4,
        max_iter: int = 200,
        fold_in_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.fold_in_iter = fold_in_iter
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        counts = self._counts(X, reset=True)
        seed = check_random_state(self.random_state).randint(2**31)
        start = plsa.random_topics(plsa.size_of(counts)[1], self.n_components, seed)
        topics, _, self.log_likelihoods_ = plsa.fit(counts, start, self.tol, self.max_iter)
        self.components_, self.n_iter_ = topics.T, len(self.log_likelihoods_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return plsa.fold_in(self._counts(X, reset=False), self.components_.T, self.fold_in_iter)

    def score(self, X: Any, y: None = None) -> float:
        """The log-likelihood of X once it is folded in."""
        mixtures = self.transform(X)
        return plsa.em_step(self._counts(X, reset=False), mixtures, self.components_.T)[2]

    def _counts(self, X: Any, reset: bool) -> plsa.Counts:
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=reset)
        check_non_negative(X, "PLSA")
        return plsa.fastest_form(sparse.csr_array(X) if sparse.issparse(X) else X)

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
