"""A window on a GPU, with the laps and suffixes of the CPU's kernels."""

from typing import Any

from .._core.arrays import Array
from .._core.summaries import Design
from .records import Block, Records


class Window:
    """All but the record of the lap so far, which is `recent`."""

    def __init__(self, design: Design, recent: Records) -> None:
        self.design, self.recent, self.xp = design, recent, recent.xp
        self.suffixes = Records(design, recent.size * design.slots)
        self.lap = {name: self.xp.zeros((recent.size, *shape), dtype) for name, (shape, dtype) in design.lap().items()}

    def _slots(self, items: Array | None) -> Array | None:
        slots = self.design.slots
        return None if items is None else (items[:, None] * slots + self.xp.arange(slots)).reshape(-1)

    def state(self, items: Array | None) -> dict[str, Array]:
        shape = self.recent.size if items is None else len(items), self.design.slots
        suffixes = self.suffixes.state(self._slots(items))
        lap = {name: array.copy() if items is None else array[items] for name, array in self.lap.items()}
        return lap | {f"suffix_{name}": array.reshape(*shape, *array.shape[1:]) for name, array in suffixes.items()}

    def set_state(self, state: dict[str, Array], items: Array | None) -> None:
        count = len(state["position"]) * self.design.slots
        suffixes = {name: state[f"suffix_{name}"].reshape(count, *own) for name, own in self.design.fields().items()}
        self.suffixes.set_state(suffixes, self._slots(items))
        for name, array in self.lap.items():
            array[... if items is None else items] = state[name]

    def keep(self, sample: Block, items: Array) -> None:
        """Take a step of these items, whose one sample `recent` has seen."""
        design, position = self.design, self.lap["position"][items]
        self.lap["samples"][items, position] = sample.values[:, 0]
        self.lap["weights"][items, position] = sample.weight[:, 0]
        self.lap["position"][items] = (position + 1) % design.window
        ended = items[position + 1 == design.window]
        if not len(ended):
            return
        suffix = Records(design, len(ended))
        self.recent.set_state(suffix.state(), ended)
        for slot in range(design.slots - 2, -1, -1):
            suffix.add(self._block(ended, slice((slot + 1) * design.spacing, (slot + 2) * design.spacing)))
            self.suffixes.set_state(suffix.state(), ended * design.slots + slot)

    def _block(self, items: Any, steps: Any, wanted: Any = True) -> Block:
        weights = self.lap["weights"][items, steps] * wanted
        values = self.xp.where(weights[..., None] != 0, self.lap["samples"][items, steps], 0.0)
        return Block(values, weights, self.xp.ones(weights.shape), weights != 0)

    def total(self, items: Array) -> Records:
        """New records of what is in these items' windows."""
        xp, design, position = self.xp, self.design, self.lap["position"][items]
        slot = position // design.spacing
        total = self.suffixes.take(items * design.slots + slot)
        steps = (slot * design.spacing)[:, None] + xp.arange(design.spacing)
        wanted = (steps >= position[:, None]) & (steps < design.window)
        total.add(self._block(items[:, None], xp.minimum(steps, design.window - 1), wanted))
        total.merge(self.recent.take(items))
        return total
