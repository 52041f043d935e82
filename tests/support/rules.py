"""Inputs for the learning rules, their formulas in long double, and a way to call them on any back end.

A *case* is a dict of one call's arguments on the host, by name. It always has ``weights``, which the functions that do
not take them are not given.
"""

import numpy as np

import cholup.rules
from support import builders, layouts
from support.checks import TOLERANCES, _assert_within, assert_same_bits

VECTORS = {
    "bcm": ("pre", "post", "theta"),
    "oja": ("pre", "post"),
    "voja": ("pre", "post", "scale"),
    "pes": ("pre", "error"),
}
SCALARS = {
    "bcm": ("learning_rate",),
    "oja": ("learning_rate", "beta"),
    "voja": ("learning_rate", "learning_signal"),
    "pes": ("learning_rate",),
}
DEFAULT_RATES = {"bcm": 1e-9, "oja": 1e-6, "voja": 1e-2, "pes": 1e-4}
RULES = list(VECTORS)
WAYS = ["in-place", "new", "out", "delta", "delta-out"]


def column_major(shape):
    """Like ``layouts.transposed``, for items that need not be square."""
    return (*shape[:-2], *shape[-2:][::-1]), lambda buffer: buffer.swapaxes(-1, -2)


LAYOUTS = [layouts.c_order, layouts.f_order, column_major, layouts.padded, layouts.strided, layouts.backwards]


def problem(rng, rule, batch, n_post, n_pre, dtype=np.float64, groups=None):
    """A case whose step is about as large as its weights, so that a wrong term cannot hide in their rounding."""
    batch = builders.batch_shape(batch)
    shapes = dict.fromkeys(VECTORS[rule], (n_post,)) | {"weights": (n_post, n_pre)}
    shapes["pre"] = (n_pre,) if groups is None else (len(groups), n_pre)
    case = {name: rng.standard_normal((*batch, *shape)).astype(dtype) for name, shape in shapes.items()}
    case |= {name: rng.uniform(1.25, 2) for name in SCALARS[rule]}
    return case | {"dt": 0.3} | ({} if groups is None else {"groups": groups})


def delta(rule, case):
    """The rule's ``delta``, and for each entry the size of the terms that make it, which rounding is relative to."""
    given = {"learning_rate": DEFAULT_RATES[rule], "dt": 0.001, "beta": 1.0, "learning_signal": 1.0} | case
    value = {name: np.asarray(given[name], np.longdouble) for name in given if name != "mask"}
    groups, weights = case.get("groups"), value["weights"]

    def by_row(name):
        if groups is None:
            return value[name][..., None, None]
        return np.repeat(np.broadcast_to(value[name], (*weights.shape[:-2], len(groups))), groups, axis=-1)[..., None]

    a = by_row("learning_rate") * value["dt"]
    pre = value["pre"][..., None, :] if groups is None else np.repeat(value["pre"], groups, axis=-2)
    post = value["post"][..., None] if "post" in value else None
    if rule == "bcm":
        terms = [a * post * (post - value["theta"][..., None]) * pre]
    elif rule == "oja":
        terms = [a * post * pre, -a * by_row("beta") * post**2 * weights]
    elif rule == "voja":
        gain = a * by_row("learning_signal") * post
        terms = [gain * value["scale"][..., None] * pre, -gain * weights]
    else:
        errors = [value["error"]]
        if "encoders" in value:
            errors = np.moveaxis(value["encoders"] * value["error"][..., None, :], -1, 0)
        terms = [-a / max(weights.shape[-1], 1) * error[..., None] * pre for error in errors]
    zeros = np.zeros_like(weights)
    return sum(terms, zeros), sum(map(np.abs, terms), zeros)


def assert_step(actual, rule, case, way, done=True):
    """``actual`` follows the formula in the items that are ``done``. The others keep their bits, or have no delta."""
    weights = case["weights"]
    assert (actual.shape, actual.dtype) == (weights.shape, weights.dtype)
    done = np.broadcast_to(done, weights.shape[:-2])
    with np.errstate(invalid="ignore"):
        expected, size = delta(rule, case)
        if way.startswith("delta"):
            assert not actual[~done].any()
        else:
            assert_same_bits(actual[~done], weights[~done])
            expected, size = weights + expected, np.abs(weights) + size
    _assert_within(np.abs(actual[done] - expected[done]), TOLERANCES[actual.dtype].factor * size[done])


def call(rule, way, arguments, **keywords):
    """Call the rule, or its ``*_delta``, with arrays by position."""
    arguments = dict(arguments)
    arrays = [arguments.pop(name) for name in ("weights", *VECTORS[rule])]
    if not way.startswith("delta"):
        return getattr(cholup.rules, rule)(*arrays, **arguments, **keywords)
    return getattr(cholup.rules, f"{rule}_delta")(*arrays[rule in ("bcm", "pes") :], **arguments, **keywords)


def moved(backend, case):
    return {name: backend.array(v.copy()) if isinstance(v, np.ndarray) else v for name, v in case.items()}


def run(backend, rule, case, way="in-place", layout=layouts.c_order):
    """Return the result and the status on the host, having checked that nothing but the result was written."""
    arguments = moved(backend, case)
    arguments["weights"], buffer = layouts.lay_out(backend, case["weights"], layout)
    out, out_buffer = (arguments["weights"], buffer) if way == "in-place" else (None, None)
    if way.endswith("out"):
        out, out_buffer = layouts.lay_out(backend, np.full_like(case["weights"], np.nan), layout)

    result, status = call(rule, way, arguments, out=out, return_status=True)

    if out is None:
        assert type(result) is backend.array_type
    else:
        assert result is out
        around = backend.host(out_buffer).copy()
        layout(out.shape)[1](around)[...] = np.nan
        assert np.isnan(around).all()
    for name, value in case.items():
        if isinstance(value, np.ndarray) and arguments[name] is not out:
            assert_same_bits(backend.host(arguments[name]), value)
    return backend.host(result), backend.host(status)


def check(backend, rule, case, way="in-place", layout=layouts.c_order, status=0):
    """Run a case, and compare its result with the formula and its status with ``status``."""
    result, actual = run(backend, rule, case, way, layout)
    status = np.broadcast_to(np.asarray(status, np.int8), case["weights"].shape[:-2])
    assert_same_bits(actual, status)
    assert_step(result, rule, case, way, (status == 0) & (np.asarray(case.get("mask", True)) != 0))
    return result


def rls_problem(rng, batch, n_post, n_pre, dtype=np.float64):
    """Factors, and ``weights``, ``pre`` and ``error``."""
    batch = builders.batch_shape(batch)
    L, pre = builders.factors(rng, batch, n_pre, dtype), builders.vectors(rng, batch, n_pre, dtype)
    weights = builders.vectors(rng, (*batch, n_post), n_pre, dtype)
    return L, {"weights": weights, "pre": pre, "error": rng.standard_normal((*batch, n_post)).astype(dtype)}


def rls_step(L, weights, pre, error):
    """The float64 weights after one step, from a dense solve with the new matrix."""
    L, pre = L.astype(np.float64), pre.astype(np.float64)[..., None]
    return weights - error[..., None] * np.linalg.solve(L @ L.mT + pre * pre.mT, pre).mT


SCANS = {"bcm_scan": ("pre", "theta"), "oja_scan": ("pre",), "pes_scan": ("pre", "target")}
SERIES = {f"{rule}_many": vectors for rule, vectors in VECTORS.items()} | SCANS


def timed(name):
    """The vectors of a ``*_many`` or ``*_scan`` that have an axis for the steps."""
    return [vector for vector in SERIES[name] if vector != ("theta" if name in SCANS else "scale")]


def series_problem(rng, name, batch, steps, n_post, n_pre, dtype=np.float64, groups=None):
    """A case for one of SERIES. Its steps together move the weights by a good part of their size, and are stable."""
    batch, rule = builders.batch_shape(batch), name.split("_")[0]
    shapes = {vector: (steps, n_post) if vector in timed(name) else (n_post,) for vector in SERIES[name]}
    shapes |= {"weights": (n_post, n_pre), "pre": (steps, *([] if groups is None else [len(groups)]), n_pre)}
    case = {key: rng.uniform(-1, 1, (*batch, *shape)).astype(dtype) for key, shape in shapes.items()}
    case |= {key: rng.uniform(1.25, 2) for key in SCALARS[rule]} | {"dt": 0.1 / max(steps, 1)}
    if name in SCANS:
        case["pre"] /= max(n_pre, 1) ** 0.5
    return case | ({"tau": 0.2} if name == "bcm_scan" else {}) | ({} if groups is None else {"groups": groups})


def call_series(name, arguments, **keywords):
    """Always a tuple: the weights, a scan's other results, and the status."""
    return getattr(cholup.rules, name)(**arguments, **keywords, return_status=True)


def stepped(name, case, step=None):
    """The results of a loop over ``step(rule, case)``, which gives new weights and is by default the formula."""
    rule, weights, outputs = name.split("_")[0], case["weights"].astype(np.float64), []
    batch, rows = weights.shape[:-2], weights.shape[-2]
    steps = case["pre"].shape[len(batch)]
    used = np.broadcast_to(np.asarray(case.get("mask", 1)) != 0, (*batch, steps))
    now = {key: value for key, value in case.items() if key not in {"mask", "tau", "target"}}
    with np.errstate(all="ignore"):
        for t in range(steps):
            now |= {key: case[key].take(t, len(batch)).astype(np.float64) for key in timed(name)}
            if name in SCANS:
                outputs.append((weights @ now["pre"][..., None])[..., 0] - now.pop("target", 0))
                now[VECTORS[rule][1]] = outputs[-1]
            now["weights"] = weights
            new = step(rule, now) if step else (weights + delta(rule, now)[0]).astype(np.float64)
            weights = np.where(used[..., t, None, None], new, weights)
            if name == "bcm_scan":
                share = -np.expm1(-case["dt"] / np.asarray(case["tau"]))[..., None]
                theta = now["theta"]
                now["theta"] = np.where(used[..., t, None], theta + share * (outputs[-1] ** 2 - theta), theta)
    if name not in SCANS:
        return [weights]
    results = [weights, np.stack(outputs, -2) if steps else np.empty((*batch, 0, rows))]
    return [*results, np.broadcast_to(now["theta"], (*batch, rows))] if rule == "bcm" else results


def assert_series(results, expected, steps):
    """Equal up to the rounding of so many steps on numbers near 1, and NaN in the same places."""
    for actual, wanted in zip(results, expected, strict=True):
        assert actual.shape == wanted.shape
        finite = np.isfinite(wanted)
        np.testing.assert_array_equal(np.isfinite(actual), finite)
        bound = TOLERANCES[actual.dtype].factor * np.sqrt(steps) * np.abs(wanted[finite]).max(initial=1)
        _assert_within(np.abs(actual[finite] - wanted[finite]), bound)
