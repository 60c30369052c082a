"""BFGS within a box, for a handful of variables.

SciPy's optimisers forget the curvature when they return. This one hands it on, so that after a cheap
approximation has been minimised, the costly objective beside it takes only a few evaluations.
Its steps are compiled, since on so few numbers NumPy's calls would cost more than a small problem's loss.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crfbench.errors import FitError
from crfbench.jit import kernel

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]

MAX_ITERATIONS = 500
LONGEST_STEP = 2.0

RIDGE = 1e-12
"""Added to the Hessian, relative to its diagonal, so that rounding cannot make it singular."""

STEEP = 1e-3
"""A slope at which a stop is not believed: the Hessian may be a relic of a more curved region."""

NOISE = 1e3
"""A step that fails after promising under this many tolerances has only met the noise in the loss."""


class Point(NamedTuple):
    """A position, with the loss and its gradient there."""

    position: np.ndarray
    value: float
    gradient: np.ndarray


class Minimiser:
    """Minimises one loss after another, each from the position and curvature that the last one left.

    Args:
        position: Where to start.
        hessian: The first guess of the Hessian, positive definite.
        lower: The least value of each variable.
        upper: The greatest.
    """

    def __init__(
        self, position: np.ndarray, hessian: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        self.position, self.hessian, self.first_hessian = position, hessian, hessian
        self.lower, self.upper = lower, upper
        self.iterations = 0

    def minimise(self, loss: Loss, tolerance: float) -> tuple[float, bool]:
        """Descend until a step promises less than `tolerance`, relative to a loss of at least 1.

        Returns:
            The least value found, and whether the descent converged.
        """
        here = Point(self.position, *loss(self.position))
        if not (np.isfinite(here.value) and np.isfinite(here.gradient).all()):
            raise FitError("The objective is not finite at the starting weights. Rescale R and Y.")
        value_at_restart = np.inf
        for _ in range(MAX_ITERATIONS):
            negligible = tolerance * max(1, abs(here.value))
            least = np.maximum(self.lower - here.position, -LONGEST_STEP)
            most = np.minimum(self.upper - here.position, LONGEST_STEP)
            step = _newton_step(here.gradient, self.hessian, least, most)
            if there := self._line_search(loss, here, step, negligible):
                self.hessian = _updated(
                    self.hessian, there.position - here.position, there.gradient - here.gradient
                )
                here, self.position = there, there.position
                self.iterations += 1
                continue
            steep = np.abs(np.clip(-here.gradient, least, most)).max() > STEEP
            if steep and value_at_restart - here.value > negligible:
                self.hessian, value_at_restart = self.first_hessian, here.value
                continue
            # The first Hessian is only a guess, so what a failed restart promised means nothing.
            promised = 0 if self.hessian is self.first_hessian else -here.gradient @ step
            return here.value, bool(promised <= NOISE * negligible)
        return here.value, False

    def _line_search(self, loss: Loss, here: Point, step: np.ndarray, negligible: float) -> Point | None:
        """Shorten `step` until it lowers the loss enough, or give up when it promises too little."""
        while (slope := here.gradient @ step) < -negligible:
            position = np.minimum(np.maximum(here.position + step, self.lower), self.upper)
            there = Point(position, *loss(position))
            change = there.value - here.value
            if change <= 1e-4 * slope:
                return there
            # Go to the minimum of the parabola through what is known; `fmax` also discards a NaN.
            step = step * np.fmax(0.1, slope / (2 * (slope - change)))
        return None


@kernel
def _newton_step(
    gradient: np.ndarray, hessian: np.ndarray, least: np.ndarray, most: np.ndarray
) -> np.ndarray:
    """The minimum of the quadratic model between `least` and `most`, by the active-set method."""
    size = len(gradient)
    step, held = np.zeros(size), np.zeros(size, np.bool_)
    for i in range(size):
        held[i] = (least[i] == 0 and gradient[i] > 0) or (most[i] == 0 and gradient[i] < 0)
    for _ in range(4 * size):
        move = _free_move(hessian, _slopes(gradient, hessian, step), held)
        length, blocked = 1.0, -1
        for i in range(size):
            wall = most[i] if move[i] > 0 else least[i]
            if move[i] != 0 and (wall - step[i]) / move[i] < length:
                length, blocked = (wall - step[i]) / move[i], i
        for i in range(size):
            step[i] += length * move[i]
        if blocked >= 0:
            step[blocked], held[blocked] = most[blocked] if move[blocked] > 0 else least[blocked], True
            continue
        slopes, strongest, released = _slopes(gradient, hessian, step), 0.0, -1
        for i in range(size):
            inward_pull = slopes[i] if step[i] == most[i] else -slopes[i]
            if held[i] and inward_pull > strongest:
                strongest, released = inward_pull, i
        if released < 0:
            break
        held[released] = False
    return step


@kernel
def _slopes(gradient: np.ndarray, hessian: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The gradient of the quadratic model after `step`."""
    slopes = gradient.copy()
    for i in range(len(step)):
        for j in range(len(step)):
            slopes[i] += hessian[i, j] * step[j]
    return slopes


@kernel
def _free_move(hessian: np.ndarray, slopes: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Newton's move of the variables that are not `held`, by Gauss-Jordan elimination. Overwrites `slopes`."""
    size, system = len(slopes), hessian.copy()
    for k in range(size):
        for i in range(size):
            if i != k and not held[k]:
                multiple = system[i, k] / system[k, k]
                slopes[i] -= multiple * slopes[k]
                for j in range(k, size):
                    system[i, j] -= multiple * system[k, j]
    for i in range(size):
        slopes[i] = 0 if held[i] else -slopes[i] / system[i, i]
    return slopes


@kernel
def _updated(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update for a `step` and the `change` that it made to the gradient.

    Powell's damping keeps it positive definite where the loss is not convex.
    """
    size = len(step)
    expected_change, expected, observed = _slopes(np.zeros(size), hessian, step), 0.0, 0.0
    for i in range(size):
        expected += step[i] * expected_change[i]
        observed += step[i] * change[i]
    if observed < 0.2 * expected:
        trust, change = 0.8 * expected / (expected - observed), change.copy()
        for i in range(size):
            change[i] = trust * change[i] + (1 - trust) * expected_change[i]
        observed = 0.2 * expected
    updated = hessian.copy()
    for i in range(size):
        for j in range(size):
            updated[i, j] += change[i] * change[j] / observed
            if i == j:
                updated[i, i] *= 1 + RIDGE
            updated[i, j] -= expected_change[i] * expected_change[j] / expected
    return updated
