"""simdkalman, asked for nothing but the states' means."""

import numpy as np
import simdkalman

from .problems import StateSpace, Trial, keeping


def kalman(problem: StateSpace) -> Trial:
    F, H, Q, R = problem.matrices
    peer, record = simdkalman.KalmanFilter(F, Q, H, R), problem.case.record
    wanted = {"filtered": record == "filtered", "smoothed": record == "smoothed", "observations": False}
    return keeping(
        lambda: peer.compute(problem.Y, 0, np.zeros(len(F)), np.eye(len(F)), covariances=False, **wanted),
        lambda result: getattr(result, record).states.mean,
    )
