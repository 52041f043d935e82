"""The kernels of the streaming models. They work in float64 whatever the samples' type. kernels.pyx has the map."""

include "common.pxi"
include "algebra/triangles.pxi"
include "algebra/folding.pxi"
include "algebra/singular_values.pxi"
include "algebra/shortest.pxi"

include "models/entry.pxi"
include "models/rolling.pxi"
