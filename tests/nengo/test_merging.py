"""Connections that share a rule and a shape run in one call, and nothing else shows it."""

import copy
import pickle
import pickletools

import nengo
import numpy as np
import pytest
from numpy.testing import assert_equal
from support.networks import RULES, STEPS, assert_same_data, compare, learn, probe_data, stock_data, transform

from cholup.nengo import Simulator
from cholup.nengo._operators import ApplyRule, Latch, MergedLatch, MergedRule

COUNT, SIZE = 3, 9


def rule_type(name, factor):
    options = {"beta": 0.7 * factor} if name == "oja" else {}
    return type(RULES[name])(RULES[name].learning_rate * factor, **options)


def array_of(*kinds, noise=False):
    """COUNT connections of each kind, which is a rule's name or a list of names, all with rates of their own."""
    with nengo.Network(seed=3) as net:
        net.config[nengo.Ensemble].neuron_type = nengo.Tanh()
        net.config[nengo.Ensemble].n_eval_points = 30
        stimulus, net.plastic = nengo.Node(nengo.processes.WhiteSignal(0.5, high=20, seed=1), size_out=2), []
        for kind in kinds:
            for n in range(COUNT):
                names = [kind] if isinstance(kind, str) else kind
                pre = nengo.Ensemble(SIZE, 2, noise=nengo.processes.WhiteNoise() if noise else None)
                post = nengo.Ensemble(SIZE, 2, radius=1 + n / 2)
                nengo.Connection(stimulus, pre)
                nengo.Probe(post)
                options = {"label": f"number {n}"}
                if names[0] in {"bcm", "oja"}:
                    pre, post, options["transform"] = pre.neurons, post.neurons, transform(SIZE, SIZE)
                net.plastic.append(
                    learn(net, pre, post, [rule_type(name, 1 + n + k) for k, name in enumerate(names)], **options)
                )
    return net


def counts(sim):
    return [sum(type(op) is kind for op in sim.step_order) for kind in (MergedRule, MergedLatch, ApplyRule, Latch)]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", RULES)
def test_each_rule_takes_two_operators(name, optimize, precision):
    sim = compare(array_of(name), optimize=optimize)
    assert counts(sim) == [1, 1, 0, 0]


@pytest.mark.parametrize("name", ["oja", "rls"])
def test_weights_too_large_to_copy_merge_where_they_lie(name, monkeypatch):
    monkeypatch.setattr("cholup.nengo._merging._COPIED_BYTES", 0)
    assert all(op.weights is not None for op in compare(array_of(name, name)).step_order if type(op) is MergedRule)


@pytest.mark.parametrize("optimize", [False, True])
def test_two_rules_on_each_connection(optimize):
    compare(array_of(["bcm", "oja"], ["pes", "rls"], ["pes", "pes"], ["voja", "pes"]), optimize=optimize)


def test_unseeded_noise_draws_the_same_numbers(monkeypatch):
    """Nengo's own order varies from build to build, so this compares with that order in the same simulator."""
    with Simulator(array_of("pes", "oja", noise=True), seed=1) as sim:
        assert counts(sim)[0] == 2
        sim.run_steps(STEPS)
        merged = probe_data(sim)
        monkeypatch.setattr(sim, "_orders", (sim._orders[0],) * 2)
        sim.reset()
        assert counts(sim)[0] == 0
        sim.run_steps(STEPS)
    assert_same_data(merged, probe_data(sim))


@pytest.mark.parametrize("optimize", [False, True])
def test_reset_and_copies_in_mid_run(optimize):
    net = array_of(*RULES)
    expected = stock_data(net)
    with Simulator(net, optimize=optimize) as sim:
        sim.run_steps(STEPS // 2)
        for each in [pickle.loads(pickle.dumps(sim)), copy.deepcopy(sim), sim]:
            with each:
                assert counts(each)[0] == len(RULES)
                each.run_steps(STEPS // 2)
                first = probe_data(each)
                assert_same_data(first, expected)
                each.reset()
                each.run_steps(STEPS)
                assert_same_data(probe_data(each), expected)
    assert_equal(probe_data(sim), first)


def test_pickles_name_nothing_of_the_merging():
    with Simulator(array_of("rls")) as sim:
        sim.run_steps(2)
        words = {word for _, word, _ in pickletools.genops(pickle.dumps(sim)) if isinstance(word, str)}
    assert "_RLS" in words
    assert not words & {"_Share", "MergedRule", "MergedLatch", "cholup.nengo._merging"}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("culprit", [0, COUNT - 1])
def test_a_failure_names_its_connection(name, culprit):
    net = array_of(name)
    with Simulator(net) as sim:
        (merged,) = (op for op in sim.step_order if type(op) is MergedRule)
        (member,) = (op for op in merged.members if str(net.plastic[culprit]) in op.tag)
        sim.signals[member.reads[0]] = np.nan
        with pytest.raises(FloatingPointError, match=f"number {culprit}.* NaN"):
            sim.step()
        sim.reset()
        sim.run_steps(2)


def test_an_order_that_forbids_a_merge():
    """The second rule's weights are set from the first one's, so the first has to run before that and it after."""
    net, model = array_of("pes"), nengo.builder.Model()
    model.build(net)
    first, second, _ = (model.sig[connection]["weights"] for connection in net.plastic)
    model.add_op(nengo.builder.operator.Copy(first, second))
    with nengo.Simulator(None, model=model, optimize=False) as theirs:
        theirs.run_steps(STEPS)
    with Simulator(None, model=model, optimize=False) as ours:
        ours.run_steps(STEPS)
    assert counts(ours) == [0, 0, COUNT, COUNT]
    assert_same_data(probe_data(ours), probe_data(theirs))
