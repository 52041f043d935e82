"""The page, docstrings and examples that need PyTorch or JAX, which tests/docs leaves out."""

import re
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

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


def test_digit_completion_runs_as_a_script_and_learns(capsys, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    examples.load("digit_completion", "__main__")
    untrained, trained = map(float, re.findall(r"likelihood (\S+)", capsys.readouterr().out))
    example = examples.load("digit_completion")
    images, held_out = (each.numpy() for each in example.load_images())
    each_pixel_alone = -norm(images.mean(0), np.maximum(images.std(0), example.LEAST_NOISE)).logpdf(held_out).mean()
    assert trained < min(untrained, each_pixel_alone) - 0.1


def test_digit_completion_matches_a_gaussian_process():
    example = examples.load("digit_completion")
    torch.manual_seed(0)
    network, images = example.new_network(), example.load_images()[1][:3]
    order = example.shuffled(images)
    features, mean, noise = (each.detach().double().numpy() for each in example.describe(network))
    kernel = features @ features.T
    losses = example.learn_pixels(network, images, order)[1].detach()
    assert_allclose(-losses.sum(1), multivariate_normal(mean, kernel + np.diag(noise)).logpdf(images), rtol=1e-4)

    seen = order[0, :20].numpy()
    weights = np.linalg.solve((kernel + np.diag(noise))[np.ix_(seen, seen)], (images[0].numpy() - mean)[seen])
    assert_allclose(example.complete(network, images, order[:, :20])[0], mean + kernel[:, seen] @ weights, atol=1e-4)
