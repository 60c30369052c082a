"""A mean over runs, with an error that counts the test rows, the splits and the seeds once each."""

import math
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from operator import sub
from typing import NamedTuple

from crfbench.analysis.statistics import (
    Estimate,
    StandardError,
    average,
    combined_error,
    estimate,
    jackknife_error,
    jackknife_error_in_time,
)
from crfbench.store.records import Record


class RunScore(NamedTuple):
    """A metric in one run, or its difference between two runs on the same test rows.

    Attributes:
        shifts: how the value moves when each block of test rows is left out. Empty where that is unknown.
        blocks: how many blocks hold a test row, or 0 for an older record, which has no jackknife.
        in_time: whether the blocks are consecutive stretches of time.
    """

    record: Record
    value: float
    shifts: Sequence[float] = ()
    blocks: int = 0
    in_time: bool = False

    def minus(self, other: "RunScore") -> "RunScore":
        same_blocks = self.blocks == other.blocks and self.in_time == other.in_time
        shifts = list(map(sub, self.shifts, other.shifts)) if same_blocks else []
        blocks = min(self.blocks, other.blocks)
        return RunScore(self.record, self.value - other.value, shifts, blocks, self.in_time)


def run_scores(records: Sequence[Record], metric: str) -> list[RunScore]:
    """The scores of those records in which the metric is defined."""
    scores = []
    for record in records:
        value = record.metrics.get(metric)
        if value is None:
            continue
        jackknife = record.jackknife
        if jackknife is None:
            scores.append(RunScore(record, value))
        else:
            shifts = jackknife.shifts.get(metric, ())
            scores.append(RunScore(record, value, shifts, jackknife.blocks, jackknife.in_time))
    return scores


class Coverage(StrEnum):
    """The sources of chance that an interval or a test allows for."""

    ROWS = "test rows"
    ROWS_AND_SEEDS = "test rows and seeds"
    ROWS_AND_SPLITS = "test rows, splits and seeds"
    SEEDS_ONLY = "seeds only"
    SPLITS_ONLY = "splits and seeds only"
    NOTHING = "nothing"


def coverage(runs: Sequence[RunScore]) -> Coverage:
    """What the error of the mean over these runs allows for."""
    has_jackknife = bool(runs) and all(run.shifts for run in runs)
    has_several_splits = len({run.record.split_hash for run in runs}) > 1
    if has_several_splits:
        return Coverage.ROWS_AND_SPLITS if has_jackknife else Coverage.SPLITS_ONLY
    if has_jackknife:
        return Coverage.ROWS_AND_SEEDS if len(runs) > 1 else Coverage.ROWS
    has_older_record = any(run.blocks == 0 for run in runs)
    return Coverage.SEEDS_ONLY if has_older_record and len(runs) > 1 else Coverage.NOTHING


def mean_over_runs(runs: Sequence[RunScore]) -> Estimate:
    """The mean and its error. Runs that repeat one split among several are averaged first, and count once."""
    runs_of_split: dict[str, list[RunScore]] = defaultdict(list)
    for run in runs:
        runs_of_split[run.record.split_hash].append(run)
    splits = [_averaged(same_split) for same_split in runs_of_split.values()]
    if len(splits) == 1:
        between_runs = estimate([run.value for run in runs])
    else:
        between_runs = estimate([split.value for split in splits], _test_rows_per_training_row(splits))

    error: StandardError | None
    match coverage(runs):
        case Coverage.ROWS:
            error = _error_of_rows(splits)
        case Coverage.ROWS_AND_SEEDS | Coverage.ROWS_AND_SPLITS:
            error = _error_of_rows_and_runs(splits, between_runs)
        case Coverage.SEEDS_ONLY | Coverage.SPLITS_ONLY:
            error = between_runs.error
        case Coverage.NOTHING:
            error = None
    return Estimate(between_runs.mean, between_runs.sd, len(runs), error)


def _error_of_rows(splits: Sequence[RunScore]) -> StandardError:
    """The test rows' part of the error of the mean over splits, which more seeds never reduce.

    Without times, a row is in the same block in every split, so one that several of them test counts once.
    Several time windows show slow drift in their spread. A single window shows it only between its blocks.
    """
    mean = _averaged(splits)
    is_single_window = mean.in_time and len(splits) == 1
    if is_single_window:
        return jackknife_error_in_time(mean.shifts, mean.blocks)
    return jackknife_error(mean.shifts, mean.blocks)


def _error_of_rows_and_runs(splits: Sequence[RunScore], between_runs: Estimate) -> StandardError:
    """The test rows' part, plus s²/n over the seeds or splits. It is at least the error of `between_runs`."""
    assert between_runs.sd is not None
    assert between_runs.error is not None
    of_rows = _error_of_rows(splits)
    of_runs = between_runs.sd / math.sqrt(between_runs.count)
    of_runs = max(of_runs, _remaining_error(between_runs.error.size, of_rows.size))
    are_folds = len(splits) > 1 and splits[0].record.fold is not None
    if are_folds:
        # One fold's test rows train another's model, which can double the variance even where the folds agree.
        of_runs = max(of_runs, of_rows.size)
    return combined_error([of_rows, StandardError(of_runs, between_runs.count - 1)])


def _remaining_error(whole: float, part: float) -> float:
    """√(whole² − part²), or 0 if the part is the larger."""
    return whole * math.sqrt(1 - (part / whole) ** 2) if whole > part else 0.0


def _averaged(runs: Sequence[RunScore]) -> RunScore:
    """The mean value and mean shifts. There are no shifts unless every run has them."""
    first = runs[0]
    if len(runs) == 1:
        return first
    value = average([run.value for run in runs])
    shifts_by_block = zip(*(run.shifts for run in runs), strict=False)
    shifts = [sum(of_block) / len(runs) for of_block in shifts_by_block]
    blocks = max(run.blocks for run in runs)
    return RunScore(first.record, value, shifts, blocks, first.in_time)


def _test_rows_per_training_row(splits: Sequence[RunScore]) -> float:
    sizes = [split.record.sizes for split in splits]
    tested = sum(size["test"] for size in sizes)
    learned_from = sum(size["train"] + size["validation"] for size in sizes)
    return tested / learned_from
