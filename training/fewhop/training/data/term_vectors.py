"""Fits a vector to each common term of a text column, so that a text needs few inputs.

Most dimensions come from latent semantic analysis: the leading singular vectors of the TF-IDF
matrix (Deerwester et al., 1990). That loses a rare word, however telling. So each class also gets
a dimension, for the terms that go with it more than chance would allow.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array

from fewhop.core.encoders.text import COUNT_WEIGHTS, term_table
from fewhop.core.jit import Array
from fewhop.core.schema.columns import KEY_SLOTS

MAX_TERMS, MAX_WIDTH, MAX_TEXTS = 32_768, 256, 30_000
_MAX_CLASSES = 32


def fit_term_table(
    runs: Array, targets: Array | None = None, width: int = MAX_WIDTH
) -> Array | None:
    """Fit a `term_table` to stored texts, which are [rows, slots].

    The first rows may have `targets` [labelled, any]. It is None if no two texts share a term.
    """
    slots = np.nan_to_num(runs[:, KEY_SLOTS:]).astype(np.int32)
    rows, slots = np.nonzero(slots)[0], slots[slots > 0]
    terms, places, texts = np.unique(slots >> 2, return_inverse=True, return_counts=True)
    kept = np.sort(np.argsort(-texts, kind="stable")[: min((texts > 1).sum(), MAX_TERMS)])
    if len(kept) == 0:
        return None
    idf = np.log((1 + len(np.unique(rows))) / (1 + texts[kept])).astype(np.float32) + 1
    counts = csr_array((COUNT_WEIGHTS[slots & 3], (rows, places)), (len(runs), len(terms)))
    matrix = counts[:, kept] @ diags_array(idf)
    matrix = (diags_array(1 / np.maximum(_norms(matrix, 1), 1e-9)) @ matrix).tocsr()

    random = np.random.default_rng(0)
    by_class = np.empty((len(kept), 0))
    if targets is not None:
        by_class = _class_dimensions(matrix[: len(targets)], targets, random)
    latent = _truncated_svd(matrix, max(width - by_class.shape[1], width // 2), random)
    # Over the texts, each of these gets the spread of the widest latent dimension.
    by_class *= (matrix @ latent).std(0).max() / np.maximum((matrix @ by_class).std(0), 1e-9)
    return term_table(terms[kept], idf[:, None] * np.hstack([latent, by_class]))


def _truncated_svd(matrix: csr_array, width: int, random: np.random.Generator) -> Array:
    """Return the leading right singular vectors, by subspace iteration (Halko et al., 2011)."""
    basis = random.standard_normal((matrix.shape[1], min(width + 16, *matrix.shape)), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    projected = matrix @ basis
    vectors: Array = basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1][:, :width]
    return vectors


def _class_dimensions(matrix: csr_array, targets: Array, random: np.random.Generator) -> Array:
    """Return each term's correlation with each target, less the most that shuffled targets give.

    Without that margin a text would give away its own label, and only in training.
    """
    sizes = np.maximum(_norms(matrix, 0), 1e-9)[:, None]
    targets = targets[:, np.argsort(-targets.var(0), kind="stable")[:_MAX_CLASSES]]
    targets = targets - targets.mean(0)
    found = matrix.T @ targets / sizes
    chance = [np.abs(matrix.T @ random.permutation(targets) / sizes).max(0) for _ in range(3)]
    beyond: Array = np.sign(found) * np.maximum(np.abs(found) - np.median(chance, axis=0), 0)
    return beyond[:, beyond.any(0)]


def _norms(matrix: csr_array, axis: int) -> Array:
    norms: Array = np.sqrt(matrix.multiply(matrix).sum(axis))
    return norms
