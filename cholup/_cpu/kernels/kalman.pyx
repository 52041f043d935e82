"""The Kalman filter and smoother, in float64 whatever the observations' type. kernels.pyx has the map."""

include "common.pxi"
include "algebra/triangles.pxi"

include "kalman/entry.pxi"
