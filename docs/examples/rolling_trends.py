"""Fit a rolling ten-year trend to the fertility rate of every country at once, skipping the years with no figure.

The data are from the World Bank's World Development Indicators, as shipped with statsmodels. Some series start late,
some have gaps, and some are empty.
"""

import tempfile
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from statsmodels.datasets import fertility

from cholup.frames import rolling_ols

YEARS = range(1960, 2012)
WINDOW, FEWEST = 10, 3  # years in a window, and the fewest figures that give a trend
SHOWN = ("China", "Iran, Islamic Rep.", "Serbia", "Greenland")


def load_rates() -> pd.DataFrame:
    """Return a row for each country and year, with its births per woman or NaN."""
    wide = fertility.load_pandas().data.rename(columns={"Country Name": "country"})
    return wide.melt("country", [str(year) for year in YEARS], "year", "rate").astype({"year": int})


def rolling_trends(rates: pd.DataFrame) -> pd.DataFrame:
    """Add the slope in the window that ends at each row, and its standard error."""
    fits = rolling_ols(
        rates, "rate", "year", by="country", time="year", window=WINDOW, min_samples=FEWEST, record=["coef", "stderr"]
    )
    return rates.assign(slope=fits["coef_year"], error=fits["stderr_year"])


def plot(trends: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    right.plot(YEARS, trends.pivot(index="year", columns="country", values="slope"), color="0.85", lw=0.5, zorder=0)
    for name in SHOWN:
        rate, slope, error = trends.loc[trends["country"] == name, ["rate", "slope", "error"]].to_numpy().T
        left.plot(YEARS, rate, marker=".", label=name)
        right.plot(YEARS, slope)
        right.fill_between(YEARS, slope - 2 * error, slope + 2 * error, alpha=0.3)
    left.set(xlabel="year", ylabel="births per woman", title="Fertility rate (World Bank)")
    left.legend()
    right.set(xlabel="last year of the window", ylabel="change a year", title="Trend, with two standard errors")
    figure.savefig(path)


def main() -> None:
    trends = rolling_trends(load_rates())
    series, missing = trends["country"].nunique(), trends["rate"].isna().sum()
    print(f"{series} series, {missing} figures missing, {trends['slope'].count()} trends fitted")
    country, year, slope = trends.loc[trends["slope"].idxmin(), ["country", "year", "slope"]]
    print(f"steepest fall: {country}, {slope:.2f} a year in the window up to {year}")
    path = Path(tempfile.mkdtemp(prefix="cholup-")) / "rolling_trends.png"
    plot(trends, path)
    print(f"plot saved as {path}")


if __name__ == "__main__":
    main()
