"""The Gaussian CRF for binary outputs."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from crfbench.errors import UserError, unknown
from crfbench.gcrf.arrays import reject
from crfbench.gcrf.base import FieldModel
from crfbench.gcrf.batches import Batch
from crfbench.gcrf.bound import FINE_TOLERANCE, Bound
from crfbench.gcrf.clustering import CLUSTERERS, Clusterer
from crfbench.gcrf.coordinates import Scale
from crfbench.gcrf.fast import GROUPS, coarsest_bound, instance_membership, representative_xi
from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import Problem, labelled_problem, per_output, unlabelled_problem
from crfbench.gcrf.logistic import expected_sigmoid
from crfbench.gcrf.pairwise import Pairwise
from crfbench.gcrf.search import ROUGH_TOLERANCE, Search
from crfbench.gcrf.similarities import Graphs
from crfbench.gcrf.solvers import Solver, solver_for

METHODS = ("nb", "b", "fast", "pairwise")

SCALE_CAP = 1e4
"""The largest Σα. The latent variance is then at most 5e-5, so that `b` predicts as `nb` does."""

FREE_SCALE = Scale(start=1.0, least=1 / SCALE_CAP, most=SCALE_CAP, knee=1.0)


@dataclass(eq=False)
class GCRFBC(FieldModel):
    """Gaussian conditional random field for multi-label classification (Petrović, 2019).

        z ~ N(μ, Σ)      Σ⁻¹ = 2·(Σ_k α_k·I + Σ_l β_l·L_l)      μ = Σ·2·R·α      P(y_i = 1 | z) = σ(z_i)

    Args:
        method: `nb` puts μ in place of z and maximises the likelihood. `b` integrates over z and maximises
            the Jaakkola-Jordan bound. `fast` is `b` with a looser bound that clusters make cheaper.
            `pairwise` fits the model of `b` by the exact probabilities of pairs of labels. Unlike the
            bounds, it does not inflate Σα.
        scale: Hold Σα at this value. By default it is learned. It has no effect on `nb`.
        clusterer: For `fast`: `kmeans`, `minibatch-kmeans`, `gmm`, or `gmm-prob` for soft membership.
        clusters: For `fast`, the most clusters to form.
        group: For `fast`: `instance` shares a covariance within a cluster of instances, and `cell` shares
            ξ within a cluster of single labels.
        random_state: The clusterer's seed. None stands for 0.

    Attributes:
        capped_: Whether Σα was free and rose to `SCALE_CAP`, where the model has become `nb`.

    The shapes are those of `GCRF`. R holds logits, and Y holds 0, 1, or NaN for an unknown label.
    """

    method: str = "b"
    scale: float | None = None
    clusterer: str = "kmeans"
    clusters: int = 5
    group: str = "instance"
    random_state: int | None = 0

    def fit(self, R: ArrayLike, Y: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None) -> Self:
        """Learn α and β."""
        self._check_settings()
        problem = labelled_problem(R, Y, S, null, binary=True, dense=self.method != "nb")
        free = self.scale is None and self.method != "nb"
        search = Search(problem, FREE_SCALE if free else Scale.held(float(self.scale or 1)))
        if likelihood := self._exact_likelihood(search.solver):
            search.approach(likelihood)
            search.maximise(likelihood)
        else:
            self._maximise_bound(problem, search)
        self._keep(search)
        self.capped_ = free and bool(np.isclose(self.alpha_.sum(), SCALE_CAP))
        return self

    def predict_proba(self, R: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None) -> np.ndarray:
        """P(y_i = 1) for every output, as (M, N), with NaN at null outputs."""
        self._check_settings()
        mean, variance = self._moments(unlabelled_problem(R, S, null), variances=self.method != "nb")
        return expit(mean) if self.method == "nb" else expected_sigmoid(mean, variance)

    def predict(self, R: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None) -> np.ndarray:
        """The likelier value of every label, as (M, N) integers, with 0 at null outputs."""
        return (self._moments(unlabelled_problem(R, S, null), variances=False)[0] > 0).astype(int)

    def objective(
        self,
        R: ArrayLike,
        Y: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        xi: ArrayLike | None = None,
    ) -> float:
        """What `fit` maximises, at this model's weights and summed over instances.

        For `b`, `xi` (M, N) gives the bound at those variational parameters in place of the best ones.
        """
        self._check_settings()
        problem = labelled_problem(R, Y, S, null, binary=True, dense=self.method != "nb")
        solver = solver_for(problem)
        weights, batches = self._weights_for(problem), solver.split(problem)
        bound = Bound(tolerance=FINE_TOLERANCE)
        if xi is not None:
            if self.method != "b":
                raise UserError(f"xi applies to method 'b', not to '{self.method}'.")
            bound.xi = per_output("xi", xi, problem.null.shape)
            wrong = ~np.isfinite(bound.xi) | (bound.xi < 0)
            reject("xi", bound.xi, wrong, "it must be finite and not negative")
        self._cluster(bound, problem, batches, weights)
        return solver.evaluate(self._exact_likelihood(solver) or bound, batches, weights)[0]

    def _exact_likelihood(self, solver: Solver) -> Any:
        """None for the methods that maximise a bound."""
        return {"nb": solver.bernoulli_likelihood, "pairwise": Pairwise()}.get(self.method)

    def _maximise_bound(self, problem: Problem, search: Search) -> None:
        """Maximise the cheapest bound first. `fast` forms its clusters at that maximum, and holds them."""
        bound = coarsest_bound(len(problem.null))
        search.approach(bound)
        search.maximise(bound, ROUGH_TOLERANCE)
        bound.membership = None
        self._cluster(bound, problem, search.batches, search.weights)
        search.maximise(bound)
        search.converged &= all(bound.settled[batch] for batch in search.batches)

    def _cluster(self, bound: Bound, problem: Problem, batches: list[Batch], weights: Weights) -> None:
        """Loosen the exact bound as `fast` does. With a cluster for every member, it stays exact."""
        if self.method != "fast":
            return
        clusterer = Clusterer(self.clusterer, int(self.clusters), int(self.random_state or 0))
        if self.group == "cell" and problem.cells > self.clusters:
            bound.xi = representative_xi(problem, batches, weights, clusterer)
        if self.group == "instance" and any(batch.rows.shape[1] > self.clusters for batch in batches):
            bound.membership = instance_membership(problem, weights, clusterer)

    def _check_settings(self) -> None:
        for kind, choices in ("method", METHODS), ("clusterer", CLUSTERERS), ("group", GROUPS):
            if getattr(self, kind) not in choices:
                raise unknown(kind, str(getattr(self, kind)), choices)
        if self.scale is not None and not (isinstance(self.scale, Real) and 0 < self.scale < np.inf):
            raise UserError(f"scale must be a positive number, or None to learn it, not {self.scale!r}.")
        if not isinstance(self.clusters, Integral) or self.clusters < 1:
            raise UserError(f"clusters must be a whole number of at least 1, not {self.clusters!r}.")
        seed = self.random_state
        if seed is not None and not (isinstance(seed, Integral) and 0 <= seed < 2**32):
            raise UserError(f"random_state must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
