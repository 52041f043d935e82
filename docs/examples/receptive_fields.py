"""Learn receptive fields with the BCM rule, from patches of a photograph.

The scene is scikit-learn's china.jpg (by danielbuechele, CC BY 2.0). The patches are whitened, so every direction has
the same variance, and a neuron can only gain by becoming selective: silent for most patches, and loud for a few.
"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_sample_image

from cholup import rules

Floats = NDArray[np.floating]

PATCH, SAMPLES = 10, 30_000  # patches, each PATCH pixels square
COMPONENTS = 48  # that whitening keeps; the finer ones are mostly JPEG's noise
GRID, EPOCHS = 5, 30  # GRID² neurons


def load_scene() -> Floats:
    scene: Floats = load_sample_image("china.jpg").mean(axis=2) / 255
    return scene


def whitened_patches(rng: np.random.Generator) -> Floats:
    """Return random patches without their brightness or their correlations, shape (SAMPLES, PATCH²)."""
    windows = sliding_window_view(load_scene(), (PATCH, PATCH))
    patches = windows[tuple(rng.integers(size, size=SAMPLES) for size in windows.shape[:2])].reshape(SAMPLES, -1)
    patches -= patches.mean(axis=1, keepdims=True)
    patches -= patches.mean(axis=0)
    variances, axes = np.linalg.eigh(patches.T @ patches / SAMPLES)
    variances, axes = variances[-COMPONENTS:], axes[:, -COMPONENTS:]
    whitened: Floats = (patches @ (axes / np.sqrt(variances) @ axes.T)).astype(np.float32)
    return whitened


def learn(patches: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the weights before and after learning. One call shows every patch to every neuron."""
    start = (rng.standard_normal((GRID**2, SAMPLES), np.float32) @ patches) / np.float32(np.sqrt(SAMPLES * COMPONENTS))
    weights, theta = start.copy(), np.ones(GRID**2)
    for _ in range(EPOCHS):
        pre = rng.permutation(patches)
        weights, _, theta = rules.bcm_scan(weights, pre, theta, learning_rate=2e-5, tau=1000.0, dt=1.0, out=weights)
    return start, weights


def kurtosis(responses: Floats) -> Floats:
    """Each neuron's: 3 for Gaussian responses, and more for selective ones."""
    squares = responses**2
    ratio: Floats = (squares**2).mean(axis=0) / squares.mean(axis=0) ** 2
    return ratio


def plot(start: Floats, weights: Floats, path: Path) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    photo, *panels = figure.subplots(1, 3, width_ratios=[1.5, 1, 1], subplot_kw={"xticks": [], "yticks": []})
    photo.imshow(load_scene(), cmap="gray")
    photo.set(title="The scene", xlabel="photograph: danielbuechele, CC BY 2.0")
    for panel, rows, title in zip(panels, [start, weights], ["Weights at the start", "After BCM"], strict=True):
        fields = (rows / np.abs(rows).max(axis=1, keepdims=True)).reshape(GRID, GRID, PATCH, PATCH)
        framed = np.pad(fields, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
        panel.imshow(framed.swapaxes(1, 2).reshape(GRID * (PATCH + 2), -1), cmap="gray", vmin=-1, vmax=1)
        panel.set(title=title, frame_on=False)
    figure.savefig(path)


def main() -> None:
    rng = np.random.default_rng(0)
    patches = whitened_patches(rng)
    start, weights = learn(patches, rng)
    before, after = (np.median(kurtosis(patches @ each.T)) for each in (start, weights))
    print(f"after {EPOCHS * SAMPLES:,} steps, the responses' median kurtosis has gone from {before:.0f} to {after:.0f}")
    path = Path(tempfile.mkdtemp(prefix="cholup-")) / "receptive_fields.png"
    plot(start, weights, path)
    print(f"plot saved as {path}")


if __name__ == "__main__":
    main()
