"""The CPU kernels. This module is compiled once for each instruction set and dtype.

    rank1/  rankk/  solve/  copy/  models/  rules/    the families: each has a job, entry points and loops
    algebra/    rotations, reflections, substitution and pivots, on vectors
    layout/     where the numbers lie, and how they get into vectors: by lanes or by tiles
    machine/    the vector type, threads, and the table of tuning constants

A folder uses only the lines below it, and a family may also use another's entry.pxi. Each has a README.md.
An entry point fills a job, picks a task and calls `run`, which hands ranges of the batch to threads.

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

include "machine/headers.pxi"
include "machine/tuning.pxi"
include "machine/vectors.pxi"
include "machine/scheduler.pxi"

include "layout/operands.pxi"
include "layout/plain.pxi"
include "layout/choice.pxi"
include "layout/lanes.pxi"
include "layout/tiles.pxi"
include "layout/prefetch.pxi"

include "algebra/pivots.pxi"
include "algebra/rotations.pxi"
include "algebra/reflections.pxi"
include "algebra/substitution.pxi"

include "copy/entry.pxi"
include "rank1/entry.pxi"
include "rankk/entry.pxi"
include "solve/entry.pxi"
include "rules/entry.pxi"
include "models/steps.pxi"
include "models/row_squares.pxi"
