"""What `crfbench.gcrf.gaussian` and `crfbench.gcrf.logistic` compute, on a sparse field."""

from collections.abc import Iterator

import numpy as np

from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import Problem
from crfbench.gcrf.logistic import bernoulli_terms
from crfbench.gcrf.sparse.field import Precision, Run, SparseField, split


def gaussian_likelihood(field: SparseField) -> Iterator[tuple[float, np.ndarray]]:
    """The log-likelihood of the known targets."""
    yield _half_log_determinants(field, field.precision, field.batch.rows)
    for group in field.batch.groups:
        unknown = field.unknown(group)
        block = field.precision.block(unknown)
        value, gradient = _half_log_determinants(field, block, group)
        yield -value - len(group) * (~unknown).sum() * np.log(2 * np.pi) / 2, -gradient
        for run in field.runs(group):
            shift = _shift(run, unknown, block)
            yield (
                -np.vdot(shift, field.precision.matrix @ shift) / 2,
                run.gradient(shift, run.mean + shift / 2),
            )


def bernoulli_likelihood(field: SparseField) -> Iterator[tuple[float, np.ndarray]]:
    """The log-likelihood of GCRFBCnb."""
    for run in field.runs(field.batch.rows):
        known = (~np.isnan(run.targets)).astype(float)
        value, by_mean = bernoulli_terms(np.nan_to_num(run.targets), known, run.mean)
        yield value, run.gradient(field.precision.solver.solve(by_mean), run.mean)


def moments(problem: Problem, weights: Weights, variances: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every output's mean and variance given the known targets, each (M, N), with NaN at null outputs.

    The variances cost more than the means, so they are NaN too unless asked for.
    """
    mean, variance = np.full(problem.null.shape, np.nan), np.full(problem.null.shape, np.nan)
    for batch in split(problem, by_known=True):
        field = SparseField(batch, weights)
        for group in batch.groups:
            unknown = field.unknown(group)
            block = field.precision.block(unknown)
            for run in field.runs(group):
                filled = np.where(unknown[:, None], run.mean + _shift(run, unknown, block), run.targets)
                mean[np.ix_(run.rows, field.outputs)] = filled.T
            if variances:
                variance[np.ix_(group, field.outputs[~unknown])] = 0
                variance[np.ix_(group, field.outputs[unknown])] = block.solver.variances()
    return mean, variance


def _shift(run: Run, unknown: np.ndarray, block: Precision) -> np.ndarray:
    """m − μ, where m is the mean given the known targets, and `block` is Q at the `unknown` outputs."""
    shift = run.targets - run.mean
    shift[unknown] = 0
    if unknown.any() and not unknown.all():
        shift[unknown] = -block.solver.solve((run.field.precision.matrix @ shift)[unknown])
    return shift


def _half_log_determinants(
    field: SparseField, precision: Precision, rows: np.ndarray
) -> tuple[float, np.ndarray]:
    """½·log|precision| once for each of `rows`, and its gradient."""
    share = len(rows) / len(field.problem.null)
    value, by_terms = precision.solver.log_determinant(precision.terms, share, seed=int(rows[0]))
    return len(rows) * value / 2, len(rows) * precision.gradient(by_terms) / 2
