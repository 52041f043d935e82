"""Moving the items of banks and models, and querying some of them."""

import numpy as np
import pytest
import scipy.linalg
from support import builders, models
from support.checks import assert_factor, assert_same_bits, assert_vectors
from support.models import Hosted, assert_same_readings

import cholup
from cholup import CholeskyBank, RecursiveLeastSquares, StreamingCovariance

DIM = 3
KINDS = {"bank": (CholeskyBank, {"init": 0.5})} | {
    name: (kind, settings | ({"window": 5} if "window" in settings else {}))
    for name, (kind, settings) in models.VARIANTS.items()
}
every_kind = pytest.mark.parametrize("name", KINDS)
main_kinds = pytest.mark.parametrize("name", ["bank", "covariance", "regression-window"])


def make(backend, name, batch, kind=None, **changes):
    own, settings = KINDS[name]
    return Hosted(backend, (kind or own)(**{"dim": DIM, "batch": batch, "device": backend.device} | settings | changes))


def learn(held, rows, **how):
    """``rows`` have two more columns than ``dim``, for any targets."""
    if not isinstance(held.model, RecursiveLeastSquares):
        return held.update(rows[..., :-2], **how)
    return held.update(rows[..., :-2], rows[..., -2:] if held.targets else rows[..., -1], **how)


def filled(backend, name, rng, size=5, **changes):
    """Items with different numbers of samples, so that some are deficient and no two windows are in step."""
    held, index = make(backend, name, size, **changes), np.repeat(np.arange(size), np.resize([7, 0, 1, 4, 6], size))
    learn(held, builders.normal(rng, (len(index), DIM + 2), held.dtype), index=index)
    return held


def readings(held, items=...):
    found = {} if isinstance(held.model, CholeskyBank) else models.readings(held) | {"n_samples": held.n_samples}
    return {name: np.asarray(value[items]) for name, value in (found | {"factors": held.factors()}).items()}


def assert_alike(actual, expected):
    """Up to rounding, since the batch's size chooses the kernel."""
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-11, atol=1e-12, err_msg=name, strict=True)


@every_kind
def test_moved_items_continue(backend, name, wide_dtype, rng):
    source, target = (filled(backend, name, rng, dtype=wide_dtype) for _ in range(2))
    order = np.array([3, 0, 4, 1, 2])
    readings(target)  # what it remembers has to go
    target.put(np.argsort(order), source)
    parts = [source.take(3), source.take(order[:0]), source.take(order[1:])]
    moved = [source.take(order), target, Hosted(backend, cholup.concatenate(part.model for part in parts))]
    for rows in builders.normal(rng, (6, 5, DIM + 2), wide_dtype):
        expected = readings(source, order)
        learn(source, rows)
        for held in moved:
            assert_alike(readings(held), expected)
            learn(held, rows[order])


@pytest.mark.parametrize("name", ["bank", "regression-window"])
def test_items_move_between_layouts(backend, name, rng):
    many = filled(backend, name, rng, 37)
    before = readings(many)
    one = many.take(-2)
    assert one.batch == () and many.take([35, 35]).batch == (2,)
    assert_alike(readings(one), readings(many, 35))
    many.put(8, one)
    assert_alike(
        readings(many), {key: value[np.where(np.arange(37) == 8, 35, range(37))] for key, value in before.items()}
    )


@every_kind
def test_put_into_itself_and_reset(backend, name, rng):
    held = filled(backend, name, rng)
    expected = readings(held, [4, 0, 1, 2, 3])
    held.put([1, 2, 3, 4, 0], held)
    held.reset(index=np.arange(0))
    held.put(np.arange(0), make(backend, name, 0))
    assert_same_readings(readings(held), expected)
    twin = held.copy()
    held.reset(index=[4, 1, 4])
    assert_same_readings(readings(held), expected, [0, 2, 3])
    twin.put([1, 4], make(backend, name, 2))
    for rows in rng.standard_normal((3, 5, DIM + 2)):
        assert_same_readings(readings(held), readings(twin))
        for each in (held, twin):
            learn(each, rows)


@main_kinds
def test_a_bad_index_changes_nothing(backend, name, rng):
    held, other = filled(backend, name, rng), make(backend, name, 2)
    before = readings(held)
    bad = [(IndexError, [0, 5]), (IndexError, [0, -1]), (IndexError, np.array([0, 2**64 - 1], np.uint64))]
    bad += [(TypeError, [0.0, 1.0]), (TypeError, [True, False]), (ValueError, [[0, 1]])]
    for error, index in bad:
        for call in [held.take, lambda index: held.put(index, other), lambda index: held.reset(index=index)]:
            with pytest.raises(error, match="index"):
                call(index)
    for match, call in {
        "item 0 more than once": lambda: held.put([0, 0], other),
        "one for each": lambda: held.put([0], other),
        "exclude each other": lambda: held.reset(True, index=0),
        "one axis": lambda: held.put([0, 3], make(backend, name, (1, 2))),
        "axis": lambda: make(backend, name, ()).take(0),
    }.items():
        with pytest.raises(ValueError, match=match):
            call()
    assert_same_readings(readings(held), before)


def test_a_mismatch_names_the_setting(backend):
    shared = {"dim": 2, "dtype": "float32"}
    fading = shared | {"forgetting": 0.5, "ridge": 2.0, "window": 3, "weighting": "reliability"}
    fitting = fading | {"targets": 1, "ridge": [0, 1, 1], "ridge_fades": True, "rcond": 0.1}
    for name, changes in {"bank": shared, "covariance": fading, "regression": fitting}.items():
        held = make(backend, name, 2)
        for setting, value in changes.items():
            other = make(backend, name, (), **{setting: value})
            with pytest.raises(ValueError, match=f"other has {setting}="):
                held.put(0, other)
            with pytest.raises(ValueError, match=rf"holders\[1\] has {setting}="):
                cholup.concatenate([held.model, other.model])
    bank, other = make(backend, "bank", 2), make(backend, "bank", (), init=3.0)
    with pytest.raises(ValueError, match="init="):
        cholup.concatenate([bank.model, other.model])
    bank.put(0, other)
    assert bank.init == 0.5 and bank.factors()[:, 0, 0].tolist() == [3, 0.5]
    for error, holders in [(ValueError, []), (TypeError, held.model), (TypeError, [1]), (TypeError, [held.model, 1])]:
        with pytest.raises(error, match="holders"):
            cholup.concatenate(holders)


@main_kinds
def test_mixed_devices(backend, name):
    if backend.device == "cpu":
        pytest.skip("needs a second device")
    pair = make(backend, name, 1).model, make(backend, name, 1, device="cpu").model
    for one, other in [pair, pair[::-1]]:
        with pytest.raises(TypeError, match="other"):
            one.put(0, other)
        with pytest.raises(TypeError, match=r"holders\[1\]"):
            cholup.concatenate([one, other])


@main_kinds
def test_subclasses(backend, name):
    class Named(KINDS[name][0]):
        pass

    held = make(backend, name, 2, Named).model
    held.notes = ["a"]
    for made in [held.take(0), cholup.concatenate([held, held])]:
        assert type(made) is Named and made.notes == ["a"] and made.notes is not held.notes
    with pytest.raises(TypeError, match="Named"):
        held.put(0, make(backend, name, ()).model)


def test_labels_and_pandas_indices(cpu_backend, rng):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(rng.standard_normal((2, DIM)), columns=list("abc"))
    labelled, reordered, blank = (StreamingCovariance(DIM, 2) for _ in range(3))
    labelled.update(frame)
    reordered.update(frame[list("cba")])
    for index in [pd.Series([1, 0], index=[7, 3]), pd.Index([1, 0]), pd.Series([1, 0], dtype="Int64")]:
        assert_same_bits(labelled.take(index).mean, labelled.mean[::-1])
    joined = cholup.concatenate([blank.take(0), labelled.take(0)])
    blank.put(0, labelled.take(1))
    for model in [labelled.take([0, 1]), joined, blank]:
        model.reset(index=pd.Index([0, 1]))
        model.update(frame[list("cab")])
        assert_same_bits(model.mean, labelled.mean)
    for call in [lambda: blank.put([1, 0], reordered), lambda: cholup.concatenate([blank, reordered])]:
        with pytest.raises(ValueError, match="order"):
            call()
    assert_same_bits(blank.mean, labelled.mean)


def answers(held, x, ddof, **how):
    if isinstance(held.model, CholeskyBank):
        found = [getattr(held, name)(x, **how) for name in ["solve_vec", "whiten", "inv_quad", "color"]]
    elif isinstance(held.model, RecursiveLeastSquares):
        found = [*held.predict(x, True, **how), held.sample(2, rng=1, **how)]
    else:
        found = [held.sample(2, rng=1, ddof=ddof, **how)]
        for query in (held.mahalanobis, held.logpdf):
            found += query(x, ddof=ddof, return_status=True, **how)
    return dict(enumerate(found))


@every_kind
def test_index_equals_take_whatever_came_before(backend, name, rng):
    held, steps = filled(backend, name, rng, 11), 60 if backend.device == "cpu" else 6
    indices = [np.array([0, 10, 1, 2, 2]), 3, np.arange(0), np.array([4, 3, 0], np.int8), np.arange(11), -10]
    for step in range(steps):
        index, ddof, change = indices[step % 6], int(rng.integers(2)), rng.integers(7)
        for shape in [np.shape(index), (), (2, 1)]:
            x = rng.standard_normal((*shape, DIM))
            assert_alike(answers(held, x, ddof, index=index), answers(held.copy().take(index), x, ddof))
        if change < 3:
            learn(held, rng.standard_normal((4, DIM + 2)), index=rng.integers(5, size=4), mask=rng.random(4) < 0.7)
        elif change == 3:
            learn(held, rng.standard_normal((11, DIM + 2)), mask=rng.random(11) < 0.5)
        elif change == 4:
            held.put(int(rng.integers(5)), held.take(int(rng.integers(11))))
        elif change == 5:
            held.reset(index=int(rng.integers(5)))
        elif "window" not in name:
            held.merge(filled(backend, name, rng, 11))
        if step % 4 == 0:
            assert_alike(readings(held), readings(held.copy()))


@pytest.mark.parametrize("name", models.VARIANTS)
def test_factors_equal_scipy(backend, name, any_dtype, rng):
    tracked = models.Tracked.variant(backend, name, DIM, 2, dtype=any_dtype).feed(rng, 23)
    for ddof in [0] if tracked.fits else [0, 1]:
        actual = tracked.model.factors() if tracked.fits else tracked.model.factors(ddof)
        assert actual.dtype == any_dtype
        for (item,), kept in tracked.samples.items():
            X, fade = np.array([row[:DIM] for row, _, _ in kept]), np.array([each[2] for each in kept])
            ridge = tracked.model.ridge * (0.9**23 if tracked.settings.get("ridge_fades") else 1)
            A = fade * X.conj().T @ X if tracked.fits else np.cov(X.T, aweights=fade, ddof=ddof)
            assert_factor(actual[item], scipy.linalg.cholesky(A + ridge * np.eye(DIM), lower=True), steps=23)


def test_factors_of_deficient_items(backend):
    X = np.array([[1.0, 2, 0], [3, 6, 0]])
    line, gaussian = make(backend, "regression", ()), make(backend, "covariance", ())
    assert not line.factors().any() and np.isnan(gaussian.factors().diagonal()).all()
    line.update_many(X, np.ones(2))
    gaussian.update_many(X)
    for L, A in [(line.factors(), X.T @ X), (gaussian.factors(), np.cov(X.T))]:
        assert_vectors((L @ L.T).ravel(), A.ravel())
