"""What a user should hear about their data before trusting a score on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from crfbench.baselines.columns import varying
from crfbench.baselines.copies import find_copies
from crfbench.data.leaks import graph_leaks, table_leaks
from crfbench.data.relation import meaning
from crfbench.data.selection import listing
from crfbench.problem import Graph, Matrix, Table

_SAMPLE = 2000
_LONG_SILENCE = 50, 0.05  # at least this many rows, and this share of all
_FEW_CLASSES = 20
_MANY_COPIES = 0.05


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
