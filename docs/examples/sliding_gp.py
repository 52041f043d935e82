"""Forecast a signal with a Gaussian process that remembers only its latest observations.

Each observation adds a row and a column to the kernel matrix, and the oldest one leaves it. ``insert_many`` and
``delete`` keep its factor current in O(window²) an observation, where factoring again takes O(window³).
"""

import numpy as np
from numpy.typing import NDArray

import cholup

Floats = NDArray[np.float64]


class SlidingGP:
    """Regression on one input, with a squared exponential kernel of unit variance and noise of deviation `noise`."""

    def __init__(self, window: int, length_scale: float, noise: float) -> None:
        self.window, self.length_scale, self.noise = window, length_scale, noise
        self.inputs: Floats = np.empty(0)
        self.targets: Floats = np.empty(0)
        self.factor: Floats = np.empty((0, 0))  # of kernel(inputs) + noise²·I

    def kernel(self, x: float | Floats) -> Floats:
        """Return the covariances of `x` with the inputs in the window, which run along the last axis."""
        return np.exp(-0.5 * (np.subtract.outer(x, self.inputs) / self.length_scale) ** 2)

    def observe(self, x: float | Floats, y: float | Floats) -> None:
        """Take in one observation or several."""
        held = len(self.inputs)
        self.inputs, self.targets = np.append(self.inputs, x), np.append(self.targets, y)
        rows = self.kernel(self.inputs[held:])
        rows[:, held:] += self.noise**2 * np.eye(len(rows))
        self.factor = cholup.insert_many(self.factor, held, rows) if held else cholup.cholesky(rows)
        if len(self.inputs) > self.window:
            self.factor = cholup.delete(self.factor, slice(-self.window))
            self.inputs, self.targets = self.inputs[-self.window :], self.targets[-self.window :]

    def leave_one_out_errors(self) -> Floats:
        """Return each target's error when it is predicted from the others in the window."""
        precision = cholup.solve_mat(self.factor, np.eye(len(self.targets)))
        return precision @ self.targets / precision.diagonal()

    def predict(self, x: float | Floats) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of the noise-free signal at `x`."""
        covariances = self.kernel(x)
        mean = covariances @ cholup.solve_vec(self.factor, self.targets)
        return mean, np.sqrt(1 - cholup.inv_quad(self.factor, covariances))

    def log_marginal_likelihood(self) -> float:
        misfit = cholup.inv_quad(self.factor, self.targets)
        return -0.5 * float(misfit + cholup.logdet(self.factor) + len(self.targets) * np.log(2 * np.pi))


def simulate(steps: int, noise: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return irregular times, and a noisy signal at those times."""
    times = rng.exponential(0.1, steps).cumsum()
    return times, np.sin(times) + 0.5 * np.sin(1.7 * times) + noise * rng.standard_normal(steps)


def main() -> None:
    gp = SlidingGP(window=100, length_scale=1.5, noise=0.1)
    times, values = simulate(2000, gp.noise, np.random.default_rng(0))
    gp.observe(times[: gp.window], values[: gp.window])
    errors, covered = [], []
    for time, value in zip(times[gp.window :], values[gp.window :], strict=True):
        mean, deviation = gp.predict(time)
        errors.append(value - mean)
        covered.append(abs(value - mean) < 1.96 * np.hypot(deviation, gp.noise))
        gp.observe(time, value)

    print(f"{len(errors)} forecasts, each from the last {gp.window} observations")
    print(f"root mean square error: {np.sqrt(np.mean(np.square(errors))):.3f} (the noise alone gives {gp.noise})")
    print(f"inside the 95% interval: {np.mean(covered):.1%}")
    print(f"leave-one-out error in the last window: {np.sqrt(np.mean(gp.leave_one_out_errors() ** 2)):.3f}")


if __name__ == "__main__":
    main()
