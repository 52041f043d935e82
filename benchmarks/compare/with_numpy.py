"""NumPy, with its temporaries allocated beforehand."""

from functools import partial
from typing import Any

import numpy as np

from .problems import RATE, Factors, Trial, Weights, keeping


def refactor(problem: Factors) -> Trial:
    A, X = problem.matrices(), problem.X
    total, L = np.empty_like(A), None

    def step() -> None:
        nonlocal L
        if X.shape[1] == 1:
            np.einsum("bki,bkj->bij", X, X, out=total)
        else:
            np.matmul(X.mT, X, out=total)
        L = np.linalg.cholesky(np.add(total, A, out=total))

    return Trial(step, lambda: L)


def cholesky(problem: Factors) -> Trial:
    return keeping(partial(np.linalg.cholesky, problem.matrices()))


def solve_mat(problem: Factors) -> Trial:
    """NumPy has no triangular solve."""
    return keeping(partial(np.linalg.solve, problem.matrices(), problem.sides()))


def row_terms(rule: str, post: Any, extra: Any) -> tuple[Any, Any]:
    """Return `keep` and `gain`, such that a step makes row i `keep[i]·row + gain[i]·pre`. None stands for 1."""
    if rule == "bcm":
        return None, RATE * post * (post - extra)
    if rule == "pes":
        return None, -RATE * post
    step = RATE * post
    return (1 - step * post, step) if rule == "oja" else (1 - step, step * extra)


def rule(problem: Weights) -> Trial:
    W, outer = problem.weights.copy(), np.empty_like(problem.weights)

    def step() -> None:
        keep, gain = row_terms(problem.case.rule, problem.post, problem.extra)
        if keep is not None:
            np.multiply(W, keep[..., None], out=W)
        np.add(W, np.einsum("bi,bj->bij", gain, problem.pre, out=outer), out=W)

    return Trial(step, lambda: W)
