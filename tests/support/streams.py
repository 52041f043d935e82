"""Seeded streams made of awkward stretches, and their weighted problems solved directly in high precision."""

from typing import NamedTuple

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.prec = 400


def _random(rng, n, dim):
    return rng.standard_normal((n, dim))


def _steady(rng, n, dim):
    return np.tile(rng.standard_normal(dim), (n, 1))


def _periodic(rng, n, dim):
    period = rng.integers(2, dim + 3)
    return rng.standard_normal((period, dim))[np.arange(n) % period]


def _silent(rng, n, dim):
    return _periodic(rng, n, dim) * (rng.random(dim) < 0.5)


def _held(rng, n, dim):
    return np.where(rng.random(dim) < 0.5, _steady(rng, n, dim), _periodic(rng, n, dim))


def _tone(rng, n, dim):
    period = rng.integers(5, 40)
    return np.sin(2 * np.pi / period * (np.arange(n)[:, None] % period - np.arange(dim)) + rng.random())


def _dummies(rng, n, dim):
    """An intercept and the dummies of the categories that are left. The first has none, and is often absent."""
    left = rng.permutation(np.arange(rng.integers(2), dim))[: rng.integers(1, dim + 1)]
    return np.maximum(np.eye(dim)[left[np.arange(n) % len(left)]], np.eye(dim)[0])


INPUTS = [_random, _steady, _periodic, _silent, _held, _tone, _dummies]


class Stretch(NamedTuple):
    name: str
    rows: np.ndarray  # [x y]
    weight: np.ndarray
    forgetting: np.ndarray | None


def compose(rng, dim, targets, dtype, forgetting, longest):
    """A few stretches. Long ones repeat their rows, which is the worst for rounding and quick for `Problem`."""
    truth, units, stretches = rng.standard_normal((dim, targets)), np.ones(dim + targets), []
    only_dummies, irregular = rng.random() < 0.35, forgetting < 1 and rng.random() < 0.3
    present = np.ones(dim)
    for _ in range(rng.integers(2, 6)):
        inputs = _dummies if only_dummies else INPUTS[rng.integers(len(INPUTS))]
        n = int(np.exp(rng.uniform(0, np.log(60)) if inputs is _random else rng.uniform(1, np.log(longest))))
        X, noise = inputs(rng, n, dim), rng.choice([0, 1e-6, 0.1, 0.1, 10]) * _periodic(rng, n, targets)
        rows, weight = np.hstack([X * present, X * present @ truth + noise]), np.ones(n)
        present[rng.integers(dim)] *= rng.random() < 0.7  # a variable may fall silent for good
        twist = rng.choice(["plain"] * 5 + ["outlier", "zero", "tiny", "gaps", "fractions", "scale", "units", "offset"])
        if twist == "outlier":
            at = rng.integers(n)
            rows[at, rng.random(dim + targets) < 0.6] *= 10 ** rng.uniform(3, 10)
            weight[at] = rng.choice([1, 1, 1e-20])
        elif twist in {"zero", "tiny"}:
            weight *= (twist == "tiny") * 10 ** rng.uniform(-30, -8)
        elif twist in {"gaps", "fractions"}:
            weight = rng.integers(0, 3, n) * 1.0 if twist == "gaps" else rng.random(n)
        elif twist in {"scale", "units"}:
            units = 10 ** rng.uniform(-5, 5, 1 if twist == "scale" else dim + targets)
        elif twist == "offset":
            rows += 2000
        own = rng.choice([forgetting, 1, forgetting**3, 0], n, p=[0.6, 0.2, 0.1999, 0.0001]) if irregular else None
        name = f"{n} {inputs.__name__[1:]} {twist}"
        stretches.append(Stretch(name, (rows * units).astype(dtype), weight.astype(dtype).astype(float), own))
    return stretches


def exact(array):
    return np.vectorize(mp.mpf, otypes=[object])(np.asarray(array, float))


def _roots(array):
    return np.array([mp.sqrt(max(value, 0)) for value in array], object)


def _length(vector):
    return mp.sqrt(sum(vector * vector))


def _inverse(matrix):
    """Of a positive definite matrix. Unlike a spectrum, elimination keeps the digits of entries that are tiny."""
    both = np.hstack([matrix, exact(np.eye(len(matrix)))])
    for k in range(len(matrix)):
        row = both[k] / both[k, k]
        both -= np.outer(both[:, k], row)
        both[k] = row
    return both[:, len(matrix) :]


class Spectrum:
    """A symmetric matrix with its variables scaled to unit size, largest singular value of its factor first."""

    def __init__(self, matrix):
        self.matrix, self.sizes = matrix, _roots(matrix.diagonal())
        squares, vectors = mp.eigsy(mp.matrix((matrix / np.outer(self.sizes, self.sizes)).tolist()))
        self.values, self.vectors = _roots(list(squares))[::-1], np.array(vectors.tolist(), object)[:, ::-1]
        self.rank = int(sum(self.values > 1e-55))

    def inverse(self, rank):
        if rank == len(self.matrix):
            return _inverse(self.matrix)
        half = self.vectors[:, :rank] / self.values[:rank] / self.sizes[:, None]
        return half @ half.T

    def shortest(self, solution):
        """Without its part in the null space, in the caller's units."""
        null = self.vectors[:, self.rank :] / self.sizes[:, None]
        null = null / [_length(column) for column in null.T]
        return solution - null @ (_inverse(null.T @ null) @ (null.T @ solution))


class Problem:
    """The distinct rows so far, and the sums of their weights ``w·a``."""

    def __init__(self, width):
        self.width, self.weights, self.fade = width, {}, mp.one
        self.n_samples, self.steps = 0, 0
        # count² − Σwa² is 2·pairs + repeats, which does not cancel unless weights are fractions.
        self.count, self.pairs, self.repeats, self.fractional = mp.zero, mp.zero, mp.zero, mp.zero

    def add(self, rows, weight, forgetting):
        age, later, (count, pairs, repeats, fractional) = mp.one, {}, [mp.zero] * 4
        for row, w, f in zip(
            map(tuple, rows[::-1].tolist()), weight[::-1].tolist(), forgetting[::-1].tolist(), strict=True
        ):
            if w:
                faded = age if w == 1 else age * w
                later[row] = later.get(row, 0) + faded
                count, pairs = count + faded, pairs + count * faded
                if w != 1:
                    repeats, fractional = repeats + faded * (faded - age), fractional + faded * (w % 1 != 0)
            age = age if f == 1 else age * f
        for row, w in self.weights.items():
            later[row] = later.get(row, 0) + w * age
        self.weights, self.fade = {row: w for row, w in later.items() if w}, self.fade * age
        self.pairs, self.count = self.pairs * age**2 + self.count * age * count + pairs, self.count * age + count
        self.repeats, self.fractional = self.repeats * age**2 + repeats, self.fractional * age + fractional
        self.n_samples, self.steps = self.n_samples + np.count_nonzero(weight), self.steps + len(rows)
        return self

    def arrays(self):
        rows = exact(np.reshape(list(self.weights), (-1, self.width)))
        return rows, np.array(list(self.weights.values()), object)

    def own_error(self):
        """The relative error that float64 arithmetic may leave in a factor, if every step repeats the same one."""
        return (self.steps + 50) * np.finfo(float).eps


def assert_near(what, said, expected, allowed):
    """Within `allowed`, beyond what storing the exact value in the result's dtype would do."""
    said, kind = np.asarray(said), np.finfo(np.asarray(said).dtype)
    for one, truth, room in np.broadcast(said, np.asarray(expected, object), np.asarray(allowed, object)):
        room = room + abs(truth) * float(kind.eps) + float(kind.tiny)
        overflows = np.isinf(one) and abs(truth) + room > float(kind.max)
        assert overflows or abs(mp.mpf(float(one)) - truth) <= room, (
            f"{what} is {said}, and not {np.asarray(expected, object).astype(float)}; {float(room):.3g} is allowed"
        )


UNDERFLOW = 1e-280  # what is smaller may be given up


def check_gaussian(said, problem, x, ridge=0.0, weighting="frequency", **_):
    rows, weights = problem.arrays()
    count, own = sum(weights), problem.own_error()
    assert_near("count", said["count"], count, own * count)
    if count < UNDERFLOW:
        assert count or (np.isnan(said["mean"]).all() and np.isnan(said["mahalanobis"]))
        return
    origin = rows[weights.argmax()]
    shift = weights @ (rows - origin) / count
    centred = rows - origin - shift
    scatter = (centred.T * weights) @ centred
    assert_near("mean", said["mean"], origin + shift, own * _roots(scatter.diagonal() / count))
    frequency = weighting == "frequency"
    divisor = (2 * problem.pairs + frequency * problem.repeats) / count
    cancelling = frequency * problem.fractional
    if np.isnan(said["covariance"]).any():
        assert divisor <= max(1e-6 * cancelling, UNDERFLOW), f"the divisor {float(divisor)} was given up"
        assert np.isnan(said["covariance"]).all() and np.isnan(said["mahalanobis"])
        return
    assert divisor > 0, "there is a covariance, but no divisor"
    own *= 1 + cancelling / divisor
    covariance = scatter / divisor + exact(ridge * np.eye(len(x)))
    # The mean has twice the digits of a float64, and a variable's gap from it no more.
    floor = (np.abs(origin) * 1e-30 * mp.sqrt(count) + UNDERFLOW) / mp.sqrt(divisor)
    spread = _roots(covariance.diagonal())
    allowed = own * np.outer(spread, spread) + np.outer(spread + floor, floor) + np.outer(floor, spread)
    assert_near("covariance", said["covariance"], covariance, allowed)
    if not all(spread):
        assert np.isnan(said["mahalanobis"])
        return
    spectrum = Spectrum(covariance)
    if spectrum.rank < len(x):
        assert np.isnan(said["mahalanobis"]), "a singular covariance gave a distance"
        return
    gap, least = exact(x) - origin - shift, spectrum.values[-1]
    distance = gap @ spectrum.inverse(len(x)) @ gap
    if np.isnan(said["mahalanobis"]):
        moving = all(spread > floor * 1e18) and distance < float(np.finfo(x.dtype).max) / 2
        assert least < 1e-4 or not moving, f"a covariance with σ = {float(least):.3g} was called singular"
    else:
        assert_near("mahalanobis", said["mahalanobis"], distance, min(own / least + 1e-13, 0.01) * (distance + 1))


def check_regression(said, problem, x, ridge=0.0, ridge_fades=False, weighting="frequency", **_):
    (rows, weights), dim, rank = problem.arrays(), len(x), int(said["rank"])
    count, own, eps = sum(weights), problem.own_error(), float(np.finfo(x.dtype).eps)
    assert_near("count", said["count"], count, own * count)
    assert np.isfinite(said["coef"]).all()
    if count < UNDERFLOW:
        return
    penalty = np.diag(exact(np.broadcast_to(ridge, dim)) * (problem.fade if ridge_fades else 1))
    data, bulk = (rows.T * weights) @ rows, (np.abs(rows).T * weights) @ np.abs(rows)
    gram, coef = data[:dim, :dim] + penalty, exact(said["coef"]).reshape(-1, dim)
    sizes, heard = _roots(gram.diagonal()), weights @ (rows[:, :dim] != 0) / count
    loud, heard = heard > 1e-8, heard + (penalty.diagonal() > 0) * (problem.fade if ridge_fades else 1)
    # Two collinear variables, now or earlier, may have cost a very faint one its digits.
    if rank < dim and all(sizes * heard > UNDERFLOW) and (dim < 3 or all(heard > 1e-24)):
        least = Spectrum(gram).values[-1]
        assert least < 0.01, f"rank {rank}, though σ = {float(least):.3g}"
    # A variable that has all but vanished may be left out, with the coefficient 0.
    held = _roots(penalty.diagonal()) * mp.sqrt(problem.fade if ridge_fades else 1) > 1e-8 * max(sizes)
    used = (loud | held) & (sizes * heard > UNDERFLOW) | (coef != 0).any(axis=0) | (rank == dim)
    assert all(sizes[used]), "a variable counts that the data never had"
    kept = np.flatnonzero(used | ~np.isnan(said["stds"]))
    if not len(kept):
        return
    spectrum, sizes = Spectrum(gram[np.ix_(kept, kept)]), sizes[kept]
    assert 0 < rank <= spectrum.rank, f"rank {rank}, where the data have {spectrum.rank}"
    least, dropped = spectrum.values[rank - 1], max(spectrum.values[rank:], default=0)
    assert dropped < (0.01 if x.dtype == np.float32 else 1e-4), f"rank {rank} leaves out σ = {float(dropped):.3g}"
    inverse, gram = spectrum.inverse(rank), gram[np.ix_(kept, kept)]
    variances, null = inverse.diagonal(), spectrum.vectors[:, rank:]
    clear = rank == len(kept) or (rank == spectrum.rank and least > 0.01)
    determined = np.array([clear and _length(row) < 1e-40 for row in null])
    assert not np.isnan(said["stds"][kept][determined]).any(), "no std for a coefficient that is determined"
    for m, found in enumerate(coef[:, kept]):
        moment, energy = data[kept, dim + m], data[dim + m, dim + m]
        best = inverse @ moment
        misfit = mp.sqrt(max(0, energy - best @ moment))
        whole = _length(sizes * best) + mp.sqrt(energy)
        # The perturbation bound of least squares, but never so wide that the answer could be noise.
        error = min(own * (whole + misfit / least) / least, 0.02 * whole) + UNDERFLOW
        size = whole + _length(sizes * found)
        if rank == len(kept):
            assert_near("coef", said["coef"].reshape(-1, dim)[m, kept], best, error / sizes)
            # The scaled bound says nothing of a variable that has long been silent. This one does.
            terms = bulk[np.ix_(kept, kept)] @ np.abs(best) + bulk[kept, dim + m] + penalty.diagonal()[kept] * abs(best)
            terms = np.abs(inverse) @ terms + UNDERFLOW / sizes
            terms = terms + held[kept] * 1e-20 * whole / sizes  # a ridge holds such a one at zero
            assert_near("a faint coef", said["coef"].reshape(-1, dim)[m, kept], best, 1e-3 * terms)
        else:
            slope = _length((gram @ found - moment) / sizes)
            assert slope <= 20 * (dropped + own) / least * size + 4 * eps * size + UNDERFLOW, "coef is no minimiser"
            slack = (error + whole * min(20 * dropped / least, 0.02)) / min(
                sizes[loud[kept]], default=min(sizes)
            ) + 4 * eps * _length(best)
            if rank == spectrum.rank and max(sizes) < 1e4 * min(sizes):
                shortest = spectrum.shortest(best)
                assert_near(
                    "the shortest coef",
                    said["coef"].reshape(-1, dim)[m, kept],
                    shortest,
                    slack * max(sizes) / min(sizes),
                )
            # Among several targets, this one may keep more directions. A faint variable's ties may be within rounding.
            ranks = range(rank, (spectrum.rank if len(coef) > 1 else rank) + 1)
            longest = max(_length((spectrum.inverse(own) @ moment)[loud[kept]]) for own in ranks)
            assert _length(found[loud[kept]]) <= 1.01 * longest + slack or _length(found) <= 1.01 * _length(best), (
                f"coef {said['coef']} is longer than {best.astype(float)}"
            )
        residuals = rows[:, kept] @ found - rows[:, dim + m]
        rss, blur = weights @ (residuals * residuals), (own + eps) * size + UNDERFLOW
        assert_near("rss", said["rss"].reshape(-1)[m], rss, blur * (2 * mp.sqrt(rss) + blur))
        freedom = (problem.n_samples if weighting == "reliability" else count) - rank
        if "stderr" in said and freedom > 0.01:
            stderr = said["stderr"].reshape(-1, dim)[m, kept]
            known = ~np.isnan(stderr)
            assert known[determined].all()
            scale = _roots(variances / freedom)[known]
            allowed = scale * (blur + mp.sqrt(rss) * (10 * (own + dropped) / least**2 + own * count / freedom))
            assert_near("stderr", stderr[known], scale * mp.sqrt(rss), allowed)
    point = exact(x)[kept]
    reach, outside = _length(point / sizes), _length(null.T @ (point / sizes))
    if np.isnan(said["std"]):
        assert np.delete(x, kept).any() or not clear or outside > 1e-40 * reach, "no std inside the row space"
    else:
        assert not np.delete(x, kept).any(), "a std along a variable that was left out"
        std = mp.sqrt(point @ inverse @ point)
        assert outside <= 0.02 * reach, "a std outside the row space"
        assert_near("std", said["std"], std, 10 * (own + dropped) / least**2 * reach)
