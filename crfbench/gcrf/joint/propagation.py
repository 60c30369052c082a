"""Expectation propagation (Minka, 2001) for probit labels that share F Gaussian factors, and a beam search.

    f ~ N(0, I)      P(y_i = 1 | f) = Φ(o_i + u_i)      u_i = w_i·f

Each known label's likelihood is replaced by a *site* exp(ν_i·u_i − ½·τ_i·u_i²), so that a row's belief about
f stays Gaussian. A site touches one direction of f, so a sweep over N labels costs N·F², not N³.

Shapes: `offsets` (M, N); `signs` (M, N), of +1, −1, and 0 for unknown; `loadings` (N, F).
A `belief` is (F + 1, F): the covariance of f, and below it the mean. `cross` (F,) is the covariance of f and u_i.
"""

import math

import numpy as np

from crfbench.support.jit import kernel

_MAX_SWEEPS = 50
_TOLERANCE = 1e-3
"""Sweeps end when no site moves its own u by this many standard deviations. The error left is far less."""
_FAR_TAIL = -25.0
_ROOT_TWO = math.sqrt(2)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)

_BEAM_WIDTH = 12
_FINALISTS = 4
_ROWS_AT_ONCE = 128


@kernel
def posteriors(offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """(M, F + 1, F), each row's belief given its known labels."""
    factors = loadings.shape[1]
    beliefs = np.empty((len(offsets), factors + 1, factors))
    for row in range(len(offsets)):
        _propagate(offsets[row], signs[row], loadings, beliefs[row])
    return beliefs


@kernel
def conditional_probabilities(offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """(M, N), P(y_i = 1) given the row's known labels, which themselves get 0 or 1."""
    labels, factors = loadings.shape
    probabilities = np.empty(signs.shape)
    belief = np.empty((factors + 1, factors))
    cross = np.empty(factors)
    for row in range(len(offsets)):
        _propagate(offsets[row], signs[row], loadings, belief)
        for label in range(labels):
            if signs[row, label]:
                probabilities[row, label] = signs[row, label] > 0
                continue
            mean, variance = _project(belief, loadings[label], cross)
            probabilities[row, label] = _normal_cdf((offsets[row, label] + mean) / math.sqrt(1 + variance))
    return probabilities


@kernel
def log_likelihood(
    offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray, sample_weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's weight times log P(its known labels), and the gradients of their sum by `offsets` and `loadings`.

    At a fixed point the gradient is that of each label's own probability, with its cavity held (Seeger, 2005).
    """
    labels, factors = loadings.shape
    values = np.empty(len(offsets))
    grad_offsets = np.zeros(offsets.shape)
    grad_loadings = np.zeros(loadings.shape)
    belief = np.empty((factors + 1, factors))
    cross = np.empty(factors)
    for row in range(len(offsets)):
        weight = sample_weight[row]
        taus, nus, log_determinant = _propagate(offsets[row], signs[row], loadings, belief)
        value = log_determinant / 2
        for label in range(labels):
            if not signs[row, label]:
                continue
            tau = taus[label]
            nu = nus[label]
            mean, variance = _project(belief, loadings[label], cross)
            cavity_mean, cavity_variance = _cavity(mean, variance, tau, nu)
            latent_mean = offsets[row, label] + cavity_mean
            probability, grad, curvature = _probit(signs[row, label], latent_mean, cavity_variance)
            site = _log_site_integral(cavity_mean, cavity_variance, tau, nu)
            value += math.log(probability) + nu * mean / 2 - site
            along_cross = weight * (grad * (tau * mean - nu + grad) - curvature) / (1 - tau * variance)
            along_mean = weight * grad
            grad_offsets[row, label] = along_mean
            for factor in range(factors):
                grad_loadings[label, factor] += along_mean * belief[-1, factor] + along_cross * cross[factor]
        values[row] = weight * value
    return values, grad_offsets, grad_loadings


def likeliest_signs(offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """`signs` with each 0 decided. The beam search sees every label once, so full sweeps rescore its best few."""
    best = np.empty(signs.shape)
    for first in range(0, len(signs), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        finalists = _beam_search(offsets[rows], signs[rows], loadings)[:_FINALISTS]
        count = finalists.shape[1]
        scores = [log_likelihood(offsets[rows], each, loadings, np.ones(count))[0] for each in finalists]
        best[rows] = finalists[np.argmax(scores, axis=0), np.arange(count)]
    return best


def _beam_search(offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """(B, M, N), best first. Labels are decided surest first, so that the beam is spent on the doubtful ones."""
    rows = np.arange(len(signs))
    factors = loadings.shape[1]
    squared_margins = offsets**2 / (1 + (loadings**2).sum(axis=1))
    confidence = np.where(signs == 0, squared_margins, np.inf)
    label_order = np.argsort(-confidence, axis=1, kind="stable")
    both_signs = np.array([[-1], [1]])

    candidates = signs[None].copy()
    scores = np.zeros((1, len(rows)))
    prior = np.eye(factors + 1, factors)
    beliefs = np.tile(prior, (1, len(rows), 1, 1))
    for labels in label_order.T.copy():  # the next label of each row
        given = signs[rows, labels]
        outcomes, crosses = _score_both_signs(beliefs, offsets[rows, labels], loadings[labels])
        allowed = both_signs != -given
        extended_scores = np.where(allowed, scores[:, None] + outcomes[..., 0], -np.inf)
        extended_scores = extended_scores.reshape(-1, len(rows))
        kept = np.argsort(-extended_scores, axis=0, kind="stable")[:_BEAM_WIDTH]
        parents, sides = np.divmod(kept, 2)
        scores = extended_scores[kept, rows]
        candidates = candidates[parents, rows]
        candidates[:, rows, labels] = np.where(allowed[sides, rows], 2 * sides - 1, given)
        beliefs = beliefs[parents, rows]
        _update_beam(beliefs, crosses[parents, rows], outcomes[parents, sides, rows])
    return candidates


@kernel
def _score_both_signs(
    beliefs: np.ndarray, offsets: np.ndarray, loadings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Score −1 and +1 for each row's next label, under each belief of the beam.

    Returns:
        (B, 2, M, 3): the log-probability, with its `grad` and `curvature`. And (B, M, F): `cross`.
    """
    width, rows, _, factors = beliefs.shape
    outcomes = np.empty((width, 2, rows, 3))
    crosses = np.empty((width, rows, factors))
    for place in range(width):
        for row in range(rows):
            mean, variance = _project(beliefs[place, row], loadings[row], crosses[place, row])
            for side in range(2):
                probability, grad, curvature = _probit(2.0 * side - 1, offsets[row] + mean, variance)
                outcomes[place, side, row, 0] = math.log(probability)
                outcomes[place, side, row, 1] = grad
                outcomes[place, side, row, 2] = curvature
    return outcomes, crosses


@kernel
def _update_beam(beliefs: np.ndarray, crosses: np.ndarray, outcomes: np.ndarray) -> None:
    """Condition each belief on the sign that was chosen for it, by matching moments."""
    for place in range(beliefs.shape[0]):
        for row in range(beliefs.shape[1]):
            grad = outcomes[place, row, 1]
            curvature = outcomes[place, row, 2]
            _rank_one_update(beliefs[place, row], crosses[place, row], grad, curvature)


@kernel
def _propagate(
    offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray, belief: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Write one row's `belief`. Returns its sites' τ and ν, and the log-determinant of its covariance."""
    labels, factors = loadings.shape
    belief.fill(0)
    for factor in range(factors):
        belief[factor, factor] = 1
    taus = np.zeros(labels)
    nus = np.zeros(labels)
    cross = np.empty(factors)
    log_determinant = 0.0
    for _ in range(_MAX_SWEEPS):
        largest_squared_move = 0.0
        for label in range(labels):
            if not signs[label]:
                continue
            mean, variance = _project(belief, loadings[label], cross)
            cavity_mean, cavity_variance = _cavity(mean, variance, taus[label], nus[label])
            _, grad, curvature = _probit(signs[label], offsets[label] + cavity_mean, cavity_variance)
            tau = curvature / (1 - curvature * cavity_variance)
            nu = (grad + curvature * cavity_mean) / (1 - curvature * cavity_variance)

            tau_change = tau - taus[label]
            precision_ratio = 1 + tau_change * variance
            mean_step = (nu - nus[label] - tau_change * mean) / precision_ratio
            _rank_one_update(belief, cross, mean_step, tau_change / precision_ratio)
            taus[label] = tau
            nus[label] = nu
            log_determinant -= math.log(precision_ratio)
            squared_move = mean_step * mean_step * variance + (precision_ratio - 1) ** 2
            largest_squared_move = max(largest_squared_move, squared_move)
        if largest_squared_move < _TOLERANCE**2:
            break
    return taus, nus, log_determinant


@kernel
def _project(belief: np.ndarray, loading: np.ndarray, cross: np.ndarray) -> tuple[float, float]:
    """The mean and variance of u = w·f. Writes its covariance with f into `cross`."""
    factors = len(loading)
    mean = variance = 0.0
    for i in range(factors):
        total = 0.0
        for j in range(factors):
            total += belief[i, j] * loading[j]
        cross[i] = total
        mean += belief[factors, i] * loading[i]
        variance += total * loading[i]
    return mean, variance


@kernel
def _rank_one_update(belief: np.ndarray, cross: np.ndarray, mean_step: float, covariance_step: float) -> None:
    """Add mean_step·cross to the mean, and take covariance_step·cross·crossᵀ from the covariance."""
    factors = len(cross)
    for i in range(factors):
        belief[factors, i] += mean_step * cross[i]
        scaled = covariance_step * cross[i]
        for j in range(factors):
            belief[i, j] -= scaled * cross[j]


@kernel
def _probit(sign: float, mean: float, variance: float) -> tuple[float, float, float]:
    """A label's probability if o + u is Gaussian, with the first and minus the second derivative of its log.

    Both derivatives are with respect to `mean`.
    """
    std = math.sqrt(1 + variance)
    margin = sign * mean / std
    probability = _normal_cdf(max(margin, _FAR_TAIL))
    if margin > _FAR_TAIL:
        hazard = math.exp(-margin * margin / 2) / (_ROOT_TWO_PI * probability)
    else:  # That ratio would soon be 0/0, so take its asymptotic series.
        hazard = -margin - 1 / margin + 2 / margin**3
    grad = sign * hazard / std
    curvature = hazard * (hazard + margin) / (1 + variance)
    return probability, grad, curvature


@kernel
def _cavity(mean: float, variance: float, tau: float, nu: float) -> tuple[float, float]:
    """The mean and variance of u without its own site."""
    cavity_variance = variance / (1 - tau * variance)
    return mean + cavity_variance * (tau * mean - nu), cavity_variance


@kernel
def _log_site_integral(mean: float, variance: float, tau: float, nu: float) -> float:
    """log ∫ N(u; mean, variance)·exp(ν·u − ½·τ·u²) du."""
    precision_ratio = 1 + tau * variance
    at_mean = mean * (nu - tau * mean / 2)
    return at_mean + (variance * (nu - tau * mean) ** 2 / precision_ratio - math.log(precision_ratio)) / 2


@kernel
def _normal_cdf(value: float) -> float:
    return math.erfc(-value / _ROOT_TWO) / 2
