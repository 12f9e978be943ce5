"""The EPIC bound: how well M layers can stand in for L.

u(M) is the residual of the least-squares fit of a polynomial of degree M to the teacher's filter
f(λ) = Σ aₖ·λᵏ, over the eigenvalues λ of I − D^-½·A·D^-½. With J their Jacobi matrix,
c = √n·f(J)·e₁ holds f's coefficients in the orthonormal polynomials, so u(M)² = Σ cⱼ² over j > M.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from fewhop.core.graph.layouts import CsrSnapshot
from fewhop.core.jit import Array

EXACT_NODES = 5_000
RATIO = 0.1
_PROBES = 32
_EXHAUSTED, _SAME = 1e-9, 1e-10


@dataclass(frozen=True)
class Bound:
    log10: Array
    """Of u(M), for M from 1 to L − 1. It is −∞ where the fit is perfect."""

    def max_student_layers(self, ratio: float = RATIO) -> int:
        """The least M at which u has fallen to `ratio` of u(1). Below L, unless L is 1."""
        fallen = np.flatnonzero(self.log10 <= self.log10[:1] + np.log10(ratio))
        return int(fallen[0]) + 1 if len(fallen) else max(len(self.log10), 1)


def bound(
    snapshot: CsrSnapshot,
    layers: int,
    polynomial: Array | None = None,
    rows: Array | None = None,
    exact: bool | None = None,
) -> Bound:
    """Each aₖ is 1, unless `polynomial` gives a filter's coefficients in the powers of 1 − λ.

    `rows` must hold every node that has an edge. Large graphs are estimated from random probes.
    """
    adjacency = _normalised(snapshot, rows)
    nodes = adjacency.shape[0]
    if nodes <= EXACT_NODES if exact is None else exact:
        spectrum = np.linalg.eigvalsh(adjacency.toarray())
        # Lanczos would take the rounding between equal eigenvalues for a difference.
        firsts = np.flatnonzero(np.diff(spectrum, prepend=-2) > _SAME)
        start = np.sqrt(np.diff(firsts, append=nodes))
        diagonal, beside = _jacobi(spectrum[firsts].__mul__, start, layers, orthogonalise=True)
    else:
        # One recurrence over all probes at once gives the Jacobi matrix of their mean spectrum.
        count = _PROBES if layers <= 200 else _PROBES // 2
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (nodes, count))
        diagonal, beside = _jacobi(adjacency.__matmul__, probes, layers, orthogonalise=False)
    if polynomial is None:
        diagonal, polynomial = 1 - diagonal, np.ones(layers + 1)
    squares = np.full(layers + 1, -np.inf)
    squares[: len(diagonal)] = 2 * _log_coefficients(diagonal, beside, polynomial) + np.log(nodes)
    return Bound(np.logaddexp.accumulate(squares[::-1])[::-1][2:] / 2 / np.log(10))


def _normalised(snapshot: CsrSnapshot, rows: Array | None) -> csr_array:
    indptr, indices = snapshot.adjacency()
    scale = np.maximum(np.diff(indptr), 1) ** -0.5
    weights = np.repeat(scale, np.diff(indptr)) * scale[indices]
    matrix = csr_array((weights, indices, indptr), (snapshot.nodes, snapshot.nodes))
    return matrix if rows is None else matrix[rows][:, rows]


def _jacobi(
    times: Callable[[Array], Array], start: Array, degree: int, orthogonalise: bool
) -> tuple[Array, Array]:
    """By Lanczos: the diagonal and the one beside it. They end early if the eigenvalues run out."""
    basis = np.empty((degree + 1 if orthogonalise else 0, start.size))
    diagonal, beside = [], [0.0]
    vector, before = start / np.linalg.norm(start), np.zeros_like(start)
    for step in range(degree + 1):
        after = times(vector)
        after -= beside[-1] * before
        diagonal.append(np.vdot(after, vector))
        after -= diagonal[-1] * vector
        if orthogonalise:
            basis[step] = vector
            for _ in range(2):
                after -= basis[: step + 1] @ after @ basis[: step + 1]
        if (length := float(np.linalg.norm(after))) < _EXHAUSTED:
            break
        beside.append(length)
        vector, before = np.divide(after, length, out=after), vector
    return np.array(diagonal), np.array(beside[1 : len(diagonal)])


def _log_coefficients(diagonal: Array, beside: Array, polynomial: Array) -> Array:
    """log |f(J)·e₁| by Horner's rule. At 1,001 layers its entries span 600 orders of magnitude, so
    each is kept as a logarithm and a sign."""
    size = len(diagonal)
    logs, signs = np.full(size + 2, -np.inf), np.zeros(size + 2)
    factors = np.stack([np.append(0, beside), diagonal, np.append(beside, 0), np.zeros(size)])
    for coefficient in polynomial[::-1]:
        factors[3, 0] = coefficient
        terms = np.stack([logs[:-2], logs[1:-1], logs[2:], np.zeros(size)])
        weights = factors * np.stack([signs[:-2], signs[1:-1], signs[2:], np.ones(size)])
        with np.errstate(divide="ignore"):
            logs[1:-1], signs[1:-1] = logsumexp(terms, 0, weights, return_sign=True)
    return logs[1:-1]
