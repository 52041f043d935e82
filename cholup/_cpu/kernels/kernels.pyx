"""The CPU kernels. This module is compiled once for each instruction set and dtype.

Kernels trust their arguments and never raise for bad data: they write a status for each item.
"""

# The included files use these.
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals  # no-cython-lint
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc  # no-cython-lint
from cython.parallel cimport prange, threadid  # no-cython-lint
from libc.float cimport DBL_MIN, FLT_MIN  # no-cython-lint
from libc.limits cimport INT_MAX  # no-cython-lint
from libc.math cimport NAN, isfinite, sqrt  # no-cython-lint
from libc.stdlib cimport llabs  # no-cython-lint
from libc.string cimport memcpy, memmove, memset  # no-cython-lint

cnp.import_array()

include "headers.pxi"
include "operands.pxi"
include "scheduler.pxi"
include "choice.pxi"
include "lanes.pxi"
include "tiles.pxi"
include "stream.pxi"
include "pivots.pxi"
include "rotations.pxi"
include "reflections.pxi"
include "substitution.pxi"
include "copy.pxi"
include "update.pxi"
include "update_many.pxi"
include "solve.pxi"
include "steps.pxi"
include "row_squares.pxi"
include "outer_product.pxi"
include "rules.pxi"
include "shortcut.pxi"
