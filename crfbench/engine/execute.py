"""The one function that turns a job into its records, for every command and executor."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from crfbench.engine.jobs import Job
from crfbench.errors import FitError, UserError
from crfbench.metrics import Scores
from crfbench.metrics.blocks import Blocks, blocks_of
from crfbench.plugins import loading as plugins
from crfbench.plugins.references import plugin_names
from crfbench.problem import Dataset, Dependence, Graph, KeptScores, Model, Prediction, Table, Training
from crfbench.registry import model_entry
from crfbench.spec import Runtime
from crfbench.store.records import Jackknife, Record, Run
from crfbench.support.stopwatch import timed
from crfbench.tasks import task_of

_CURVE_POINTS = 50
_REASON_LENGTH = 400
_SHIFT_DIGITS = 4
_ROUNDING = 1e-6
_ROUNDING_OF_A_SUM = 1e-3


def execute(job: Job) -> list[Record]:
    if job.cache is None or not isinstance(job.data, Table):
        return [record for _, record in fit_each(job)]
    kept = job.cache.load(job.scores_key)
    before = len(kept)
    records = [record for _, record in fit_each(job, kept)]
    if len(kept) > before and not any(record.error for record in records):
        job.cache.save(job.scores_key, kept)
    return records


def fit_each(job: Job, kept: KeptScores | None = None) -> Iterator[tuple[Model | None, Record]]:
    """Each fitted model with its record. One that raises is None with a failed record, and the others go on."""
    rows = job.split.rows
    visible = job.data.revealing(rows.visible)
    shared: dict[Any, Any] = {}
    for run in job.runs:
        runtime = Runtime(engine=run.engine, device=run.device, threads=run.threads)
        training = Training(
            visible, rows.train, rows.validation, run.seed, runtime, shared, job.split.dependence, kept
        )
        outcome: tuple[Model | None, Record]
        try:
            outcome = _fit_and_score(job, run, training)
        except (Exception, SystemExit) as error:
            outcome = None, job.record(run, error=_reason(error))
        yield outcome


def _fit_and_score(job: Job, run: Run, training: Training) -> tuple[Model, Record]:
    for plugin in job.plugins:
        if plugin.name in plugin_names(run.model, run.params):
            plugins.install(plugin)
    model: Model = model_entry(run.task, run.model).build(run.params)
    rows = job.split.rows
    seconds: dict[str, float] = {}
    with threadpool_limits(run.threads):  # after the model's imports, so that it reaches their libraries
        with timed(seconds, "fit"):
            fit = model.fit(training)
        outcome = scored(model, job.data, rows.test, job.split.dependence) if len(rows.test) else {}
    outcome["seconds"] = _rounded(seconds | fit.seconds) | outcome.get("seconds", {})
    return model, job.record(
        run,
        **outcome,
        learned=_rounded(fit.learned),
        notes=(*fit.notes, *job.data.cautions, *job.split.notes),
        curve={name: _thinned(series) for name, series in fit.curve.items() if job.keeps_curves},
    )


def scored(model: Model, data: Dataset, rows: np.ndarray, dependence: Dependence) -> dict[str, Any]:
    """A record's fields for the predictions at `rows`, made with no label in sight."""
    inputs = data.revealing(rows[:0])
    seconds: dict[str, float] = {}
    with timed(seconds, "predict"):
        prediction = model.predict(inputs, rows)
    _require_valid(prediction, data, len(rows))
    blocks = blocks_of(rows, dependence, data.features.shape[0])
    scores = task_of(data).score(data, rows, prediction, blocks)
    return {
        "metrics": scores.values,
        "jackknife": _jackknife(scores, blocks),
        "left_out": {metric: count for metric, count in scores.left_out.items() if count},
        "seconds": _rounded({"predict": seconds["predict"] + prediction.saved_seconds}),
    }


def _jackknife(scores: Scores, blocks: Blocks) -> Jackknife:
    shifts = {
        metric: [_significant(shift, _SHIFT_DIGITS) for shift in replicates[1:] - replicates[0]]
        for metric, replicates in scores.replicates.items()
        if np.isfinite(replicates).all()
    }
    return Jackknife(blocks=len(np.unique(blocks.of_row)), in_time=blocks.in_time, shifts=shifts)


def _reason(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"The model called sys.exit({error.code!r})."[:_REASON_LENGTH]
    prefix = "" if isinstance(error, FitError | UserError) else f"{type(error).__name__}: "
    return (prefix + " ".join(str(error).split()))[:_REASON_LENGTH]


def _significant(value: float, digits: int = 5) -> float:
    return float(f"{value:.{digits}g}")


def _rounded(values: dict[str, float]) -> dict[str, float]:
    return {name: _significant(value) for name, value in values.items()}


def _thinned(series: list[float]) -> list[float]:
    kept = np.linspace(0, len(series) - 1, min(len(series), _CURVE_POINTS)).round().astype(int)
    return [_significant(series[index]) for index in kept]


def _require_valid(prediction: Prediction, data: Dataset, rows: int) -> None:
    """Refuse a prediction that broadcasting or clipping would let through to a score."""
    outputs = len(data.classes) if isinstance(data, Graph) else len(data.target_names)
    parts = {
        "predictions": prediction.values,
        "standard deviations": prediction.std,
        "probabilities of nulls": prediction.null_probability,
    }
    for name, values in parts.items():
        if values is not None and values.shape != (rows, outputs):
            raise FitError(f"The {name} have shape {values.shape}, where {(rows, outputs)} is needed.")
        if values is not None and not np.isfinite(values).all():
            raise FitError(f"Some {name} are not finite.")
    if prediction.std is not None and prediction.std.min() < 0:
        raise FitError("Some standard deviations are negative.")
    if prediction.null_probability is not None:
        _require_probabilities(prediction.null_probability)
    if data.task in ("node", "multilabel"):
        _require_probabilities(prediction.values)
    if data.task == "node":
        _require_unit_sums(prediction.values)


def _require_probabilities(values: np.ndarray) -> None:
    if values.min() < -_ROUNDING or values.max() > 1 + _ROUNDING:
        raise FitError(
            f"The probabilities run from {values.min():.7g} to {values.max():.7g}. They must lie between 0 and 1."
        )


def _require_unit_sums(probabilities: np.ndarray) -> None:
    sums = probabilities.sum(axis=1)
    worst = sums[np.abs(sums - 1).argmax()]
    if abs(worst - 1) > _ROUNDING_OF_A_SUM:
        raise FitError(f"The probabilities of a node's classes sum to {worst:.4g}. They must sum to 1.")
