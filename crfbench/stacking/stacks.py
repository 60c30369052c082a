"""The field on top of base predictors, as both the benchmark's models and the estimators use it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from crfbench.baselines.calibration import Calibration
from crfbench.baselines.columns import averages, spreads, varying
from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats
from crfbench.gcrf.classification import GCRFBC
from crfbench.gcrf.joint.copula import LabelCopula
from crfbench.gcrf.regression import GCRF
from crfbench.gcrf.similarities import checked_graphs, require_dense_room
from crfbench.limits import require_few_labels
from crfbench.problem import Matrix, Prediction, as_structure
from crfbench.stacking.graphs import normalised
from crfbench.stacking.residuals import HeldOutRange, ResidualField
from crfbench.state import saved

_SHOWN_DECIMALS = 6
_OUTLYING = 3.0
_NEGLIGIBLE_SHIFT = 1e-3  # Where β is 0, two fits still differ by the optimiser's tolerance.


@dataclass(eq=False)
class Stack:
    """Weighs K base predictors and some named graphs, on predictions that were held out.

    Shapes: `scores` (M, N, K), with NaN in a row that no fold tested; `targets` and `null` (M, N).

    Attributes:
        alpha: The weight of each base predictor.
        beta: The weight of each graph.
    """

    kind = "stack"

    alpha: np.ndarray = saved("predictors")
    beta: np.ndarray = saved("graphs")
    graphs: list[Matrix] = saved("outputs", "outputs")

    def fit(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        graphs: Mapping[str, Matrix],
        null: np.ndarray | None = None,
    ) -> Self:
        usable = ~np.isnan(scores).any(axis=(1, 2)) & ~np.isnan(targets).all(axis=1)
        self.graph_names = list(graphs)
        self.graphs = [normalised(graph) for graph in graphs.values()]
        if not usable.any():
            raise UserError("Too few training rows have a known target to hold any out for stacking.")
        self._fit(scores[usable], targets[usable], None if null is None else null[usable])
        return self

    def predict(self, scores: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        raise NotImplementedError

    def learned(self, predictors: Sequence[str]) -> dict[str, float]:
        """α and β by name, over Σα: the mean depends on these ratios alone, and they compare across fits."""
        total = float(self.alpha.sum())
        names = [*(f"alpha {name}" for name in predictors), *(f"beta {name}" for name in self.graph_names)]
        ratios = np.concatenate([self.alpha, self.beta]) / total
        return dict(zip(names, ratios.round(_SHOWN_DECIMALS).tolist(), strict=True)) | {"scale": total}

    def notes(self) -> Iterator[str]:
        return self.failures()

    def failures(self) -> Iterator[str]:
        """A sentence for each part of the fit that did not converge."""
        if not self.converged:
            yield "The fit of alpha and beta did not converge."

    def _fit(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        raise NotImplementedError

    def _keep(self, field: GCRF | GCRFBC) -> None:
        self.alpha, self.beta = field.alpha_, field.beta_
        self.converged = field.converged_


@dataclass(eq=False, init=False)
class LabelStack(Stack):
    """A `GCRFBC` on calibrated logits. `method` and `field_settings` are those of that class."""

    kind = "labels"

    calibration: Calibration | None = saved()
    method: str = saved()

    def __init__(self, calibration: Calibration | None, method: str, **field_settings: Any) -> None:
        self.calibration = calibration
        self.method = method
        self.field_settings = field_settings

    def predict(self, scores: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        field = GCRFBC.from_weights(self.alpha, self.beta, method=self.method)
        return Prediction(field.predict_proba(self._calibrated(scores), self.graphs, null=null))

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if self.capped and self.method == "pairwise":
            yield "The sum of alpha reached its cap: the base predictions leave no room for a latent variance."
        elif self.capped:
            yield "The bound drove the sum of alpha to its cap, so b has become nb. Use --set scale=1 to hold it."

    def _fit(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        field = GCRFBC(method=self.method, **self.field_settings)
        field.fit(self._calibrated(scores), targets, self.graphs, null=null)
        self._keep(field)
        self.capped = field.capped_

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.apply(scores) if self.calibration else scores


@dataclass(eq=False, init=False)
class JointStack(LabelStack):
    """Each label has the probability that `nb` gives it. A copula then learns from the held-out ones."""

    kind = "joint"

    loadings: np.ndarray = saved("outputs", "factors")

    def __init__(self, calibration: Calibration | None, factors: int, shrinkage: float) -> None:
        super().__init__(calibration, method="nb")
        self.factors = factors
        self.shrinkage = shrinkage

    @property
    def copula(self) -> LabelCopula:
        """The fitted copula, which predicts from its loadings alone."""
        copula = LabelCopula(factors=self.loadings.shape[1], shrinkage=0.0)
        copula.loadings_ = self.loadings
        return copula

    def check(self) -> None:
        if not 1 <= self.loadings.shape[1] <= len(self.loadings):
            raise ValueError("there must be at least one factor, and no more factors than labels.")

    def predict(self, scores: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        marginals = super().predict(scores, null).values
        return self.given(marginals, np.full(marginals.shape, np.nan))

    def given(self, marginals: np.ndarray, known: np.ndarray) -> Prediction:
        """From each label's own probability to those given the `known` labels of its row."""
        return Prediction(
            self.copula.conditional(marginals, known),
            given=partial(self.given, marginals),
            likeliest=partial(self.copula.likeliest, marginals, known),
        )

    def learned(self, predictors: Sequence[str]) -> dict[str, float]:
        pairs = self.copula.correlation[np.triu_indices(len(self.loadings), 1)]
        extremes = {"correlation min": pairs.min(), "correlation max": pairs.max()} if pairs.size else {}
        return super().learned(predictors) | {name: float(value) for name, value in extremes.items()}

    def failures(self) -> Iterator[str]:
        yield from super().failures()
        if not self.copula_converged:
            yield "The fit of the labels' correlations did not converge. Raise shrinkage."

    def _fit(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        super()._fit(scores, targets, null)
        marginals = super().predict(scores, null).values
        copula = LabelCopula(self.factors, self.shrinkage).fit(marginals, targets)
        self.loadings = copula.loadings_
        self.copula_converged = copula.converged_


@dataclass(eq=False, kw_only=True)
class TargetStack(Stack):
    """A `GCRF` on standardised targets, so that no target's units decide the weights.

    One β sets both how far the errors correlate and how far the means are drawn together. Where errors
    correlate, the likelihood raises β, and that biases the means. So a prediction goes only part of the way
    from the mean without graphs to the field's mean.

    Args:
        fixed_smoothing: That part of the way, from 0 to 1. By default, the one with the least held-out error.

    Attributes:
        edgeless_alpha: The weights of the base predictors in a field without graphs.
        smoothing: The part of the way that is taken.
        varying: Whether each target varies in training.
        std_factors: The field has one variance for all targets. These match each to its own held-out errors.
    """

    kind = "targets"

    fixed_smoothing: float | None = None

    edgeless_alpha: np.ndarray = saved("predictors")
    smoothing: float = saved()
    target_mean: np.ndarray = saved("outputs")
    target_scale: np.ndarray = saved("outputs")
    varying: np.ndarray = saved("outputs", dtype=np.bool_)
    std_factors: np.ndarray = saved("outputs")
    residuals: ResidualField | None = saved(own_axis="graphs")
    held_out_range: HeldOutRange | None = saved()

    def predict(self, scores: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        """NaN at a null output."""
        standard = self._standardised(scores)
        edgeless_mean, shift = self._edgeless_mean_and_shift(standard, null)
        mean = self.target_mean + self.target_scale * (edgeless_mean + self.smoothing * shift)
        mean = np.where(self.varying, mean, scores.mean(axis=2))
        field_std = GCRF.from_weights(self.alpha, self.beta).predict_std(standard, self.graphs, null=null)
        std = self.target_scale * self.std_factors * field_std
        if self.held_out_range:
            std = self.target_scale * self.held_out_range.widened(std / self.target_scale, standard)
        given = partial(self.residuals.given, mean, std) if self.residuals else None
        return Prediction(mean, std, given=given)

    def learned(self, predictors: Sequence[str]) -> dict[str, float]:
        return super().learned(predictors) | ({"smoothing": self.smoothing} if self.graphs else {})

    def _fit(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        self.target_mean = averages(targets)
        self.target_scale = spreads(targets)
        self.varying = varying(targets)
        standard_scores = self._standardised(scores)
        standard_targets = (targets - self.target_mean) / self.target_scale
        row_weights = _row_weights(standard_targets - standard_scores.mean(axis=2))[:, None]
        self._fit_means(row_weights[..., None] * standard_scores, row_weights * standard_targets, null)

        # The rest is learned from the errors of the stack as it stands now.
        self.std_factors = np.ones(targets.shape[1])
        self.residuals = self.held_out_range = None
        fitted = self.predict(scores, null)
        std_factors = np.sqrt(averages(((targets - fitted.values) / fitted.std) ** 2))
        self.std_factors = np.where(np.isnan(targets).all(axis=0), 1.0, std_factors)
        errors = np.where(self.varying, row_weights * (targets - fitted.values), np.nan)
        if self.graphs and null is None and varying(errors).any():
            self.residuals = ResidualField().fit(errors, self.graphs)
        self.held_out_range = HeldOutRange().fit(standard_scores, self.edgeless_alpha)

    def _fit_means(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        edgeless = GCRF().fit(scores, targets, null=null)
        self.edgeless_alpha = edgeless.alpha_
        self._keep(GCRF().fit(scores, targets, self.graphs, null=null) if self.graphs else edgeless)
        if self.fixed_smoothing is None:
            edgeless_mean, shift = self._edgeless_mean_and_shift(scores, null)
            self.smoothing = _best_smoothing(targets - edgeless_mean, shift)
        else:
            self.smoothing = self.fixed_smoothing

    def _standardised(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.target_mean[:, None]) / self.target_scale[:, None]

    def _edgeless_mean_and_shift(
        self, standard: np.ndarray, null: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean without graphs, and how far the graphs move it."""
        edgeless_mean = GCRF.from_weights(self.edgeless_alpha, []).predict(standard, null=null)
        mean = GCRF.from_weights(self.alpha, self.beta).predict(standard, self.graphs, null=null)
        return edgeless_mean, mean - edgeless_mean


def _row_weights(errors: np.ndarray) -> np.ndarray:
    """Factors that cut each row's error down to a few times the median, so that no outlier decides α and β.

    The mean is linear in the base predictions, so scaling them with the targets weighs a row.
    """
    sizes = np.sqrt(averages(errors.T**2))
    limit = _OUTLYING * np.median(sizes)
    return limit / np.maximum(sizes, limit) if limit else np.ones(len(sizes))


def _best_smoothing(errors: np.ndarray, shift: np.ndarray) -> float:
    """The t in [0, 1] that minimises ‖errors − t·shift‖² over the known cells."""
    known = ~np.isnan(errors)
    errors, shift = errors[known], shift[known]
    if np.linalg.norm(shift) <= _NEGLIGIBLE_SHIFT * np.linalg.norm(errors):
        return 0.0
    return float(np.clip(errors @ shift / (shift @ shift), 0, 1))


def checked_structure(structure: Any, outputs: int) -> dict[str, Matrix]:
    """A user's own graph under its name, to join the learned ones. It is checked before any fitting."""
    if structure is None:
        return {}
    graph = structure if sparse.issparse(structure) else as_floats("structure", structure)
    if graph.shape != (outputs, outputs):
        raise UserError(
            f"structure must have a row and a column for each output, {(outputs, outputs)}, not {graph.shape}."
        )
    try:
        checked_graphs([graph], 1, outputs, dense=False)
    except UserError as error:
        raise UserError(str(error).replace("S[0, ", "structure[")) from None
    return {"structure": as_structure(graph)}


def label_stack(calibration: Calibration | None, method: str, seed: int, **settings: Any) -> LabelStack:
    """The unfitted stack of any method, from that method's own `settings`."""
    if method == "joint":
        return JointStack(calibration, **settings)
    return LabelStack(calibration, method=method, random_state=seed, **settings)


def require_affordable(method: str, labels: int) -> None:
    """Refuse too many labels before any base predictor is fitted."""
    if method == "joint":
        require_few_labels("gcrfbc-joint", labels)
    elif method != "nb":
        require_dense_room(labels)
