"""Expectation propagation (Minka, 2001) for probit labels that share F Gaussian factors.

    f ~ N(0, I)      P(y_i = 1 | f) = Φ(o_i + u_i)      u_i = w_i·f

Each known label's likelihood is replaced by a *site* exp(ν_i·u_i − ½·τ_i·u_i²), so that a row's belief about
f stays Gaussian. A site touches one direction of f, so a sweep over N labels costs N·F², not N³.

Shapes: `offsets` (M, N); `signs` (M, N), of +1, −1, and 0 for unknown; `loadings` (N, F).
A `belief` is (F + 1, F): the covariance of f, and below it the mean.
"""

import math

import numpy as np

from crfbench.jit import kernel

_MAX_SWEEPS = 50
_TOLERANCE = 1e-3
"""Sweeps end when no site moves its own u by this many standard deviations. The error left is far less."""
_FAR_TAIL = -25.0
_ROOT_TWO, _ROOT_TWO_PI = math.sqrt(2), math.sqrt(2 * math.pi)


@kernel
def posteriors(offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """(M, F + 1, F), each row's belief given its known labels."""
    beliefs = np.empty((len(offsets), loadings.shape[1] + 1, loadings.shape[1]))
    for row in range(len(offsets)):
        _settle(offsets[row], signs[row], loadings, beliefs[row])
    return beliefs


@kernel
def conditional_probabilities(offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """(M, N), P(y_i = 1) given the row's known labels, which themselves get 0 or 1."""
    labels, factors = loadings.shape
    chances, belief, spread = np.empty(signs.shape), np.empty((factors + 1, factors)), np.empty(factors)
    for row in range(len(offsets)):
        _settle(offsets[row], signs[row], loadings, belief)
        for label in range(labels):
            if signs[row, label]:
                chances[row, label] = signs[row, label] > 0
                continue
            mean, variance = project(belief, loadings[label], spread)
            chances[row, label] = _normal_cdf((offsets[row, label] + mean) / math.sqrt(1 + variance))
    return chances


@kernel
def log_likelihood(
    offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's log P(its known labels), and the gradients of their sum by `offsets` and by `loadings`.

    At a fixed point the gradient is that of each label's own probability, with its cavity held (Seeger, 2005).
    """
    labels, factors = loadings.shape
    values = np.empty(len(offsets))
    by_offsets, by_loadings = np.zeros(offsets.shape), np.zeros(loadings.shape)
    belief, spread = np.empty((factors + 1, factors)), np.empty(factors)
    for row in range(len(offsets)):
        taus, nus, log_determinant = _settle(offsets[row], signs[row], loadings, belief)
        values[row] = log_determinant / 2
        for label in range(labels):
            if not signs[row, label]:
                continue
            tau, nu = taus[label], nus[label]
            mean, variance = project(belief, loadings[label], spread)
            centre, width = _cavity(mean, variance, tau, nu)
            chance, slope, bend = probit(signs[row, label], offsets[row, label] + centre, width)
            values[row] += math.log(chance) + nu * mean / 2 - _log_site_mass(centre, width, tau, nu)
            by_offsets[row, label] = slope
            along = (slope * (tau * mean - nu + slope) - bend) / (1 - tau * variance)
            for factor in range(factors):
                by_loadings[label, factor] += slope * belief[-1, factor] + along * spread[factor]
    return values, by_offsets, by_loadings


@kernel
def _settle(
    offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray, belief: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Write one row's `belief`. Returns its sites' τ and ν, and the log-determinant of its covariance."""
    labels, factors = loadings.shape
    belief.fill(0)
    for factor in range(factors):
        belief[factor, factor] = 1
    taus, nus, spread, log_determinant = np.zeros(labels), np.zeros(labels), np.empty(factors), 0.0
    for _ in range(_MAX_SWEEPS):
        moved = 0.0
        for label in range(labels):
            if not signs[label]:
                continue
            mean, variance = project(belief, loadings[label], spread)
            centre, width = _cavity(mean, variance, taus[label], nus[label])
            _, slope, bend = probit(signs[label], offsets[label] + centre, width)
            tau, nu = bend / (1 - bend * width), (slope + bend * centre) / (1 - bend * width)
            growth = 1 + (tau - taus[label]) * variance
            shift = (nu - nus[label] - (tau - taus[label]) * mean) / growth
            absorb(belief, spread, shift, (tau - taus[label]) / growth)
            taus[label], nus[label] = tau, nu
            log_determinant -= math.log(growth)
            moved = max(moved, shift * shift * variance + (growth - 1) ** 2)
        if moved < _TOLERANCE**2:
            break
    return taus, nus, log_determinant


@kernel
def project(belief: np.ndarray, loading: np.ndarray, spread: np.ndarray) -> tuple[float, float]:
    """The mean and variance of u = w·f. Writes its covariance with f into `spread`."""
    factors, mean, variance = len(loading), 0.0, 0.0
    for first in range(factors):
        total = 0.0
        for second in range(factors):
            total += belief[first, second] * loading[second]
        spread[first] = total
        mean += belief[factors, first] * loading[first]
        variance += total * loading[first]
    return mean, variance


@kernel
def absorb(belief: np.ndarray, spread: np.ndarray, shift: float, shrink: float) -> None:
    """Move the mean by `shift` times `spread`, and take `shrink` times its outer square from the covariance."""
    factors = len(spread)
    for first in range(factors):
        belief[factors, first] += shift * spread[first]
        scaled = shrink * spread[first]
        for second in range(factors):
            belief[first, second] -= scaled * spread[second]


@kernel
def probit(sign: float, mean: float, variance: float) -> tuple[float, float, float]:
    """A label's probability if o + u is Gaussian, and the slope and the downward bend of its log in the mean."""
    deviation = math.sqrt(1 + variance)
    margin = sign * mean / deviation
    chance = _normal_cdf(max(margin, _FAR_TAIL))
    if margin > _FAR_TAIL:
        hazard = math.exp(-margin * margin / 2) / (_ROOT_TWO_PI * chance)
    else:  # where that ratio would soon be 0/0
        hazard = -margin - 1 / margin + 2 / margin**3
    return chance, sign * hazard / deviation, hazard * (hazard + margin) / (1 + variance)


@kernel
def _cavity(mean: float, variance: float, tau: float, nu: float) -> tuple[float, float]:
    """The mean and variance of u without its own site."""
    width = variance / (1 - tau * variance)
    return mean + width * (tau * mean - nu), width


@kernel
def _log_site_mass(mean: float, variance: float, tau: float, nu: float) -> float:
    """log ∫ N(u; mean, variance)·exp(ν·u − ½·τ·u²) du."""
    growth = 1 + tau * variance
    return mean * (nu - tau * mean / 2) + (variance * (nu - tau * mean) ** 2 / growth - math.log(growth)) / 2


@kernel
def _normal_cdf(value: float) -> float:
    return math.erfc(-value / _ROOT_TWO) / 2
