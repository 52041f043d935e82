"""Updates and model fits on Dask arrays, for stacks that are larger than memory."""

from . import _names

try:
    from ._dask.calls import fit, update_many
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] != "dask":
        raise
    raise ModuleNotFoundError(
        "cholup.dask needs Dask, which is in the 'dask' extra: pip install 'cholup[dask]'", name="dask"
    ) from error

__all__ = ["fit", "update_many"]

_names.publish(globals())
