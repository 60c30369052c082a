"""A mean over runs, with an error that counts the test rows, the splits and the seeds once each."""

import math
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from operator import sub
from typing import NamedTuple

from crfbench.analysis.jackknife import error_in_time, error_of_blocks
from crfbench.analysis.statistics import Estimate, StandardError, average, combined, estimate
from crfbench.store.records import Record


class Measurement(NamedTuple):
    """A metric in one run, or its difference between two runs on the same test rows.

    Attributes:
        shifts: how the value moves when each block of test rows is left out. Empty where that is unknown.
        blocks: how many blocks hold a test row, or 0 for an older record, which has no jackknife.
    """

    record: Record
    value: float
    shifts: Sequence[float] = ()
    blocks: int = 0
    in_time: bool = False

    def less(self, other: "Measurement") -> "Measurement":
        same_blocks = (self.blocks, self.in_time) == (other.blocks, other.in_time)
        shifts = list(map(sub, self.shifts, other.shifts)) if same_blocks else []
        return Measurement(
            self.record, self.value - other.value, shifts, min(self.blocks, other.blocks), self.in_time
        )


def measure(record: Record, metric: str) -> Measurement | None:
    """None where the metric is undefined."""
    value, jackknife = record.metrics.get(metric), record.jackknife
    if value is None:
        return None
    if jackknife is None:
        return Measurement(record, value)
    return Measurement(record, value, jackknife.shifts.get(metric, ()), jackknife.blocks, jackknife.in_time)


class Coverage(StrEnum):
    """The sources of chance that an interval or a test allows for."""

    ROWS = "test rows"
    ROWS_AND_SEEDS = "test rows and seeds"
    ROWS_AND_SPLITS = "test rows, splits and seeds"
    SEEDS_ONLY = "seeds only"
    SPLITS_ONLY = "splits and seeds only"
    NOTHING = "nothing"


def coverage(runs: Sequence[Measurement]) -> Coverage:
    several_splits = len({run.record.split_hash for run in runs}) > 1
    if runs and all(run.shifts for run in runs):
        if several_splits:
            return Coverage.ROWS_AND_SPLITS
        return Coverage.ROWS_AND_SEEDS if len(runs) > 1 else Coverage.ROWS
    if several_splits:
        return Coverage.SPLITS_ONLY
    is_older = not all(run.blocks for run in runs)
    return Coverage.SEEDS_ONLY if is_older and len(runs) > 1 else Coverage.NOTHING


def mean_over_runs(runs: Sequence[Measurement]) -> Estimate:
    """Runs that repeat one split among several are averaged first, so that each split counts once."""
    repeats: dict[str, list[Measurement]] = defaultdict(list)
    for run in runs:
        repeats[run.record.split_hash].append(run)
    splits = [_averaged(same_split) for same_split in repeats.values()]
    if len(splits) == 1:
        spread = estimate([run.value for run in runs])
    else:
        spread = estimate([split.value for split in splits], _overlap(splits))

    error: StandardError | None
    match coverage(runs):
        case Coverage.ROWS:
            error = _error_of_rows(splits)
        case Coverage.ROWS_AND_SEEDS | Coverage.ROWS_AND_SPLITS:
            error = _error_of_rows_and_runs(splits, spread)
        case Coverage.SEEDS_ONLY | Coverage.SPLITS_ONLY:
            error = spread.error
        case Coverage.NOTHING:
            error = None
    return Estimate(spread.mean, spread.sd, len(runs), error)


def _error_of_rows(splits: Sequence[Measurement]) -> StandardError:
    """The test rows' part of the error of the mean over splits, which more seeds never reduce.

    Outside time a row is in the same block in every split, so one that several of them test counts once.
    Slow drift in time shows in the spread between windows, and in a lone window only between its blocks.
    """
    mean = _averaged(splits)
    is_lone_window = mean.in_time and len(splits) == 1
    return (error_in_time if is_lone_window else error_of_blocks)(mean.shifts, mean.blocks)


def _error_of_rows_and_runs(splits: Sequence[Measurement], spread: Estimate) -> StandardError:
    """The rows' part, and s²/n over the seeds or splits. Together they are at least the error of `spread`."""
    assert spread.sd is not None
    assert spread.error is not None
    of_rows = _error_of_rows(splits)
    of_runs = max(spread.sd / math.sqrt(spread.count), _excess(spread.error.size, of_rows.size))
    are_folds = len(splits) > 1 and splits[0].record.fold is not None
    if are_folds:
        # One fold's test rows train another's model, which can double the variance even where the folds agree.
        of_runs = max(of_runs, of_rows.size)
    return combined([of_rows, StandardError(of_runs, spread.count - 1)])


def _excess(whole: float, part: float) -> float:
    """The standard deviation that, with an independent `part`, makes up the `whole`."""
    return whole * math.sqrt(1 - (part / whole) ** 2) if whole > part else 0.0


def _averaged(runs: Sequence[Measurement]) -> Measurement:
    if len(runs) == 1:
        return runs[0]
    shifts = [sum(of_block) / len(runs) for of_block in zip(*(run.shifts for run in runs), strict=False)]
    value = average([run.value for run in runs])
    return Measurement(runs[0].record, value, shifts, max(run.blocks for run in runs), runs[0].in_time)


def _overlap(splits: Sequence[Measurement]) -> float:
    """Test rows per row learned from."""
    sizes = [split.record.sizes for split in splits]
    return sum(size["test"] for size in sizes) / sum(size["train"] + size["validation"] for size in sizes)
