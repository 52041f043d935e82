"""The page, docstrings and example that need PyTorch or JAX, which tests/docs leaves out."""

import numpy as np
import pytest

from docs import test_examples as examples
from docs import test_manual as manual


def test_page(tmp_path, monkeypatch):
    manual.test_page(manual.GRADIENT_PAGE, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", manual.GRADIENT_MODULES)
def test_docstrings(name, tmp_path, monkeypatch):
    manual.test_docstrings(name, tmp_path, monkeypatch)


def test_learned_forgetting_runs_as_a_script(capsys):
    examples.test_runs_as_a_script("learned_forgetting", capsys)


def test_learned_forgetting_matches_a_grid_search():
    example = examples.load("learned_forgetting")
    _, growth, start = example.load_growth()
    grid = np.arange(0.7, 1, 0.0005)
    fade, covariance, losses = grid[:, None, None], np.tile(start @ start.T, (len(grid), 1, 1)), 0
    for x in growth:
        losses += (np.linalg.slogdet(2 * np.pi * covariance)[1] + np.linalg.solve(covariance, x) @ x) / 2 / len(growth)
        covariance = fade * covariance + (1 - fade) * np.outer(x, x)

    factors, learned_losses = example.learn(growth, start)
    assert 0 < losses.argmin() < len(grid) - 1
    assert factors[-1] == pytest.approx(grid[losses.argmin()], abs=0.0005)
    assert learned_losses[-1] == pytest.approx(losses.min(), abs=1e-4)
