"""The field on top of base predictors, as both the benchmark's models and the estimators use it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from crfbench.baselines.calibration import Calibration
from crfbench.baselines.columns import averages, spreads, varying
from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats
from crfbench.gcrf.classification import GCRFBC
from crfbench.gcrf.graphs import normalised
from crfbench.gcrf.reach import Reach
from crfbench.gcrf.regression import GCRF
from crfbench.gcrf.residuals import ResidualField
from crfbench.gcrf.saving import HoldsGraphs
from crfbench.gcrf.similarities import checked_graphs
from crfbench.problem import Matrix, Prediction, as_structure

_SHOWN_DECIMALS = 6
_OUTLYING = 3.0
_NEGLIGIBLE_PULL = 1e-3  # Where β is 0, two fits still differ by the optimiser's tolerance.


class Stack(HoldsGraphs):
    """Weighs K base predictors and some named graphs, on predictions that were held out.

    Shapes: `scores` (M, N, K), with NaN in a row that no fold tested; `targets` and `null` (M, N).
    """

    field: GCRF | GCRFBC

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
        total = float(self.field.alpha_.sum())
        names = [*(f"alpha {name}" for name in predictors), *(f"beta {name}" for name in self.graph_names)]
        ratios = np.concatenate([self.field.alpha_, self.field.beta_]) / total
        return dict(zip(names, ratios.round(_SHOWN_DECIMALS).tolist(), strict=True)) | {"scale": total}

    def notes(self) -> Iterator[str]:
        return self.failures()

    def failures(self) -> Iterator[str]:
        """A sentence for each part of the fit that did not converge."""
        if not self.field.converged_:
            yield "The fit of alpha and beta did not converge."

    def _fit(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        raise NotImplementedError


class LabelStack(Stack):
    """`settings` are those of `GCRFBC`."""

    field: GCRFBC

    def __init__(self, calibration: Calibration | None, **settings: Any) -> None:
        self.calibration, self.field = calibration, GCRFBC(**settings)

    def predict(self, scores: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        return Prediction(self.field.predict_proba(self._calibrated(scores), self.graphs, null=null))

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if self.field.capped_ and self.field.method == "pairwise":
            yield "The sum of alpha reached its cap: the base predictions leave no room for a latent variance."
        elif self.field.capped_:
            yield "The bound drove the sum of alpha to its cap, so b has become nb. Use --set scale=1 to hold it."

    def _fit(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        self.field.fit(self._calibrated(scores), targets, self.graphs, null=null)

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.apply(scores) if self.calibration else scores


class TargetStack(Stack):
    """The field sees standardised targets, so that an edge joins like with like and no target's units rule.

    It has one variance for them all, so each target's is then rescaled to match its own held-out errors.

    One β sets both how errors correlate and how far means are drawn together. Where errors correlate, the
    likelihood buys the first with bias in the second. So the prediction goes only the share `smoothing` of
    the way from the mean without graphs to the field's: by default, the share with least held-out error.
    """

    field: GCRF
    residuals: ResidualField | None = None
    reach: Reach | None = None

    def __init__(self, smoothing: float | None = None) -> None:
        self.field, self.edgeless, self.smoothing = GCRF(), GCRF(), smoothing

    def predict(self, scores: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        """NaN at a null output."""
        standard = self._standardised(scores)
        start, pull = self._start_and_pull(standard, null)
        mean = self.centre + self.spread * (start + self.share * pull)
        std = self.spread * self.widths * self.field.predict_std(standard, self.graphs, null=null)
        if self.reach:
            std = self.spread * self.reach.widened(std / self.spread, standard)
        mean = np.where(self.varying, mean, scores.mean(axis=2))
        return Prediction(
            mean, std, given=partial(self.residuals.given, mean, std) if self.residuals else None
        )

    def learned(self, predictors: Sequence[str]) -> dict[str, float]:
        return super().learned(predictors) | ({"smoothing": self.share} if self.graphs else {})

    def _fit(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        self.centre, self.spread, self.varying = averages(targets), spreads(targets), varying(targets)
        standard, goals = self._standardised(scores), (targets - self.centre) / self.spread
        weights = _row_weights(goals - standard.mean(axis=2))[:, None]
        standard, goals = weights[..., None] * standard, weights * goals
        self.edgeless.fit(standard, goals, null=null)
        self.field = GCRF().fit(standard, goals, self.graphs, null=null) if self.graphs else self.edgeless
        start, pull = self._start_and_pull(standard, null)
        self.share = _best_share(goals - start, pull) if self.smoothing is None else self.smoothing
        self.widths = np.ones(targets.shape[1])
        fitted = self.predict(scores, null)
        widths = np.sqrt(averages(((targets - fitted.values) / fitted.std) ** 2))
        self.widths = np.where(np.isnan(targets).all(axis=0), 1.0, widths)
        errors = np.where(self.varying, weights * (targets - fitted.values), np.nan)
        if self.graphs and null is None and varying(errors).any():
            self.residuals = ResidualField(errors, self.graphs)
        self.reach = Reach(self._standardised(scores), self.edgeless.alpha_)

    def _standardised(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.centre[:, None]) / self.spread[:, None]

    def _start_and_pull(self, standard: np.ndarray, null: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        start = self.edgeless.predict(standard, null=null)
        return start, self.field.predict(standard, self.graphs, null=null) - start


def _row_weights(errors: np.ndarray) -> np.ndarray:
    """Factors that cut each row's error down to a few times the median, so that no outlier decides α and β.

    The mean is linear in the base predictions, so scaling them with the targets weighs a row.
    """
    sizes = np.sqrt(averages(errors.T**2))
    limit = _OUTLYING * np.median(sizes)
    return limit / np.maximum(sizes, limit) if limit else np.ones(len(sizes))


def _best_share(errors: np.ndarray, pull: np.ndarray) -> float:
    """The t in [0, 1] that minimises ‖errors − t·pull‖² over the known cells."""
    known = ~np.isnan(errors)
    errors, pull = errors[known], pull[known]
    if np.linalg.norm(pull) <= _NEGLIGIBLE_PULL * np.linalg.norm(errors):
        return 0.0
    return float(np.clip(errors @ pull / (pull @ pull), 0, 1))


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
