"""The derivatives of the update. They work in float64 whatever the arrays' type. kernels.pyx has the map."""

include "common.pxi"

include "gradients/entry.pxi"
