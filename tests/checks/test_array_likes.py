"""What counts as an array on the host, and which dtype the result has."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import builders, reference
from support.checks import assert_factor, assert_same_bits

import cholup


class Tensor:
    """Stands in for a CPU torch tensor."""

    def __init__(self, values, requires_grad=False):
        self.values, self.requires_grad = values, requires_grad

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        return np.array(self.values, dtype, copy=copy)


class Subclass(np.ndarray):
    pass


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def byte_swapped(values):
    return values.astype(values.dtype.newbyteorder())


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def record_field(values):
    """Strides that are no multiple of the item size."""
    records = np.zeros(values.shape, [("value", values.dtype), ("flag", np.uint8)])
    records["value"] = values
    return records["value"]


WRAPPERS = {
    "list": np.ndarray.tolist,
    "read-only": read_only,
    "byte-swapped": byte_swapped,
    "unaligned": unaligned,
    "record-field": record_field,
    "subclass": lambda values: values.view(Subclass),
    "nothing-masked": lambda values: np.ma.array(values, mask=False),
    "memoryview": memoryview,
    "xarray": xr.DataArray,
    "tensor": Tensor,
}


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.parametrize("indexed", [False, True])
def test_every_argument_may_be_array_like(dtype, rng, name, indexed):
    wrap = WRAPPERS[name]
    L, x = builders.problem(rng, 19, 5, dtype)
    values = {
        "weight": rng.uniform(-0.5, 2, 19).astype(dtype),
        "decay": rng.uniform(0.5, 1, 19),
        "mask": builders.some(rng, 19).astype(np.int32),
    }
    expected = reference.updated(L, x, **values)
    keywords = {key: wrap(value) for key, value in values.items()} | {"index": wrap(np.arange(19)) if indexed else None}

    result = cholup.update(wrap(L), wrap(x), **keywords)
    assert type(result) is np.ndarray
    assert result.dtype == (np.float64 if name == "list" else dtype)
    assert result.flags.writeable
    assert_factor(result, expected)

    bank = cholup.CholeskyBank.from_factors(wrap(L))
    bank.update(wrap(x), **keywords)
    assert bank.dtype == result.dtype
    assert_factor(bank.factors(), expected)


def test_pandas(rng):
    L, x = builders.problem(rng, 19, 5)
    result = cholup.update(pd.DataFrame(L[0]), pd.Series(x[0]))
    assert type(result) is np.ndarray
    assert_factor(result, reference.updated(L[0], x[0]))

    table = pd.DataFrame({"weight": rng.random(19), "mask": builders.some(rng, 19), "index": rng.permutation(19)})
    result = cholup.update(L, pd.DataFrame(x), **table)
    assert_factor(result, reference.updated_by_index(L, x, table["index"], table["weight"], mask=table["mask"]))


def test_memory_mapped_files(tmp_path, rng):
    L, x = builders.problem(rng, 19, 5)
    np.save(tmp_path / "L.npy", L)
    np.save(tmp_path / "x.npy", x)
    mapped_x = np.load(tmp_path / "x.npy", mmap_mode="r")

    result = cholup.update(np.load(tmp_path / "L.npy", mmap_mode="r"), mapped_x)
    assert type(result) is np.ndarray
    assert_factor(result, reference.updated(L, x))

    mapped = np.load(tmp_path / "L.npy", mmap_mode="r+")
    assert cholup.update(mapped, mapped_x, out=mapped) is mapped
    mapped.flush()
    assert_factor(np.load(tmp_path / "L.npy"), reference.updated(L, x))


def test_one_factor_broadcast_over_a_batch(rng):
    L, x = np.broadcast_to(builders.factors(rng, (), 5), (19, 5, 5)), builders.vectors(rng, 19, 5)
    assert_factor(cholup.update(L, x), reference.updated(L, x))


def test_in_place_at_every_offset_from_a_vector_boundary(cpu_backend, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    expected = reference.updated(L, x)
    for offset in range(64 // dtype.itemsize):
        array = np.empty(L.size + offset, dtype)[offset:].reshape(L.shape)
        array[...] = L
        assert_factor(cholup.update(array, x, out=array), expected)


@pytest.mark.parametrize("wrap", [unaligned, record_field])
def test_in_place_on_unaligned_memory(cpu_backend, dtype, shape, rng, wrap):
    L, x = builders.problem(rng, *shape, dtype)
    array = wrap(L)
    assert cholup.update(array, wrap(x), out=array) is array
    assert_factor(array, reference.updated(L, x))


@pytest.mark.parametrize(
    ("given", "computed"),
    [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("i1", "f8"), ("u2", "f8"), ("i4", "f8"), ("i8", "f8")],
)
@pytest.mark.parametrize("other", ["f2", "f4", "f8", "i8", "u1"])
def test_dtype_follows_the_factor_alone(given, computed, other):
    L, x, weight = np.array([[[3]]], given), np.array([[2]], other), np.array([4], other)
    bank = cholup.CholeskyBank.from_factors(L)
    bank.update(x, weight=weight)
    for result in [cholup.update(L, x, weight=weight), bank.factors()]:
        assert_same_bits(result, np.array([[[5]]], computed))


@pytest.mark.parametrize("keywords", [{"x": [[1e300]]}, {"weight": 1e300}, {"weight": [1e300]}], ids=str)
def test_a_value_that_overflows_when_cast_is_not_finite(keywords):
    L = np.ones((1, 1, 1), np.float32)
    result, status = cholup.update(L, **{"x": [[1.0]]} | keywords, return_status=True)
    assert status.tolist() == [cholup.Status.NOT_FINITE]
    assert_same_bits(result, L)


def test_decay_is_not_cast():
    for decay in [1e-60, [1e-60]]:
        assert_factor(cholup.update(np.ones((1, 1, 1), np.float32), [[0]], decay=decay), [[[1e-30]]])


@pytest.mark.parametrize(("factor", "decay"), [(1e30, 1e-90), (1e-30, 1e80)])
@pytest.mark.parametrize("form", [float, np.array], ids=["float", "array"])
def test_decay_whose_root_is_beyond_float32_is_right_or_refused(factor, decay, form):
    L = np.full((1, 1), factor, np.float32)
    try:
        cholup.update(L, np.zeros(1, np.float32), decay=form(decay), out=L, return_status=True)
    except ValueError as error:
        assert "decay" in str(error)
        assert_factor(L, [[factor]])
    else:
        assert_factor(L, [[factor * np.sqrt(decay)]])


def test_numpy_scalars_and_flags():
    result, status = cholup.update(
        [[6]], [2], weight=np.float32(4), decay=np.array(0.25), mask=np.True_, lower=np.False_, return_status=np.True_
    )
    assert (result.tolist(), status) == ([[5]], 0)


REFUSED = {
    "complex": (lambda values: values.astype(np.complex64), "complex"),
    "masked-entries": (lambda values: np.ma.array(values, mask=True), "mask="),
    "requires-grad": (lambda values: Tensor(values, requires_grad=True), "grad"),
    "text": (lambda values: values.astype(str), ""),
    "dates": (lambda values: values.astype(int).astype("datetime64[s]"), ""),
    "none": (lambda values: np.full(values.shape, None), ""),
}
if np.finfo(np.longdouble).nmant > np.finfo(np.float64).nmant:
    REFUSED["long-double"] = (lambda values: values.astype(np.longdouble), "")
    REFUSED["complex-long-double"] = (lambda values: values.astype(np.clongdouble), "")


@pytest.mark.parametrize(
    ("name", "argument"),
    [(name, key) for name in REFUSED for key in ["L", "x", "weight", "decay"] if (name, key) != ("complex", "L")],
)
def test_type_error_and_not_a_guess(argument, name):
    wrap, hint = REFUSED[name]
    arguments = {"L": builders.identities(2, 3), "x": np.ones((2, 3)), "weight": np.ones(2), "decay": np.ones(2)}
    arguments[argument] = wrap(arguments[argument])
    pattern = rf"\b{argument}\b.*{hint}"
    with pytest.raises(TypeError, match=pattern):
        cholup.update(**arguments)
    L = arguments.pop("L")
    with pytest.raises(TypeError, match=pattern):
        cholup.CholeskyBank.from_factors(L).update(**arguments)


@pytest.mark.parametrize("argument", ["mask", "index"])
def test_masked_entries_in_mask_or_index(argument):
    with pytest.raises(TypeError, match=argument):
        cholup.update(builders.identities(2, 3), np.ones((2, 3)), **{argument: np.ma.array([1, 1], mask=[0, 1])})
