"""Brings a model's state from an earlier format to the present one."""

import numpy as np

from .._core.arrays import FLOAT32, FLOAT64, Array
from .._core.summaries import Design, Feed, Layout
from .._devices import summaries_on
from .._saving.state import Settings


def to_saved(settings: Settings) -> Settings:
    """JSON has no timedelta, so that becomes a count and a unit. No half-life is no entry."""
    if isinstance(halflife := settings["halflife"], np.timedelta64):
        return settings | {"halflife": [int(halflife.astype(np.int64)), np.datetime_data(halflife.dtype)[0]]}
    return {name: value for name, value in settings.items() if name != "halflife" or value is not None}


def from_saved(settings: Settings) -> Settings:
    if isinstance(halflife := dict(settings).get("halflife"), list):
        return settings | {"halflife": np.timedelta64(*halflife)}
    return settings


def layout(design: Design, version: int) -> Layout:
    if version == 1:
        return _first_layout(design)
    if version == 2:
        return {
            name.replace("presence", "heard"): kind for name, kind in design.layout().items() if "pending" not in name
        }
    return design.layout()


def _first_layout(design: Design) -> Layout:
    """Triangles and samples had the model's dtype."""
    present = design.layout()
    numbers = ["count", "steps", "trace"] if design.regression else ["count", "steps", "freshness"]
    own: Layout = dict.fromkeys(numbers, ((), FLOAT64)) | ({} if design.regression else {"mean": present["mean"]})
    own |= {name: (present[name][0], design.dtype) for name in ("triangles", "ridged") if name in present}
    if not design.window:
        return own
    suffixes = {f"suffix_{name}": ((design.slots, *shape), dtype) for name, (shape, dtype) in own.items()}
    return own | suffixes | design.lap() | {"samples": (present["samples"][0], design.dtype)}


def upgraded(design: Design, old: dict[str, Array]) -> dict[str, Array]:
    """For arrays with a flat batch, which are on the host unless they have the present format."""
    if "pending" in old:
        return old
    with np.errstate(all="ignore"):
        if "n_samples" in old:
            return _from_second(old)
        return _replayed(design, old) if design.window else _from_second(_extended(design, old))


def _from_second(old: dict[str, Array]) -> dict[str, Array]:
    """A negative `heard` marked a variable as given up, which a presence of zero does too."""
    new = {
        name.replace("heard", "presence"): np.maximum(array, 0) if "heard" in name else array
        for name, array in old.items()
    }
    return new | {
        name.replace("count", "pending"): np.ones_like(array) for name, array in old.items() if "count" in name
    }


def _replayed(design: Design, old: dict[str, Array]) -> dict[str, Array]:
    """A window still has its samples."""
    size, dim = len(old["position"]), design.dim
    order = np.arange(size)[:, None], (old["position"][:, None] + np.arange(design.window)) % design.window
    rows, weights, summaries = old["samples"][order], old["weights"][order], summaries_on("cpu", design, size)
    summaries.add_block(Feed((size,), rows[..., :dim], rows[..., dim:], weights, None, None))
    return summaries.export()


def _extended(design: Design, old: dict[str, Array]) -> dict[str, Array]:
    """From format 1 to format 2."""
    count, steps, forgetting = old["count"], old["steps"], design.forgetting
    roundings = steps if forgetting == 1 else np.minimum(steps, 1 / (1 - forgetting))
    new = {name: array.astype(FLOAT64) for name, array in old.items()} | {
        "n_samples": steps,
        "roundings": roundings,
        "decay": forgetting**steps,
        "fade": forgetting ** (steps / 2),
        "fractional": np.where(count == steps, 0, count),  # the weights are not known
        # What format 1 took for the rounding error of a float32 factor. Widening does not make it smaller.
        "inherited": (design.dtype == FLOAT32) * (steps > 0) * (np.sqrt(roundings) + design.dim) * 2.0**-22,
    }
    if not design.regression:
        return new | {"freedom": count - old["freshness"], "mean_low": np.zeros_like(old["mean"])}
    limits, rows = np.finfo(design.dtype), np.triu_indices(design.width)[1]
    entries = np.abs(new["triangles"])
    sizes, stuck = np.zeros((len(count), design.width)), np.zeros((len(count), design.width), bool)
    np.maximum.at(sizes.T, rows, entries.T)
    ratio = np.nan_to_num(sizes / sizes.max(axis=1, initial=0, keepdims=True))
    # A variable that was silent until its products with the others stuck at subnormal values is past saving.
    np.logical_or.at(stuck.T, rows, (entries.T > 0) & (limits.tiny > entries.T))
    least = limits.tiny / limits.eps
    lost = ((sizes < least) | (stuck & (sizes * ratio < least))) & (np.arange(design.width) < design.dim)
    new["triangles"][lost[:, rows]] = 0
    if design.ridged and forgetting < 1:
        gone = (sizes > 0) | (new["fade"][:, None] * design.ridges().max() ** 0.5 < least)
        new["ridged"][(lost & gone)[:, rows]] = 0
    silent = (forgetting < 1) & (ratio < 1e-30)
    return new | {"heard": (count[:, None] * np.where(silent, ratio**2, sizes > 0))[:, : design.dim]}
