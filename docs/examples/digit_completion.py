"""Train a network through a Bayesian last layer, so that it completes a digit from a few pixels. Needs PyTorch.

The network maps a pixel's place to features, a prior mean and a noise. Each image has a last layer of its own, which
learns its pixels one by one in a random order. The loss is the likelihood of each pixel, given those before it.

The data are the handwritten digits of E. Alpaydin and C. Kaynak (UCI Machine Learning Repository), from scikit-learn.
"""

import tempfile
from pathlib import Path

import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import Tensor, nn

import cholup.torch

SIDE, FEATURES, HIDDEN = 8, 15, 64
TRAINING, BATCH, STEPS, RATE = 1400, 32, 600, 0.005
LEAST_NOISE = 0.1  # the corners are always blank, and their likelihood would grow without limit
PLACES = torch.cartesian_prod(*[torch.linspace(-3, 3, SIDE)] * 2)
PRIOR = torch.eye(FEATURES + 1)


def load_images() -> tuple[Tensor, Tensor]:
    """Return the images to train on and those held out, as rows of pixels between 0 and 1."""
    images = torch.tensor(load_digits().data / 16, dtype=torch.float32)
    return images[:TRAINING], images[TRAINING:]


def new_network() -> nn.Module:
    layers = nn.Linear(2, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, FEATURES + 2)
    return nn.Sequential(*layers)


def describe(network: nn.Module) -> tuple[Tensor, Tensor, Tensor]:
    """Return each place's features, prior mean and noise variance."""
    outputs = network(PLACES)
    return outputs[:, :FEATURES] / 8, outputs[:, -2], LEAST_NOISE**2 + (outputs[:, -1] - 3).exp()


def shuffled(images: Tensor) -> Tensor:
    return torch.rand(images.shape).argsort()


def learn_pixels(network: nn.Module, images: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    """Return each image's last factor, and each pixel's negative log-likelihood before it was learned."""
    features, mean, noise = describe(network)
    rows = torch.cat([features[order], (images - mean).gather(1, order)[..., None]], dim=-1)
    L, white, pivots = cholup.torch.update_scan(PRIOR.expand(len(images), -1, -1), rows, weight=1 / noise[order])
    error, variance = white[..., -1] * pivots[..., -1], noise[order] + white[..., :-1].square().sum(-1)
    return L, (error**2 / variance + torch.log(2 * torch.pi * variance)) / 2


def train(network: nn.Module, images: Tensor) -> None:
    optimizer = torch.optim.Adam(network.parameters(), RATE)
    for _ in range(STEPS):
        batch = images[torch.randint(len(images), (BATCH,))]
        optimizer.zero_grad()
        learn_pixels(network, batch, shuffled(batch))[1].mean().backward()
        optimizer.step()


@torch.no_grad()
def complete(network: nn.Module, images: Tensor, seen: Tensor) -> Tensor:
    """Return the posterior mean of every pixel, given those in `seen`."""
    features, mean, _ = describe(network)
    L, _ = learn_pixels(network, images, seen)
    coefficients = torch.linalg.solve_triangular(L[:, :-1, :-1], L[:, -1:, :-1], upper=False, left=False)
    return mean + coefficients[:, 0] @ features.T


def plot(network: nn.Module, images: Tensor, order: Tensor, losses: dict[str, Tensor], path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for label, loss in losses.items():
        left.plot(loss.mean(0).numpy(), label=label)
    left.set(xlabel="pixels seen", ylabel="negative log-likelihood of the next", title="Held-out digits (UCI)")
    left.legend()
    counts, shown = [4, 16, 32], 7
    strips = [*(complete(network, images[:shown], order[:shown, :count]) for count in counts), images[:shown]]
    tiles = nn.functional.pad(torch.stack(strips).unflatten(-1, (SIDE, SIDE)), (1, 1, 1, 1))
    right.imshow(tiles.transpose(1, 2).flatten(2).flatten(0, 1).numpy(), cmap="gray_r", vmin=0, vmax=1)
    names = [*(f"{count} seen" for count in counts), "truth"]
    right.set_yticks([(SIDE + 2) * (row + 0.5) for row in range(len(names))], names)
    right.set(xticks=[], title="Posterior means")
    figure.savefig(path)


def main() -> None:
    torch.set_num_threads(1)  # the steps are too small to share
    torch.manual_seed(0)
    (images, held_out), network = load_images(), new_network()
    order = shuffled(held_out)
    losses = {"untrained": learn_pixels(network, held_out, order)[1].detach()}
    train(network, images)
    losses["trained"] = learn_pixels(network, held_out, order)[1].detach()
    for label, loss in losses.items():
        print(f"{label}: negative log-likelihood {loss.mean():.3f} a pixel, on {len(held_out)} held-out digits")
    path = Path(tempfile.mkdtemp(prefix="cholup-")) / "digit_completion.png"
    plot(network, held_out, order, losses, path)
    print(f"plot saved as {path}")


if __name__ == "__main__":
    main()
