"""Small learning networks, and their comparison with stock Nengo."""

import nengo
import numpy as np
from numpy.testing import assert_allclose

import cholup.nengo

STEPS = 60
N_PRE, N_POST = 23, 18
# Rates at which the weights move far more in STEPS steps than the tolerance.
RULES = {
    "bcm": nengo.BCM(1e-10),
    "oja": nengo.Oja(1e-7, beta=0.7),
    "voja": nengo.Voja(5e-2),
    "pes": nengo.PES(1e-3),
    "rls": nengo.RLS(1e-2),
}


def base_network(neuron_type=None):
    """A driven ensemble `pre`, and `post`. The default neurons are bounded, and have no spike for rounding to move."""
    with nengo.Network(seed=3) as net:
        net.config[nengo.Ensemble].neuron_type = neuron_type or nengo.Tanh()
        net.config[nengo.Ensemble].n_eval_points = 100
        net.pre, net.post = nengo.Ensemble(N_PRE, 2), nengo.Ensemble(N_POST, 2, radius=1.5)
        nengo.Connection(nengo.Node(nengo.processes.WhiteSignal(0.5, high=20, seed=1), size_out=2), net.pre)
        nengo.Probe(net.post, synapse=0.005)
    return net


def rules_of(connection):
    rules = connection.learning_rule
    return list(rules.values()) if isinstance(rules, dict) else rules if isinstance(rules, list) else [rules]


def learn(net, pre, post, rule_type, *, probe_delta=False, **options):
    """Add a learning connection, feed its rules, and probe all that does not change how they run."""
    with net:
        connection = nengo.Connection(pre, post, learning_rule_type=rule_type, **options)
        for rule in rules_of(connection):
            if rule.size_in:
                signal = nengo.processes.WhiteSignal(0.5, high=20, seed=2)
                nengo.Connection(nengo.Node(signal, size_out=rule.size_in), rule, synapse=None)
            for attribute in rule.probeable:
                if attribute != "inv_gamma" and (probe_delta or attribute != "delta"):
                    nengo.Probe(rule, attribute)
        net.weights = nengo.Probe(connection, "weights")
    return connection


def transform(rows, columns):
    return np.random.default_rng(0).uniform(-1e-4, 1e-4, (rows, columns))


def learn_with(net, name, **options):
    """Add the usual connection for one of RULES, and return its rule."""
    if name in {"bcm", "oja"}:
        options |= {"transform": transform(N_POST, N_PRE)}
        return learn(net, net.pre.neurons, net.post.neurons, RULES[name], **options).learning_rule
    return learn(net, net.pre, net.post, RULES[name], **options).learning_rule


def probe_data(sim):
    return [sim.data[probe] for probe in sim.model.probes]


def assert_same_data(actual, expected):
    """Equal up to the rounding of STEPS steps, relative to each probe's largest value."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.dtype == theirs.dtype
        tolerance = 1e-4 if any(data.dtype == np.float32 for data in expected) else 1e-11
        assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(), equal_nan=False)


def stock_data(net, **options):
    with nengo.Simulator(net, **options) as sim:
        sim.run_steps(STEPS)
    return probe_data(sim)


def compare(net, **options):
    """Check every probe against stock Nengo, and return the closed simulator."""
    with cholup.nengo.Simulator(net, **options) as sim:
        sim.run_steps(STEPS)
    assert_same_data(probe_data(sim), stock_data(net, **options))
    return sim


def paths(sim):
    return [how.path for how in sim.acceleration.values()]
