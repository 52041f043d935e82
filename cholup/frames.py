"""Regressions at every row of a long table of pandas, polars, Arrow or Dask."""

from . import _names

try:
    from ._frames.calls import rolling_ols
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] != "narwhals":
        raise
    raise ModuleNotFoundError(
        "cholup.frames needs narwhals, which is in the 'frames' extra: pip install 'cholup[frames]'", name="narwhals"
    ) from error

__all__ = ["rolling_ols"]

_names.publish(globals())
