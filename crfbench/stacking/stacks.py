"""The field on top of base predictors, as both the benchmark's models and the estimators use it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np

from crfbench.baselines.calibration import Calibration
from crfbench.baselines.columns import averages, spreads, take_weights, varying, weigh_rows
from crfbench.errors import UserError
from crfbench.gcrf.classification import BOUND_METHODS, GCRFBC
from crfbench.gcrf.joint.copula import LabelCopula
from crfbench.gcrf.regression import GCRF
from crfbench.gcrf.similarities import require_dense_room
from crfbench.problem import Matrix, Prediction
from crfbench.settings import tables
from crfbench.stacking.graphs import normalised
from crfbench.stacking.residuals import HeldOutRange, ResidualField
from crfbench.support.limits import require_few_labels
from crfbench.support.state import saved

_SHOWN_DECIMALS = 6
_OUTLYING = 3.0
_NEGLIGIBLE_SHIFT = 1e-3  # Where β is 0, two fits still differ by the optimiser's tolerance.


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The training rows as a stack learns from them.

    Attributes:
        scores: (M, N, K), the base predictors' held-out scores, with NaN in a row that no fold tested.
        targets: (M, N), with NaN for an unknown one.
        null: (M, N), the outputs that are removed from each row's graph.
        sample_weight: (M,), positive and with a mean of 1.
    """

    scores: np.ndarray
    targets: np.ndarray
    null: np.ndarray | None = None
    sample_weight: np.ndarray | None = None

    def usable(self) -> "HeldOut":
        """The rows that have scores and a known target."""
        rows = ~np.isnan(self.scores).any(axis=(1, 2)) & ~np.isnan(self.targets).all(axis=1)
        if not rows.any():
            raise UserError("Too few training rows have a known target to hold any out for stacking.")
        null = None if self.null is None else self.null[rows]
        return HeldOut(self.scores[rows], self.targets[rows], null, take_weights(self.sample_weight, rows))


@dataclass(eq=False)
class Stack:
    """Weighs K base predictors and some named graphs, on predictions that were held out.

    A subclass is built as `Class(settings, seed, **arguments)`, with the arguments of its registry entry.

    Attributes:
        alpha: The weight of each base predictor.
        beta: The weight of each graph.
    """

    kind = "stack"

    alpha: np.ndarray = saved("predictors")
    beta: np.ndarray = saved("graphs")
    graphs: list[Matrix] = saved("outputs", "outputs")

    def require_affordable(self, outputs: int) -> None:
        """Refuse too many outputs. It is called before any base predictor is fitted."""

    def fit(self, held_out: HeldOut, graphs: Mapping[str, Matrix]) -> Self:
        self.graph_names = list(graphs)
        self.graphs = [normalised(graph) for graph in graphs.values()]
        self._fit(held_out.usable())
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

    def _fit(self, held_out: HeldOut) -> None:
        raise NotImplementedError

    def _store_weights(self, field: GCRF | GCRFBC) -> None:
        self.alpha = field.alpha_
        self.beta = field.beta_
        self.converged = field.converged_


@dataclass(eq=False, init=False)
class LabelStack(Stack):
    """A `GCRFBC` on calibrated logits, fitted by `method`. The caller sets `calibration` before `fit`."""

    kind = "labels"

    calibration: Calibration | None = saved()
    method: str = saved()

    def __init__(self, settings: tables.LabelStackSettings, seed: int, method: str = "nb") -> None:
        self.calibration = None
        self.method = method
        field_settings = settings.model_dump(include={each.name for each in fields(GCRFBC)})
        self.field = GCRFBC(method=method, random_state=seed, **field_settings)

    def require_affordable(self, outputs: int) -> None:
        has_latent_variance = self.method != "nb"
        if has_latent_variance:
            require_dense_room(outputs)

    def predict(self, scores: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        field = GCRFBC.from_weights(self.alpha, self.beta, method=self.method)
        return Prediction(field.predict_proba(self._calibrated(scores), self.graphs, null=null))

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if not self.field.capped_:
            return
        if self.method in BOUND_METHODS:
            yield (
                "The sum of alpha reached its cap: the fit found no latent variance, so it predicts the same "
                "as gcrfbc-nb. Use --set scale=1 to hold the sum."
            )
        else:
            yield "The sum of alpha reached its cap: the base predictions leave no room for a latent variance."

    def _fit(self, held_out: HeldOut) -> None:
        logits = self._calibrated(held_out.scores)
        self.field.fit(
            logits, held_out.targets, self.graphs, null=held_out.null, sample_weight=held_out.sample_weight
        )
        self._store_weights(self.field)

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.apply(scores) if self.calibration else scores


@dataclass(eq=False, init=False)
class JointStack(LabelStack):
    """Each label has the probability that `nb` gives it. A copula then learns from the held-out ones."""

    kind = "joint"

    loadings: np.ndarray = saved("outputs", "factors")

    def __init__(self, settings: tables.JointSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.factors = settings.factors
        self.shrinkage = settings.shrinkage

    def require_affordable(self, outputs: int) -> None:
        require_few_labels("gcrfbc-joint", outputs)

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

    def _fit(self, held_out: HeldOut) -> None:
        super()._fit(held_out)
        marginals = super().predict(held_out.scores, held_out.null).values
        copula = LabelCopula(self.factors, self.shrinkage)
        copula.fit(marginals, held_out.targets, sample_weight=held_out.sample_weight)
        self.loadings = copula.loadings_
        self.copula_converged = copula.converged_


@dataclass(eq=False, init=False)
class TargetStack(Stack):
    """A `GCRF` on standardised targets, so that no target's units decide the weights.

    One β sets both how far the errors correlate and how far the means are drawn together. Where errors
    correlate, the likelihood raises β, and that biases the means. So a prediction goes only part of the way
    from the mean without graphs to the field's mean. Unless the settings fix that part, it is the one with the
    least held-out error.

    Attributes:
        edgeless_alpha: The weights of the base predictors in a field without graphs.
        smoothing: The part of the way that is taken.
        varying: Whether each target varies in training.
        std_factors: The field has one variance for all targets. These match each to its own held-out errors.
    """

    kind = "targets"

    edgeless_alpha: np.ndarray = saved("predictors")
    smoothing: float = saved()
    target_mean: np.ndarray = saved("outputs")
    target_scale: np.ndarray = saved("outputs")
    varying: np.ndarray = saved("outputs", dtype=np.bool_)
    std_factors: np.ndarray = saved("outputs")
    residuals: ResidualField | None = saved(own_axis="graphs")
    held_out_range: HeldOutRange | None = saved()

    def __init__(self, settings: tables.TargetStackSettings, seed: int) -> None:
        self.fixed_smoothing = (
            settings.smoothing if isinstance(settings, tables.TargetFieldSettings) else None
        )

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

    def _fit(self, held_out: HeldOut) -> None:
        scores, targets = held_out.scores, held_out.targets
        sample_weight = held_out.sample_weight
        self.target_mean = averages(targets, sample_weight=sample_weight)
        self.target_scale = spreads(targets, sample_weight)
        self.varying = varying(targets)
        standard_scores = self._standardised(scores)
        standard_targets = (targets - self.target_mean) / self.target_scale
        damping = _outlier_factors(standard_targets - standard_scores.mean(axis=2))[:, None]
        damped = replace(
            held_out, scores=damping[..., None] * standard_scores, targets=damping * standard_targets
        )
        self._fit_means(damped)

        # The rest is learned from the errors of the stack as it stands now.
        self.std_factors = np.ones(targets.shape[1])
        self.residuals = None
        self.held_out_range = None
        fitted = self.predict(scores, held_out.null)
        z_scores = (targets - fitted.values) / fitted.std
        std_factors = np.sqrt(averages(z_scores**2, sample_weight=sample_weight))
        self.std_factors = np.where(np.isnan(targets).all(axis=0), 1.0, std_factors)
        errors = np.where(self.varying, damping * (targets - fitted.values), np.nan)
        if self.graphs and held_out.null is None and varying(errors).any():
            self.residuals = ResidualField().fit(errors, self.graphs, sample_weight)
        self.held_out_range = HeldOutRange().fit(standard_scores, self.edgeless_alpha)

    def _fit_means(self, standard: HeldOut) -> None:
        def fit_field(graphs: list[Matrix] | None) -> GCRF:
            return GCRF().fit(
                standard.scores,
                standard.targets,
                graphs,
                null=standard.null,
                sample_weight=standard.sample_weight,
            )

        edgeless = fit_field(None)
        self.edgeless_alpha = edgeless.alpha_
        self._store_weights(fit_field(self.graphs) if self.graphs else edgeless)
        if self.fixed_smoothing is None:
            edgeless_mean, shift = self._edgeless_mean_and_shift(standard.scores, standard.null)
            self.smoothing = _best_smoothing(standard.targets - edgeless_mean, shift, standard.sample_weight)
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


def _outlier_factors(errors: np.ndarray) -> np.ndarray:
    """Factors that cut each row's error down to a few times the median, so that no outlier decides α and β.

    The mean is linear in the base predictions, so scaling them with the targets scales a row's error.
    """
    sizes = np.sqrt(averages(errors.T**2))
    limit = _OUTLYING * np.median(sizes)
    return limit / np.maximum(sizes, limit) if limit else np.ones(len(sizes))


def _best_smoothing(errors: np.ndarray, shift: np.ndarray, sample_weight: np.ndarray | None) -> float:
    """The t in [0, 1] that minimises ‖errors − t·shift‖² over the known cells."""
    known = ~np.isnan(errors)
    root_weights = None if sample_weight is None else np.sqrt(sample_weight)
    errors = weigh_rows(errors, root_weights)[known]
    shift = weigh_rows(shift, root_weights)[known]
    if np.linalg.norm(shift) <= _NEGLIGIBLE_SHIFT * np.linalg.norm(errors):
        return 0.0
    return float(np.clip(errors @ shift / (shift @ shift), 0, 1))
