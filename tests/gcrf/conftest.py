from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit


@dataclass
class Drawn:
    """A problem drawn from the model, and the weights that it was drawn with."""

    R: np.ndarray
    S: np.ndarray
    null: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    targets: np.ndarray
    labels: np.ndarray

    def instances(self):
        """Each instance's row, outputs, μ and Σ, by the definitions and with null outputs really removed."""
        for row, kept in enumerate(~self.null):
            graphs = self.S if self.S.ndim == 3 else self.S[row]
            similarity = np.tensordot(self.beta, graphs, 1)[np.ix_(kept, kept)]
            covariance = np.linalg.inv(2 * (np.diag(self.alpha.sum() + similarity.sum(axis=1)) - similarity))
            yield row, kept, covariance @ (2 * self.R[row, kept] @ self.alpha), covariance


def draw_problem(
    seed=0, rows=12, outputs=4, predictors=2, graphs=2, own_graphs=False, null=0.0, unknown=0.0, scale=1.0
):
    rng = np.random.default_rng(seed)
    halves = rng.random((rows, graphs, outputs, outputs) if own_graphs else (graphs, outputs, outputs)) ** 3
    drawn = Drawn(
        R=rng.normal(0, 1.5, (rows, outputs, 1)) + rng.normal(0, 1.5, (rows, outputs, predictors)),
        S=halves + halves.mT,
        null=rng.random((rows, outputs)) < null,
        alpha=scale * rng.uniform(0.1, 0.4, predictors),
        beta=scale * rng.uniform(0.2, 0.8, graphs) / outputs,
        targets=np.zeros((rows, outputs)),
        labels=np.zeros((rows, outputs)),
    )
    drawn.null[0, 0] = False
    for row, kept, mean, covariance in drawn.instances():
        drawn.targets[row, kept] = mean + np.linalg.cholesky(covariance) @ rng.normal(size=len(mean))
    drawn.labels[:] = rng.random((rows, outputs)) < expit(drawn.targets)
    hidden = rng.random((rows, outputs)) < unknown
    hidden[0, 0] = False
    drawn.targets[hidden] = drawn.labels[hidden] = np.nan
    return drawn


@pytest.fixture(scope="session")
def draw():
    return draw_problem


LAYOUTS = {
    "shared": {},
    "no graphs": {"graphs": 0},
    "own graphs": {"own_graphs": True},
    "unknowns": {"unknown": 0.3},
    "nulls and unknowns": {"null": 0.25, "unknown": 0.2},
    "everything": {"own_graphs": True, "null": 0.25, "unknown": 0.2},
}


@pytest.fixture(params=LAYOUTS)
def drawn(request, monkeypatch):
    """A small problem in each layout. Every pattern is grouped, so that batches take all their shapes."""
    monkeypatch.setattr("crfbench.gcrf.field.RARE_PATTERN_ENTRIES", 0)
    return draw_problem(rows=40, **LAYOUTS[request.param])
