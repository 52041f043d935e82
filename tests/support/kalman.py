"""Random state-space models, and what statsmodels and mpmath make of them."""

import numpy as np

import cholup

RECORDS = "forecast", "forecast_covariance", "mahalanobis", "logpdf", "mean", "variance", "covariance"


def covariances(rng, front, dim):
    roots = rng.standard_normal((*front, dim, dim + 2))
    return roots @ roots.mT / (dim + 2) + 0.1 * np.eye(dim)


def matrices(rng, n, m, front=()):
    return {
        "F": rng.standard_normal((*front, n, n)) * 0.8 / np.sqrt(n),
        "H": rng.standard_normal((*front, m, n)),
        "Q": covariances(rng, front, n),
        "R": covariances(rng, front, m),
    }


def random_filter(rng, n, m, batch=(), shared=True, **keywords):
    start = {"mean": rng.standard_normal((*batch, n)), "covariance": covariances(rng, batch, n)}
    return cholup.KalmanFilter(**matrices(rng, n, m, () if shared else batch), batch=batch, **start, **keywords)


def observations(rng, *shape, missing=0.25):
    return np.where(rng.random(shape) < missing, np.nan, rng.standard_normal(shape))


def state_of(kf):
    """One row for each item."""
    return np.concatenate([kf.mean, kf.factors().reshape(*kf.batch, kf.F.shape[-1] ** 2)], axis=-1)


def assert_same_paths(found, expected, tolerance=0.0):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, err_msg=name, strict=True)


def by_statsmodels(mean, covariance, Y, F, H, Q, R, offset):
    """The filtered and smoothed paths of one series, and the state after it. Every matrix has an axis of rows."""
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

    model = KalmanSmoother(Y.shape[1], len(mean), tolerance=0)
    model.bind(np.ascontiguousarray(Y))
    model["selection"] = np.eye(len(mean))
    for name, values in {"transition": F, "design": H, "state_cov": Q, "obs_cov": R, "state_intercept": offset}.items():
        model[name] = np.asfortranarray(np.moveaxis(values, 0, -1))
    model.initialize_known(mean, covariance)
    theirs = model.smooth()

    def read(name):
        return np.moveaxis(getattr(theirs, name), -1, 0)

    forecasts = {
        "forecast": read("forecasts"),
        "forecast_covariance": read("forecasts_error_cov"),
        "mahalanobis": np.zeros(len(Y)),
        "logpdf": theirs.llf_obs,
    }
    for t, seen in enumerate(~np.isnan(Y)):
        error = (Y - forecasts["forecast"])[t, seen]
        forecasts["mahalanobis"][t] = error @ np.linalg.solve(forecasts["forecast_covariance"][t][seen][:, seen], error)
    filtered, smoothed = (
        forecasts | {"mean": read(name), "variance": np.diagonal(P := read(f"{name}_cov"), 0, 1, 2), "covariance": P}
        for name in ("filtered_state", "smoothed_state")
    )
    return filtered, smoothed, (read("predicted_state")[-1], read("predicted_state_cov")[-1])


def by_mpmath(F, H, Q, R, covariance, Y):
    """The textbook filter and the Rauch-Tung-Striebel smoother in 120 digits, from a mean of zero."""
    import mpmath

    def rounded(states):
        means, matrices = (np.array([part.tolist() for part in parts], float) for parts in zip(*states, strict=True))
        return {"mean": means[..., 0], "variance": np.diagonal(matrices, 0, 1, 2), "logpdf": np.array(logpdf, float)}

    with mpmath.workdps(120):
        F, H, Q, R, P = (mpmath.matrix(np.asarray(a, float).tolist()) for a in (F, H, Q, R, covariance))
        x, filtered, logpdf = mpmath.zeros(F.rows, 1), [], []
        for y in Y:
            S, error = H * P * H.T + R, mpmath.matrix(y.tolist()) - H * x
            logpdf.append(-(mpmath.log(mpmath.det(2 * mpmath.pi * S)) + (error.T * S**-1 * error)[0]) / 2)
            gain = P * H.T * S**-1
            filtered.append((x + gain * error, P - gain * H * P))
            x, P = F * filtered[-1][0], F * filtered[-1][1] * F.T + Q
        smoothed = [filtered[-1]]
        for x, P in filtered[-2::-1]:
            ahead = F * P * F.T + Q
            gain, later = P * F.T * ahead**-1, smoothed[0]
            smoothed.insert(0, (x + gain * (later[0] - F * x), P + gain * (later[1] - ahead) * gain.T))
        return rounded(filtered), rounded(smoothed)
