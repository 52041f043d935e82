"""The derivatives of the update, and `update_scan`, in float64 whatever the arrays' type. kernels.pyx has the map."""

include "common.pxi"

include "gradients/entry.pxi"
include "gradients/stream.pxi"
include "gradients/scanning.pxi"
