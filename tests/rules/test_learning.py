"""Run for many steps, each rule learns what it is known for."""

import re

import numpy as np
import pytest
from support.paths import ROOT

from cholup import CholeskyBank, rules


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_oja_finds_the_first_principal_component(dtype, rng):
    axes = np.linalg.qr(rng.standard_normal((6, 6)))[0]
    samples = (rng.standard_normal((2000, 6)) * [2, 1, 0.7, 0.5, 0.3, 0.1]) @ axes
    weights = (0.1 * rng.standard_normal((3, 6))).astype(dtype)
    for pre in samples:
        rules.oja(weights, pre, weights @ pre, learning_rate=2.0, beta=4.0, out=weights)
    assert (np.abs(unit(weights) @ axes[0]) > 0.99).all()
    np.testing.assert_allclose(np.linalg.norm(weights, axis=-1), 0.5, rtol=0.02)  # 1 / sqrt(beta)


@pytest.mark.parametrize("encoded", [False, True], ids=["decoders", "through-encoders"])
def test_pes_drives_the_error_down(dtype, rng, encoded):
    target = rng.standard_normal((2, 10))
    encoders = np.linalg.qr(rng.standard_normal((7, 2)))[0] if encoded else None
    readout = encoders.T if encoded else np.eye(2)
    weights = np.zeros((readout.shape[1], 10), dtype)
    for pre in rng.standard_normal((400, 10)):
        rules.pes(weights, pre, (readout @ weights - target) @ pre, learning_rate=500, encoders=encoders, out=weights)
    assert np.linalg.norm(readout @ weights - target) < 1e-3 * np.linalg.norm(target)


def test_rls_drives_the_error_down_in_a_few_steps(dtype, rng):
    target = rng.standard_normal((4, 2, 10))
    weights, bank = np.zeros_like(target, dtype), CholeskyBank(10, 4, init=0.01, dtype=dtype)
    for pre in rng.standard_normal((30, 4, 10)):
        rules.rls(weights, pre, ((weights - target) @ pre[..., None])[..., 0], bank, out=weights)
    assert np.linalg.norm(weights - target) < 1e-3 * np.linalg.norm(target)


def test_voja_moves_active_encoders_to_their_input_and_leaves_the_rest(dtype, rng):
    keys, scale = np.eye(3)[:2], rng.uniform(1, 5, 60)
    start = (scale[:, None] * unit(rng.standard_normal((60, 3)))).astype(dtype)
    weights = start.copy()
    for key in np.tile(keys, (150, 1)):
        rules.voja(
            weights, key, 100 * np.maximum(weights @ key / scale - 0.75, 0) ** 0.5, scale, learning_rate=2, out=weights
        )
    active = start @ keys.T / scale[:, None] > 0.75
    for key, own in zip(keys, active.T, strict=True):
        assert own.any()
        np.testing.assert_allclose(weights[own] / scale[own, None], np.tile(key, (own.sum(), 1)), atol=1e-3)
    np.testing.assert_array_equal(weights[~active.any(axis=1)], start[~active.any(axis=1)])


def test_bcm_becomes_selective(dtype, rng):
    patterns = unit(np.eye(3) + 0.2)
    weights = rng.uniform(0.3, 0.6, (5, 3)).astype(dtype)
    for pre in np.tile(patterns, (800, 1)):
        theta = ((weights @ patterns.T) ** 2).mean(axis=-1)
        rules.bcm(weights, pre, weights @ pre, theta, learning_rate=40, out=weights)
    # The stable state answers one of n equally likely patterns, with a response of n.
    np.testing.assert_allclose(np.sort(weights @ patterns.T), np.tile([0, 0, 3], (5, 1)), atol=0.01)


def test_oja_scan_finds_the_first_principal_component_of_irises(dtype, rng):
    from sklearn.datasets import load_iris

    data = load_iris().data
    data -= data.mean(axis=0)
    start = (0.1 * rng.standard_normal((3, 4))).astype(dtype)
    weights, _ = rules.oja_scan(start, rng.choice(data, 10_000), learning_rate=1.0)
    np.testing.assert_allclose(np.abs(weights @ np.linalg.svd(data)[2][0]), 1, atol=0.005)


def test_bcm_scan_becomes_selective(dtype, rng):
    patterns = unit(np.eye(3) + 0.2)
    start, pre = rng.uniform(0.3, 0.6, (5, 3)).astype(dtype), np.tile(patterns, (20_000, 1))
    weights, _, theta = rules.bcm_scan(start, pre, np.zeros(5), learning_rate=1.0, tau=0.1)
    np.testing.assert_allclose(np.sort(weights @ patterns.T), np.tile([0, 0, 3], (5, 1)), atol=0.05)
    np.testing.assert_allclose(theta, 3, atol=0.1)


def test_pes_scan_is_padasips_lms_filter(rng):
    from padasip.filters import FilterLMS

    pre = rng.standard_normal((300, 6))
    target = pre @ rng.standard_normal(6) + 0.1 * rng.standard_normal(300)
    peer = FilterLMS(6, mu=0.05, w="zeros")
    _, residuals, _ = peer.run(target, pre)
    weights, error = rules.pes_scan(np.zeros((1, 6)), pre, target[:, None], learning_rate=0.05 * 6, dt=1.0)
    np.testing.assert_allclose(weights[0], peer.w, rtol=0, atol=1e-13)
    np.testing.assert_allclose(error[:, 0], -residuals, rtol=0, atol=1e-13)


def test_the_manual_page_runs():
    page = ROOT / "docs" / "rules.md"
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
