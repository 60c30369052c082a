"""The likeliest set of labels, by beam search. Shapes and names are those of `propagation`."""

import math

import numpy as np

from crfbench.gcrf.joint.propagation import absorb, log_likelihood, probit, project
from crfbench.jit import kernel

_BEAM = 12
_FINALISTS = 4
_ROWS_AT_ONCE = 128


def likeliest_signs(offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """`signs` with each 0 decided. The search sees every label once, so full sweeps judge its best few."""
    best = np.empty(signs.shape)
    for first in range(0, len(signs), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        finalists = _search(offsets[rows], signs[rows], loadings)[:_FINALISTS]
        scores = [log_likelihood(offsets[rows], each, loadings)[0] for each in finalists]
        best[rows] = finalists[np.argmax(scores, axis=0), np.arange(finalists.shape[1])]
    return best


def _search(offsets: np.ndarray, signs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """(B, M, N), best first. Labels are decided surest first, so that the beam is spent on the doubtful ones."""
    rows, factors = np.arange(len(signs)), loadings.shape[1]
    sureness = np.where(signs == 0, offsets**2 / (1 + (loadings**2).sum(axis=1)), np.inf)
    sets, scores = signs[None].copy(), np.zeros((1, len(rows)))
    beliefs = np.tile(np.eye(factors + 1, factors), (1, len(rows), 1, 1))
    for labels in np.argsort(-sureness, axis=1, kind="stable").T.copy():
        steps, spreads = _branch(beliefs, offsets[rows, labels], loadings[labels])
        allowed = np.array([[-1], [1]]) != -signs[rows, labels]
        grown = np.where(allowed, scores[:, None] + steps[..., 0], -np.inf).reshape(-1, len(rows))
        kept = np.argsort(-grown, axis=0, kind="stable")[:_BEAM]
        parents, sides = np.divmod(kept, 2)
        sets, scores = sets[parents, rows], grown[kept, rows]
        sets[:, rows, labels] = np.where(allowed[sides, rows], 2 * sides - 1, signs[rows, labels])
        beliefs = beliefs[parents, rows]
        _advance(beliefs, spreads[parents, rows], steps[parents, sides, rows])
    return sets


@kernel
def _branch(beliefs: np.ndarray, offsets: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each belief and both values of its row's next label: the log-probability, slope and bend."""
    beam, rows, _, factors = beliefs.shape
    steps, spreads = np.empty((beam, 2, rows, 3)), np.empty((beam, rows, factors))
    for place in range(beam):
        for row in range(rows):
            mean, variance = project(beliefs[place, row], loadings[row], spreads[place, row])
            for side in range(2):
                step = steps[place, side, row]
                chance, step[1], step[2] = probit(2.0 * side - 1, offsets[row] + mean, variance)
                step[0] = math.log(chance)
    return steps, spreads


@kernel
def _advance(beliefs: np.ndarray, spreads: np.ndarray, steps: np.ndarray) -> None:
    for place in range(beliefs.shape[0]):
        for row in range(beliefs.shape[1]):
            absorb(beliefs[place, row], spreads[place, row], steps[place, row, 1], steps[place, row, 2])
