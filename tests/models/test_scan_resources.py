"""The CPU's `scan` with threads, neighbours, signals, scratch and the edges of pages."""

import pickle
import signal
import sys
import tracemalloc

import numpy as np
import pytest
from support import scans
from support.checks import assert_same_bits
from support.models import assert_same_readings
from support.pages import fenced
from support.scans import MAIN, Series, awkward, check_scan, draw, make, records, split
from support.threads import needs_openmp, on_threads
from threadpoolctl import threadpool_limits


@needs_openmp
@pytest.mark.parametrize("name", ["gaussian-forgetting", "fit-window"])
@pytest.mark.parametrize("way", ["panel", "one-series", "index"])
def test_thread_count_changes_no_bit(cpu_backend, rng, name, way):
    batch, shape = {"panel": (101, (101, 300)), "one-series": ((), (30_000,)), "index": (101, (30_000,))}[way]
    rows, keywords = awkward(rng, make(name), *shape, failures=0 if way == "one-series" else 0.02)
    if way == "index":
        keywords["index"] = rng.integers(batch, size=shape)

    def scan(model):
        path, status = model.scan(*split(model, rows), record=records(model), return_status=True, **keywords)
        return path | {"status": status}, pickle.dumps(model)

    threaded, alone = (on_threads(threads, scan, lambda: make(name, batch)) for threads in [3, 1])
    assert_same_readings(threaded[0], alone[0])
    assert threaded[1] == alone[1]


@pytest.mark.parametrize("name", scans.SETTINGS)
def test_neighbours_change_no_bit(cpu_backend, rng, name):
    rows, keywords = awkward(rng, make(name), 19, 60)
    others, changed = awkward(rng, make(name), 19, 60, failures=0.3)
    others[::3, :, 1], others[1::3, 20:23] = 0, 1.5e308
    kept, paths = [2, 9, 18], []
    others[kept] = rows[kept]
    for key, value in keywords.items():
        changed[key][kept] = value[kept]
    for given, own in [(rows, keywords), (others, changed)]:
        model = make(name, 19)
        paths.append(model.scan(*split(model, given), record=records(model), return_status=True, **own)[0])
    assert_same_readings(*paths, kept)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("name", ["gaussian-forgetting", "fit", "fit-window"])
@pytest.mark.parametrize(("batch", "indexed"), [((), False), ((11,), False), ((11,), True)])
def test_after_ctrl_c_each_item_has_taken_a_whole_number_of_rows(rng, name, batch, indexed):
    """Row t of a window weighs t + 1, so its count says where it stopped."""
    model, count = make(name, batch), 1_100_000 if indexed or not batch else 200_000
    rows, weight = draw(rng, model, count), np.arange(1.0, count + 1) if model.window else np.ones(count)
    index, shared = np.arange(count) % 11 if indexed else None, (None,) * (len(batch) - indexed)
    anchor = model._summaries.anchor
    blank = anchor.tobytes()

    def look(*_):
        if anchor.tobytes() != blank:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
    try:
        with threadpool_limits(1), pytest.raises(KeyboardInterrupt):
            model.scan(*split(model, rows[shared]), weight=weight[shared], index=index, record=records(model)[:2])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    said = scans.queries(model)
    assert said["n_samples"].any()
    for item in [(0,), (10,)] if batch else [()]:
        own, taken = slice(item[0], None, 11) if indexed else slice(None), said["n_samples"][item]
        if model.window and taken == model.window:
            taken = np.searchsorted(weight[own], said["count"][item] / model.window) + model.window // 2 + 1
        series = Series(model, rows[own][:taken], weight[own][:taken])
        series.check_state({key: value[item] for key, value in said.items()})


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.parametrize("way", ["panel", "one-series", "index"])
def test_scratch_does_not_grow_with_the_rows(rng, name, way):
    """Samples of another dtype are not converted all at once either. The status takes a byte a row."""

    def scratch(count):
        model = make(name, () if way == "one-series" else 10)
        shape = (10, count // 10) if way == "panel" else (count,)
        given, mask = split(model, draw(rng, model, *shape).astype(np.float32)), np.ones(shape, np.int8)
        index, weight = np.arange(count) % 10 if way == "index" else None, np.ones(shape, np.float32)
        tracemalloc.start()
        try:
            path = model.scan(*given, record=records(model)[0], mask=mask, weight=weight, index=index)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        return peak - sum(values.nbytes for values in path.values()) - count * (9 if way == "index" else 1)

    assert scratch(200_000) < scratch(20_000) + 50_000


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("name", ["gaussian-forgetting", "fit-window"])
def test_arrays_that_border_an_inaccessible_page(cpu_backend, dtype, rng, name, at_end):
    shapes = [((batch, 5), dim, False) for batch in [1, 9, 16] for dim in [1, 3, 7, 8, 9, 17, 35]]
    for shape, dim, indexed in [*shapes, ((1, 1031), 3, False), ((21,), 3, True), ((16,), 9, True)]:
        model, other = (make(name, 9 if indexed else shape[0], dim, dtype=dtype) for _ in range(2))
        rows, keywords = awkward(rng, model, *shape, failures=0)
        keywords["weight"] = keywords["weight"].astype(dtype)
        if indexed:
            keywords["index"] = rng.integers(9, size=shape)
        expected, _ = check_scan(other, rows, at=[], items=[(0,)], **keywords)
        given, keywords = split(model, rows), {key: fenced(value, at_end) for key, value in keywords.items()}
        path = model.scan(*(fenced(part, at_end) for part in given), record=records(model), **keywords)
        for key, values in path.items():
            assert_same_bits(values, expected[key])
