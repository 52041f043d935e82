"""Check and time one contender on one case. This runs in the contender's process."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Literal

from . import problems
from .cases import Case

BLOCK, BLOCKS = 0.012, 7  # seconds in a block of calls, and how many blocks
PATIENCE = 0.3  # seconds after which no new block starts


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "missing", "failed", "slow", "n/a"]
    seconds: float | None = None
    error: float | None = None
    note: str = ""


Results = dict[Case, dict[str, Outcome]]  # by case and contender's name


def mean_time(step: Callable[[], object], seconds: float) -> float:
    """Return the time of a call, over a block that lasts at least `seconds`."""
    calls, burst, start = 0, 1, time.perf_counter()
    while True:
        for _ in range(burst):
            step()
        calls += burst
        elapsed = time.perf_counter() - start
        if elapsed >= seconds:
            return elapsed / calls
        burst = calls // 4 + 1  # reading the clock after every call would slow the shortest ones


def best_time(step: Callable[[], object]) -> float:
    # At least two blocks: a virtual machine can take ten times as long over memory that is new to it.
    best = mean_time(step, BLOCK)
    deadline = time.perf_counter() + PATIENCE - best
    for _ in range(BLOCKS - 1):
        best = min(best, mean_time(step, BLOCK))
        if time.perf_counter() > deadline:
            break
    return best


def measure(set_up: str, case: Case) -> Outcome:
    module, function = set_up.split(".")
    try:
        prepare = getattr(import_module(f".{module}", __package__), function)
        problem = problems.make(case)
        trial = prepare(problem)
        trial.step()
        error = problems.check(problem, trial.result()) if trial.result else None
        return Outcome("ok", best_time(trial.step), error)
    except ModuleNotFoundError as exception:
        return Outcome("missing", note=str(exception))
    except NotImplementedError as exception:
        return Outcome("n/a", note=str(exception))
    except Exception as exception:
        first_line = str(exception).strip().partition("\n")[0]
        return Outcome("failed", note=f"{type(exception).__name__}: {first_line}")
