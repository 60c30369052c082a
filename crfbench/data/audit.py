"""What a user should hear about their data before trusting a score on it.

Above all that is a leak: a feature that gives a target away. An exact copy is refused, and a near one is pointed out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.baselines.columns import varying
from crfbench.baselines.copies import find_copies
from crfbench.data.columns.features import impute_zeros
from crfbench.data.relation import listing, numeric_value
from crfbench.errors import UserError
from crfbench.problem import Graph, Matrix, Table, dense

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 2_000_000
_LONG_RUN_ROWS = 50
_LONG_RUN_SHARE = 0.05
_UNLIKELY = 0.001
_MOSTLY_ZERO = 0.99
_FEW_CLASSES = 20
_MANY_COPIES = 0.05
_MANY_LABELS = 10

_MIN_ROWS_TO_CORRELATE = 10
_LEAK_CORRELATION = 0.97
_ROUNDING_VARIANCE = 1e-6
"""The share of its variance that rounding may leave unexplained in an exact linear function."""
# Two discrete columns may agree by chance, unless they have this many rows, and this many outside the commonest value.
_MIN_ROWS_BEYOND_CHANCE = 20
_MIN_MINORITY_ROWS = 5


class NearCopy(NamedTuple):
    """The positions of a feature and of a target that are almost perfectly correlated."""

    feature: int
    target: int


def audit_table(table: Table) -> Table:
    """A user's table, with notes on what is suspicious. One in which a feature is a target is refused."""
    labelled = table.labelled
    cautions = [
        *_label_cautions(table),
        *_zero_run_caution(table),
        *_table_leaks(table, labelled, refuse_copies=True),
    ]
    sample = _sample(labelled, _SAMPLE_ROWS)
    notes = [*_target_notes(table, sample), *_missing_value_note(table.features[sample], table.feature_names)]
    return replace(table, notes=(*table.notes, *notes, *cautions), cautions=(*table.cautions, *cautions))


def audit_named_table(table: Table) -> Table:
    """A named table keeps its published protocol, so it gets cautions and is never refused."""
    cautions = [*_table_leaks(table, table.labelled, refuse_copies=False), *ungrouped_copies_caution(table)]
    return replace(table, notes=(*table.notes, *cautions), cautions=(*table.cautions, *cautions))


def audit_graph(graph: Graph) -> Graph:
    """A user's graph, with a caution on any leak. One in which a column spells out the classes is refused."""
    cautions = [] if graph.featureless else _graph_leaks(graph)
    return replace(graph, notes=(*graph.notes, *cautions), cautions=(*graph.cautions, *cautions))


def ungrouped_copies_caution(table: Table) -> Iterator[str]:
    """For a table whose split does not keep copies of a row together."""
    codes = find_copies(table.features, table.targets).same_answers
    share = 0.0 if codes is None else 1 - len(np.unique(codes)) / len(codes)
    if share > _MANY_COPIES:
        yield f"{share:.0%} of the rows are copies of others. A split may part them, which flatters the scores."


def longest_zero_run(table: Table) -> range:
    """The longest run of rows in which every target is 0."""
    runs = np.flatnonzero(np.diff(_all_targets_zero(table), prepend=False, append=False)).reshape(-1, 2)
    if not len(runs):
        return range(0)
    start, stop = runs[np.diff(runs).argmax()]
    return range(start, stop)


def _all_targets_zero(table: Table) -> np.ndarray:
    """For each row. The first target alone rules out most rows, which saves time."""
    is_zero = table.targets[:, 0] == 0
    is_zero[is_zero] = ~table.targets[is_zero].any(axis=1)
    return is_zero


def _sample(rows: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced rows: at least `count`, if there are as many."""
    return rows[:: max(1, len(rows) // count)]


def _label_cautions(table: Table) -> Iterator[str]:
    for name, (false, true) in table.schema.words.items():
        if (numeric_value(false), numeric_value(true)) != (0, 1):
            yield f"In '{name}' the positive class is '{true}', which counts as 1, and '{false}' counts as 0."
    constant_at_first = np.flatnonzero(~varying(table.targets[:_SAMPLE_ROWS]))
    constant = constant_at_first[~varying(table.targets[:, constant_at_first])]
    if len(constant):
        names = [table.target_names[position] for position in constant.tolist()]
        yield f"Targets that never vary, and so have no AUC or R²: {listing(names)}."


def _zero_run_caution(table: Table) -> Iterator[str]:
    run = longest_zero_run(table)
    rows = len(table.targets)
    if len(run) < max(_LONG_RUN_ROWS, _LONG_RUN_SHARE * rows):
        return
    # With a rare label, most rows are 0 and long runs come by chance.
    share_elsewhere = (_all_targets_zero(table).sum() - len(run)) / max(1, rows - len(run))
    expected_runs = rows * (1 - share_elsewhere) * share_elsewhere ** len(run)
    if expected_runs < _UNLIKELY and share_elsewhere < _MOSTLY_ZERO:
        advice = {
            "regression": "If 0 means null, give --task hybrid.",
            "multilabel": "If those rows were never labelled, empty their cells.",
            "hybrid": "Null AUC and pooled R² mostly reward noticing that.",
        }[table.task]
        yield f"Every target is 0 for {len(run):,} rows on end, from row {run[0] + 1:,}. {advice}"


def _target_notes(table: Table, sample: np.ndarray) -> Iterator[str]:
    if unknown := np.count_nonzero(np.isnan(table.targets)):
        yield f"Target values that are unknown, and neither learned from nor scored: {unknown:,}."
    if table.task == "regression" and table.targets.shape[1] == 1:
        values = np.unique(table.targets[sample])
        if len(values) <= _FEW_CLASSES and not (values % 1).any():
            yield "If the target's few whole numbers are classes, give --edges FILE or --knn 10."


def _missing_value_note(features: Matrix, names: Sequence[str]) -> Iterator[str]:
    if isinstance(features, np.ndarray):
        counts = np.isnan(features).sum(axis=0)
    else:
        counts = np.bincount(features.indices[np.isnan(features.data)], minlength=len(names))
    if counts.any():
        share = max(0.01, counts.max() / features.shape[0])
        yield (
            "Missing values (empty, NA, ? and the like) are imputed from training rows. "
            f"'{names[counts.argmax()]}' has most: about {share:.0%}."
        )


def _table_leaks(table: Table, rows: np.ndarray, *, refuse_copies: bool) -> list[str]:
    """A caution on the features that are near copies of a target, judged on a sample of the labelled `rows`."""
    if table.task != "multilabel":
        # Rows of zeros, as in an outage, would make any feature that is 0 there look like the targets.
        rows = rows[~_all_targets_zero(table)[rows]]
    rows = _leak_sample(rows, table.features.shape[1] * len(table.target_names))
    near_copies = list(_near_copies(table.features[rows], table.targets[rows]))
    # A target that follows the time is a trend.
    near_copies = [pair for pair in near_copies if table.feature_names[pair.feature] != table.schema.time]
    # Among many labels, a rare word can equal a rare label by chance.
    has_many_labels = table.task == "multilabel" and len(table.target_names) > _MANY_LABELS
    if refuse_copies and not has_many_labels:
        column_of_feature = [column.name for column in table.schema.inputs for _ in column.features]
        for feature, target in near_copies:
            values = dense(table.features[:, [feature]])[:, 0]
            if _is_linear_function(values, table.targets[:, target]):
                column = column_of_feature[feature]
                raise _leak_error(column, table.target_names[target], "or a linear function of it")
    return _leak_caution(near_copies, table.feature_names, table.target_names)


def _graph_leaks(graph: Graph) -> list[str]:
    """A caution on the features that are near copies of the class's number, or of one class's indicator."""
    (target,) = graph.schema.targets
    rows = _leak_sample(graph.labelled, graph.features.shape[1] * len(graph.classes))
    features, labels = graph.features[rows], graph.labels[rows]
    if column := _column_of_classes(graph, features, labels):
        raise _leak_error(column, target, "or has one value for each of its classes")
    indicators = labels[:, None] == np.arange(min(len(graph.classes), _FEW_CLASSES))
    encodings = np.column_stack([labels, indicators]).astype(float)
    near_copies = list(_near_copies(features, encodings))
    return _leak_caution(near_copies, graph.schema.features, [target] * encodings.shape[1])


def _leak_sample(rows: np.ndarray, pairs_of_columns: int) -> np.ndarray:
    return _sample(rows, max(_SAMPLE_ROWS, _SAMPLE_CELLS // max(1, pairs_of_columns)))


def _leak_error(feature: str, target: str, alternative: str) -> UserError:
    return UserError(
        f"The feature '{feature}' is the target '{target}', {alternative}, so any model would score perfectly. "
        "Leave it out with --ignore."
    )


def _leak_caution(copies: Sequence[NearCopy], features: Sequence[str], targets: Sequence[str]) -> list[str]:
    if not copies:
        return []
    names = list(dict.fromkeys(features[copy.feature] for copy in copies))
    return [
        f"Features that all but equal a target, such as '{targets[copies[0].target]}': {listing(names)}. "
        "Unless they are known before it is, leave them out with --ignore."
    ]


def _missing_indicator(features: Matrix) -> sparse.csr_array:
    """A matrix with 1 where a feature is NaN."""
    if isinstance(features, np.ndarray):
        return sparse.csr_array(np.isnan(features), dtype=float)
    parts = np.isnan(features.data), features.indices, features.indptr
    return sparse.csr_array(parts, features.shape, dtype=float)


def _near_copies(features: Matrix, targets: np.ndarray) -> Iterator[NearCopy]:
    """Pearson's correlation of each feature x with each target y, over the rows in which both are known."""
    x = impute_zeros(features)
    x_squared = x * x
    x_missing = _missing_indicator(features)
    for target, values in enumerate(targets.T):
        known = ~np.isnan(values)
        if known.sum() < _MIN_ROWS_TO_CORRELATE:
            continue
        y = np.where(known, values - values[known].mean(), 0)
        powers_of_y = np.stack([known, y, y**2])
        count, sum_y, sum_yy = powers_of_y.sum(axis=1, keepdims=True) - powers_of_y @ x_missing
        sum_x, sum_xy = powers_of_y[:2] @ x
        sum_xx = known @ x_squared
        with np.errstate(all="ignore"):
            scatter_x = sum_xx - sum_x**2 / count
            scatter_y = sum_yy - sum_y**2 / count
            correlation = (sum_xy - sum_x * sum_y / count) / np.sqrt(scatter_x * scatter_y)
        both_vary = (scatter_x > 1e-9 * sum_xx) & (scatter_y > 1e-9 * sum_yy)
        is_near = both_vary & (count >= _MIN_ROWS_TO_CORRELATE) & (np.abs(correlation) >= _LEAK_CORRELATION)
        for feature in np.flatnonzero(is_near):
            yield NearCopy(int(feature), target)


def _is_linear_function(feature: np.ndarray, target: np.ndarray) -> bool:
    """Whether one is a linear function of the other, but for the rounding of its last digit."""
    both_known = ~np.isnan(feature + target)
    feature, target = feature[both_known], target[both_known]
    _, counts = np.unique(target, return_counts=True)
    if len(counts) == 2 and not _is_beyond_chance(counts):
        return False
    if 1 - np.corrcoef(feature, target)[0, 1] ** 2 > _ROUNDING_VARIANCE:
        return False
    return _is_rounded_line(feature, target) or _is_rounded_line(target, feature)


def _is_rounded_line(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the least-squares line on `x` misses no `y` by more than its rounding."""
    centred_x = x - x.mean()
    centred_y = y - y.mean()
    residuals = centred_y - centred_x * (centred_x @ centred_y) / (centred_x @ centred_x)
    decimals = next((places for places in range(12) if (y.round(places) == y).all()), 12)
    rounding = 0.7 * 10.0**-decimals  # half a digit, and some room since the line is fitted
    single_precision = 2e-7 * np.abs(y).max()
    return bool(np.abs(residuals).max() <= rounding + single_precision)


def _is_beyond_chance(counts: np.ndarray) -> bool:
    """Whether classes of these sizes have too many rows for a feature to match them by chance."""
    rows = counts.sum()
    minority_rows = rows - counts.max()
    return rows >= _MIN_ROWS_BEYOND_CHANCE and minority_rows >= max(_MIN_MINORITY_ROWS, 2 * len(counts))


def _column_of_classes(graph: Graph, features: Matrix, labels: np.ndarray) -> str | None:
    """A column whose value is the same throughout each class, and different in every other."""
    counts = np.bincount(labels)
    occurs = counts > 0
    if not _is_beyond_chance(counts[occurs]):
        return None
    values = impute_zeros(features)
    membership = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))[occurs]
    known = counts[occurs, None] - dense(membership @ _missing_indicator(features))
    with np.errstate(all="ignore"):
        means = dense(membership @ values) / known
        mean_squares = dense(membership @ (values * values)) / known
    is_constant = (mean_squares - means**2 <= 1e-12 * mean_squares.max(axis=0)).all(axis=0)
    start = 0
    for column in graph.schema.inputs:
        stop = start + len(column.features)
        is_constant_in_each_class = is_constant[start:stop].all() and _is_beyond_chance(known[:, start])
        if is_constant_in_each_class and len(np.unique(means[:, start:stop].round(6), axis=0)) == len(means):
            return column.name
        start = stop
    return None
