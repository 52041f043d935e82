"""Models that diverge, that do not fit the kernels, or that cholup does not know."""

import re

import nengo
import numpy as np
import pytest
from nengo.builder import Builder
from nengo.builder.learning_rules import SimPES
from support.networks import N_POST, N_PRE, RULES, base_network, compare, learn, learn_with, transform

from cholup.nengo import Simulator


@pytest.mark.filterwarnings("ignore:overflow encountered:RuntimeWarning")
@pytest.mark.parametrize("probe_delta", [False, True])
@pytest.mark.parametrize("simulator", [Simulator, nengo.Simulator])
def test_diverging_oja_raises(simulator, probe_delta, precision):
    net = base_network(nengo.LIFRate())
    options = {"transform": transform(N_POST, N_PRE), "probe_delta": probe_delta}
    learn(net, net.pre.neurons, net.post.neurons, nengo.Oja(0.5, beta=100), **options)
    with simulator(net) as sim, pytest.raises(FloatingPointError):
        sim.run_steps(1000)


def test_overflow_names_the_rule():
    net = base_network()
    options = {"transform": transform(N_POST, N_PRE), "label": "runaway"}
    learn(net, net.pre.neurons, net.post.neurons, nengo.BCM(1e308), **options)
    with Simulator(net) as sim, pytest.raises(FloatingPointError, match=r"BCM on .*runaway.* diverged"):
        sim.run_steps(2)


class TurnsNaN(nengo.Process):
    """Nengo checks what a function returns, but not what a process does."""

    def make_step(self, shape_in, shape_out, dt, rng, state):
        return lambda t: np.full(shape_out, np.nan if t > 0.0035 else 0.0)


@pytest.mark.parametrize("probe_delta", [False, True])
@pytest.mark.parametrize("name", RULES)
def test_nan_input_raises_and_leaves_the_weights_finite(name, probe_delta):
    net = base_network()
    rule = learn_with(net, name, probe_delta=probe_delta)
    with net:
        nengo.Connection(nengo.Node(TurnsNaN(), size_out=2), net.pre, synapse=None)
    with Simulator(net) as sim:
        with pytest.raises(FloatingPointError, match=f"(?i){name} on .* NaN or infinity"):
            sim.run_steps(10)
        assert np.isfinite(sim.signals[sim.model.sig[rule.connection]["weights"]]).all()
        assert np.isfinite(sim.signals[sim.model.sig[net.post]["encoders"]]).all()
        sim.reset()
        sim.run_steps(3)


@pytest.mark.parametrize("name", ["bcm", "oja", "rls"])
def test_slices_that_nengo_mishandles_are_refused_by_name(name):
    net = base_network()
    post = net.post if name == "rls" else net.post.neurons
    rule = learn(net, net.pre.neurons[:5], post, RULES[name], transform=transform(post.size_in, 5)).learning_rule
    with pytest.raises(nengo.exceptions.BuildError, match=rf"(?i){name} on {re.escape(str(rule.connection))}.*slice"):
        Simulator(net)
    with nengo.Simulator(net) as theirs, pytest.raises(ValueError, match="broadcast"):
        theirs.step()


def test_a_custom_operator_stays_stock(monkeypatch):
    class Frozen(SimPES):
        def make_step(self, signals, dt, rng):
            return lambda: None

    class FrozenPES(nengo.PES):
        pass

    def build(model, rule_type, rule):
        Builder.builders[nengo.PES](model, rule_type, rule)
        op = model.operators.pop()
        model.add_op(Frozen(op.pre_filtered, op.error, op.delta, op.learning_rate))

    monkeypatch.setitem(Builder.builders, FrozenPES, build)
    net = base_network()
    rule = learn(net, net.pre, net.post, FrozenPES()).learning_rule
    path, reason = compare(net).acceleration[rule]
    assert path == "stock"
    assert "Frozen" in reason


def test_a_build_error_gives_the_model_its_builder_back():
    net, model = base_network(), nengo.builder.Model()
    builder = model.builder
    learn(net, net.pre.neurons, net.post.neurons[[0, 2]], RULES["pes"], transform=transform(2, N_PRE))
    with pytest.raises(nengo.exceptions.BuildError, match="advanced indexing"):
        Simulator(net, model=model)
    assert model.builder is builder


def test_rls_on_full_weights_in_one_dimension_runs_as_in_nengo():
    net = base_network()
    with net:
        line = nengo.Ensemble(N_POST, 1)
    options = {"transform": [[1.0, 0.5]], "solver": nengo.solvers.LstsqL2(weights=True)}
    rule = learn(net, net.pre, line, RULES["rls"], **options).learning_rule
    assert compare(net).acceleration[rule].path == "stock"


def test_rls_on_full_weights_in_two_dimensions_is_refused_for_its_solver():
    net = base_network()
    learn(net, net.pre, net.post, RULES["rls"], solver=nengo.solvers.LstsqL2(weights=True))
    with pytest.raises(nengo.exceptions.BuildError, match="weights=False"):
        Simulator(net)
    with nengo.Simulator(net) as theirs, pytest.raises(ValueError, match="broadcast"):
        theirs.step()
