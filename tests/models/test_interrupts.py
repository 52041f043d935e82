"""Wherever a call is stopped or looked into, each item is whole: before its step or after it."""

import contextlib
import itertools
import signal
import sys

import numpy as np
import pytest
from support.models import Tracked
from support.processes import PACKAGE

import cholup

needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
ROWS = np.random.default_rng(0).standard_normal((2, 9, 5))


def items_of(model):
    arrays = model.__getstate__()["arrays"].values()
    return [b"".join(array[item].tobytes() for array in arrays) for item in range(model.batch[0])]


def assert_whole(model, *allowed):
    for found, *choices in zip(items_of(model), *allowed, strict=True):
        assert found in choices


def prepared(backend, variant, call):
    """A model one step before the end of any lap, the call, and the states that it may leave."""
    tracked = Tracked.variant(backend, variant, 2, 2, **{"window": 4} if "window" in variant else {})
    rows = ROWS[..., : tracked.width]
    tracked.update_many(rows[:, :7])
    start = tracked.model.model
    one, two, first = (tracked.split(backend.array(part.copy())) for part in (rows[:, 7], rows[:, 7:], rows[0, 7]))
    act = {
        "update": lambda model: model.update(*one),
        "index": lambda model: model.update(*first, index=1),
        "update_many": lambda model: model.update_many(*two),
        "scan": lambda model: model.scan(*two, record="count"),
        "merge": lambda model: model.merge(start),
        "reset": lambda model: model.reset(),
        "query": lambda model: (model.predict if tracked.fits else model.logpdf)(one[0]),
    }[call]
    done, halfway = start.copy(), start.copy()
    act(done)
    if call == "scan":
        halfway.update(*one)
    return start, act, [items_of(model) for model in (start, halfway, done)]


CASES = [
    (variant, call)
    for variant in ["covariance-forgetting", "regression-ridge", "regression-window"]
    for call in ["update", "index", "update_many", "scan", "merge", "reset", "query"]
    if (variant, call) != ("regression-window", "merge")
]


@contextlib.contextmanager
def at_every_line(action):
    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(str(PACKAGE)):
            return None
        if event == "line":
            action()
        return trace

    previous = sys.gettrace()
    with np.errstate():  # an exception from a trace function can skip the end of a `with`
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(previous)


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(number, previous)


def raising_at(count, error):
    calls = itertools.count()

    def action():
        if next(calls) == count:
            raise error

    return action


@pytest.mark.parametrize(("variant", "call"), CASES)
def test_an_exception_at_any_line(cpu_backend, variant, call):
    start, act, allowed = prepared(cpu_backend, variant, call)
    for line in itertools.count():
        model = start.copy()
        with contextlib.suppress(KeyboardInterrupt):
            with at_every_line(raising_at(line, KeyboardInterrupt)):
                act(model)
            break
        assert_whole(model, *allowed)
    assert line > 5


@pytest.mark.parametrize(("variant", "call"), CASES)
def test_a_signal_handler_at_any_line(backend, variant, call):
    start, act, allowed = prepared(backend, variant, call)
    model, lines, stride = start.copy(), itertools.count(), 1 if backend.device == "cpu" else 23
    with (
        handling(signal.SIGINT, lambda: assert_whole(model, *allowed)),
        at_every_line(lambda: next(lines) % stride or signal.raise_signal(signal.SIGINT)),
    ):
        act(model)
    assert items_of(model) == allowed[-1]


@needs_timers
@pytest.mark.parametrize("call", ["update_many", "scan"])
@pytest.mark.parametrize(("batch", "dim", "window"), [(1, 3, None), (1, 3, 50), (1, 100, None), (40, 30, None)])
def test_a_long_call_answers_ctrl_c(tmp_path, call, batch, dim, window):
    """Its rows would take many seconds. They are all alike, so the state tells how many were learned."""
    model = cholup.StreamingCovariance(dim, batch, window=window)
    X = np.broadcast_to(np.arange(dim, dtype=float), (1, 10**9 // (batch * dim), dim))

    def save_and_stop():
        model.save(tmp_path / "model")
        raise KeyboardInterrupt

    with handling(signal.SIGALRM, save_and_stop), pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try:
            model.update_many(X) if call == "update_many" else model.scan(X, record=())
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    assert items_of(cholup.load(tmp_path / "model")) == items_of(model)
    assert (model.count == model.n_samples).all() and (model.mean[model.count > 0] == X[0, 0]).all()
    assert (model.count < X.shape[1]).all() if call == "scan" else not model.count.any()


@needs_timers
@pytest.mark.parametrize("batch", [(), (8,)])
def test_a_scan_that_solves_deficient_items_answers_ctrl_c(batch):
    """Each of these rows costs O(d³), a hundred times what one of a full rank does."""
    model, rng = cholup.RecursiveLeastSquares(384, batch), np.random.default_rng(0)
    X = rng.standard_normal((384, 384))[(None,) * len(batch)]
    model.update_many(X[..., :200, :], X[..., :200, 0])
    with handling(signal.SIGALRM, raising_at(0, KeyboardInterrupt)), pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        model.scan(X[..., 200:, :], X[..., 200:, 0], record="coef")
    assert (model.count < 220).all()
