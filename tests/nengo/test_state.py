"""Resetting, pickling, and models that the user supplies."""

import copy
import gzip
import pickle

import nengo
import pytest
from nengo.builder import Builder, Model
from numpy.testing import assert_equal
from support.networks import (
    RULES,
    STEPS,
    assert_same_data,
    base_network,
    learn_with,
    paths,
    probe_data,
    stock_data,
)
from support.paths import FIXTURES

from cholup.nengo import Simulator


def every_rule(probe_delta=False):
    net = base_network()
    for name in RULES:
        learn_with(net, name, probe_delta=probe_delta)
    return net


@pytest.mark.parametrize("probe_delta", [False, True])
def test_reset_forgets_weights_latches_and_factor(probe_delta):
    with Simulator(every_rule(probe_delta)) as sim:
        sim.run_steps(STEPS)
        first = probe_data(sim)
        sim.reset()
        sim.run_steps(STEPS)
    assert_equal(probe_data(sim), first)


@pytest.mark.parametrize("duplicate", [lambda sim: pickle.loads(pickle.dumps(sim)), copy.deepcopy], ids=["pkl", "copy"])
@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("probe_delta", [False, True])
def test_a_copy_continues_and_resets(probe_delta, optimize, duplicate):
    net = every_rule(probe_delta)
    expected = stock_data(net)
    with Simulator(net, optimize=optimize) as sim:
        sim.run_steps(STEPS // 2)
        with duplicate(sim) as twin:
            assert type(twin) is Simulator
            assert paths(twin) == paths(sim)
            assert all(c.learning_rule in twin.acceleration for c in twin.model.toplevel.connections if c.learning_rule)
            for each in (sim, twin):
                each.run_steps(STEPS // 2)
                assert_same_data(probe_data(each), expected)
            twin.reset()
            twin.run_steps(STEPS)
            assert_same_data(probe_data(twin), expected)


def test_pickle_of_a_closed_simulator():
    with Simulator(every_rule()) as sim:
        sim.run_steps(5)
    twin = pickle.loads(pickle.dumps(sim))
    assert twin.closed
    assert_equal(probe_data(twin), probe_data(sim))


def test_a_supplied_model_keeps_its_dt_and_builder():
    seen = []

    class Watching(Builder):
        @classmethod
        def build(cls, model, obj, *args, **kwargs):
            seen.append(obj)
            return super().build(model, obj, *args, **kwargs)

    net, builder = every_rule(), Watching()
    model = Model(dt=0.002, builder=builder)
    with Simulator(net, model=model) as sim:
        sim.run_steps(STEPS)
    assert sim.model is model
    assert model.builder is builder
    assert net in seen
    assert net.pre in seen
    assert set(paths(sim)) == {"fused"}
    assert_same_data(probe_data(sim), stock_data(net, dt=0.002))


@pytest.mark.parametrize("first_user", [None, Simulator, nengo.Simulator])
def test_a_model_that_is_already_built(first_user):
    net, model = every_rule(), Model()
    learn_with(net, "bcm")  # so that the optimizer has increments to merge
    model.build(net)
    if first_user:
        with first_user(None, model=model) as sim:
            sim.run_steps(5)
    with Simulator(None, model=model) as sim:
        sim.run_steps(STEPS)
    assert set(paths(sim)) <= ({"fused", "delta"} if first_user is nengo.Simulator else {"fused"})
    assert len(paths(sim)) == len(RULES) + 1
    assert_same_data(probe_data(sim), stock_data(net))


def test_simulators_that_share_a_model_have_their_own_factor():
    net = base_network()
    rule = learn_with(net, "rls")
    with Simulator(net) as first, nengo.Simulator(None, model=first.model, optimize=False) as second:
        first.run_steps(STEPS)
        second.run_steps(STEPS)
        weights = first.model.sig[rule.connection]["weights"]
        assert_equal(first.signals[weights], second.signals[weights])


@pytest.mark.parametrize("attribute", ["delta", "inv_gamma"])
def test_a_late_probe_of_what_was_fused_away_is_refused(attribute):
    net = base_network()
    rule = learn_with(net, "rls")
    with Simulator(net) as sim, pytest.raises(nengo.exceptions.BuildError, match=attribute):
        sim.model.build(nengo.Probe(rule, attribute, add_to_container=False))


def test_a_simulator_from_the_first_release_continues_and_resets():
    """It has all five rules, three of them twice with their deltas probed, and has run five steps."""
    with pickle.loads(gzip.decompress((FIXTURES / "simulator_format_1.pickle.gz").read_bytes())) as sim:
        assert set(paths(sim)) == {"fused", "delta"}
        expected = stock_data(sim.model.toplevel)
        sim.run_steps(STEPS - 5)
        assert_same_data(probe_data(sim), expected)
        sim.reset()
        sim.run_steps(STEPS)
        assert_same_data(probe_data(sim), expected)
