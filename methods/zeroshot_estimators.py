"""The HiC forest and pLSA as scikit-learn estimators, over the steps that the flows run."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from .zeroshot import Codebook, forest, plsa


class HiCForest(TransformerMixin, BaseEstimator):
    """Turn images into bag-of-words histograms, whose words are the leaves of entropy trees.

    This is the hierarchical class (HiC) forest of Hoo and Chan. Its trees learn from two levels
    of labels: the coarse label is an image's group, and the fine label is its class.

    Parameters
    ----------
    codebook : {"coarse", "fine", "jcofi", "cofi"}, default="cofi"
        The labels that the trees split on: one level, each level in half of the trees ("jcofi"),
        or both levels by their summed information gain ("cofi").
    n_trees : int, default=10
        The number of trees.
    n_leaves : int, default=100
        The most leaves of a tree.
    sample_width : int or None, default=None
        If given, a row of X holds several local samples of this length, one after another, and
        each passes through every tree. Otherwise a row is one sample.
    random_state : int, RandomState instance or None, default=None
        Seeds the bootstrap and the features that each node tries.

    Attributes
    ----------
    forest_ : Forest
        The trees, as arrays. `forest_.words` is the number of leaves in all.
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those features, if X had names that are all strings.

    See Also
    --------
    PLSA : Finds topics in the histograms.

    Examples
    --------
    >>> import numpy as np
    >>> from typica.methods.zeroshot_estimators import HiCForest
    >>> fine = np.arange(200) % 4
    >>> X = np.random.default_rng(0).normal(size=(200, 16)) + fine[:, None]
    >>> forest = HiCForest(n_trees=3, n_leaves=8, random_state=0)
    >>> counts = forest.fit_transform(X, np.column_stack([fine // 2, fine]))
    >>> counts.shape
    (200, 24)

    An image reaches one leaf of each tree:

    >>> counts.sum(axis=1)[:4].tolist()
    [3.0, 3.0, 3.0, 3.0]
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
        """Grow the trees.

        Parameters
        ----------
        X : array-like of shape (n_images, n_features)
            The training images.
        y : array-like of shape (n_images, 2) or (n_images,)
            The coarse and the fine label of each image. With one label, all codebooks are the same.

        Returns
        -------
        self : HiCForest
            The fitted forest.
        """
        X, y = validate_data(self, X, y, dtype=np.float32, multi_output=True)
        samples = X.reshape(-1, self.sample_width or X.shape[1])
        labels = np.repeat(y.reshape(len(X), -1), len(samples) // len(X), axis=0)
        coarse, fine = (np.unique(labels[:, i], return_inverse=True)[1] for i in (0, -1))
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        targets = (forest.split_labels(self.codebook, n, coarse, fine) for n in range(self.n_trees))
        trees = [
            forest.grow_tree(samples, target, self.n_leaves, "best", rng) for target in targets
        ]
        self.forest_ = forest.join(trees)
        return self

    def transform(self, X: Any) -> sparse.csr_array:
        """Count the leaves that each image reaches.

        Parameters
        ----------
        X : array-like of shape (n_images, n_features)
            The images.

        Returns
        -------
        CSR array of shape (n_images, n_words)
            How many of an image's samples reach each leaf.
        """
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        return self.forest_.histograms(X, self.sample_width or X.shape[1])

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class PLSA(TransformerMixin, BaseEstimator):
    """Probabilistic latent semantic analysis (Hofmann 1999) of word counts.

    Each document d is a mixture p(z|d) of topics z, and each topic is a distribution p(w|z) over
    words w. Both are fitted by expectation-maximisation (EM) with momentum, in float32.

    Parameters
    ----------
    n_components : int, default=10
        The number of topics.
    tol : float, default=1e-4
        EM stops when a step gains less than this share of the log-likelihood that all steps but
        the first have gained.
    max_iter : int, default=200
        The most steps of EM in `fit`.
    fold_in_iter : int, default=100
        The steps of EM in `transform`, which holds the topics fixed.
    random_state : int, RandomState instance or None, default=None
        Seeds the topics that EM starts from.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_words)
        p(w|z). Each row sums to 1.
    log_likelihoods_ : list of float
        The log-likelihood at each step that was kept. A step that would lower it is thrown away.
    n_iter_ : int
        The number of steps that were kept.
    n_features_in_ : int
        The number of words seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those words, if X had names that are all strings.

    See Also
    --------
    HiCForest : Turns images into word counts.

    Examples
    --------
    >>> from typica.methods.zeroshot_estimators import PLSA
    >>> counts = [[9, 9, 0, 0], [5, 5, 0, 0], [0, 0, 7, 7], [0, 0, 4, 4]]
    >>> model = PLSA(n_components=2, random_state=0).fit(counts)
    >>> model.components_.shape
    (2, 4)

    A new document takes three quarters of its words from one topic:

    >>> mixture = model.transform([[3, 3, 1, 1]])[0]
    >>> sorted(round(float(share), 2) for share in mixture)
    [0.25, 0.75]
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
        """Learn the topics.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Counts, which must not be negative.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        self : PLSA
            The fitted model.
        """
        counts = self._counts(X, reset=True)
        seed = check_random_state(self.random_state).randint(2**31)
        start = plsa.random_topics(plsa.size_of(counts)[1], self.n_components, seed)
        topics, _, self.log_likelihoods_ = plsa.fit(counts, start, self.tol, self.max_iter)
        self.components_, self.n_iter_ = topics.T, len(self.log_likelihoods_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Find each document's mixture of the learnt topics.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Counts, which must not be negative.

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            p(z|d). Each row sums to 1.
        """
        check_is_fitted(self)
        return plsa.fold_in(self._counts(X, reset=False), self.components_.T, self.fold_in_iter)

    def score(self, X: Any, y: None = None) -> float:
        """Measure how well the topics explain some documents.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Counts, which must not be negative.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        float
            The log-likelihood of X with the mixtures that `transform` finds. Higher is better.
        """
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
