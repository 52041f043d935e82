"""The scripts in docs/examples run, and agree with libraries that do the same job another way.

Every script there is run without being listed. To check its numbers too, add a test that calls ``load``.
"""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from statsmodels.regression.linear_model import OLS
from statsmodels.tsa.statespace.structural import UnobservedComponents
from support.paths import ROOT

EXAMPLES = ROOT / "docs" / "examples"
NOT_RUN = {"demo", "digit_completion", "learned_forgetting"}  # `make demo` runs the first, tests/gradients the rest


def load(name, run_name=None):
    """Execute an example, and return its globals as attributes."""
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name=run_name))


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - NOT_RUN))
def test_runs_as_a_script(name, capsys):
    load(name, "__main__")
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed.split()


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # in filterpy's docstrings, when they are compiled
def test_unscented_filters_match_filterpy(backend, rng):
    from filterpy.kalman import MerweScaledSigmaPoints, UnscentedKalmanFilter

    example = load("unscented_filters")
    assert example.COVARIANCE_WEIGHTS[0] < -10
    batch = 19
    _, measurements = example.simulate(20, batch, rng)
    belief = example.initial_belief(batch)
    points = MerweScaledSigmaPoints(example.DIM, example.ALPHA, example.BETA, example.KAPPA)
    peers = [
        UnscentedKalmanFilter(example.DIM, 2, 1.0, example.measure, lambda x, _: example.move(x), points)
        for _ in range(batch)
    ]
    for peer in peers:
        peer.x = example.START.copy()
        peer.P, peer.Q, peer.R = (
            L @ L.T for L in (example.START_FACTOR, example.PROCESS_FACTOR, example.SENSOR_FACTOR)
        )

    for measured in measurements:
        belief, log_likelihood = example.step(belief, measured)
        for peer, z in zip(peers, measured, strict=True):
            peer.predict()
            peer.update(z)
        assert_allclose(belief.mean, [peer.x for peer in peers], rtol=0, atol=1e-8)
        assert_allclose(belief.factor, np.linalg.cholesky([peer.P for peer in peers]), rtol=0, atol=1e-8)
        assert_allclose(log_likelihood, [peer.log_likelihood for peer in peers], rtol=0, atol=1e-8)


def test_sliding_gp_matches_scikit_learn(backend, rng):
    example = load("sliding_gp")
    gp = example.SlidingGP(window=40, length_scale=1.5, noise=0.1)
    peer = GaussianProcessRegressor(RBF(gp.length_scale), alpha=gp.noise**2, optimizer=None)
    times, values = example.simulate(400, gp.noise, rng)

    for seen, (time, value) in enumerate(zip(times, values, strict=True), 1):
        gp.observe(time, value)
        if seen in {1, 2, gp.window, gp.window + 1, len(times)}:
            peer.fit(times[:seen, None][-gp.window :], values[:seen][-gp.window :])
            queries = time + np.linspace(-5, 2, 50)
            assert_allclose(gp.factor, peer.L_, rtol=0, atol=1e-11)
            assert_allclose(gp.predict(queries), peer.predict(queries[:, None], return_std=True), rtol=0, atol=1e-10)
            assert_allclose(gp.log_marginal_likelihood(), peer.log_marginal_likelihood_value_, rtol=1e-10)


def test_patch_anomalies_flags_the_defect_and_nothing_else(rng):
    example = load("patch_anomalies")
    frame, scores = example.inspect(rng)
    changed = np.zeros(frame.shape, bool)
    changed[example.DEFECT] = True
    assert_array_equal(scores > example.THRESHOLD, example.patches(changed).any(axis=-1))


@pytest.mark.parametrize("policy", ["linucb", "thompson"])
def test_digit_bandits_learn_to_name_most_digits(policy, rng):
    example = load("digit_bandits")
    rewards = example.play(getattr(example, policy), rng)
    assert rewards[-500:].mean() > 0.8  # by when two arms have come and two have gone
    assert 1400 < len(rewards) < 1650  # eight or nine of the ten digits are in use at a time


def test_rolling_trends_match_a_fit_of_each_window():
    example = load("rolling_trends")
    wide = example.rolling_trends(example.load_rates()).pivot(index="year", columns="country")
    rates, slopes, errors = (wide[name].to_numpy() for name in ("rate", "slope", "error"))
    years = wide.index.to_numpy()
    with_gaps = np.flatnonzero(np.isnan(rates).any(axis=0))
    assert len(with_gaps) > 20

    for country in [*with_gaps, *range(0, rates.shape[1], 20)]:
        expected = np.full((2, len(rates)), np.nan)
        for step, year in enumerate(years):
            kept = np.isfinite(rates[:, country]) & (year >= years) & (year - example.WINDOW < years)
            if kept.sum() >= example.FEWEST:
                design = np.vander(years[kept] - year, 2)
                fit = OLS(rates[kept, country], design).fit()
                expected[:, step] = fit.params[0], fit.bse[0]
        assert_allclose([slopes[:, country], errors[:, country]], expected, rtol=0, atol=1e-10)


def test_receptive_fields_become_selective(rng):
    example = load("receptive_fields")
    patches = example.whitened_patches(rng)
    before, after = (example.kurtosis(patches @ weights.T) for weights in example.learn(patches, rng))
    assert np.median(after) > 2 * np.median(before)


def test_beamforming_rejects_the_interferer_and_keeps_the_talker(rng):
    example = load("beamforming")
    wanted, unwanted, mask = example.simulate(rng)
    filters, talker = example.beamform(wanted + unwanted, mask), example.steering(example.TALKER)
    adaptive, fixed = (example.settled(example.gain(each, wanted, unwanted)) for each in (filters, talker))
    assert adaptive > 16
    assert adaptive > fixed + 8
    assert np.median(np.abs(np.vecdot(filters[-1], talker) - 1)) < 0.2


def test_smoothed_series_match_statsmodels():
    example = load("smoothed_series")
    names, rates = example.load_rates()
    rates = rates[[names.index(name) for name in example.SHOWN]]
    fitted, levels, errors = example.smooth(rates)
    for item, rate in enumerate(rates):
        peer = UnobservedComponents(rate, "smooth trend")
        peer.ssm.initialize_known(np.zeros(2), example.DIFFUSE * np.eye(2))
        smoothed = peer.smooth([fitted.R[item, 0, 0], fitted.Q[item, 1, 1]]).level
        settled = np.isfinite(rate).cumsum() > 2  # before which the diffuse start costs statsmodels its digits
        assert_allclose(levels[item, settled], smoothed.smoothed[settled], rtol=1e-5)
        assert_allclose(errors[item, settled] ** 2, smoothed.smoothed_cov[settled], rtol=1e-4, atol=1e-9)


def test_tracker_follows_each_object_and_no_clutter(rng):
    example = load("tracker")
    truth, frames = example.simulate(rng)
    paths = np.array(example.track(frames))
    close = (np.linalg.norm(paths[:, None] - truth, axis=-1) < 4 * example.SENSOR).sum(axis=-1)  # (tracks, objects)
    assert sorted(close.argmax(axis=1)) == list(range(example.OBJECTS))
    assert close.max(axis=1).min() > 0.6 * example.LIFETIME
