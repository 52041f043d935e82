"""PyTorch, whose updates write into tensors allocated beforehand."""

import os
from functools import partial

import torch

from .problems import Factors, Trial, keeping

torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
torch.set_grad_enabled(False)


def refactor(problem: Factors) -> Trial:
    A, X = torch.from_numpy(problem.matrices()), torch.from_numpy(problem.X)
    columns, total = X.mT, torch.empty_like(A)
    L, info = torch.empty_like(A).mT, torch.empty(len(A), dtype=torch.int32)  # LAPACK's order saves a copy
    add_gram = torch.addcmul if problem.case.rows == 1 else torch.baddbmm

    def step() -> None:
        torch.linalg.cholesky_ex(add_gram(A, columns, X, out=total), out=(L, info))

    return Trial(step, L.numpy)


def cholesky(problem: Factors) -> Trial:
    return keeping(partial(torch.linalg.cholesky_ex, torch.from_numpy(problem.matrices())), lambda both: both.L.numpy())


def solve_mat(problem: Factors) -> Trial:
    B, L = torch.from_numpy(problem.sides()), torch.from_numpy(problem.factors())
    return keeping(partial(torch.cholesky_solve, B, L), torch.Tensor.numpy)
