"""The kernels for complex factors: those of kernels.pyx, which has the map, without the learning rules."""

include "common.pxi"
include "layout/results.pxi"
include "layout/renewing.pxi"

include "copy/entry.pxi"
include "rank1/entry.pxi"
include "rankk/entry.pxi"
include "solve/entry.pxi"
include "resize/entry.pxi"
include "plain/entry.pxi"
include "cholesky/entry.pxi"
