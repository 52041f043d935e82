"""Decides how each learning rule of a built model runs, and replaces its operators."""

from collections import defaultdict
from typing import Any, Literal, NamedTuple

import numpy as np
from nengo.builder import Model, Operator, Signal
from nengo.builder.learning_rules import SimRLS
from nengo.builder.operator import Copy
from nengo.connection import LearningRule
from nengo.exceptions import BuildError
from nengo.learning_rules import BCM, RLS, Oja

from ._kernels import Misfit, Translation, Unsupported, translate
from ._operators import ApplyRule, ComputeDelta, Latch


class Acceleration(NamedTuple):
    """How a rule runs, and why not faster."""

    path: Literal["fused", "delta", "stock"]
    reason: str | None


def decisions(model: Model) -> dict[LearningRule, Acceleration]:
    """What was decided for each rule. The model holds it, so that it survives pickling and reuse of the model."""
    record: dict[LearningRule, Acceleration] = vars(model).setdefault("_cholup_acceleration", {})
    return record


def accelerate(model: Model) -> None:
    """Put cholup's operators in the place of Nengo's, for every rule not seen before."""
    record = decisions(model)
    rewrite = _Rewrite(model)
    for rule in model.params:
        if isinstance(rule, LearningRule) and rule not in record:
            try:
                record[rule] = rewrite.replace(rule)
            except Unsupported as reason:
                if isinstance(reason, Misfit) and isinstance(rule.learning_rule_type, BCM | Oja | RLS):
                    raise _misfit_error(rule, reason) from None
                record[rule] = Acceleration("stock", str(reason))
    # Positions decide the step order, and the step order decides which random numbers an unseeded process draws.
    model.operators[:] = [rewrite.replacements.get(op, op) for op in model.operators]


def _misfit_error(rule: LearningRule, reason: Misfit) -> Exception:
    connection = rule.connection
    if connection.solver.weights and isinstance(rule.learning_rule_type, RLS):
        cause, fix = "the decoded error and not each neuron's", "use a solver with weights=False, or PES"
    else:
        cause = "the activity of all neurons and not of the slice"
        fix = "connect whole ensembles, or split the ensemble in two"
    kind = type(rule.learning_rule_type).__name__
    return BuildError(f"{kind} on {connection} cannot run: Nengo gives it {cause} ({reason}): {fix}")  # type: ignore[no-any-return]


class _Rewrite:
    """Collects replacements, judging every rule against the operators as Nengo built them."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.replacements: dict[Operator, Operator] = {}
        self._readers: defaultdict[Signal, list[tuple[Operator, Signal]]] = defaultdict(list)
        self._writers: defaultdict[Signal, list[tuple[Operator, Signal]]] = defaultdict(list)
        for op in model.operators:
            for signal in op.reads:
                self._readers[signal.base].append((op, signal))
            for signal in op.sets + op.incs + op.updates:
                self._writers[signal.base].append((op, signal))

    def readers(self, signal: Signal) -> list[Operator]:
        return [op for op, other in self._readers[signal.base] if signal.may_share_memory(other)]

    def writers(self, signal: Signal) -> list[Operator]:
        return [op for op, other in self._writers[signal.base] if signal.may_share_memory(other)]

    def replace(self, rule: LearningRule) -> Acceleration:
        named: dict[str, Any] = self.model.sig[rule]
        producers = self.writers(named["delta"]) if "delta" in named else []
        if len(producers) != 1:
            raise Unsupported("its delta does not come from a single operator")
        (op,) = producers
        translation = translate(op)
        if type(op) is SimRLS:
            if self.readers(op.inv_gamma) or self.writers(op.inv_gamma) != [op]:
                raise Unsupported("inv_gamma is probed or shared, and the Cholesky path never forms it")
            named.pop("inv_gamma", None)  # so that a later probe is refused, and does not record a constant

        tag = f"{type(rule.learning_rule_type).__name__} on {rule.connection}"
        weights = [] if translation.weights is None else [translation.weights]
        if reason := self._why_not_fused(op.delta, translation):
            inputs = weights + translation.vectors
            self.replacements[op] = ComputeDelta(translation.kernel, tag, inputs, updates=[op.delta])
            return Acceleration("delta", reason)

        (increment,) = self.readers(op.delta)
        latched = [Signal(np.zeros(v.shape, v.dtype), name=f"{v.name}.latched") for v in translation.vectors]
        self.replacements[op] = Latch(tag, translation.vectors + weights, updates=latched)
        self.replacements[increment] = ApplyRule(translation.kernel, tag, latched, incs=[increment.dst])
        del named["delta"]  # as for inv_gamma
        return Acceleration("fused", None)

    def _why_not_fused(self, delta: Signal, translation: Translation) -> str | None:
        readers = self.readers(delta)
        if len(readers) != 1:
            return "delta is probed or read by another operator"
        (increment,) = readers
        plain = type(increment) is Copy and increment.inc and increment.src_slice is increment.dst_slice is None
        if not (plain and increment.src is delta and increment.dst.shape == delta.shape):
            return "delta has no increment of its own, as in a model that was already optimized"
        # The fused rule reads the weights a step later than Nengo, so nothing else may have moved them by then.
        weights = translation.weights
        if weights is not None and (weights is not increment.dst or self.writers(weights) != [increment]):
            return "delta depends on weights that another rule or operator also changes"
        return None
