"""The CPU kernels. This module is compiled once for each instruction set and dtype.

    rank1/  rankk/  solve/  resize/  cholesky/  copy/  models/  rules/  gradients/  kalman/  xla/
                the families: each has a job, entry points and loops
    algebra/    rotations, reflections, substitution and pivots, on vectors
    layout/     where the numbers lie, and how they get into vectors: by lanes or by tiles
    machine/    the vector type, threads, and the table of tuning constants

models/, gradients/ and kalman/ need float64 alone and are compiled apart, and complex.pyx leaves out what is real.
A folder uses only the lines below it, and a family may also use another's entry.pxi. Each has a README.md.
An entry point fills a job, picks a task and calls `run`, which hands ranges of the batch to threads.

Kernels trust their arguments and never raise for bad data: they write a status for each item.
"""

include "common.pxi"
include "layout/results.pxi"
include "layout/renewing.pxi"
include "algebra/rule_forms.pxi"

include "copy/entry.pxi"
include "rank1/entry.pxi"
include "rankk/entry.pxi"
include "solve/entry.pxi"
include "resize/entry.pxi"
include "cholesky/entry.pxi"
include "rules/entry.pxi"
include "xla/entry.pxi"
include "plain/entry.pxi"
include "plain/learning.pxi"
