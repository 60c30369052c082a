"""What a user should hear about their data before trusting a score on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.baselines.columns import varying
from crfbench.baselines.copies import find_copies
from crfbench.data.columns.features import filled
from crfbench.data.relation import listing, meaning
from crfbench.errors import UserError
from crfbench.problem import Graph, Matrix, Table, dense

_SAMPLE = 2000
_LONG_SILENCE = 50, 0.05  # at least this many rows, and this share of all
_FEW_CLASSES = 20
_MANY_COPIES = 0.05

_SAMPLE_CELLS = 2_000_000
_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 10
_ALL_BUT_EQUAL = 0.97
_UNEXPLAINED = 1e-6
"""The share of its variance that rounding may leave to an exact linear function."""
_MANY_LABELS = 10
_MOST_CLASSES_CHECKED = 20
_BEYOND_CHANCE = 20, 5
"""Two columns of two values may be equal by chance, unless they have this many rows, and of the rarer value."""


def audited_table(table: Table) -> Table:
    """A user's table, with notes on what is suspicious. One in which a feature is a target is refused."""
    cautions = [*_about_labels(table), *_about_silence(table), *table_leaks(table, refuse=True)]
    notes = [*_about_targets(table), *_gaps(table.features[_sample(table.labelled)], table.feature_names)]
    return _with_cautions(replace(table, notes=(*table.notes, *notes)), cautions)


def audited_named_table(table: Table) -> Table:
    """A named table keeps its published protocol, so what is amiss in it can only be said."""
    return _with_cautions(table, [*table_leaks(table, refuse=False), *about_parted_copies(table)])


def audited_graph(graph: Graph) -> Graph:
    cautions = graph_leaks(graph)
    return replace(graph, notes=(*graph.notes, *cautions), cautions=(*graph.cautions, *cautions))


def _with_cautions(table: Table, cautions: Sequence[str]) -> Table:
    return replace(table, notes=(*table.notes, *cautions), cautions=(*table.cautions, *cautions))


def about_parted_copies(table: Table) -> Iterator[str]:
    """For a table whose split does not keep copies together."""
    codes = find_copies(table.features, table.targets).same_answers
    if codes is not None and (share := 1 - len(np.unique(codes)) / len(codes)) > _MANY_COPIES:
        yield f"{share:.0%} of the rows are copies of others. A split may part them, which flatters the scores."


def longest_silence(table: Table) -> range:
    """The longest stretch of rows in which every target is 0."""
    silent = (table.targets == 0).all(axis=1)
    edges = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2)
    return range(*edges[np.diff(edges).argmax()]) if len(edges) else range(0)


def _about_labels(table: Table) -> Iterator[str]:
    for name, (false, true) in table.schema.words.items():
        if (meaning(false), meaning(true)) != (0, 1):
            yield f"In '{name}' the positive class is '{true}', which counts as 1, and '{false}' counts as 0."
    constant = [table.target_names[place] for place in np.flatnonzero(~varying(table.targets)).tolist()]
    if constant:
        yield f"Targets that never vary, and so have no AUC or R²: {listing(constant)}."


def _about_silence(table: Table) -> Iterator[str]:
    stretch = longest_silence(table)
    if len(stretch) >= max(_LONG_SILENCE[0], _LONG_SILENCE[1] * len(table.targets)):
        advice = {
            "regression": "If 0 means null, give --task hybrid.",
            "multilabel": "If those rows were never labelled, empty their cells.",
            "hybrid": "Null AUC and pooled R² mostly reward noticing that.",
        }[table.task]
        yield f"Every target is 0 for {len(stretch):,} rows on end, from row {stretch[0] + 1:,}. {advice}"


def _about_targets(table: Table) -> Iterator[str]:
    if unknown := int(np.isnan(table.targets).sum()):
        yield f"Target values that are unknown, and neither learned from nor scored: {unknown:,}."
    if table.task == "regression" and table.targets.shape[1] == 1:
        values = np.unique(table.targets[_sample(table.labelled)])
        if len(values) <= _FEW_CLASSES and not (values % 1).any():
            yield "If the target's few whole numbers are classes, give --edges FILE or --knn 10."


def _gaps(features: Matrix, names: Sequence[str]) -> Iterator[str]:
    if isinstance(features, np.ndarray):
        counts = np.isnan(features).sum(axis=0)
    else:
        counts = np.bincount(features.indices[np.isnan(features.data)], minlength=len(names))
    if counts.any():
        most = names[int(counts.argmax())]
        yield (
            f"Missing values (empty, NA, ? and the like) are imputed from training rows. "
            f"'{most}' has most: about {max(0.01, counts.max() / features.shape[0]):.0%}."
        )


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // _SAMPLE)]


class Suspect(NamedTuple):
    """The positions of a feature and of a target that it all but equals."""

    feature: int
    target: int


def table_leaks(table: Table, *, refuse: bool) -> list[str]:
    """A caution on the features that all but equal a target. With `refuse`, an exact copy is an error."""
    rows = table.labelled
    if table.task != "multilabel":
        # Rows of zeros, as in an outage, would make any feature that is 0 there look like the targets.
        rows = rows[table.targets[rows].any(axis=1)]
    rows = _rows_to_check(rows, table.features.shape[1] * len(table.target_names))
    suspects = list(_suspects(table.features[rows], table.targets[rows]))
    # Among many labels, a rare word can equal a rare label by chance.
    if refuse and not (table.task == "multilabel" and len(table.target_names) > _MANY_LABELS):
        column_of = [column.name for column in table.schema.inputs for _ in column.features]
        for feature, target in suspects:
            if _is_linear_function(dense(table.features[:, [feature]])[:, 0], table.targets[:, target]):
                raise _refusal(column_of[feature], table.target_names[target], "or a linear function of it")
    return _caution(suspects, table.feature_names, table.target_names)


def graph_leaks(graph: Graph) -> list[str]:
    """A caution on the features that all but equal a class. A column that spells out the classes is an error."""
    if graph.featureless:
        return []
    rows = _rows_to_check(graph.labelled, graph.features.shape[1] * len(graph.classes))
    (target,), features, labels = graph.schema.targets, graph.features[rows], graph.labels[rows]
    if copy := _column_of_classes(graph, features, labels):
        raise _refusal(copy, target, "or has one value for each of its classes")
    indicators = labels[:, None] == np.arange(min(len(graph.classes), _MOST_CLASSES_CHECKED))
    views = np.column_stack([labels, indicators]).astype(float)
    return _caution(list(_suspects(features, views)), graph.schema.features, [target] * views.shape[1])


def _refusal(feature: str, target: str, alternative: str) -> UserError:
    return UserError(
        f"The feature '{feature}' is the target '{target}', {alternative}, so any model would score perfectly. "
        "Leave it out with --ignore."
    )


def _caution(suspects: Sequence[Suspect], features: Sequence[str], targets: Sequence[str]) -> list[str]:
    if not suspects:
        return []
    names = list(dict.fromkeys(features[suspect.feature] for suspect in suspects))
    return [
        f"Features that all but equal a target, such as '{targets[suspects[0].target]}': {listing(names)}. "
        "Unless they are known before it is, leave them out with --ignore."
    ]


def _rows_to_check(rows: np.ndarray, pairs_of_columns: int) -> np.ndarray:
    wanted = max(_SAMPLE_ROWS, _SAMPLE_CELLS // max(1, pairs_of_columns))
    return rows[:: max(1, len(rows) // wanted)]


def _known_cells(features: Matrix) -> tuple[Matrix, Matrix]:
    """The features with 0 for NaN, and a matrix of 1 where they were NaN."""
    if isinstance(features, np.ndarray):
        missing = np.isnan(features)
    else:
        missing = sparse.csr_array(
            (np.isnan(features.data), features.indices, features.indptr), features.shape
        )
    return filled(features), sparse.csr_array(missing, dtype=float)


def _suspects(features: Matrix, targets: np.ndarray) -> Iterator[Suspect]:
    """By their correlation over the rows in which both are known."""
    values, missing = _known_cells(features)
    squares = values * values
    for target, outcome in enumerate(targets.T):
        known = ~np.isnan(outcome)
        if known.sum() < _FEWEST_ROWS:
            continue
        centred = np.where(known, outcome - outcome[known].mean(), 0)
        powers = np.stack([known, centred, centred**2])
        count, total, total_square = powers.sum(axis=1, keepdims=True) - powers @ missing
        feature_total, product = powers[:2] @ values
        feature_square = known @ squares
        with np.errstate(all="ignore"):
            feature_spread = feature_square - feature_total**2 / count
            target_spread = total_square - total**2 / count
            correlation = np.abs(product - feature_total * total / count) / np.sqrt(
                feature_spread * target_spread
            )
        both_vary = (feature_spread > 1e-9 * feature_square) & (target_spread > 1e-9 * total_square)
        for feature in np.flatnonzero(both_vary & (count >= _FEWEST_ROWS) & (correlation >= _ALL_BUT_EQUAL)):
            yield Suspect(int(feature), target)


def _is_linear_function(feature: np.ndarray, target: np.ndarray) -> bool:
    """Whether one is a linear function of the other, but for the rounding of its last digit."""
    both = ~np.isnan(feature + target)
    feature, target = feature[both], target[both]
    counts = np.unique(target, return_counts=True)[1]
    if len(counts) == 2 and not _is_beyond_chance(counts):
        return False
    if 1 - np.corrcoef(feature, target)[0, 1] ** 2 > _UNEXPLAINED:
        return False
    return _is_rounded_line(feature, target) or _is_rounded_line(target, feature)


def _is_rounded_line(x: np.ndarray, y: np.ndarray) -> bool:
    centred_x, centred_y = x - x.mean(), y - y.mean()
    errors = centred_y - centred_x * (centred_x @ centred_y) / (centred_x @ centred_x)
    decimals = next((places for places in range(12) if (y.round(places) == y).all()), 12)
    rounding = 0.7 * 10.0**-decimals  # half a digit, and some room since the line is fitted
    single_precision = 2e-7 * np.abs(y).max()
    return bool(np.abs(errors).max() <= rounding + single_precision)


def _is_beyond_chance(counts: np.ndarray) -> bool:
    fewest_rows, fewest_rarer = _BEYOND_CHANCE
    return counts.sum() >= fewest_rows and counts.sum() - counts.max() >= max(fewest_rarer, 2 * len(counts))


def _column_of_classes(graph: Graph, features: Matrix, labels: np.ndarray) -> str | None:
    """A column whose value is the same throughout each class, and different in every other."""
    counts = np.bincount(labels)
    if not _is_beyond_chance(counts[counts > 0]):
        return None
    values, missing = _known_cells(features)
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))[counts > 0]
    known = counts[counts > 0, None] - dense(members @ missing)
    with np.errstate(all="ignore"):
        means = dense(members @ values) / known
        mean_squares = dense(members @ (values * values)) / known
    is_constant = (mean_squares - means**2 <= 1e-12 * mean_squares.max(axis=0)).all(axis=0)
    first = 0
    for column in graph.schema.inputs:
        own = slice(first, first + len(column.features))
        first = own.stop
        follows_the_class = is_constant[own].all() and _is_beyond_chance(known[:, own.start])
        if follows_the_class and len(np.unique(means[:, own].round(6), axis=0)) == len(means):
            return column.name
    return None
