# What every .pyx file starts with: the layers below the families.

# The included files use these.
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals  # no-cython-lint
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc  # no-cython-lint
from cpython.pycapsule cimport PyCapsule_New  # no-cython-lint
from cython.parallel cimport prange, threadid  # no-cython-lint
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON, FLT_MAX, FLT_MIN  # no-cython-lint
from libc.limits cimport INT_MAX  # no-cython-lint
from libc.math cimport INFINITY, M_PI, NAN, fabs, isfinite, ldexp, log, sqrt  # no-cython-lint
from libc.stdlib cimport llabs  # no-cython-lint
from libc.string cimport memcpy, memmove, memset  # no-cython-lint

cnp.import_array()

include "machine/headers.pxi"
include "machine/tuning.pxi"
include "machine/vectors.pxi"
include "machine/scheduler.pxi"
include "machine/scratch.pxi"

include "layout/matrices.pxi"
include "layout/operands.pxi"
include "layout/dtypes.pxi"
include "layout/mistakes.pxi"
include "layout/choice.pxi"
include "layout/lanes.pxi"
include "layout/tiles.pxi"
include "layout/prefetch.pxi"
include "layout/elements.pxi"
include "layout/values.pxi"
include "layout/runs.pxi"

include "algebra/pivots.pxi"
include "algebra/rotations.pxi"
include "algebra/group_rotations.pxi"
include "algebra/reflections.pxi"
include "algebra/substitution.pxi"
include "algebra/products.pxi"
include "algebra/symmetry.pxi"
include "algebra/factoring.pxi"
include "algebra/semidefinite.pxi"
