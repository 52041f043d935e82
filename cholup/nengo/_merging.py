"""Runs the connections that share a rule and a shape in one call, each with its own rates.

This works on a simulator's steps and memory, after Nengo has optimized and ordered the model. The model keeps an
operator for each connection, so it can still be pickled and shared, and processes draw their seeds in Nengo's order.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.signal import SignalDict

from .._core.arrays import Array
from ._operators import ApplyRule, Latch, MergedLatch, MergedRule

Graph = dict[Operator, Any]
"""Each operator's successors."""


def _address(array: Array) -> int:
    return int(array.ctypes.data)


def _stacked(signals: SignalDict, members: list[Signal]) -> Array:
    """Move signals that have no views into one array."""
    stack = np.stack([signals[signal] for signal in members])
    for signal, row in zip(members, stack, strict=True):
        dict.__setitem__(signals, signal, row)
    return stack


def _even_runs(signals: SignalDict, rules: list[ApplyRule]) -> Iterator[tuple[list[ApplyRule], Array]]:
    """Among rules whose weights are views of one signal, those that lie evenly spaced, and one view of them all."""
    rules = sorted(rules, key=lambda rule: _address(signals[rule.incs[0]]))
    starts, first = [_address(signals[rule.incs[0]]) for rule in rules], 0
    while first + 1 < len(rules):
        weights, gap, stop = signals[rules[first].incs[0]], starts[first + 1] - starts[first], first + 1
        while (
            weights.flags.forc
            and gap >= weights.nbytes
            and stop < len(rules)
            and starts[stop] - starts[stop - 1] == gap
        ):
            stop += 1
        if stop - first > 1:
            shape, strides = (stop - first, *weights.shape), (gap, *weights.strides)
            yield rules[first:stop], np.lib.stride_tricks.as_strided(weights, shape, strides)
        first = stop


def _batches(operators: list[Operator], signals: SignalDict) -> Iterator[tuple[list[ApplyRule], Callable[[], Array]]]:
    """Rules that could run as one, and a call that gives their weights as one array."""
    rules = [op for op in operators if type(op) is ApplyRule]
    viewed, uses = {signal.base for signal in signals if signal.is_view}, Counter(rule.incs[0] for rule in rules)
    alike = defaultdict(list)
    for rule in rules:
        (weights,) = rule.incs
        if uses[weights] == 1:
            home = weights.base if weights.base in viewed else None
            alike[rule.kernel.name, weights.shape, weights.strides, weights.dtype, home].append(rule)
    for (*_, home), members in alike.items():
        if home is not None:
            yield from ((run, view.view) for run, view in _even_runs(signals, members))
        elif len(members) > 1:
            yield members, lambda members=members: _stacked(signals, [rule.incs[0] for rule in members])  # type: ignore[misc]


def _ordered(graph: Graph, order: list[Operator], leaders: dict[Operator, Operator]) -> list[Operator] | None:
    """An order as near to `order` as can be, in which a leader stands for its followers. None if there is none."""
    places = {op: place for place, op in enumerate(order)}
    operators = order + [op for op in graph if op not in places]
    places, waiting = {op: place for place, op in enumerate(operators)}, Counter[Any]()
    successors: Graph = defaultdict(set)
    for op in operators:
        successors[leaders.get(op, op)].update(leaders.get(other, other) for other in graph[op])
    for others in successors.values():
        waiting.update(others)
    ready, found = sorted(places[op] for op in successors if not waiting[op]), []
    while ready:
        found.append(operators[heapq.heappop(ready)])
        for other in successors[found[-1]]:
            waiting[other] -= 1
            if not waiting[other]:
                heapq.heappush(ready, places[other])
    return [op for op in found if places[op] < len(order)] if len(found) == len(successors) else None


def merge(graph: Graph, order: list[Operator], signals: SignalDict) -> list[Operator]:
    """The step order with merged operators. It moves signals in memory, so it comes before any step is made."""
    latch_of = {op.updates[0]: op for op in order if type(op) is Latch}
    leaders: dict[Operator, Operator] = {}
    merged: dict[Operator, Operator] = {}

    def can_merge(members: list[Any]) -> bool:
        nonlocal leaders
        trial = leaders | dict.fromkeys(members, members[0])
        if _ordered(graph, order, trial) is None:
            return False
        leaders = trial
        return True

    for rules, weights in _batches(order, signals):
        if can_merge(rules):
            vectors = [_stacked(signals, list(each)) for each in zip(*(rule.reads for rule in rules), strict=True)]
            merged[rules[0]] = MergedRule(rules, weights(), vectors)
            if can_merge(latches := [latch_of[rule.reads[0]] for rule in rules]):
                merged[latches[0]] = MergedLatch(latches, vectors)
    return [merged.get(op, op) for op in _ordered(graph, order, leaders) or order] if merged else order
