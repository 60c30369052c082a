"""What a user should hear about their data before trusting a score on it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from crfbench.data.features import filled
from crfbench.data.relation import are_truths
from crfbench.data.selection import listing
from crfbench.problem import UNLABELLED, Graph, Matrix, Table, dense

_SAMPLE = 2000
_FEWEST_ROWS = 10
_ALL_BUT_EQUAL = 0.97
_LONG_SILENCE = 50, 0.05  # at least this many rows, and this share of all
_FEW_CLASSES = 20
_LONGEST_LAG = 200
_PROBES = 24
_SAME = 0.9


def audited_table(table: Table) -> Table:
    """With notes on what is suspicious, and with the gap that a time split needs if it is not to leak."""
    # Rows of zeros, as in an outage, would make any feature that is 0 there look like the targets.
    labelled = table.labelled
    rows = _sample(labelled if table.task == "multilabel" else labelled[table.targets[labelled].any(axis=1)])
    targets = zip(table.target_names, table.targets[rows].T, strict=True)
    notes = [*_about_targets(table), *_leaks(table.features[rows], table.feature_names, targets)]
    notes += _gaps(table.features[rows], table.feature_names)
    lag, target, feature = max(_lags(table), key=lambda found: found[0], default=(0, "", ""))
    if lag:
        notes.append(f"'{target}' is '{feature}' of {lag} rows later, so a time split leaves a gap of {lag}.")
    return replace(table, gap=lag, notes=(*table.notes, *notes))


def audited_graph(graph: Graph) -> Graph:
    if graph.featureless:
        return graph
    rows = _sample(np.flatnonzero(graph.labels != UNLABELLED))
    name, labels = graph.schema.targets[0], graph.labels[rows]
    views = [labels, *(labels == code for code in range(min(len(graph.classes), _FEW_CLASSES)))]
    targets = [(name, view.astype(float)) for view in views]
    return replace(graph, notes=(*graph.notes, *_leaks(graph.features[rows], graph.schema.features, targets)))


def longest_silence(table: Table) -> range:
    """The longest stretch of rows in which every target is 0."""
    silent = (table.targets == 0).all(axis=1)
    edges = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2)
    return range(*edges[np.diff(edges).argmax()]) if len(edges) else range(0)


def _about_targets(table: Table) -> Iterator[str]:
    for name, (false, true) in table.schema.words.items():
        if not are_truths((false, true)):
            yield f"In '{name}', '{true}' counts as 1 and '{false}' as 0."
    if unknown := int(np.isnan(table.targets).sum()):
        yield f"Target values that are unknown, and neither learned from nor scored: {unknown:,}."
    stretch = longest_silence(table)
    if len(stretch) >= max(_LONG_SILENCE[0], _LONG_SILENCE[1] * len(table.targets)):
        advice = {
            "regression": "If 0 means null, give --task hybrid.",
            "multilabel": "If those rows were never labelled, empty their cells.",
            "hybrid": "Null AUC and pooled R² mostly reward noticing that.",
        }[table.task]
        yield f"Every target is 0 for {len(stretch):,} rows on end, from row {stretch[0] + 1:,}. {advice}"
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
            f"'{most}' has most: about {counts.max() / features.shape[0]:.0%}."
        )


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // _SAMPLE)]


def _leaks(
    features: Matrix, names: Sequence[str], targets: Iterable[tuple[str, np.ndarray]]
) -> Iterator[str]:
    found: dict[str, str] = {}
    with np.errstate(all="ignore"):
        values = filled(features)
        squares = values * values
        for target, outcome in targets:
            if (count := (known := ~np.isnan(outcome)).sum()) < _FEWEST_ROWS:
                continue
            centred = np.where(known, outcome - outcome[known].mean(), 0)
            spread = known @ squares - (known @ values) ** 2 / count
            correlation = np.abs(centred @ values) / np.sqrt(spread * (centred @ centred))
            for place in np.flatnonzero(
                (correlation >= _ALL_BUT_EQUAL) & (spread > 1e-9 * (known @ squares))
            ):
                found.setdefault(names[int(place)], target)
    if found:
        yield (
            f"Features that all but equal a target, such as '{next(iter(found.values()))}': {listing(list(found))}. "
            "Unless they are known before it is, leave them out with --ignore."
        )


def _lags(table: Table) -> Iterator[tuple[int, str, str]]:
    """Each target that is a feature of some rows later, with the number of rows and that feature.

    The last training targets are then measured after a test block starts, unless a gap leaves them out.
    Only rows where the target changes count, as any slow series mostly equals its own shift.
    """
    if table.times is None or sparse.issparse(table.features):
        return
    reach = min(_LONGEST_LAG, len(table.targets) // 4)
    for name, target in zip(table.target_names, table.targets.T, strict=True):
        changes = np.flatnonzero(np.abs(np.diff(target[: len(target) - reach])) > 0) + 1
        if len(changes) < _PROBES:
            continue
        probes = changes[np.linspace(0, len(changes) - 1, _PROBES).astype(int)]
        votes = sum(dense(table.features[row : row + reach + 1]) == target[row] for row in probes)
        seen = set()
        for lag, place in np.argwhere(votes >= _SAME * _PROBES).tolist():
            if (
                place not in seen
                and (table.features[changes + lag, place] == target[changes]).mean() >= _SAME
            ):
                seen.add(place)  # A series that repeats matches again a period later.
                yield lag, name, table.feature_names[place]
