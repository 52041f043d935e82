"""Whole simulations give stock Nengo's probe data, on the path that they should take."""

import nengo
import numpy as np
import pytest
from support.networks import (
    N_POST,
    N_PRE,
    RULES,
    base_network,
    compare,
    learn,
    learn_with,
    paths,
    rules_of,
    transform,
)

WEIGHT_SOLVER = nengo.solvers.LstsqL2(weights=True)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("path", ["fused", "delta"])
@pytest.mark.parametrize("name", RULES)
def test_each_rule(name, path, optimize, precision):
    net = base_network()
    rule = learn_with(net, name, probe_delta=path == "delta")
    with net:
        learned = nengo.Probe(net.post, "scaled_encoders") if name == "voja" else net.weights
    sim = compare(net, optimize=optimize)
    assert sim.acceleration[rule].path == path
    assert (sim.acceleration[rule].reason is None) == (path == "fused")
    first, *_, last = sim.data[learned]
    assert last.dtype == precision
    assert np.abs(last - first).max() > 0.01 * np.abs(last).max()


@pytest.mark.parametrize("name", RULES)
def test_spiking_neurons_and_another_dt(name):
    net = base_network(nengo.LIF())
    learn_with(net, name)
    assert paths(compare(net, dt=0.002)) == ["fused"]


@pytest.mark.parametrize(
    "rule_type",
    [
        nengo.BCM(1e-8, pre_synapse=None, post_synapse=None),
        nengo.Oja(1e-5, pre_synapse=None, post_synapse=None),
        nengo.Voja(post_synapse=None),
        nengo.PES(pre_synapse=None),
        nengo.RLS(pre_synapse=None),
    ],
    ids=lambda rule_type: type(rule_type).__name__,
)
def test_unfiltered_activities(rule_type):
    net = base_network()
    learn(net, net.pre, net.post, rule_type, **({"solver": WEIGHT_SOLVER} if rule_type.modifies == "weights" else {}))
    assert paths(compare(net)) == ["fused"]


PES_TOPOLOGIES = {
    "pre neurons": lambda a, b: (a.neurons, b, {"transform": transform(2, N_PRE)}),
    "sliced pre neurons": lambda a, b: (a.neurons[3:10], b, {"transform": transform(2, 7)}),
    "strided pre neurons": lambda a, b: (a.neurons[::3], b, {"transform": transform(2, 8)}),
    "listed pre neurons": lambda a, b: (a.neurons[[5, 1, 9]], b, {"transform": transform(2, 3)}),
    "sliced pre and target": lambda a, b: (a[0], b[1], {}),
    "weight solver": lambda a, b: (a, b, {"solver": WEIGHT_SOLVER}),
    "weight solver, sliced target": lambda a, b: (a[0], b[1], {"solver": WEIGHT_SOLVER}),
    "neuron target": lambda a, b: (a, b.neurons, {"transform": transform(N_POST, 2)}),
    "neurons to neurons": lambda a, b: (a.neurons, b.neurons, {"transform": transform(N_POST, N_PRE)}),
    "sliced neurons": lambda a, b: (a.neurons[2:9], b.neurons[4:9], {"transform": transform(5, 7)}),
    "recurrent": lambda a, b: (a, a, {"transform": 0.5}),
}


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("topology", PES_TOPOLOGIES)
def test_pes_topologies(topology, optimize):
    net = base_network()
    pre, post, options = PES_TOPOLOGIES[topology](net.pre, net.post)
    learn(net, pre, post, RULES["pes"], **options)
    assert paths(compare(net, optimize=optimize)) == ["fused"]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    "expected",
    [
        {"bcm": "fused", "pes": "fused"},
        {"bcm": "fused", "oja": "delta"},
        {"oja": "delta", "pes": "fused", "bcm": "fused"},
        {"pes": "fused", "voja": "fused"},
        {"pes": "fused", "rls": "fused"},
    ],
    ids="+".join,
)
def test_several_rules_on_one_connection(expected, optimize):
    net = base_network()
    options = {"solver": WEIGHT_SOLVER} if "bcm" in expected else {}
    connection = learn(net, net.pre, net.post, {name: RULES[name] for name in expected}, **options)
    sim = compare(net, optimize=optimize)
    assert {name: sim.acceleration[rule].path for name, rule in connection.learning_rule.items()} == expected


def test_two_connections_that_move_the_same_encoders():
    net = base_network()
    rules = [learn_with(net, "voja"), learn_with(net, "voja")]
    sim = compare(net)
    assert paths(sim) == ["delta", "delta"]
    assert all("another rule" in sim.acceleration[rule].reason for rule in rules)


@pytest.mark.parametrize("probe_delta", [False, True])
def test_weights_that_the_optimizer_merges(probe_delta):
    with nengo.Network(seed=0) as net:  # the optimizer's choices vary from run to run, so it gets many chances
        rules = [learn_with(base_network(), name, probe_delta=probe_delta) for name in [*RULES] * 4]
    sim = compare(net)
    assert set(paths(sim)) == {"delta" if probe_delta else "fused"}
    assert any(sim.model.sig[rule.connection]["weights"].is_view for rule in rules)


def test_rule_in_a_subnetwork_with_a_filtered_delta_probe_outside():
    with nengo.Network(seed=1) as net:
        inner = base_network()
        probed, _ = learn_with(inner, "pes"), learn_with(inner, "oja")
        nengo.Probe(probed, "delta", synapse=0.01, sample_every=0.005)
    sim = compare(net)
    assert paths(sim) == ["delta", "fused"]
    assert "probed" in sim.acceleration[probed].reason


def test_unseeded_processes_draw_the_same_numbers():
    net = base_network()
    for name in RULES:
        learn_with(net, name)
    with net:
        net.pre.noise = net.post.noise = nengo.processes.WhiteNoise(nengo.dists.Gaussian(0, 0.01))
        nengo.Connection(nengo.Node(nengo.processes.WhiteNoise(scale=False), size_out=2), net.post)
    compare(net, seed=5, optimize=False)


def test_rls_stays_stock_when_inv_gamma_is_probed():
    net = base_network()
    rule = learn_with(net, "rls")
    with net:
        nengo.Probe(rule, "inv_gamma")
    path, reason = compare(net).acceleration[rule]
    assert path == "stock"
    assert "inv_gamma" in reason


@pytest.mark.parametrize("name", RULES)
def test_learning_rate_of_zero(name):
    net = base_network()
    options = {"solver": WEIGHT_SOLVER} if name in {"bcm", "oja"} else {}
    learn(net, net.pre, net.post, type(RULES[name])(learning_rate=0), **options)
    assert paths(compare(net)) == ["stock" if name == "rls" else "fused"]


def test_float16_stays_stock(monkeypatch):
    monkeypatch.setitem(nengo.rc["precision"], "bits", "16")
    with nengo.Network(seed=0) as net:
        ensemble = nengo.Ensemble(4, 1, neuron_type=nengo.RectifiedLinear())
    (rule,) = rules_of(learn(net, ensemble.neurons, ensemble, RULES["pes"], transform=transform(1, 4)))
    path, reason = compare(net).acceleration[rule]
    assert path == "stock"
    assert "float16" in reason


def test_network_without_learning():
    assert compare(base_network()).acceleration == {}
