"""Learn how fast a covariance should forget, by gradient descent on the likelihood of each next quarter. Needs JAX.

The data are US growth rates from 1959 to 2009, from FRED at the Federal Reserve Bank of St. Louis, as shipped with
statsmodels. They were much calmer after the mid-1980s, so old quarters mislead; but a short memory is noisy.
"""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from matplotlib.figure import Figure
from numpy.typing import NDArray
from statsmodels.datasets import macrodata

import cholup.jax

Floats = NDArray[np.float64]

SERIES = {"realgdp": "GDP", "realcons": "consumption", "realinv": "investment"}
WARM_UP = 20  # quarters that give the mean and the first covariance, and are not scored
FIRST_GUESS, RATE, STEPS = 0.8, 2.0, 60


def load_growth() -> tuple[Floats, Floats, Floats]:
    """Return the years, the growth in percent a quarter less its early mean, and the factor to start from."""
    table = macrodata.load_pandas().data
    years = (table["year"] + (table["quarter"] - 1) / 4).to_numpy()[1:]
    growth = 100 * np.diff(np.log(table[list(SERIES)].to_numpy()), axis=0)
    early, later = growth[:WARM_UP], growth[WARM_UP:]
    return years[WARM_UP:], later - early.mean(axis=0), np.linalg.cholesky(np.cov(early.T))


def forecasts(forgetting: jax.Array, growth: Floats, start: Floats) -> jax.Array:
    """Return the factor of the covariance as it was before each quarter."""

    def step(L: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return cholup.jax.update(L, x, weight=1 - forgetting, decay=forgetting), L

    return jax.lax.scan(step, start, growth)[1]


def loss(logit: jax.Array, growth: Floats, start: Floats) -> jax.Array:
    """Return the mean negative log-likelihood. The logit keeps the forgetting factor between 0 and 1."""
    L = forecasts(jax.nn.sigmoid(logit), growth, start)
    whitened = solve_triangular(L, growth[..., None], lower=True)[..., 0]
    terms = jnp.log(2 * jnp.pi) / 2 + jnp.log(jnp.linalg.diagonal(L)) + whitened**2 / 2
    return terms.sum(axis=-1).mean()


def learn(growth: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Return the forgetting factor and the loss at each step of the descent."""
    loss_and_slope = jax.jit(jax.value_and_grad(loss))
    logit, history = jax.scipy.special.logit(FIRST_GUESS), []
    for _ in range(STEPS):
        value, slope = loss_and_slope(logit, growth, start)
        history.append((jax.nn.sigmoid(logit), value))
        logit -= RATE * slope
    factors, losses = np.array(history, float).T
    return factors, losses


def plot(years: Floats, growth: Floats, start: Floats, factors: Floats, losses: Floats, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    grid = np.linspace(FIRST_GUESS, 0.999, 100)
    curve = jax.jit(jax.vmap(loss, in_axes=(0, None, None)))(jax.scipy.special.logit(grid), growth, start)
    left.plot(grid, curve, color="0.6")
    left.plot(factors, losses, "o")
    left.set(xlabel="forgetting factor", ylabel="negative log-likelihood a quarter", title="Steps of the descent")
    spread = forecasts(factors[-1], growth, start)[:, 0, 0]
    right.plot(years, growth[:, 0], color="0.3", linewidth=0.8)
    right.fill_between(years, -2 * spread, 2 * spread, alpha=0.3)
    right.set(xlabel="year", ylabel="% a quarter, less the early mean", title="US GDP growth (FRED), ±2σ as forecast")
    figure.savefig(path)


def main() -> None:
    years, growth, start = load_growth()
    factors, losses = learn(growth, start)
    print(f"{len(growth)} quarters of {', '.join(SERIES.values())}")
    print(f"forgetting factor {factors[0]:.3f} -> {factors[-1]:.3f}, loss {losses[0]:.3f} -> {losses[-1]:.3f}")
    print(f"half-life: {np.log(0.5) / np.log(factors[-1]):.1f} quarters")
    path = Path(tempfile.mkdtemp(prefix="cholup-")) / "learned_forgetting.png"
    plot(years, growth, start, factors, losses, path)
    print(f"plot saved as {path}")


if __name__ == "__main__":
    main()
