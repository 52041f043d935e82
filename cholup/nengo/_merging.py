"""Runs the connections that share a rule and a shape in one call, each with its own rates.

This works on a simulator's steps and memory, after Nengo has optimized and ordered the model. The model keeps an
operator for each connection, so it can still be pickled and shared, and processes draw their seeds in Nengo's order.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from nengo.builder import Operator, Signal
from nengo.builder.signal import SignalDict

from .._core.arrays import Array
from ._operators import ApplyRule, Latch, MergedLatch, MergedRule

Graph = dict[Operator, Any]
"""Each operator's successors."""
_Batch = tuple[list[ApplyRule], Callable[[], Array | None]]
"""Rules, and a call that gives their weights as one array, or None if they have to be copied at every step."""
_COPIED_BYTES = 1 << 14  # of a connection's weights, up to which two copies cost less than a call of its own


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


def _worth_copying(arrays: list[Array]) -> bool:
    starts = sorted(map(_address, arrays))
    size = arrays[0].nbytes
    return size <= _COPIED_BYTES and arrays[0].flags.forc and all(b - a >= size for a, b in itertools.pairwise(starts))


def _in_place(rules: list[ApplyRule], signals: SignalDict, viewed: set[Signal]) -> Iterator[_Batch]:
    """The batches among like rules whose weights can be one array."""
    homes = defaultdict(list)
    for rule in rules:
        homes[rule.incs[0].base if rule.incs[0].base in viewed else None].append(rule)
    for home, members in homes.items():
        if home is not None:
            yield from ((run, view.view) for run, view in _even_runs(signals, members))
        elif len(members) > 1:
            yield members, partial(_stacked, signals, [rule.incs[0] for rule in members])


def _batches(operators: list[Operator], signals: SignalDict) -> Iterator[_Batch]:
    """Rules that could run as one."""
    rules = [op for op in operators if type(op) is ApplyRule]
    viewed, uses = {signal.base for signal in signals if signal.is_view}, Counter(rule.incs[0] for rule in rules)
    alike = defaultdict(list)
    for rule in rules:
        if uses[rule.incs[0]] == 1:
            weights = signals[rule.incs[0]]
            alike[rule.kernel.name, weights.shape, weights.strides, weights.dtype].append(rule)
    for members in alike.values():
        batches = list(_in_place(members, signals, viewed))
        # The optimizer packs weights in any order, among others of their shape that do not learn.
        scattered = len(members) > max((len(batch) for batch, _ in batches), default=1)
        if scattered and _worth_copying([signals[rule.incs[0]] for rule in members]):
            yield members, lambda: None
        else:
            yield from batches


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
