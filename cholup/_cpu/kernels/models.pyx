"""The kernels of the streaming models. They work in float64 whatever the samples' type. kernels.pyx has the map."""

include "common.pxi"

include "models/entry.pxi"
