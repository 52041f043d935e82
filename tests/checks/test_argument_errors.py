"""Refusals that only plain arrays, a bank's constructor or ``cholesky_update`` can meet."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.lib.stride_tricks import as_strided
from support import builders
from support.checks import assert_same_bits

import cholup
from cholup import CholeskyBank


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (5, 3, 2)])
def test_factors_must_be_square(shape):
    with pytest.raises(ValueError, match=r"\bL\b"):
        cholup.update(np.ones(shape), np.ones(shape[:-1]))
    with pytest.raises(ValueError, match=r"\bL\b"):
        CholeskyBank.from_factors(np.ones(shape))


@pytest.mark.parametrize("lower", [0, 1, "U", [True]])
def test_lower_must_be_a_bool(lower):
    with pytest.raises(TypeError, match="lower"):
        cholup.update(np.eye(2), np.ones(2), lower=lower)
    with pytest.raises(TypeError, match="lower"):
        CholeskyBank.from_factors(np.eye(2), lower=lower)


@pytest.mark.parametrize("lower", [False, True])
def test_the_pair_from_cho_factor_is_refused_with_the_fix(lower):
    """Its flag is an array for a stack, and from SciPy 1.18 on for one matrix too."""
    A = np.array([[4.0, 2.0], [2.0, 3.0]])
    L = scipy.linalg.cho_factor(A, lower=lower)[0]
    for pair in (L, lower), (L, np.array(lower)), scipy.linalg.cho_factor(np.stack([A, A]), lower=lower):
        with pytest.raises(ValueError, match=rf"pass L\[0\], with lower={lower}"):
            cholup.solve_vec(pair, [6, 5])
    for flag in lower, np.array(lower):
        assert cholup.solve_vec(L, [6, 5], lower=flag) == pytest.approx([1, 1])
        assert cholup.logdet(cholup.update(L, np.ones(2), lower=flag)) == pytest.approx(np.log(11))


def test_options_are_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        cholup.update(np.eye(2), np.ones(2), 2.0)
    with pytest.raises(TypeError, match="positional"):
        CholeskyBank(2).update(np.ones(2), 2.0)


def frozen(array):
    array.flags.writeable = False
    return array


UNUSABLE_IN_PLACE = {
    "read-only": frozen,
    "integer": lambda L: L.astype(np.int64),
    "float16": lambda L: L.astype(np.float16),
    "list": np.ndarray.tolist,
    "one-item-repeated": lambda L: as_strided(L, strides=(0, 24, 8)),
    "items-overlap": lambda L: as_strided(L, strides=(24, 24, 8)),
    "rows-overlap": lambda L: as_strided(L, strides=(72, 8, 8)),
    "entries-overlap": lambda L: as_strided(L, strides=(72, 24, 4)),
}


@pytest.mark.parametrize("name", UNUSABLE_IN_PLACE)
def test_in_place_is_refused_and_never_faked(name):
    L = UNUSABLE_IN_PLACE[name](builders.identities(4, 3))
    before = np.array(L)
    with pytest.raises((ValueError, TypeError), match="out"):
        cholup.update(L, np.ones((4, 3)), lower=True, out=L)
    assert_same_bits(np.array(L), before)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 3), "f8"), ((1, 4, 3, 3), "f8"), ((4, 4, 4), "f8"), ((4, 3, 3), "f4"), ((4, 3, 3), "c16")]
)
def test_out_of_another_shape_or_dtype(shape, dtype):
    out = np.ones(shape, dtype)
    with pytest.raises((ValueError, TypeError), match="out"):
        cholup.update(builders.identities(4, 3), np.ones((4, 3)), out=out)
    assert (out == 1).all()


def test_another_out_is_untouched_when_an_argument_is_refused():
    out = np.ones((4, 3, 3))
    with pytest.raises(IndexError):
        cholup.update(builders.identities(4, 3), np.ones((2, 3)), index=[0, 4], out=out)
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("keyword", "value", "error"),
    [
        ("dim", -1, ValueError),
        ("dim", 2.0, TypeError),
        ("dim", True, TypeError),
        ("batch", -1, ValueError),
        ("batch", (2, -1), ValueError),
        ("batch", 2.5, TypeError),
        ("batch", (2, 2.5), TypeError),
        ("init", np.nan, ValueError),
        ("init", np.inf, ValueError),
        ("init", 1e300, ValueError),
        ("init", 1j, TypeError),
        ("init", np.ones(3), (TypeError, ValueError)),
        ("dtype", object, TypeError),
        ("device", "tpu", ValueError),
    ],
)
def test_bank_constructor(keyword, value, error):
    with pytest.raises(error, match=keyword):
        CholeskyBank(**{"dim": 3, "batch": 3, "dtype": np.float32, keyword: value})


@pytest.mark.parametrize("keywords", [{"lower": True}, {"out": None}], ids=str)
def test_bank_updates_take_neither_lower_nor_out(keywords):
    with pytest.raises(TypeError, match="unexpected keyword"):
        CholeskyBank(2).update(np.ones(2), **keywords)


@pytest.mark.parametrize("mask", [[1, 1], [[1, 1, 1]], [1, 1, np.nan]], ids=str)
def test_reset_with_a_wrong_mask(mask):
    bank = CholeskyBank.from_factors(builders.identities(3, 2))
    with pytest.raises(ValueError, match="mask"):
        bank.reset(mask)
    assert_same_bits(bank.factors(), builders.identities(3, 2))


@pytest.mark.parametrize("name", ["dim", "batch", "dtype", "device", "nbytes"])
def test_bank_attributes_are_read_only(name):
    with pytest.raises(AttributeError):
        setattr(CholeskyBank(2), name, 3)


@pytest.mark.parametrize(
    ("x_shape", "mask_shape", "named"), [((3,), (3,), "x"), ((2, 3, 4), (2,), "x"), ((2, 3), (3,), "mask")]
)
def test_cholesky_update_checks_shapes_at_once(x_shape, mask_shape, named):
    with pytest.raises(ValueError, match=rf"\b{named}\b"):
        cholup.cholesky_update(np.ones(x_shape), np.ones(mask_shape))


class Unconvertible:
    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("no such dtype")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cholup.update(np.eye(2), Unconvertible()), TypeError, "x cannot become.*no such dtype"),
        (lambda: cholup.update(np.eye(2), np.ones(2), weight=None), TypeError, "weight .* None"),
        (lambda: cholup.update_many(np.eye(2), scipy.sparse.eye_array(2)), TypeError, r"X\.toarray\(\)"),
        (lambda: cholup.update_many(np.eye(2), np.ones((2, 4))), ValueError, r"X\.mT"),
        (lambda: CholeskyBank(2, 3).update(np.ones((2, 2)), index=[True, 2]), TypeError, "index must hold integers"),
        (lambda: CholeskyBank(2, 3).take(slice(2)), TypeError, r"index must hold integers.*np\.arange"),
        (lambda: CholeskyBank(2, 3).take(["a"]), TypeError, "index must hold integers.*number the keys"),
        (lambda: CholeskyBank(2, 3).take([True, False, True]), TypeError, r"np\.flatnonzero\(index\)"),
        (lambda: cholup.StreamingCovariance(2, 3).update_many(np.ones((5, 2))), ValueError, r"X\[None, :\]"),
        (lambda: CholeskyBank(2, None), TypeError, "batch .* tuple"),
        (lambda: cholup.StreamingCovariance(2).sample(rng="a"), TypeError, "rng must be"),
        (lambda: cholup.StreamingCovariance(2).sample(rng=-1), ValueError, "rng must be"),
    ],
)
def test_the_message_names_the_argument_and_the_fix(call, error, message):
    with pytest.raises(error, match=message):
        call()
