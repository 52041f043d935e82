"""Track objects that come and go, from unlabelled detections with misses and clutter. The scene is simulated.

One `KalmanFilter` holds all the tracks. Each frame measures every detection's distance from every track in one call.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

import cholup

Floats = NDArray[np.float64]

FRAMES, OBJECTS, LIFETIME, SIDE = 120, 10, 45, 100.0
DETECTED, CLUTTER = 0.9, 2.0  # the chance of seeing an object, and false detections in a frame
SENSOR, ACCELERATION, SPEED = 0.3, 0.05, 0.7  # standard deviations
GATE = 13.8  # 99.9% of chi-squared with two degrees of freedom
CONFIRMED, PATIENCE = 5, 3  # hits that make a track real, and misses in a row that it then survives

# The state is a position and a velocity in the plane.
F, H = np.eye(4) + np.eye(4, k=2), np.eye(2, 4)
PUSH = ACCELERATION * np.vstack([np.eye(2) / 2, np.eye(2)])  # so Q is singular
START = np.diag([SENSOR, SENSOR, SPEED, SPEED]) ** 2


def simulate(rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
    """Return the true positions as (objects, frames, 2), with NaN while absent, and each frame's detections."""
    truth = np.full((OBJECTS, FRAMES, 2), np.nan)
    for positions, born in zip(truth, rng.integers(FRAMES - LIFETIME, size=OBJECTS), strict=True):
        state = np.concatenate([rng.uniform(0.2 * SIDE, 0.8 * SIDE, 2), rng.normal(0, SPEED, 2)])
        for frame in range(born, born + LIFETIME):
            positions[frame], state = H @ state, F @ state + PUSH @ rng.standard_normal(2)
    seen = np.isfinite(truth[..., 0]) & (rng.random((OBJECTS, FRAMES)) < DETECTED)
    measured = rng.normal(truth, SENSOR)
    clutter = [rng.uniform(0, SIDE, (count, 2)) for count in rng.poisson(CLUTTER, FRAMES)]
    return truth, [rng.permutation(np.vstack([measured[seen[:, t], t], clutter[t]])) for t in range(FRAMES)]


def new_tracks(detections: Floats) -> cholup.KalmanFilter:
    return cholup.KalmanFilter(F, H, PUSH @ PUSH.T, SENSOR**2, len(detections), mean=detections @ H, covariance=START)


def track(frames: list[Floats]) -> list[Floats]:
    """Return each confirmed track as (frames, 2), with NaN where it had no detection."""
    tracks, started = new_tracks(np.empty((0, 2))), 0
    ledger = np.empty((0, 3), int)  # each track's name, hits, and misses in a row
    paths: dict[int, Floats] = defaultdict(lambda: np.full((len(frames), 2), np.nan))
    for frame, detections in enumerate(frames):
        tracks.predict()
        distances = tracks.mahalanobis(detections[:, None])  # (detections, tracks)
        names, hits, misses = ledger.T
        # Confirmed tracks have the first claim, or a new one's wide gate would steal their detections.
        gains = np.where(distances < GATE, GATE - distances + GATE * (hits >= CONFIRMED), 0)
        pairs = np.array(linear_sum_assignment(gains, maximize=True))
        used, matched = pairs[:, gains[*pairs] > 0]
        tracks.update(detections[used], index=matched)

        hits[matched] += 1
        misses += 1
        misses[matched] = 0
        for name, position in zip(names[matched], tracks.mean[matched, :2], strict=True):
            paths[name][frame] = position

        kept = np.flatnonzero(misses <= np.where(hits >= CONFIRMED, PATIENCE, 0))
        unexplained = np.delete(detections, used, axis=0)
        tracks = cholup.concatenate([tracks.take(kept), new_tracks(unexplained)])
        ledger = np.vstack([ledger[kept], *([started + i, 1, 0] for i in range(len(unexplained)))])
        started += len(unexplained)
    return [path for path in paths.values() if 1 + np.isfinite(path[:, 0]).sum() >= CONFIRMED]


def plot(frames: list[Floats], paths: list[Floats], file: Path) -> None:
    figure = Figure(figsize=(11, 5), layout="constrained")
    plane, timeline = figure.subplots(1, 2)
    points, times = np.vstack(frames), np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    plane.plot(*points.T, ".", color="0.7", markersize=3)
    timeline.plot(times, points[:, 0], ".", color="0.7", markersize=3)
    for path in paths:
        seen = np.flatnonzero(np.isfinite(path[:, 0]))
        plane.plot(*path[seen].T, marker="o", markevery=[0])
        timeline.plot(seen, path[seen, 0], marker="o", markevery=[0])
    plane.set(xlabel="x", ylabel="y", aspect="equal", title="Detections in grey, and confirmed tracks")
    timeline.set(xlabel="frame", ylabel="x", title="Tracks start at a dot")
    figure.savefig(file)


def main() -> None:
    _, frames = simulate(np.random.default_rng(0))
    paths = track(frames)
    print(f"{sum(map(len, frames))} detections of {OBJECTS} objects and clutter gave {len(paths)} confirmed tracks")
    file = Path(tempfile.mkdtemp(prefix="cholup-")) / "tracker.png"
    plot(frames, paths, file)
    print(f"plot saved as {file}")


if __name__ == "__main__":
    main()
