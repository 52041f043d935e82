"""A Nengo simulator whose learning rules run on `cholup.rules`."""

# Pickled simulators name the private modules of this folder, so those keep their names. They may use any layer.

try:
    from ._simulator import Simulator
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] != "nengo":
        raise
    raise ModuleNotFoundError(
        "cholup.nengo needs Nengo, which is in the 'nengo' extra: pip install 'cholup[nengo]'", name="nengo"
    ) from error

__all__ = ["Simulator"]
