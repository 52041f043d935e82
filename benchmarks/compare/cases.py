"""What is timed: the tasks and their sizes."""

from dataclasses import dataclass
from typing import Literal

Task = Literal["batch", "single", "cholesky", "solve_mat", "rules", "scan", "table", "kalman"]
TASKS: tuple[Task, ...] = ("batch", "single", "cholesky", "solve_mat", "rules", "scan", "table", "kalman")
RULES = ("bcm", "oja", "voja", "pes")

SWEEP_BATCH = 1000  # while dim varies
SWEEP_DIM = 16  # while batch varies


@dataclass(frozen=True)
class Case:
    """`batch` factors of size `dim` that take `rows` vectors each, or for a rule, weights of `rows` by `dim`.

    For `solve_mat` the vectors are right-hand sides.
    A scan takes `batch` series of `rows` rows and keeps each row's `record`. It has a `window`, or else forgets.
    A table holds such series as shuffled rows with a key and a date.
    Kalman filters have `dim` states and see `observed` values in each row. `gaps` blanks a tenth of the rows.
    """

    task: Task
    batch: int
    dim: int
    rows: int = 1
    rule: str = ""
    record: str = ""
    window: int = 0
    observed: int = 0
    gaps: bool = False

    @property
    def dtype(self) -> str:
        return "float32" if self.task in ("batch", "rules") else "float64"

    @property
    def elements(self) -> int:
        """How many numbers a step has to read and write."""
        return self.batch * (self.rows * self.dim if self.rule else self.dim * (self.dim + 1) // 2)

    def __str__(self) -> str:
        if self.task == "kalman":
            sizes = f"{self.batch}×{self.rows}, n={self.dim} m={self.observed}"
            return f"{self.record} {sizes}, {'gaps' if self.gaps else 'no gaps'}"
        if self.task in ("scan", "table"):
            memory = f"window {self.window}" if self.window else "forgetting"
            return f"{self.record} {self.batch}×{self.rows}×{self.dim}, {memory}"
        if self.task == "rules":
            return f"{self.rule} {self.batch}×{self.rows}×{self.dim}"
        if self.task == "solve_mat":
            return f"d={self.dim} batch={self.batch} k={self.rows}"
        return f"n={self.dim} k={self.rows}" if self.task == "single" else f"d={self.dim} batch={self.batch}"


def cases(task: Task, quick: bool) -> list[Case]:
    """Return a task's cases. Batches of one size of factor come in ascending order; panels of series do not."""
    if task == "kalman":
        models = [(1, 20_000, 4, 2), (1024, 200, 4, 2), (256, 200, 8, 4), (64, 200, 16, 4)]
        return [
            Case(task, batch, n, rows, record=record, observed=m, gaps=gaps)
            for record in ("filtered", "smoothed")
            for gaps in (True, False)
            for batch, rows, n, m in ([(3, 30, 3, 2)] if quick else models)
        ]
    if task == "table":
        panels = [(3, 300, 3)] if quick else [(200, 1000, 4), (64, 2000, 16), (1, 200_000, 4)]
        return [Case(task, batch, dim, rows, record="coef", window=250) for batch, rows, dim in panels]
    if task == "scan":
        fits = [(1, 300, 3), (3, 300, 3)] if quick else [(128, 2000, 5), (64, 2000, 16), (1, 2000, 5), (1, 2000, 16)]
        kinds = {"coef": fits if quick else [*fits, (1, 200_000, 5)], "covariance": [(1, 300 if quick else 20_000, 8)]}
        return [
            Case(task, batch, dim, rows, record=record, window=window)
            for record in kinds
            for window in (250, 0)
            for batch, rows, dim in kinds[record]
        ]
    if task == "cholesky":
        stacks = [(1, 4), (4096, 4), (4096, 8), (4096, 16), (1, 32), (1024, 32), (256, 64), (16, 200), (1, 1000)]
        return [Case(task, batch, dim) for batch, dim in ([(7, 3)] if quick else stacks)]
    if task == "solve_mat":
        systems = [(7, 3, 2)] if quick else [(1, 8, 8), (4096, 8, 8), (256, 32, 32), (1, 500, 100)]
        return [Case(task, *system) for system in systems]
    if task == "single":
        return [Case(task, 1, n, k) for n in ([37] if quick else [64, 251, 1000]) for k in (1, 8, 64)]
    if task == "rules":
        shapes = [(1, 101, 67), (256, 64, 100), (64, 2000, 7), (1, 1000, 1000), (1, 4000, 4000)]
        shapes = [(1, 11, 7), (3, 11, 7)] if quick else shapes
        return [Case(task, batch, n_pre, n_post, rule) for rule in RULES for batch, n_post, n_pre in shapes]
    dims = [3] if quick else [3, 4, 8, 13, 32, 47, 64]
    batches = [1, 7, SWEEP_BATCH] if quick else [1, 7, 64, SWEEP_BATCH, 4096, 33333]
    few_and_large = [] if quick else [(128, 37)]
    beyond_cache = [] if quick else [(16, 262144), (32, 65536), (64, 16384), (128, 4096)]
    sizes = [(dim, SWEEP_BATCH) for dim in dims] + [(SWEEP_DIM, batch) for batch in batches]
    return [Case(task, batch, dim) for dim, batch in sorted(sizes + few_and_large + beyond_cache)]
