"""The simulator: Nengo's, with the learning operators replaced between building and scheduling."""

from typing import Any

import nengo
from nengo.builder import Model
from nengo.cache import get_default_decoder_cache

from ._merging import merge
from ._rewrite import Acceleration, accelerate, decisions


class _BuildThenAccelerate:
    """Stands in for a model's builder for one call, the one that builds the whole network.

    ``Builder.register`` would change stock Nengo too, and a ``Builder`` subclass would displace the user's own.
    """

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def build(self, model: Model, network: nengo.Network, *args: Any, **kwargs: Any) -> Any:
        model.builder = self.builder
        built = self.builder.build(model, network, *args, **kwargs)
        accelerate(model)  # only now is it known what is probed
        return built


class Simulator(nengo.Simulator):  # type: ignore[misc]
    """`nengo.Simulator`, with BCM, Oja, Voja, PES and RLS run by `cholup.rules`.

    It takes the same arguments and gives the same probe data up to rounding. A `model` that is passed in is changed in
    place, as Nengo's optimizer changes it. A rule that meets NaN or infinity, or whose weights overflow, raises
    `FloatingPointError`.
    """

    __module__ = "cholup.nengo"  # pickles name the public path
    _step_order: list[Any]
    _steps: list[Any]

    def __init__(
        self,
        network: nengo.Network | None,
        dt: float = 0.001,
        seed: int | None = None,
        model: Model | None = None,
        progress_bar: Any = True,
        optimize: bool = True,
    ) -> None:
        self.closed = True  # Nengo's finaliser reads it, even if the lines below raise
        self._orders: tuple[list[Any], list[Any]] | None = None  # Nengo's, and the one with merged operators
        if model is None:
            model = Model(float(dt), f"{network}, dt={dt:f}", get_default_decoder_cache())
        builder = model.builder
        if network is None:
            accelerate(model)
        else:
            model.builder = _BuildThenAccelerate(builder)
        try:
            super().__init__(network, dt=dt, seed=seed, model=model, progress_bar=progress_bar, optimize=optimize)
        finally:
            model.builder = builder

    def reset(self, seed: int | None = None) -> None:
        """Reset the simulator, as `nengo.Simulator.reset` does."""
        if self.closed:
            super().reset(seed)  # which raises
        if self._orders is None:
            self._orders = self._step_order, merge(self.dg, self._step_order, self.signals)
        self._step_order, merged = self._orders  # processes draw their seeds in Nengo's own order
        super().reset(seed)
        steps = dict(zip(self._step_order, self._steps, strict=True))
        self._steps = [steps[op] if op in steps else op.make_step(self.signals, self.dt, self.rng) for op in merged]
        self._step_order = merged

    @property
    def acceleration(self) -> dict[Any, Acceleration]:
        """How each learning rule runs, keyed by ``connection.learning_rule``.

        A value's ``path`` is "fused" (one pass over the weights), "delta" (cholup writes the delta and Nengo adds it)
        or "stock" (Nengo's own operator). Its ``reason`` says why the path is not "fused", and is None if it is.
        """
        return dict(decisions(self.model))
