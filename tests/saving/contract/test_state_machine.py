"""Random sequences of all the methods of a bank or model, bad input included, against a dense reference."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from support import builders, models, reference, scans
from support.checks import assert_factors_matrix, assert_matrix, assert_same_bits, assert_status, assert_vectors

import cholup
from cholup import Status

SEEDS, FLAGS = st.integers(0, 2**32), st.booleans()
DTYPES = st.sampled_from([np.float32, np.float64])
POISONS = st.sampled_from([None, None, np.nan, np.inf])
CLONES = st.sampled_from(["copy", "deepcopy", "pickle", "file"])


def cloned(subject, how, folder):
    if how == "file":
        subject.save(folder / "saved.npz")
        return cholup.load(folder / "saved.npz", device=subject.device)
    if how == "pickle":
        return pickle.loads(pickle.dumps(subject))
    return subject.copy() if how == "copy" else copy.deepcopy(subject)


def poisoned(rng, x, poison):
    """Put ``poison`` into about a third of the vectors; return which."""
    bad = (rng.random(x.shape[:-1]) < 0.3) & (poison is not None)
    x[bad, rng.integers(x.shape[-1])] = poison or 0
    return bad


def status_of(call, raising):
    """The status, from either way of reporting it."""
    if not raising:
        return call(return_status=True)
    try:
        assert call(return_status=False) is None
    except cholup.FactorError as error:
        return error.status if isinstance(error.status, np.ndarray) else error.status.get()
    return None


class Machine(RuleBasedStateMachine):
    """``subject`` is a hosted bank or model, and ``split`` turns rows of ``width`` into its positional arguments."""

    def __init__(self, backend, folder):
        super().__init__()
        self.backend, self.folder = backend, folder

    def expect(self, call, raising, expected):
        status = status_of(call, raising)
        assert_status(np.zeros(np.shape(expected), np.int8) if status is None else status, expected)

    @rule(how=CLONES)
    def clone(self, how):
        before, original = self.readings(), self.subject.model
        self.subject.model = cloned(original, how, self.folder)
        original.reset()
        models.assert_same_readings(self.readings(), before)

    def moved(self, order):
        """Item ``n`` is now what item ``order[n]`` was."""

    @precondition(lambda self: len(self.batch) == 1)
    @rule(seed=SEEDS, way=st.sampled_from(["take", "put", "concatenate"]))
    def move(self, seed, way):
        rng, subject, size, before = np.random.default_rng(seed), self.subject, self.batch[0], self.readings()
        order, cut = rng.integers(0, size, size), rng.integers(size + 1)
        if way == "take":
            subject.model = subject.take(order).model
        elif way == "concatenate":
            subject.model = cholup.concatenate([subject.take(part).model for part in np.split(order, [cut])])
        else:
            places, kept = np.split(rng.permutation(size), [cut])
            order[kept] = kept
            subject.put(places, subject.take(order[places]))
        self.moved(order % size)
        models.assert_same_readings(self.readings(), {name: value[order] for name, value in before.items()})

    @rule()
    def refuse(self):
        subject, batch, before = self.subject, self.batch, self.readings()
        rows = np.ones((*batch, self.width), subject.dtype)
        good = self.split(rows)
        refusals = [
            (ValueError, lambda: subject.update(*self.split(rows[..., None, :]))),
            (ValueError, lambda: subject.update_many(*good)),
            (ValueError, lambda: subject.update(*good, weight=np.ones((*batch, 2)))),
            (ValueError, lambda: subject.update(*good, mask=np.nan)),
            (ValueError, lambda: subject.reset(np.ones((*batch, 2)))),
            (TypeError, lambda: subject.update(*self.split(rows + 1j))),
            (TypeError, lambda: subject.update(*good, return_status="yes")),
            (TypeError, lambda: subject.merge(object())),
        ]
        if len(batch) == 1 and self.backend.device == "cpu":
            refusals.append((IndexError, lambda: subject.update(*good, index=np.arange(batch[0]) + 1)))
        if len(batch) == 1:
            refusals += [
                (IndexError, lambda: subject.reset(index=[0, batch[0]])),
                (IndexError, lambda: subject.put([0, batch[0]], subject.take([1, 1]))),
                (ValueError, lambda: subject.put([0, 0], subject.take([1, 1]))),
            ]
        for error, call in refusals:
            with pytest.raises(error):
                call()
        models.assert_same_readings(self.readings(), before)


class BankMachine(Machine):
    """Each step is checked against the dense matrices that the one before it left."""

    @initialize(shape=st.sampled_from([((19,), 5), ((), 3), ((2, 3), 1), ((2,), 37), ((33,), 9)]), dtype=DTYPES)
    def start(self, shape, dtype):
        (self.batch, self.width), self.dtype = shape, dtype
        bank = cholup.CholeskyBank(self.width, self.batch, init=1.5, dtype=dtype, device=self.backend.device)
        self.subject = models.Hosted(self.backend, bank)

    def split(self, rows):
        return (rows,)

    def readings(self):
        return {"factors": self.subject.factors()}

    def check(self, before, expected, changed, steps=1):
        after = self.subject.factors()
        assert_same_bits(after[~changed], before[~changed])
        largest = np.maximum(expected, reference.gram(before))
        assert_factors_matrix(after[changed], expected[changed], largest[changed], steps)

    @rule(seed=SEEDS, poison=POISONS, removing=FLAGS, raising=FLAGS)
    def update(self, seed, poison, removing, raising):
        rng, L = np.random.default_rng(seed), self.subject.factors()
        too_much, mask = rng.random(self.batch) < 0.3, builders.some(rng, self.batch, 0.8)
        x, decay = builders.leveraged(rng, L, np.where(too_much, 2.0, 0.5)), rng.uniform(0.8, 1, self.batch)
        expected = reference.updated_matrix(L, x, *((-1, 1) if removing else (1, decay)), precision=np.longdouble)
        status = np.where(poisoned(rng, x, poison), Status.NOT_FINITE, too_much & removing) * mask
        method, keywords = (self.subject.downdate, {}) if removing else (self.subject.update, {"decay": decay})
        self.expect(lambda **how: method(x, mask=mask, **keywords, **how), raising, status)
        self.check(L, expected, mask & (status == 0))

    @precondition(lambda self: len(self.batch) == 1)
    @rule(seed=SEEDS, count=st.integers(0, 40), poison=POISONS, raising=FLAGS)
    def update_by_index(self, seed, count, poison, raising):
        rng, L, size = np.random.default_rng(seed), self.subject.factors(), self.batch[0]
        x, index = builders.vectors(rng, count, self.width, self.dtype), rng.integers(0, size, count)
        bad, expected, changed = poisoned(rng, x, poison), reference.gram(L, np.longdouble), np.zeros(size, bool)
        for sample, item in zip(x[~bad].astype(np.longdouble), index[~bad], strict=True):
            expected[item], changed[item] = expected[item] + np.outer(sample, sample), True
        self.expect(lambda **how: self.subject.update(x, index=index, **how), raising, bad * Status.NOT_FINITE)
        self.check(L, expected, changed, max(count, 1))

    @rule(seed=SEEDS, count=st.integers(0, 40), poison=POISONS, raising=FLAGS)
    def update_many(self, seed, count, poison, raising):
        rng, L, shape = np.random.default_rng(seed), self.subject.factors(), (*self.batch, count)
        X = (builders.rows(rng, self.batch, count, self.width, self.dtype) @ L.mT) / 8
        weight, mask = rng.uniform(-1, 4, shape).astype(self.dtype), builders.some(rng, shape)
        expected = reference.matrix_with_rows(L, X, weight * mask, 0.875, np.longdouble)
        bad = (poisoned(rng, X[..., :2, :], poison) & mask[..., :2]).any(axis=-1)
        keywords = {"weight": weight, "decay": 0.875, "mask": mask}
        self.expect(lambda **how: self.subject.update_many(X, **keywords, **how), raising, bad * Status.NOT_FINITE)
        self.check(L, expected, mask.any(axis=-1) & ~bad, max(count, 1))

    @rule(seed=SEEDS, itself=FLAGS)
    def merge(self, seed, itself):
        L, theirs = self.subject.factors(), builders.factors(np.random.default_rng(seed), self.batch, self.width)
        other = cholup.CholeskyBank.from_factors(self.backend.array(theirs.astype(self.dtype)))
        other = self.subject if itself else models.Hosted(self.backend, other)
        expected = reference.gram(L, np.longdouble) + reference.gram(other.factors(), np.longdouble)
        self.subject.merge(other)
        self.check(L, expected, np.ones(self.batch, bool), self.width)

    @rule(seed=SEEDS, indexed=FLAGS)
    def reset(self, seed, indexed):
        L, mask = self.subject.factors(), builders.some(np.random.default_rng(seed), self.batch)
        self.subject.reset(**{"index": np.flatnonzero(mask)} if indexed and mask.ndim == 1 else {"mask": mask})
        L[mask] = 1.5 * np.eye(self.width)
        assert_same_bits(self.subject.factors(), L)

    @rule(seed=SEEDS)
    def query(self, seed):
        bank, L = self.subject, self.subject.factors()
        b = builders.vectors(np.random.default_rng(seed), (2, *self.batch), self.width, self.dtype)
        expected, steps = reference.solves(L, b), np.linalg.cond(L).max() ** 4
        assert_vectors(bank.solve_vec(b), expected["solve_vec"], steps)
        assert_vectors(bank.whiten(b), expected["whiten"], steps)
        assert_vectors(bank.whiten(b, adjoint=True), expected["adjoint"], steps)
        assert_vectors(bank.inv_quad(b)[..., None], expected["inv_quad"][..., None], steps)
        assert_vectors(bank.color(b), np.einsum("...ij,...j->...i", L, b, dtype=np.longdouble), steps)
        if len(self.batch) == 1:
            assert_vectors(
                bank.whiten(b[:, [-1, 0]], index=[self.batch[0] - 1, 0]), expected["whiten"][:, [-1, 0]], steps
            )
        assert_matrix(bank.matrices(), reference.gram(L, np.longdouble), self.dtype)
        logs = 2 * np.log(np.diagonal(L, axis1=-2, axis2=-1).astype(np.float64))
        size = (1 + np.abs(logs).sum(axis=-1)).astype(self.dtype)
        assert_vectors(np.stack([bank.logdet(), size], -1), np.stack([logs.sum(axis=-1), size], -1))
        assert_same_bits(bank.factors(), L)


class ModelMachine(Machine):
    """Each step is checked against a fresh calculation from all the samples so far."""

    def __init__(self, backend, folder, variant):
        super().__init__(backend, folder)
        self.variant = variant

    @initialize(batch=st.sampled_from([(3,), (), (2, 2)]), dim=st.integers(1, 4))
    def start(self, batch, dim):
        self.tracked = models.Tracked.variant(self.backend, self.variant, dim, batch)
        self.subject, self.batch, self.width = self.tracked.model, batch, self.tracked.width
        self.split, self.readings = self.tracked.split, self.tracked.readings

    def moved(self, order):
        self.tracked.samples = {(n,): copy.deepcopy(self.tracked.samples[item,]) for n, item in enumerate(order)}

    @rule(seed=SEEDS, count=st.integers(0, 25), poison=POISONS, raising=FLAGS, way=st.integers(0, 2))
    def update(self, seed, count, poison, raising, way):
        rng, keywords, method, shape = np.random.default_rng(seed), {}, self.tracked.update, self.batch
        if way == 1:
            method, shape = self.tracked.update_many, (*self.batch, count)
        elif way == 2 and len(self.batch) == 1:
            keywords, shape = {"index": rng.integers(0, self.batch[0], count)}, (count,)
        rows, mask = self.tracked.rows(rng, *shape), builders.some(rng, shape, 0.8)
        keywords |= {"weight": rng.integers(0, 4, shape).astype(float), "mask": mask}
        bad = poisoned(rng, rows, poison) & mask & (keywords["weight"] > 0)
        status = (bad.any(axis=-1) if way == 1 else bad) * Status.NOT_FINITE
        self.expect(lambda **how: method(rows, **keywords, **how), raising, status)
        self.tracked.check()

    @rule(seed=SEEDS, count=st.integers(0, 22), poison=POISONS, indexed=FLAGS, min_samples=st.sampled_from([0, 5]))
    def scan(self, seed, count, poison, indexed, min_samples):
        rng, keywords, shape = np.random.default_rng(seed), {}, (*self.batch, count)
        if indexed and len(self.batch) == 1:
            keywords, shape = {"index": rng.integers(0, self.batch[0], count)}, (count,)
        rows, mask = self.tracked.rows(rng, *shape), builders.some(rng, shape, 0.8)
        keywords |= {"weight": rng.integers(0, 4, shape).astype(float), "mask": mask, "min_samples": min_samples}
        bad = poisoned(rng, rows, poison) & mask & (keywords["weight"] > 0)
        record = tuple(name for name in scans.records(self.subject.model) if rng.random() < 0.5)
        assert_status(self.tracked.scan(rows, record=record, **keywords), bad * Status.NOT_FINITE)
        self.tracked.check()

    @rule(seed=SEEDS, count=st.integers(0, 6))
    def merge(self, seed, count):
        other = models.Tracked.variant(self.backend, self.variant, self.tracked.dim, self.batch)
        other.feed(np.random.default_rng(seed), count)
        if self.variant in models.MERGING_VARIANTS:
            self.tracked.merge(other)
        else:
            with pytest.raises(ValueError, match="window"):
                self.subject.merge(other.model)
        self.tracked.check()

    @rule(seed=SEEDS)
    def reset(self, seed):
        self.tracked.reset(builders.some(np.random.default_rng(seed), self.batch))
        self.tracked.check()

    @precondition(lambda self: len(self.batch) == 1)
    @rule(item=st.integers(-3, 2))
    def reset_by_index(self, item):
        self.subject.reset(index=item)
        self.tracked.samples[item % self.batch[0],].clear()
        self.tracked.check()

    @rule(seed=SEEDS)
    def query(self, seed):
        """What a model has cached changes no answer, and asking changes nothing."""
        x, before = np.random.default_rng(seed).standard_normal((*self.batch, self.tracked.dim)), self.readings()

        def answers(model, x, **how):
            if self.tracked.fits:
                errors = [] if "forgetting" in self.tracked.settings else [model.stderr]
                return [*model.predict(x, return_std=True, **how), model.sample(rng=seed, **how), *errors]
            return [*model.mahalanobis(x, return_status=True, **how), *model.logpdf(x, return_status=True, **how)]

        if len(self.batch) == 1:
            index = np.array([2, 0])
            chosen, taken = answers(self.subject, x[:2], index=index), answers(self.subject.take(index), x[:2])
            for actual, expected in zip(chosen[:3], taken[:3], strict=True):
                np.testing.assert_array_equal(actual, expected)
        np.testing.assert_array_equal(self.subject.factors(), self.subject.copy().factors())
        for actual, expected in zip(answers(self.subject, x), answers(self.subject.copy(), x), strict=True):
            np.testing.assert_array_equal(actual, expected)
        models.assert_same_readings(self.readings(), before)


def test_banks(backend, tmp_path):
    limits = settings(max_examples=12, stateful_step_count=20)
    run_state_machine_as_test(lambda: BankMachine(backend, tmp_path), settings=limits)


@pytest.mark.parametrize("variant", models.VARIANTS)
def test_models(backend, variant, tmp_path):
    limits = settings(max_examples=3, stateful_step_count=20)
    run_state_machine_as_test(lambda: ModelMachine(backend, tmp_path, variant), settings=limits)
