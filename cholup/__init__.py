"""Batched, masked Cholesky updates and online learning rules for NumPy, that never silently lose a factor."""

from . import _names, rules
from ._config import __version__, show_config
from ._core.status import FactorError, Status
from ._factors.bank import CholeskyBank
from ._factors.factoring import cholesky
from ._factors.holder import concatenate
from ._factors.online_op import cholesky_update
from ._factors.resize import delete, insert, insert_many
from ._factors.scan import update_scan
from ._factors.solves import color, inv_quad, logdet, solve_mat, solve_vec, whiten
from ._factors.updates import downdate, update, update_many
from ._kalman.filter import KalmanFilter
from ._models.covariance import StreamingCovariance
from ._models.least_squares import RecursiveLeastSquares
from ._saving.state import load

__all__ = [
    "CholeskyBank",
    "FactorError",
    "KalmanFilter",
    "RecursiveLeastSquares",
    "Status",
    "StreamingCovariance",
    "__version__",
    "cholesky",
    "cholesky_update",
    "color",
    "concatenate",
    "delete",
    "downdate",
    "insert",
    "insert_many",
    "inv_quad",
    "load",
    "logdet",
    "rules",
    "show_config",
    "solve_mat",
    "solve_vec",
    "update",
    "update_many",
    "update_scan",
    "whiten",
]

_names.publish(globals())
_names.keep_former_paths()
