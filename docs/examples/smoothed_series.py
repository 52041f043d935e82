"""Fit a smooth trend to the fertility rate of every country at once, fill the gaps, and forecast.

The data are from the World Bank's World Development Indicators, as shipped with statsmodels. Each country gets its own
noises, by maximum likelihood.
"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from statsmodels.datasets import fertility

import cholup

Floats = NDArray[np.float64]

YEARS, LAST_WITH_DATA = np.arange(1960, 2018), 2011
FEWEST = 10  # figures that a country needs
SHOWN = ("Serbia", "Seychelles", "Greenland", "Singapore")

# The state is a level and its slope. Only the slope is disturbed, and `fit` keeps the level's noise at zero.
F, H, Q = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]]), np.diag([0.0, 1.0])
DIFFUSE = 1e6


def load_rates() -> tuple[list[str], Floats]:
    """Return the countries, and their births per woman as (countries, years), with NaN for gaps and the future."""
    table = fertility.load_pandas().data.set_index("Country Name").reindex(columns=YEARS.astype(str))
    table = table[table.count(axis=1) >= FEWEST]
    return list(table.index), table.to_numpy()


def smooth(rates: Floats) -> tuple[cholup.KalmanFilter, Floats, Floats]:
    """Return the fitted filters, and each year's level with its standard deviation."""
    Y = rates[..., None]
    fitted = cholup.KalmanFilter(F, H, Q, 1.0, len(Y), mean=0.0, covariance=DIFFUSE).fit(Y)
    path = fitted.smooth(Y, record=["mean", "variance"])
    return fitted, path["mean"][..., 0], np.sqrt(path["variance"][..., 0])


def plot(names: list[str], rates: Floats, levels: Floats, errors: Floats, path: Path) -> None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    for axes, name in zip(figure.subplots(2, 2, sharex=True).flat, SHOWN, strict=True):
        rate, level, error = (values[names.index(name)] for values in (rates, levels, errors))
        axes.fill_between(YEARS, level - 1.96 * error, level + 1.96 * error, alpha=0.25, label="95% interval")
        axes.plot(YEARS, level, label="smoothed level")
        axes.plot(YEARS, rate, "k.", label="reported")
        axes.axvline(LAST_WITH_DATA, color="0.6", linestyle=":")
        axes.set(title=name, ylim=(0, np.nanmax(rate) + 1.5))
    figure.axes[0].legend()
    figure.suptitle("Births per woman (World Bank), with gaps filled and a forecast")
    figure.savefig(path)


def main() -> None:
    names, rates = load_rates()
    fitted, levels, errors = smooth(rates)
    print(f"{len(names)} series fitted, {np.isnan(rates[:, YEARS <= LAST_WITH_DATA]).sum()} missing figures filled")
    print(f"the best observation noise is zero for {np.count_nonzero(fitted.R == 0)} of them")
    path = Path(tempfile.mkdtemp(prefix="cholup-")) / "smoothed_series.png"
    plot(names, rates, levels, errors, path)
    print(f"plot saved as {path}")


if __name__ == "__main__":
    main()
