"""Learn to name handwritten digits when the only feedback is right or wrong, with LinUCB and Thompson sampling.

Each answer is an arm, with its own ridge regression from the pixels to the reward. Digits come into use and go out of
it, and each image is a multiple-choice question, so only the arms on offer are scored. The images are
E. Alpaydin's optical digits from the UCI Machine Learning Repository, as shipped with scikit-learn.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.datasets import load_digits

import cholup

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Policy = Callable[[cholup.RecursiveLeastSquares, Integers, Floats, np.random.Generator], Floats]  # scores the offer

EXPLORATION = 0.2  # the models assume unit noise, so this stands in for the rewards' standard deviation
CHOICES = 6
ARRIVALS = {400: 8, 800: 9}  # turn: digit
RETIREMENTS = {600: 0, 1000: 1}


def linucb(arms: cholup.RecursiveLeastSquares, offered: Integers, x: Floats, rng: np.random.Generator) -> Floats:
    reward, std = arms.predict(x, return_std=True, index=offered)
    return reward + 2 * EXPLORATION * std


def thompson(arms: cholup.RecursiveLeastSquares, offered: Integers, x: Floats, rng: np.random.Generator) -> Floats:
    reward = arms.predict(x, index=offered)
    return reward + EXPLORATION * (arms.sample(rng=rng, index=offered) @ x - reward)


def greedy(arms: cholup.RecursiveLeastSquares, offered: Integers, x: Floats, rng: np.random.Generator) -> Floats:
    return arms.predict(x, index=offered)


POLICIES: dict[str, Policy] = {"LinUCB": linucb, "Thompson sampling": thompson, "no exploration": greedy}


def play(policy: Policy, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Show each image whose digit is in use at its turn, and return whether each answer was right."""
    images, labels = load_digits(return_X_y=True)
    order = rng.permutation(len(labels))
    digits = np.arange(8)  # the answer that each arm stands for
    arms = cholup.RecursiveLeastSquares(images.shape[1], batch=len(digits), ridge=1.0)
    rewards = []
    for turn, (x, label) in enumerate(zip(images[order] / 16, labels[order], strict=True)):
        if turn in ARRIVALS:
            arms = cholup.concatenate([arms, cholup.RecursiveLeastSquares(arms.dim, ridge=1.0)])
            digits = np.append(digits, ARRIVALS[turn])
        if turn in RETIREMENTS:
            kept = np.flatnonzero(digits != RETIREMENTS[turn])
            arms, digits = arms.take(kept), digits[kept]
        if label not in digits:
            continue
        wrong = rng.choice(np.flatnonzero(digits != label), CHOICES - 1, replace=False)
        offered = rng.permutation(np.append(wrong, np.flatnonzero(digits == label)))
        arm = offered[np.argmax(policy(arms, offered, x, rng))]
        rewards.append(digits[arm] == label)
        arms.update(x, float(rewards[-1]), index=arm)  # only the arm that was played learns
    return np.array(rewards)


def plot(results: dict[str, NDArray[np.bool_]], path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, rewards in results.items():
        axes.plot(np.cumsum(~rewards), label=name)
    axes.set(xlabel="images seen", ylabel="wrong answers so far", title="Naming digits from right-or-wrong feedback")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    results = {name: play(policy, np.random.default_rng(0)) for name, policy in POLICIES.items()}
    for name, rewards in results.items():
        print(f"{name}: {rewards.mean():.0%} right in all, {rewards[-500:].mean():.0%} on the last 500 images")
    path = Path(tempfile.mkdtemp(prefix="cholup-")) / "digit_bandits.png"
    plot(results, path)
    print(f"plot saved as {path}")


if __name__ == "__main__":
    main()
