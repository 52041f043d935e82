"""Fit a rolling ten-year trend to the fertility rate of every country at once, skipping the years with no figure.

The data are from the World Bank's World Development Indicators, as shipped with statsmodels. Some series start late,
some have gaps, and some are empty.
"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from statsmodels.datasets import fertility

import cholup

Floats = NDArray[np.float64]

YEARS = np.arange(1960, 2012)
WINDOW, FEWEST = 10, 3  # years in a window, and the fewest figures that give a trend
SHOWN = ("China", "Iran, Islamic Rep.", "Serbia", "Greenland")


def load_rates() -> tuple[list[str], Floats]:
    """Return the countries, and their births per woman as (years, countries), with NaN for the gaps."""
    table = fertility.load_pandas().data
    return list(table["Country Name"]), table[YEARS.astype(str)].to_numpy().T


def rolling_trends(rates: Floats) -> tuple[Floats, Floats]:
    """Return the slope in the window that ends at each year, and its standard error, both shaped like `rates`."""
    model = cholup.RecursiveLeastSquares(2, rates.shape[1], window=WINDOW)
    X = np.column_stack([np.ones(len(YEARS)), YEARS])[None]  # the same for every country
    seen = np.isfinite(rates.T)  # a masked year still moves the window on
    path = model.scan(X, rates.T, mask=seen, min_samples=FEWEST, record=["coef", "stderr"])
    return path["coef"][..., 1].T, path["stderr"][..., 1].T


def plot(names: list[str], rates: Floats, slopes: Floats, errors: Floats, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    right.plot(YEARS, slopes, color="0.85", linewidth=0.5, zorder=0)
    for name in SHOWN:
        rate, slope, error = (values[:, names.index(name)] for values in (rates, slopes, errors))
        left.plot(YEARS, rate, marker=".", label=name)
        right.plot(YEARS, slope)
        right.fill_between(YEARS, slope - 2 * error, slope + 2 * error, alpha=0.3)
    left.set(xlabel="year", ylabel="births per woman", title="Fertility rate (World Bank)")
    left.legend()
    right.set(xlabel="last year of the window", ylabel="change a year", title="Trend, with two standard errors")
    figure.savefig(path)


def main() -> None:
    names, rates = load_rates()
    slopes, errors = rolling_trends(rates)
    print(f"{len(names)} series, {np.isnan(rates).sum()} figures missing, {np.isfinite(slopes).sum()} trends fitted")
    step, country = np.unravel_index(np.nanargmin(slopes), slopes.shape)
    print(f"steepest fall: {names[country]}, {slopes[step, country]:.2f} a year in the window up to {YEARS[step]}")
    path = Path(tempfile.mkdtemp(prefix="cholup-")) / "rolling_trends.png"
    plot(names, rates, slopes, errors, path)
    print(f"plot saved as {path}")


if __name__ == "__main__":
    main()
