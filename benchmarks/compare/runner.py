"""Give each contender a process and the same threads, and run them one at a time."""

import math
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace

from .cases import Case, Task, cases
from .contenders import CONTENDERS, Contender
from .measure import Outcome, Results, measure

SLOW = 0.5  # seconds a call, beyond which a peer is not run
THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
]


def limit_threads(threads: int) -> None:
    """Limit the processes that start from now on. XLA has no variable for it, and goes by the CPU affinity."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])


def projected_time(name: str, case: Case, results: Results) -> float:
    """Scale up the time of the largest batch of the same factors so far, or return 0 if there is none."""
    for earlier, outcomes in reversed(results.items()):
        if replace(earlier, batch=case.batch) == case and (seconds := outcomes[name].seconds):
            return seconds * case.batch / earlier.batch
    return 0.0


def best_of(rounds: Sequence[Results]) -> Results:
    """Each contender's shortest time for each case, unless it failed in any round."""

    def rank(outcome: Outcome) -> tuple[bool, float]:
        return outcome.status != "failed", outcome.seconds or math.inf

    return {
        case: {name: min((results[case][name] for results in rounds), key=rank) for name in outcomes}
        for case, outcomes in rounds[0].items()
    }


def run(task: Task, quick: bool) -> Results:
    """All contenders take a case before any takes the next, so that a drift in the machine's speed affects all."""
    processes: dict[Contender, ProcessPoolExecutor] = {}
    results: Results = {}

    def outcome(contender: Contender, case: Case) -> Outcome:
        if contender.max_dim and case.dim > contender.max_dim:
            return Outcome("slow", note=f"too long to compile beyond d={contender.max_dim}")
        if contender.role == "peer" and projected_time(contender.name, case, results) > SLOW:
            return Outcome("slow", note=f"over {SLOW} s a call, going by a smaller batch")
        if contender not in processes:
            processes[contender] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return processes[contender].submit(measure, contender.set_up, case).result()
        except BrokenProcessPool:
            processes.pop(contender).shutdown()
            return Outcome("failed", note="its process died")

    try:
        for case in cases(task, quick):
            print(f"{task}: {case}", file=sys.stderr)
            results[case] = {contender.name: outcome(contender, case) for contender in CONTENDERS[task]}
    finally:
        for process in processes.values():
            process.shutdown(cancel_futures=True)
    return results
