"""Whole Nengo models with plastic connections, on cholup's simulator and on Nengo's."""

import numpy as np

from .common import Timed


class NengoModel(Timed):
    param_names = ("rule", "neurons", "simulator")
    params = (["BCM", "Oja", "Voja", "PES", "RLS"], [50, 1000], ["cholup", "nengo"])
    connections = 1

    def setup(self, rule: str, neurons: int, simulator: str) -> None:
        try:
            import nengo

            import cholup.nengo
        except ImportError as error:
            raise NotImplementedError("needs Nengo") from error  # asv's way to skip
        self.limit_threads()

        rule_type = getattr(nengo, rule)(learning_rate=1e-9)
        with nengo.Network(seed=0) as network:
            stimulus = nengo.Node(np.full(16, 0.2))
            for _ in range(self.connections):
                pre, post = nengo.Ensemble(neurons, 16), nengo.Ensemble(neurons, 16)
                nengo.Connection(stimulus, pre)
                # Given weights, so that setting up solves for no decoders.
                target = post if rule in {"Voja", "RLS"} else post.neurons
                weights = 1e-5 * np.random.default_rng(0).random((target.size_in, neurons))
                connection = nengo.Connection(pre.neurons, target, transform=weights, learning_rule_type=rule_type)
                if rule in {"PES", "RLS"}:
                    nengo.Connection(stimulus, connection.learning_rule)
        kind = cholup.nengo.Simulator if simulator == "cholup" else nengo.Simulator
        self.simulator = kind(network, progress_bar=False)

    def teardown(self, *_: object) -> None:
        if hasattr(self, "simulator"):
            self.simulator.close()

    def time_10_steps(self, *_: object) -> None:
        self.simulator.run_steps(10)


class NengoArray(NengoModel):
    """Many small connections, which cholup merges."""

    params = (NengoModel.params[0], [50], NengoModel.params[2])
    connections = 16
