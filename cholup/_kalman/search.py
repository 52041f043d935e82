"""Minimise many costs at once, each over the logarithms of its own few scales.

Logarithms make the search the same in any units. Their price is a plateau wherever a scale is too small to matter,
which quasi-Newton steps can neither leave nor cross to zero. So `_descend` alternates with `_probe`, which does both.
"""

import copy
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Cost = Callable[[Indices, Floats], Floats]  # of those problems at those points, with inf where there is none

_DIFFERENCE = 1e-3  # wide, since the cost of a series far from zero is noisy
_FLAT = 1e-4  # a curvature that those differences barely tell from rounding
_STALLED = 1e-4  # the gain that may be left when rounding stops the descent
_FAR = 1e-2  # after a step that gains more, a rough gradient will do
_ROUGH_DRIFT, _FINE_DRIFT = 0.5, 3e-3
_STRIDE = 2.0  # the longest step that the quadratic model is trusted for
_REACH = 256.0  # the longest step of all: a factor of 1e111 in a scale
_RETREATS = 12
_STEPS, _STEPS_FOR_EACH_SCALE = 100, 20
_ROUNDS = 12


class Search:
    """`point` holds each problem's best logarithms so far, and `value` its cost. Only those that are `free` move."""

    def __init__(self, cost: Cost, free: Flags) -> None:
        self.cost, self.free = cost, free
        self.point = np.zeros(free.shape)
        self.value = cost(np.arange(len(free)), self.point)
        self.converged: Flags = np.count_nonzero(free, axis=1) == 0
        self.matters = np.zeros_like(free)  # whether a larger scale was seen to raise the cost
        self.curvature, self.measured_at = np.zeros(free.shape), np.zeros(free.shape)

    def run(self, dominant: float) -> Flags:
        """Return which problems converged. A scale outweighs the others once it adds `dominant` to the cost."""
        self._settle(self._rescale(np.flatnonzero(self.free.any(axis=1))))
        # A minimum with a scale of zero often has a rival in which that scale does another's work. Start again there.
        rival = copy.copy(self)
        rival.point, rival.value, rival.converged = self.point.copy(), self.value.copy(), self.converged.copy()
        rival.matters = np.zeros_like(self.free)
        vanished = self._drop_negligible()
        start = rival.point.copy()
        for axis in range(self.free.shape[1]):
            which = np.flatnonzero(vanished[:, axis])
            start[which, axis] += rival._probe(which, axis, dominant)
        which = np.flatnonzero(vanished.any(axis=1))
        rival.point[which], rival.value[which] = start[which], self.cost(which, start[which])
        rival._settle(which[np.isfinite(rival.value[which])])
        rival._drop_negligible()
        won = which[rival.value[which] < self.value[which] - _STALLED]
        self.point[won], self.value[won], self.converged[won] = rival.point[won], rival.value[won], rival.converged[won]
        return self.converged

    def find_a_cost(self, which: Indices) -> None:
        """Where the start has no cost, as when it is so far out that the cost overflows, try ever further from it."""
        for length in 2.0 ** np.arange(2, 9):
            for sign in (1, -1):
                which = which[np.isinf(self.value[which])]
                self._try(which, sign * length * self.free[which])

    def _tolerance(self, which: Indices) -> Floats:
        return 1e-9 + 1e-14 * np.abs(self.value[which])

    def _unit(self, axis: int) -> Flags:
        return np.eye(1, self.free.shape[1], axis, dtype=bool)

    def _try(self, which: Indices, step: Floats, slack: Floats | float = 0.0) -> Flags:
        """Take the steps that lower the cost, or raise it by less than `slack`, and return which did."""
        point = self.point[which] + step
        value = self.cost(which, point)
        better = value < self.value[which] + slack
        self.point[which[better]], self.value[which[better]] = point[better], value[better]
        return better

    def _gallop(self, which: Indices, step: Floats) -> None:
        """Take steps of doubling length for as long as they gain."""
        while which.size:
            going = self._try(which, step) & (np.abs(step).max(axis=1) < _REACH)
            which, step = which[going], 2 * step[going]

    def _rescale(self, which: Indices) -> Indices:
        """Move all the scales together to about the right size, and return the problems that have a cost there."""
        self.find_a_cost(which)
        which = which[np.isfinite(self.value[which])]
        before = self.value[which]
        self._gallop(which, np.where(self.free[which], 1.0, 0.0))
        unmoved = which[self.value[which] == before]
        self._gallop(unmoved, np.where(self.free[unmoved], -1.0, 0.0))
        return which

    def _settle(self, which: Indices) -> None:
        """Find a local minimum for each of those problems."""
        for _ in range(_ROUNDS):
            if not which.size:
                break
            self._descend(which)
            before = self.value[which]
            for axis in range(self.free.shape[1]):
                movable = which[self.free[which, axis]]
                self.matters[movable, axis] = self._probe(movable, axis, 100 * self._tolerance(movable)) > 0
            which = which[self.value[which] < before - 100 * self._tolerance(which)]
        self.converged[which] = False

    def _drop_negligible(self) -> Flags:
        """Set the scales to zero that are as good there, unless they have no effect at all, and return which."""
        for axis in range(self.free.shape[1]):
            which = np.flatnonzero(self.matters[:, axis])
            self._try(which, np.where(self._unit(axis), -np.inf, 0.0), slack=10 * self._tolerance(which))
        return np.isinf(self.point)

    def _derivatives(self, which: Indices, drift: Floats | float) -> tuple[Floats, Floats]:
        """Return the gradient, and a positive stand-in for the Hessian's diagonal.

        Within `drift` of where that diagonal was last measured, it replaces the differences on one side.
        """
        point, free = self.point[which], self.free[which]
        stale = ~(np.abs(point - self.measured_at[which]).max(axis=1) < drift)
        sides = np.stack([free, free & stale[:, None]])
        side, rows, axes = np.nonzero(sides)
        trials, rises = point[rows], np.zeros(sides.shape)
        trials[np.arange(len(rows)), axes] += np.where(side, -_DIFFERENCE, _DIFFERENCE)
        rises[sides] = self.cost(which[rows], trials) - self.value[which[rows]]
        self.measured_at[which[stale]] = point[stale]
        self.curvature[which[stale]] = rises.sum(axis=0)[stale] / _DIFFERENCE**2
        curvature = self.curvature[which]
        gradient = rises[0] / _DIFFERENCE - curvature * _DIFFERENCE / 2
        return gradient, np.maximum(np.maximum(curvature, np.abs(gradient)), _FLAT)

    def _advance(self, which: Indices, step: Floats, gradient: Floats) -> None:
        """Search along each step: back until the cost falls, or on if it fell by more than a parabola would."""
        step = step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / _STRIDE, 1)
        ample = self.value[which] + 0.6 * np.vecdot(gradient, step)
        failed = ~self._try(which, step)
        onward = ~failed & (self.value[which] < ample)
        self._gallop(which[onward], step[onward])
        for _ in range(_RETREATS):
            which, step = which[failed], step[failed] / 3
            if not which.size:
                break
            failed = ~self._try(which, step)

    def _descend(self, which: Indices) -> None:
        """Take BFGS steps, and note which problems reached a stationary point."""
        size, fresh = self.free.shape[1], np.ones(len(which), bool)
        self.converged[which] = False
        inverse = np.zeros((len(which), size, size))
        gradient, curvature = self._derivatives(which, 0.0)
        rough = ~fresh
        allowed = _STEPS + _STEPS_FOR_EACH_SCALE * self.free.sum(axis=1)
        for taken in range(allowed.max()):
            inverse[fresh] = np.eye(size) / curvature[fresh, None]
            step = -np.vecdot(inverse, gradient[:, None])
            # The gain that is left, by whichever of the two models of the Hessian promises more.
            left = np.maximum(-np.vecdot(gradient, step), np.vecdot(gradient, gradient / curvature)) / 2
            start, before, tolerance = self.point[which], self.value[which], self._tolerance(which)
            going = np.isfinite(left) & (left > tolerance)
            self._advance(which[going], step[going], gradient[going])
            gain = before - self.value[which]
            stalled = gain < tolerance / 100
            done = ~rough & (~going | (stalled & fresh) | (np.maximum(left, gain) < 100 * tolerance))
            self.converged[which[done]] = left[done] < _STALLED
            going = ~done & (taken < allowed[which])
            which, start, previous, inverse = which[going], start[going], gradient[going], inverse[going]
            stalled, rough = stalled[going], gain[going] > _FAR
            if not which.size:
                break
            drift = np.where(stalled, 0.0, np.where(rough, _ROUGH_DRIFT, _FINE_DRIFT))
            gradient, curvature = self._derivatives(which, drift)
            moved, change = self.point[which] - start, gradient - previous
            fresh = stalled | ~(np.vecdot(moved, change) > 0) | (np.abs(moved).max(axis=1) > 2 * _STRIDE)
            inverse = _secant_update(inverse, moved, change)

    def _probe(self, which: Indices, axis: int, rise: Floats | float) -> Floats:
        """Return how far one scale has to grow for the cost to `rise`, or 0 if it never does. Keep any gain on the way.

        On a plateau, any gain lies just short of where the cost first rises, so the bisection comes upon it.
        """
        start, level = self.point[which], self.value[which] + rise
        low, high, edge = np.zeros(len(which)), np.full(len(which), np.inf), np.zeros(len(which), bool)
        while (rows := np.flatnonzero((high - low > 0.5) & (low < _REACH))).size:
            length = np.minimum(2 * low[rows] + 0.5, (low[rows] + high[rows]) / 2)
            problems, point = which[rows], start[rows] + length[:, None] * self._unit(axis)
            value = self.cost(problems, point)
            better, rose = value < self.value[problems] - self._tolerance(problems), value > level[rows]
            self.point[problems[better]], self.value[problems[better]] = point[better], value[better]
            high[rows[rose]], low[rows[~rose]] = length[rose], length[~rose]
            edge[rows] |= rose & np.isfinite(value)
        return np.where(edge, high, 0.0)


def _secant_update(inverse: Floats, moved: Floats, change: Floats) -> Floats:
    """BFGS: the nearest inverse Hessian that maps the gradient's `change` to the step `moved`."""
    product = np.vecdot(moved, change)[:, None]
    mapped = np.vecdot(inverse, change[:, None])
    half = (moved * (1 + np.vecdot(change, mapped)[:, None] / product) / 2 - mapped) / product
    outer: Floats = half[:, :, None] * moved[:, None, :]
    return inverse + outer + outer.mT
