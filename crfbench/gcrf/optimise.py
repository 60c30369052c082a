"""BFGS within a box, for a handful of variables.

SciPy's optimisers forget the curvature when they return. This one hands it on, so that after a cheap
approximation has been minimised, the costly objective beside it takes only a few evaluations.
Its steps are compiled, since on so few numbers NumPy's calls would cost more than a small problem's loss.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crfbench.errors import FitError
from crfbench.support.jit import kernel

LossFunction = Callable[[np.ndarray], tuple[float, np.ndarray]]

MAX_ITERATIONS = 500
LONGEST_STEP = 2.0

SUFFICIENT_DECREASE = 1e-4
"""Armijo's condition: a step must achieve this fraction of the decrease that the gradient predicts."""

POWELL_DAMPING = 0.2
"""An update may lower the curvature along a step to this fraction of what it was, and no further."""

RIDGE = 1e-12
"""Added to the Hessian, relative to its diagonal, so that rounding cannot make it singular."""

RESTART_GRAD = 1e-3
"""A stop at a projected gradient over this is retried with the initial Hessian, as the present one may be stale."""

NOISE = 1e3
"""A failed step counts as convergence if it predicted a decrease under this many tolerances."""


class Iterate(NamedTuple):
    """A position, with the loss and its gradient there."""

    position: np.ndarray
    value: float
    grad: np.ndarray


class Minimiser:
    """Minimises one loss after another, each from the position and curvature that the last one left.

    Args:
        position: Where to start.
        hessian: The initial guess of the Hessian, positive definite.
        lower: The least value of each variable.
        upper: The greatest.
    """

    def __init__(
        self, position: np.ndarray, hessian: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        self.position = position
        self.hessian = hessian
        self.initial_hessian = hessian
        self.lower = lower
        self.upper = upper
        self.iterations = 0

    def minimise(self, loss: LossFunction, tolerance: float) -> tuple[float, bool]:
        """Descend until a step predicts a decrease under `tolerance`, relative to a loss of at least 1.

        Returns:
            The least value found, and whether the descent converged.
        """
        current = Iterate(self.position, *loss(self.position))
        if not (np.isfinite(current.value) and np.isfinite(current.grad).all()):
            raise FitError("The objective is not finite at the starting weights. Rescale R and Y.")
        value_at_restart = np.inf
        for _ in range(MAX_ITERATIONS):
            negligible = tolerance * max(1, abs(current.value))
            least_step = np.maximum(self.lower - current.position, -LONGEST_STEP)
            most_step = np.minimum(self.upper - current.position, LONGEST_STEP)
            step = _bounded_newton_step(current.grad, self.hessian, least_step, most_step)
            accepted = self._line_search(loss, current, step, negligible)
            if accepted is not None:
                step_taken = accepted.position - current.position
                self.hessian = _bfgs_update(self.hessian, step_taken, accepted.grad - current.grad)
                self.position = accepted.position
                self.iterations += 1
                current = accepted
                continue

            projected_grad = np.clip(-current.grad, least_step, most_step)
            is_steep = np.abs(projected_grad).max() > RESTART_GRAD
            improved_since_restart = value_at_restart - current.value > negligible
            if is_steep and improved_since_restart:
                self.hessian = self.initial_hessian
                value_at_restart = current.value
                continue
            # The initial Hessian is only a guess, so the decrease that it predicts means nothing.
            predicted_decrease = 0 if self.hessian is self.initial_hessian else -current.grad @ step
            return current.value, bool(predicted_decrease <= NOISE * negligible)
        return current.value, False

    def _line_search(
        self, loss: LossFunction, current: Iterate, step: np.ndarray, negligible: float
    ) -> Iterate | None:
        """Backtrack along `step` until the loss falls enough. None once the predicted decrease is negligible."""
        predicted_change = current.grad @ step
        while predicted_change < -negligible:
            position = np.minimum(np.maximum(current.position + step, self.lower), self.upper)
            trial = Iterate(position, *loss(position))
            change = trial.value - current.value
            if change <= SUFFICIENT_DECREASE * predicted_change:
                return trial
            parabola_minimum = predicted_change / (2 * (predicted_change - change))
            step = step * np.fmax(0.1, parabola_minimum)  # `fmax` also discards a NaN.
            predicted_change = current.grad @ step
        return None


@kernel
def _bounded_newton_step(
    grad: np.ndarray, hessian: np.ndarray, least: np.ndarray, most: np.ndarray
) -> np.ndarray:
    """The minimum of the quadratic model between `least` and `most`, by the active-set method."""
    size = len(grad)
    step = np.zeros(size)
    active = np.zeros(size, np.bool_)  # the variables that are held at a bound
    for i in range(size):
        active[i] = (least[i] == 0 and grad[i] > 0) or (most[i] == 0 and grad[i] < 0)
    for _ in range(4 * size):
        # Move the free variables as far as the first bound, which then becomes active.
        move = _free_newton_step(hessian, _model_grad(grad, hessian, step), active)
        fraction = 1.0
        blocking = -1
        for i in range(size):
            bound = most[i] if move[i] > 0 else least[i]
            if move[i] != 0 and (bound - step[i]) / move[i] < fraction:
                fraction = (bound - step[i]) / move[i]
                blocking = i
        for i in range(size):
            step[i] += fraction * move[i]
        if blocking >= 0:
            step[blocking] = most[blocking] if move[blocking] > 0 else least[blocking]
            active[blocking] = True
            continue

        # Release the active variable along which the model falls fastest into the box, if there is one.
        model_grad = _model_grad(grad, hessian, step)
        steepest = 0.0
        released = -1
        for i in range(size):
            inward_descent = model_grad[i] if step[i] == most[i] else -model_grad[i]
            if active[i] and inward_descent > steepest:
                steepest = inward_descent
                released = i
        if released < 0:
            break
        active[released] = False
    return step


@kernel
def _model_grad(grad: np.ndarray, hessian: np.ndarray, step: np.ndarray) -> np.ndarray:
    """grad + hessian·step, the gradient of the quadratic model after `step`."""
    result = grad.copy()
    for i in range(len(step)):
        for j in range(len(step)):
            result[i] += hessian[i, j] * step[j]
    return result


@kernel
def _free_newton_step(hessian: np.ndarray, grad: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Newton's step in the variables that are not `active`, by Gauss-Jordan elimination. Overwrites `grad`."""
    size = len(grad)
    system = hessian.copy()
    for k in range(size):
        for i in range(size):
            if i != k and not active[k]:
                multiple = system[i, k] / system[k, k]
                grad[i] -= multiple * grad[k]
                for j in range(k, size):
                    system[i, j] -= multiple * system[k, j]
    for i in range(size):
        grad[i] = 0 if active[i] else -grad[i] / system[i, i]
    return grad


@kernel
def _bfgs_update(hessian: np.ndarray, step: np.ndarray, grad_change: np.ndarray) -> np.ndarray:
    """The Hessian after a `step` that changed the gradient by `grad_change`.

    Powell's damping keeps it positive definite where the loss is not convex.
    """
    size = len(step)
    expected_change = _model_grad(np.zeros(size), hessian, step)
    expected_curvature = curvature = 0.0
    for i in range(size):
        expected_curvature += step[i] * expected_change[i]
        curvature += step[i] * grad_change[i]
    if curvature < POWELL_DAMPING * expected_curvature:
        blend = (1 - POWELL_DAMPING) * expected_curvature / (expected_curvature - curvature)
        grad_change = grad_change.copy()
        for i in range(size):
            grad_change[i] = blend * grad_change[i] + (1 - blend) * expected_change[i]
        curvature = POWELL_DAMPING * expected_curvature
    updated = hessian.copy()
    for i in range(size):
        for j in range(size):
            updated[i, j] += grad_change[i] * grad_change[j] / curvature
            if i == j:
                updated[i, i] *= 1 + RIDGE
            updated[i, j] -= expected_change[i] * expected_change[j] / expected_curvature
    return updated
