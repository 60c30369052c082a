"""Ridge, lasso and penalised logistic regression, for all outputs at once.

scikit-learn fits one label at a time, and stacking with a tuned penalty takes dozens of fits for each.
Here a step for every output is two matrix products, and unknown targets need no separate fit.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd, row_norms

from crfbench.baselines.columns import averages, take_weights
from crfbench.baselines.predictor import Loss, Standardised
from crfbench.problem import Dependence, Matrix
from crfbench.support.state import saved

_PATHS = {"l2": np.geomspace(10, 1e-6, 15), "l1": np.geomspace(0.3, 1e-5, 14)}
_PAST_THE_BEST = 1.005
_MAX_STEPS = 3000
_PATH_STEPS = 150
_TOLERANCE = 1e-3
"""A fit has converged when no gradient is more than this share of the largest one at zero weights."""
_SMALL_RESIDUAL = 0.05
"""Below this, in standard deviations of the target, the tolerance shrinks with the residuals."""
_TIGHTEST = 0.01


@dataclass(eq=False, kw_only=True)
class Linear(Standardised):
    """Minimises the mean loss plus `penalty` times ‖w‖₁ or ½‖w‖². The intercept is free.

    With no `penalty`, it follows a path of falling ones until the loss on held-out rows turns up.
    """

    kind = "linear"

    norm: Literal["l1", "l2"]
    penalty: float | None = None

    coefficients_: np.ndarray = saved("features", "varying outputs")
    intercepts_: np.ndarray = saved("varying outputs")

    def _learn(
        self, features: Matrix, targets: np.ndarray, dependence: Dependence, sample_weight: np.ndarray | None
    ) -> None:
        design = _with_intercept(features)
        loss = Loss.of(targets, self.binary, sample_weight)
        weights = np.zeros((design.shape[1], targets.shape[1]), np.float32)
        if self.binary:
            frequency = averages(targets, binary=True, sample_weight=sample_weight)
            weights[-1] = np.log(frequency / (1 - frequency))
        solver = _Solver(design, loss, self.norm, weights, sample_weight)
        if self.penalty:
            self.penalty_ = self.penalty
        else:
            self.penalty_, weights = self._tune(design, loss, weights, dependence, sample_weight)
        weights, self.converged_ = solver.minimise(self.penalty_, weights, _MAX_STEPS)
        self.coefficients_ = np.ascontiguousarray(weights[:-1])
        self.intercepts_ = weights[-1]

    def _scores(self, features: Matrix) -> np.ndarray:
        return features @ self.coefficients_.astype(float) + self.intercepts_

    def _tune(
        self,
        design: Matrix,
        loss: Loss,
        weights: np.ndarray,
        dependence: Dependence,
        sample_weight: np.ndarray | None,
    ) -> tuple[float, np.ndarray]:
        """The penalty with the least held-out loss, and the weights that it gave."""
        train, test = self._hold_out(design.shape[0], dependence)
        solver = _Solver(
            design[train], loss.take(train), self.norm, weights, take_weights(sample_weight, train)
        )
        test_design, test_loss = design[test], loss.take(test)
        best_loss = np.inf
        best = (0.0, weights)
        for penalty in _PATHS[self.norm].tolist():
            weights, _ = solver.minimise(penalty, weights, _PATH_STEPS)
            value = test_loss.value(test_design @ weights)
            if value < best_loss:
                best_loss = value
                best = (penalty, weights)
            elif value > _PAST_THE_BEST * best_loss:
                break
        return best


def with_l2_penalty(l2: float | None, binary: bool, seed: int) -> Linear:
    """`ridge` and `logreg-l2`."""
    return Linear(norm="l2", penalty=l2, binary=binary, seed=seed)


def with_l1_penalty(l1: float | None, binary: bool, seed: int) -> Linear:
    """`lasso` and `logreg-l1`."""
    return Linear(norm="l1", penalty=l1, binary=binary, seed=seed)


class _Solver:
    """FISTA (Beck and Teboulle, 2009) with restarts, and a step for each column that suits its size."""

    def __init__(
        self, design: Matrix, loss: Loss, norm: str, start: np.ndarray, sample_weight: np.ndarray | None
    ) -> None:
        self.design = design
        self.transposed = design.T
        self.loss = loss
        self.norm = norm

        # The loss curves as much as an unweighted one on rows that are scaled by the roots of their weights.
        if sample_weight is not None:
            design = sparse.diags_array(np.sqrt(sample_weight).astype(np.float32)) @ design
        column_sizes = row_norms(design.T) / np.float32(np.sqrt(design.shape[0]))
        column_sizes[column_sizes == 0] = 1
        normalised = design @ sparse.diags_array(1 / column_sizes)
        _, singular_values, _ = randomized_svd(normalised, 1, n_iter=3, random_state=0)
        curvature = 1.05 * (0.25 if loss.binary else 1.0) * singular_values[0] ** 2 / design.shape[0]
        self.step = (1 / (curvature * column_sizes**2)).astype(np.float32)[:, None]

        grad_tolerance = _TOLERANCE * np.abs(self._gradient(start) / column_sizes[:, None]).max()
        self.tolerance = grad_tolerance * self.step * column_sizes[:, None] + np.float32(1e-8)

    def minimise(self, penalty: float, weights: np.ndarray, steps: int) -> tuple[np.ndarray, bool]:
        """The weights after at most `steps` steps, and whether they have converged."""
        weights, converged = self._descend(penalty, weights, steps, self.tolerance)
        if converged and not self.loss.binary:
            # Where a line fits almost exactly, the usual tolerance would leave an error larger than the noise.
            residuals = self.loss.gradient(self.design @ weights) * self.design.shape[0]
            tightening = np.clip(np.sqrt(np.mean(residuals**2, axis=0)) / _SMALL_RESIDUAL, _TIGHTEST, 1)
            if (tightening < 1).any():
                weights, _ = self._descend(penalty, weights, _PATH_STEPS, self.tolerance * tightening)
        return weights, converged

    def _descend(
        self, penalty: float, weights: np.ndarray, steps: int, tolerance: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        shrinkage = penalty * self.step
        shrinkage[-1] = 0
        extrapolated = weights
        since_restart = 0
        for _ in range(steps):
            moved = extrapolated - self.step * self._gradient(extrapolated)
            if self.norm == "l2":
                moved /= 1 + shrinkage
            else:
                moved -= np.clip(moved, -shrinkage, shrinkage)
            move = moved - extrapolated
            progress = moved - weights
            if (np.abs(move) <= tolerance).all():
                return moved, True
            since_restart = since_restart + 1 if np.vdot(move / self.step, progress) > 0 else 0
            weights = moved
            extrapolated = moved + since_restart / (since_restart + 3) * progress
        return weights, False

    def _gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.transposed @ self.loss.gradient(self.design @ weights)


def _with_intercept(features: Matrix) -> Matrix:
    ones = np.ones((features.shape[0], 1), np.float32)
    if isinstance(features, np.ndarray):
        return np.hstack([features, ones])
    return sparse.hstack([features, sparse.csr_array(ones)], format="csr")
