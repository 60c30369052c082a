"""The Gaussian CRF for binary outputs."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from crfbench.errors import UserError, unknown
from crfbench.gcrf.arrays import reject
from crfbench.gcrf.base import FieldModel
from crfbench.gcrf.bound import FINE_TOLERANCE, Bound
from crfbench.gcrf.fast import CLUSTERERS, GROUPS, Clusterer, coarsest_bound, instance_membership, shared_xi
from crfbench.gcrf.field import DenseSolver, Weights
from crfbench.gcrf.inputs import FieldData, labelled_data, per_output, unlabelled_data
from crfbench.gcrf.likelihoods import expected_sigmoid
from crfbench.gcrf.pairwise import PairwiseLikelihood
from crfbench.gcrf.search import ROUGH_TOLERANCE, AlphaRange, WeightSearch
from crfbench.gcrf.similarities import Graphs
from crfbench.gcrf.solvers import Solver, bernoulli_solver

METHODS = ("nb", "b", "fast", "pairwise")
BOUND_METHODS = ("b", "fast")

SCALE_CAP = 1e4
"""The largest Σα. The latent variance is then at most 5e-5, so that `b` predicts as `nb` does."""

FREE_RANGE = AlphaRange(start=1.0, least=1 / SCALE_CAP, most=SCALE_CAP, knee=1.0)


@dataclass(eq=False)
class GCRFBC(FieldModel):
    """Gaussian conditional random field for multi-label classification (Petrović, 2019).

        z ~ N(μ, Σ)      Σ⁻¹ = 2·(Σ_k α_k·I + Σ_l β_l·L_l)      μ = Σ·2·R·α      P(y_i = 1 | z) = σ(z_i)

    It combines K base predictors, whose logits are R, with L graphs over the N labels, whose Laplacians are
    L_l. In the shapes below, M is the number of rows.

    Args:
        method: What `fit` maximises.
            "nb": The likelihood with μ in place of z. It is the quickest, and has no latent variance.
            "b" (the default): The Jaakkola-Jordan lower bound on the likelihood, with z integrated out.
            "fast": A looser form of that bound, in which clusters share the work.
            "pairwise": The exact probability of each label given a neighbour's. Unlike the bounds, it does
                not inflate Σα, so use it where the weights must mean something.
        scale: A positive number at which to hold Σα, or None (the default) to learn it. It does not change
            the predictions of "nb", which has Σα = 1 by default.
        clusterer: For "fast": "kmeans" (the default), "minibatch-kmeans", "gmm", or "gmm-prob", which blends
            clusters by their probabilities.
        clusters: For "fast": the most clusters to form, at least 1. The default is 5.
        group: For "fast": "instance" (the default) clusters rows, which then share a posterior covariance.
            "cell" clusters single labels, which then share the bound's variational parameter ξ.
        random_state: For "fast": the clusterer's seed, from 0 (the default) to 2**32 - 1. None stands for 0.

    Attributes:
        alpha_: (K,), the weight of each base predictor. One that the data rejects ends near 1e-10 of Σα.
        beta_: (L,), the weight of each graph.
        objective_: The maximised objective, summed over the rows.
        n_iter_: The number of quasi-Newton steps that the fit took.
        converged_: Whether the fit met its tolerance.
        capped_: Whether Σα was learned and reached its cap of 10,000. The fit then found no latent variance,
            and the model predicts the same as "nb".

    Example:
        Six labels share a signal, of which three base predictors give noisy logits.

        >>> import numpy as np
        >>> from crfbench.gcrf import GCRFBC
        >>> rng = np.random.default_rng(0)
        >>> signal = rng.normal(0, 2, (500, 1)) + rng.normal(0, 1, (500, 6))
        >>> Y = signal + rng.logistic(size=(500, 6)) > 0
        >>> R = signal[:, :, None] + rng.normal(0, 2, (500, 6, 3))
        >>> S = np.ones((1, 6, 6))  # one graph, which joins all six
        >>> model = GCRFBC(method="nb").fit(R, Y, S)
        >>> model.predict_proba(R, S).shape
        (500, 6)
        >>> print(f"{np.mean(model.predict(R, S) == Y):.0%} of the labels are right.")
        78% of the labels are right.
    """

    method: str = "b"
    scale: float | None = None
    clusterer: str = "kmeans"
    clusters: int = 5
    group: str = "instance"
    random_state: int | None = 0

    def fit(
        self,
        R: ArrayLike,
        Y: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn α and β.

        Args:
            R: (M, N, K), the base predictors' finite logits. They should be out-of-fold predictions.
            Y: (M, N), labels 0 and 1. NaN marks an unknown one, which is integrated out.
            S: Symmetric, non-negative similarities, whose diagonal is ignored: (L, N, N) or a list of L sparse
                matrices for graphs that all rows share, (M, L, N, N) for graphs that differ, or None for none.
            null: (M, N), true where an output is removed from its row's graphs. Its label is ignored.
            sample_weight: (M,), not negative. A weight of 2 counts a row twice, and 0 leaves it out.

        Returns:
            This model, fitted.
        """
        self._check_settings()
        data = labelled_data(R, Y, S, null, sample_weight, binary=True, dense=self.method != "nb")
        learns_scale = self.scale is None and self.method != "nb"
        alpha_range = FREE_RANGE if learns_scale else AlphaRange.fixed(float(self.scale or 1))
        if self.method in BOUND_METHODS:
            search = self._maximise_bound(data, alpha_range)
        else:
            search = WeightSearch(self._exact_solver(data), alpha_range)
            search.warm_start()
            search.maximise()
        self._store_result(search)
        self.capped_ = learns_scale and bool(np.isclose(self.alpha_.sum(), SCALE_CAP))
        return self

    def predict_proba(self, R: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None) -> np.ndarray:
        """Predict the probability that each label is 1.

        Args:
            R: (M, N, K), the logits of the same base predictors as in `fit`.
            S: As many graphs as in `fit`, in any of the forms that it takes.
            null: (M, N), true where an output is removed from its row's graphs.

        Returns:
            (M, N), with NaN at null outputs.
        """
        self._check_settings()
        has_variance = self.method != "nb"
        mean, variance = self._moments(unlabelled_data(R, S, null), variances=has_variance)
        return expected_sigmoid(mean, variance) if has_variance else expit(mean)

    def predict(self, R: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None) -> np.ndarray:
        """Predict the likelier value of each label.

        Args:
            R: (M, N, K), the logits of the same base predictors as in `fit`.
            S: As many graphs as in `fit`, in any of the forms that it takes.
            null: (M, N), true where an output is removed from its row's graphs.

        Returns:
            (M, N) integers 0 and 1, with 0 at null outputs.
        """
        mean, _ = self._moments(unlabelled_data(R, S, null), variances=False)
        return (mean > 0).astype(int)

    def objective(
        self,
        R: ArrayLike,
        Y: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        xi: ArrayLike | None = None,
    ) -> float:
        """Compute what `fit` maximises, at this model's weights.

        Args:
            R: (M, N, K), the logits of the same base predictors as in `fit`.
            Y: (M, N), labels 0 and 1, with NaN for an unknown one.
            S: As many graphs as in `fit`, in any of the forms that it takes.
            null: (M, N), true where an output is removed from its row's graphs.
            xi: For "b": (M, N), non-negative variational parameters at which to take the bound. By default
                the best ones are used.

        Returns:
            The sum over the rows.
        """
        self._check_settings()
        data = labelled_data(R, Y, S, null, binary=True, dense=self.method != "nb")
        weights = self._weights_for(data)
        fixed_xi = None if xi is None else self._checked_xi(xi, data)
        if self.method in BOUND_METHODS:
            bound = Bound(fixed_xi, FINE_TOLERANCE)
            solver = DenseSolver(data, bound)
            if self.method == "fast":
                self._form_clusters(bound, solver, weights)
            value, _ = solver.evaluate(weights)
        else:
            value, _ = self._exact_solver(data).evaluate(weights)
        return value

    def _exact_solver(self, data: FieldData) -> Solver:
        """The objective of a method that needs no bound."""
        return bernoulli_solver(data) if self.method == "nb" else DenseSolver(data, PairwiseLikelihood())

    def _maximise_bound(self, data: FieldData, alpha_range: AlphaRange) -> WeightSearch:
        """Maximise the cheapest bound first, and then this method's. `fast` forms its clusters in between."""
        bound = coarsest_bound(len(data.null))
        solver = DenseSolver(data, bound)
        search = WeightSearch(solver, alpha_range)
        search.warm_start()
        search.maximise(ROUGH_TOLERANCE)

        bound.membership = None  # This makes it the exact bound, and keeps its warm start.
        if self.method == "fast":
            self._form_clusters(bound, solver, search.weights)
        search.maximise()
        search.converged &= all(bound.converged[batch] for batch in solver.batches)
        return search

    def _form_clusters(self, bound: Bound, solver: DenseSolver, weights: Weights) -> None:
        """Loosen the exact `bound` as `fast` does. With a cluster for every member, it stays exact."""
        clusterer = Clusterer(self.clusterer, int(self.clusters), int(self.random_state or 0))
        most_sharing_a_graph = max(batch.rows.shape[1] for batch in solver.batches)
        if self.group == "cell" and solver.data.known_count > self.clusters:
            bound.xi = shared_xi(solver, weights, clusterer)
        if self.group == "instance" and most_sharing_a_graph > self.clusters:
            bound.membership = instance_membership(solver.data, weights, clusterer)

    def _checked_xi(self, xi: ArrayLike, data: FieldData) -> np.ndarray:
        if self.method != "b":
            raise UserError(f"xi applies to method 'b', not to '{self.method}'.")
        values = per_output("xi", xi, data.null.shape)
        reject("xi", values, ~np.isfinite(values) | (values < 0), "it must be finite and not negative")
        return values

    def _check_settings(self) -> None:
        for name, choices in {"method": METHODS, "clusterer": CLUSTERERS, "group": GROUPS}.items():
            value = getattr(self, name)
            if value not in choices:
                raise unknown(name, str(value), choices)
        scale_is_positive = isinstance(self.scale, Real) and 0 < self.scale < np.inf
        if self.scale is not None and not scale_is_positive:
            raise UserError(f"scale must be a positive number, or None to learn it, not {self.scale!r}.")
        if not isinstance(self.clusters, Integral) or self.clusters < 1:
            raise UserError(f"clusters must be a whole number of at least 1, not {self.clusters!r}.")
        seed = self.random_state
        seed_is_in_range = isinstance(seed, Integral) and 0 <= seed < 2**32
        if seed is not None and not seed_is_in_range:
            raise UserError(f"random_state must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
