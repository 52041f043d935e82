"""Who takes part in each task. Set-ups are named, not imported, so that each library loads only in its own process."""

from typing import Literal, NamedTuple

from .cases import Task


class Contender(NamedTuple):
    name: str
    set_up: str  # module.function in this package, which turns a problem into a Trial
    role: Literal["cholup", "peer", "floor"] = "peer"
    max_dim: int | None = None  # beyond which it takes too long to compile


FLOOR = Contender("Memory floor", "with_c.floor", "floor")
HYHOUND = Contender("hyhound", "with_hyhound.update")
CHOLDATE = Contender("choldate (float64)", "with_choldate.update")
NUMPY = Contender("NumPy refactoring", "with_numpy.refactor")
TORCH = Contender("PyTorch refactoring", "with_torch.refactor")

CONTENDERS: dict[Task, list[Contender]] = {
    "batch": [
        Contender("cholup bank", "with_cholup.bank", "cholup"),
        Contender("cholup array", "with_cholup.array", "cholup"),
        Contender("cholup new array", "with_cholup.new_array", "cholup"),
        FLOOR,
        Contender("Textbook C", "with_c.textbook"),
        HYHOUND,
        CHOLDATE,
        Contender("TFP on JAX", "with_jax.tfp_update"),
        Contender("jax.lax", "with_jax.update", max_dim=64),
        NUMPY,
        TORCH,
    ],
    "single": [
        Contender("cholup F order", "with_cholup.single_f", "cholup"),
        Contender("cholup C order", "with_cholup.single_c", "cholup"),
        FLOOR,
        HYHOUND,
        CHOLDATE,
        Contender("LAPACK refactoring", "with_scipy.refactor"),
        NUMPY,
        TORCH,
    ],
    "cholesky": [
        Contender("cholup", "with_cholup.cholesky", "cholup"),
        Contender("NumPy", "with_numpy.cholesky"),
        Contender("PyTorch", "with_torch.cholesky"),
        Contender("Jitted JAX", "with_jax.cholesky"),
    ],
    "solve_mat": [
        Contender("cholup", "with_cholup.solve_mat", "cholup"),
        Contender("NumPy, from the matrix", "with_numpy.solve_mat"),
        Contender("PyTorch", "with_torch.solve_mat"),
        Contender("Jitted JAX", "with_jax.solve_mat"),
    ],
    "rules": [
        Contender("cholup", "with_cholup.rule", "cholup"),
        FLOOR,
        Contender("NumPy", "with_numpy.rule"),
        Contender("Jitted JAX", "with_jax.rule"),
        Contender("BLAS ger", "with_scipy.ger"),
    ],
    "scan": [
        Contender("cholup", "with_cholup.scan", "cholup"),
        Contender("polars-ols", "with_polars.scan"),
        Contender("statsmodels", "with_statsmodels.scan"),
        Contender("pandas", "with_pandas.scan"),
    ],
    "table": [
        Contender("cholup", "with_cholup.table", "cholup"),
        Contender("polars-ols", "with_polars.table"),
        Contender("statsmodels", "with_statsmodels.table"),
    ],
    "kalman": [
        Contender("cholup", "with_cholup.kalman", "cholup"),
        Contender("simdkalman", "with_simdkalman.kalman"),
        Contender("statsmodels", "with_statsmodels.kalman"),
        Contender("Jitted JAX", "with_jax.kalman"),
    ],
}
