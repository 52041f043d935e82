"""What was pickled with a released cholup still opens. The files are never written again."""

import functools
import importlib
import io
import pickle

import numpy as np
import pytest
from support.checks import assert_status
from support.paths import FIXTURES
from support.processes import run_python

import cholup


def test_every_public_function_class_and_method():
    """The file maps each one's public path to the object."""
    found = pickle.loads((FIXTURES / "functions_format_1.pickle").read_bytes())
    assert len(found) > 50
    for path, value in found.items():
        module, _, name = path.partition(":")
        assert value == functools.reduce(getattr, name.split("."), importlib.import_module(module)), path


def test_they_open_before_cholup_is_imported(tmp_path):
    code = f"""
        import pathlib, pickle
        found = pickle.loads(pathlib.Path({str(FIXTURES / "functions_format_1.pickle")!r}).read_bytes())
        print(found["cholup:update"]([[3]], [4]).item())
    """
    assert run_python(code, tmp_path) == "5.0"


class Bank(cholup.CholeskyBank):
    pass


class Regression(cholup.RecursiveLeastSquares):
    pass


def unpickled(name, **classes):
    """With these classes in place of those of the same names."""

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            return classes.get(name) or super().find_class(module, name)

    return Reader(io.BytesIO((FIXTURES / name).read_bytes())).load()


def test_subclasses_that_assigned_the_names_of_settings():
    """The bank has init=3. The regression has learned the rows of I, labelled a and b, with y = 1, 10."""
    bank, model = unpickled("subclasses_format_2.pickle", Bank=Bank, Regression=Regression)
    for twin in (bank.copy(), pickle.loads(pickle.dumps(bank)), bank):
        twin.update([4.0])
        assert type(twin) is Bank and (twin.factors(), twin.init, vars(twin)["init"]) == (5, 3, "mine")
    for twin in (model.copy(), pickle.loads(pickle.dumps(model)), model):
        twin.update([1, 0], 3)
        assert type(twin) is Regression and twin.coef == pytest.approx([2, 10])
        assert (twin.ridge, twin.n_samples, twin.labels, twin.target_labels, twin.note) == (0, 3, ("a", "b"), None, "x")
        assert [vars(twin)[name] for name in ("ridge", "n_samples", "labels")] == [7, 8, ["cat", "dog"]]


def test_a_subclass_in_format_1():
    """Its pickle differed from its base's only in the class's name."""
    plain = unpickled("least_squares_format_1.pickle")
    derived = unpickled("least_squares_format_1.pickle", RecursiveLeastSquares=Regression)
    for model in (plain, derived):
        model.update(np.ones((*model.batch, model.dim)), np.ones(model.rss.shape))
    assert type(derived) is Regression and np.array_equal(derived.coef, plain.coef) and derived.labels is None


def test_a_file_keeps_its_labels():
    model = cholup.load(FIXTURES / "labelled_format_2.npz")
    assert (model.labels, model.target_labels) == (("a", "b"), None) and model.coef == pytest.approx([1, 10])


def test_an_error():
    error = pickle.loads((FIXTURES / "error_format_1.pickle").read_bytes())
    assert type(error) is cholup.FactorError
    assert "NOT_POSITIVE_DEFINITE at item 1" in str(error)
    assert_status(error.status, [0, 1])
    assert error.result.tolist() == [[[4]], [[5]]]


@pytest.mark.parametrize("module", ["cholup", "cholup.rules", "cholup.dask", "cholup.nengo"])
def test_new_pickles_name_public_paths(module):
    names = vars(importlib.import_module(module))
    assert {names[name].__module__ for name in names["__all__"] if callable(names[name])} == {module}
