"""``out``, and arguments that share memory with it."""

import numpy as np
import pytest
from support import builders, layouts, reference
from support.checks import assert_factor, assert_same_bits

import cholup


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("layout", [layouts.c_order, layouts.f_order, layouts.strided])
def test_another_array_gets_the_result_and_zeros(backend, dtype, shape, rng, layout, lower):
    L, x = builders.problem(rng, *shape, dtype)
    mask = np.arange(len(L)) != 0
    x[1] = np.nan
    given = np.where(np.tri(shape[1], dtype=bool), L, np.nan)
    given = given if lower else reference.adjoint(given)
    source = backend.array(given.copy())
    out, _ = layouts.lay_out(backend, np.full_like(L, np.nan), layout)

    result, _ = cholup.update(
        source, backend.array(x), mask=backend.array(mask), lower=lower, out=out, return_status=True
    )

    assert result is out
    result = backend.host(out) if lower else reference.adjoint(backend.host(out))
    assert_same_bits(np.tril(result[:2]), L[:2])
    assert_factor(result[2:], reference.updated(L[2:], x[2:]))
    assert not np.triu(result, 1).any()
    assert_same_bits(backend.host(source), given)


def test_a_second_view_of_the_same_memory_is_in_place(backend, rng):
    L, x = builders.problem(rng, 19, 5)
    array = backend.array(L + np.triu(np.full((5, 5), 7.0), 1))
    view = array[...]
    assert cholup.update(array, backend.array(x), out=view) is view
    assert_factor(np.tril(backend.host(array)), reference.updated(L, x))
    assert_same_bits(np.triu(backend.host(array), 1), np.triu(np.full_like(L, 7), 1))


def test_a_new_result_shares_no_memory_even_if_nothing_changed(backend, rng):
    L, x = builders.problem(rng, 3, 4)
    source = backend.array(L.copy())
    cholup.update(source, backend.array(x), mask=False)[...] = 0
    assert_same_bits(backend.host(source), L)


VIEWS = {
    "first-column": lambda L: L[..., 0],
    "last-row": lambda L: L[..., -1, :],
    "another-item": lambda L: L[::-1, -1, :],
    "one-item-for-all": lambda L: L[:1, :, 0],
}


@pytest.mark.parametrize("view", VIEWS)
def test_x_may_be_a_view_into_the_factors(backend, dtype, shape, rng, view):
    L = builders.factors(rng, *shape, dtype)
    for weight in [1, -0.0625]:
        array = backend.array(L.copy())
        cholup.update(array, VIEWS[view](array), weight=weight, out=array)
        assert_factor(backend.host(array), reference.updated(L, VIEWS[view](L), weight))


def test_x_may_be_a_view_into_another_out(backend, shape, rng):
    L, values = builders.factors(rng, *shape), builders.factors(rng, *shape)
    out = backend.array(values.copy())
    cholup.update(backend.array(L), out[::-1, -1], out=out)
    assert_factor(backend.host(out), reference.updated(L, values[::-1, -1]))


def test_indexed_x_may_be_a_view_into_the_factors(backend, rng):
    L = builders.factors(rng, 19, 5)
    array, index = backend.array(L.copy()), np.roll(np.arange(19), -1)
    cholup.update(array, array[:, -1], index=backend.array(index), out=array)
    assert_factor(backend.host(array), reference.updated_by_index(L, L[:, -1], index))


@pytest.mark.parametrize("keyword", ["weight", "decay", "mask"])
def test_per_item_values_may_be_views_into_the_factors(backend, dtype, rng, keyword):
    L, x = builders.problem(rng, 300, 3, dtype)
    L[:, 1, 0] = builders.some(rng, 300) if keyword == "mask" else rng.uniform(0.5, 1, 300)
    array = backend.array(L.copy())
    parts = array.real if dtype.kind == "c" else array
    cholup.update(array, backend.array(x), out=array, **{keyword: parts[::-1, 1, 0]})
    assert_factor(backend.host(array), reference.updated(L, x, **{keyword: L.real[::-1, 1, 0]}))


def test_factor_and_vector_interleaved_in_one_buffer(backend, rng):
    L, x = builders.problem(rng, 19, 5)
    buffer = backend.array(np.concatenate([L, x[..., None]], axis=-1))
    array = buffer[..., :-1]
    cholup.update(array, buffer[..., -1], out=array)
    assert_factor(backend.host(array), reference.updated(L, x))
    assert_same_bits(backend.host(buffer)[..., -1], x)


@pytest.mark.parametrize("view", [lambda L: L[::-1], lambda L: L.swapaxes(-1, -2)], ids=["reversed", "transposed"])
def test_out_may_overlap_the_factors_in_another_arrangement(backend, shape, rng, view):
    L, x = builders.problem(rng, *shape)
    array = backend.array(L.copy())
    result = cholup.update(array, backend.array(x), out=view(array))
    assert_factor(backend.host(result), reference.updated(L, x))


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("batch, dim", [(70, 1), (70, 3), (53, 16), (35, 32), (1, 37), (19, 104), (3, 150), (1, 250)])
def test_another_array_gets_the_same_bits_as_a_call_in_place(cpu_backend, any_dtype, rng, batch, dim, lower):
    L, x = builders.problem(rng, batch, dim, any_dtype)
    weight, mask = np.ones(batch), np.ones(batch, bool)
    if batch > 8:  # the first groups only add weight
        weight[[-2, -3]], x[-3], x[-4, -1], L[-5, -1, 0], mask[[-1, -6, -7]] = -1, 1e3, np.nan, np.inf, False
    given = np.where(np.tri(dim, dtype=bool), L, np.nan)
    given = given if lower else reference.adjoint(given)
    triangle = np.tril if lower else np.triu
    alike = [layouts.c_order, layouts.transposed]
    others = [layouts.f_order, layouts.padded, layouts.strided, layouts.backwards]
    pairs = [(each, each) for each in alike + others] + [alike, alike[::-1], (layouts.f_order, layouts.c_order)]
    for settings in [{"weight": weight, "mask": mask}, {"weight": -1.0}, {"mask": np.arange(batch) % 2 == 1}]:
        settings |= {"decay": 0.9, "lower": lower, "return_status": True}
        for source_layout, out_layout in pairs:
            source, _ = layouts.lay_out(cpu_backend, given, source_layout)
            out, buffer = layouts.lay_out(cpu_backend, np.full_like(L, 7), out_layout, fill=7)
            expected, _ = layouts.lay_out(cpu_backend, given, out_layout)
            _, expected_status = cholup.update(expected, x, out=expected, **settings)

            _, status = cholup.update(source, x, out=out, **settings)

            assert_same_bits(status, expected_status)
            assert_same_bits(out, triangle(expected))
            assert_same_bits(source, given)
            assert np.count_nonzero(buffer == 7) == buffer.size - out.size
