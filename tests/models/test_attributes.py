"""Settings can be read but not changed, and a subclass keeps what it adds."""

import copy
import inspect
import pickle
import threading

import dask.array as da
import numpy as np
import pytest
from support.checks import assert_scalars

import cholup.dask
from cholup import CholeskyBank, RecursiveLeastSquares, StreamingCovariance

KINDS = [CholeskyBank, StreamingCovariance, RecursiveLeastSquares]
GIVEN = {
    "dim": 2, "batch": (3,), "init": 0.5, "targets": 2, "forgetting": 0.5, "ridge": 0.25, "ridge_fades": True,
    "window": None, "rcond": 0.125, "weighting": "reliability", "dtype": np.float32, "device": "cpu",
    "halflife": None,
}  # fmt: skip


class Bank(CholeskyBank):
    __slots__ = ("slot", "unset")


class Gaussian(StreamingCovariance):
    __slots__ = ("slot", "unset")


class Regression(RecursiveLeastSquares):
    __slots__ = ("slot", "unset")


@pytest.mark.parametrize("kind", KINDS)
def test_constructor_arguments_are_read_only_attributes(kind):
    settings = {name: GIVEN[name] for name in inspect.signature(kind).parameters}
    made = kind(**settings)
    for name, value in settings.items():
        with pytest.raises(AttributeError):
            setattr(made, name, value)
        with pytest.raises(AttributeError):
            delattr(made, name)
        assert getattr(made, name) == getattr(made.copy(), name) == value


def test_a_vector_ridge_cannot_be_changed_through_an_array():
    given = np.array([0.0, 1.0])
    model = RecursiveLeastSquares(2, ridge=given)
    given[0] = 5
    with pytest.raises(ValueError, match="read-only"):
        model.ridge[0] = 5
    assert model.ridge.tolist() == [0, 1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch", [2**64, (2**40, 2**40)])
def test_an_impossible_batch_is_named(kind, batch):
    with pytest.raises(ValueError, match="batch"):
        kind(2, batch)


@pytest.mark.parametrize("name", ["ridge", "window", "targets", "rcond", "n_samples", "labels", "target_labels"])
def test_a_subclass_cannot_assign_a_setting(name):
    with pytest.raises(AttributeError, match=name):
        setattr(Regression(1), name, 7)


def decorated(kind):
    made = kind(1)
    made.notes, made.slot, made._labels, made.cycle, made.method = ["a"], [1], ["cat"], [made], made.copy
    made.lock, made.function = threading.Lock(), lambda: None
    return made


def assert_decorated(twin, original):
    assert type(twin) is type(original)
    assert (twin.notes, twin.slot, twin._labels) == (["a"], [1], ["cat"]) and twin.notes is not original.notes
    assert twin.cycle[0] is twin.method.__self__ is twin
    assert not any(hasattr(twin, name) for name in ("lock", "function", "unset"))


@pytest.mark.parametrize("kind", [Bank, Gaussian, Regression])
def test_own_attributes_survive_copies_and_pickles(kind):
    made = decorated(kind)
    for twin in (made.copy(), copy.deepcopy(made), *(pickle.loads(pickle.dumps(made, n)) for n in (0, 2, 5))):
        assert_decorated(twin, made)


def test_own_attributes_survive_a_lazy_fit():
    made = decorated(Gaussian)
    lazy = pickle.loads(pickle.dumps(cholup.dask.fit(made, da.ones((4, 1), chunks=2))))
    assert_decorated(lazy.compute(scheduler="sync"), made)


@pytest.mark.parametrize("ridge", [0.5, [0.0, 2.0]], ids=str)
def test_a_lazy_fit_has_the_models_settings(rng, ridge):
    X, y, weight = rng.standard_normal((3, 20, 2)), rng.standard_normal((3, 20)), rng.random((3, 20))
    model = RecursiveLeastSquares(2, 3, ridge=ridge, weighting="reliability")
    lazy = cholup.dask.fit(model, da.from_array(X, (2, 7, 2)), y, weight=weight).compute(scheduler="sync")
    model.update_many(X, y, weight=weight)
    assert repr(lazy) == repr(model) and (lazy.n_samples == 20).all()
    assert_scalars(lazy.stderr, model.stderr, steps=20)
