"""From a relation to a `Graph`: a user's table of nodes, joined by an edge list or to their nearest neighbours."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from crfbench.data.audit import audit_graph
from crfbench.data.columns.features import choose_inputs, encode, level_codes, similar_levels_note
from crfbench.data.columns.groups import find_groups, group_keys
from crfbench.data.columns.roles import Roles, assign_roles, is_key, is_switched_off, split_rows, with_group
from crfbench.data.formats.edge_lists import (
    EdgeList,
    NearMatchError,
    NodeNames,
    UnknownNodeError,
    read_edges,
)
from crfbench.data.formats.sheet import Sheet
from crfbench.data.graphs import make_graph, with_validation_nodes
from crfbench.data.neighbours import nearest_neighbour_edges, scale_for_distances
from crfbench.data.relation import Relation, are_booleans, listing, numeric_value
from crfbench.data.sources import DataSources
from crfbench.errors import UserError
from crfbench.problem import UNLABELLED, Graph, Matrix
from crfbench.schema import Schema
from crfbench.support.limits import MAX_CLASSES, MAX_KNN_ROWS, require_within


def build_graph(sources: DataSources, relation: Relation) -> Graph:
    """A user's graph. With a model's schema it is read as that says, and otherwise a schema is inferred."""
    spec, schema = sources.spec, sources.schema
    is_new_data = schema is not None
    relation.require_rows()
    roles = assign_roles(sources, relation)
    if len(roles.targets) != 1:
        chosen = f", and has {listing(roles.targets)}" if roles.targets else ""
        raise UserError(f"{relation.source} needs one --target, the column with each node's class{chosen}.")

    edges = None
    if sources.has("edges"):
        id_column, edges = _match_edges(sources, relation, roles)
        roles = replace(roles, id=id_column)
    if spec.group or is_new_data or edges is None:  # An edge list says by itself which nodes belong together.
        roles = with_group(roles, relation, spec.group, schema)

    notes: list[str] = []
    if schema is None:
        schema, notes = _infer_schema(relation, roles)
    knn = None if edges else spec.knn or schema.knn
    how_read = {"id": roles.best_id, "group": roles.group, "missing": spec.missing, "knn": knn}
    schema = schema.model_copy(update=how_read)
    features, feature_notes = encode(relation, schema.inputs)
    if edges is None:
        edges = _knn_edges(relation, features, knn or 0, is_new_data)

    splits = []
    if roles.split:
        split, split_notes = with_validation_nodes(split_rows(relation, roles.split))
        splits.append(split)
        notes += [f"Split: the column '{roles.split}'.", *split_notes]
    labels = _read_labels(relation, schema)
    graph = make_graph(
        sources.name, features, edges.ends, labels, weights=edges.weights, given=splits, schema=schema
    )
    notes += [*feature_notes, *edges.notes]
    if not knn:  # Mutual neighbours always give repeated edges, so those need no note.
        notes += graph.notes
    ids = relation.text(schema.id) if schema.id else None

    # Under --knn a copy of a node is its nearest neighbour, and would give its class away.
    if (knn or roles.group) and not is_switched_off(spec.group, relation):
        keys = group_keys(relation, roles.group) if roles.group else None
        groups, group_notes = find_groups(
            graph.features, graph.targets, keys, roles.group, is_explicit=bool(spec.group) or is_new_data
        )
        graph = replace(graph, groups=groups)
        if not is_new_data:
            notes += group_notes
    graph = replace(graph, held_out=bool(roles.split), ids=ids, notes=tuple(notes))
    return graph if is_new_data else audit_graph(graph)


def _infer_schema(relation: Relation, roles: Roles) -> tuple[Schema, list[str]]:
    """The schema, with notes that say how the columns were understood."""
    (target,) = roles.targets
    inputs, input_notes = choose_inputs(relation, roles.non_features)
    classes = _find_classes(relation, target)
    width = sum(len(column.features) for column in inputs)
    schema = Schema(
        task="node", width=width or len(relation), inputs=inputs, targets=(target,), classes=classes
    )
    notes = [
        "Task: node, as the rows make a graph.",
        f"Target: '{target}', with the classes {listing(classes)}.",
    ]
    if "-1" in classes and len(classes) > 2:
        notes.append("-1 is a class here. If it marks unlabelled nodes, give --missing -1.")
    return schema, [*notes, *similar_levels_note(target, classes), *roles.notes(relation), *input_notes]


def _find_classes(relation: Relation, target: str) -> tuple[str, ...]:
    """Spellings of one boolean, such as `True` and `TRUE`, are one class."""
    values = relation.numbers(target)
    is_fraction = np.floor(values) < values
    if is_fraction.any():
        why = "which is no class. Nodes cannot have real targets."
        raise relation.cell_error(target, is_fraction.argmax(), why)
    if not relation.column(target).levels:
        relation.require_readable(target)
    classes, _ = relation.categories(target)
    if are_booleans(classes):
        first_spellings = {numeric_value(name): name for name in reversed(classes)}
        if len(first_spellings) == 2:
            classes = first_spellings[0], first_spellings[1]
    advice = f"Is '{target}' the right --target?"
    require_within(MAX_CLASSES, len(classes), "classes", relation.source, advice)
    return classes


def _read_labels(relation: Relation, schema: Schema) -> np.ndarray:
    name = relation.find(schema.targets[0])
    if name is None:
        return np.full(len(relation), UNLABELLED)
    labels, unseen = level_codes(relation, name, schema.classes)
    if unseen:
        raise UserError(
            f"'{name}' of {relation.source} holds {listing(unseen)}, and the model knows only the classes "
            f"{listing(schema.classes)}. Empty those cells, or name the value with --missing."
        )
    return labels


def _knn_edges(relation: Relation, features: Matrix, neighbours: int, is_new_data: bool) -> EdgeList:
    """New data may have too few rows for `neighbours`. Each row is then joined to all the others."""
    rows, source = len(relation), relation.source
    advice = "Build the graph elsewhere, and give --edges."
    require_within(MAX_KNN_ROWS, rows, "rows for --knn", source, advice)
    if not features.shape[1]:
        raise UserError(f"--knn compares features, and {source} has none. Give --edges.")
    if neighbours >= rows and not is_new_data:
        raise UserError(f"--knn {neighbours} needs more rows than the {rows:,} of {source}.")
    neighbours = min(neighbours, rows - 1)
    if neighbours == 0:
        return EdgeList(np.empty((2, 0), np.int64))
    ends = nearest_neighbour_edges(scale_for_distances(features), neighbours)
    return EdgeList(ends, notes=(f"Each row is joined to its {neighbours:,} nearest, by scaled features.",))


def _match_edges(sources: DataSources, relation: Relation, roles: Roles) -> tuple[str | None, EdgeList]:
    """The column of ids that the edges name, and the edges.

    If no id is settled, it is the one column that matches every edge. In a table with nothing like an id, the
    edges count the rows.
    """
    sheet = sources.edge_sheet("edges")
    distances = sources.reads_distances
    taken = set(roles.targets)
    if sources.schema:
        taken |= {column.name for column in sources.schema.inputs}
    if not roles.id:
        matches = _matching_columns(relation, sheet, taken, distances)
        if len(matches) > 1:
            raise UserError(f"The edges match each of {listing(list(matches))}. Choose one with --id.")
        if matches:
            return matches.popitem()

    id_column = roles.best_id
    if not id_column:
        description = (
            f"a row of {relation.source}, counted from 0, and no column matches every edge. Give --id"
        )
        row_numbers = NodeNames([str(row) for row in range(len(relation))], description)
        edges = read_edges(sheet, row_numbers, distances)
        return None, replace(edges, notes=("The edges count the rows from 0.", *edges.notes))
    ids = _unique_ids(relation, id_column)
    try:
        nodes = NodeNames(ids, f"in the column '{id_column}' of {relation.source}")
        return id_column, read_edges(sheet, nodes, distances)
    except UnknownNodeError as error:
        matches = _matching_columns(relation, sheet, {*taken, id_column}, distances)
        if not matches:
            raise
        name = next(iter(matches))
        raise UserError(f"{error} The column that matches the edges is '{name}': give --id {name}.") from None


def _unique_ids(relation: Relation, column: str) -> np.ndarray:
    """The column's text, which must give each node an id of its own."""
    ids = relation.text(column)
    distinct = set(ids)
    if "" in distinct:
        raise relation.cell_error(column, (ids == "").argmax(), "and each node needs an id.")
    if len(distinct) < len(ids):
        [(commonest, _)] = Counter(ids).most_common(1)
        first, second = np.flatnonzero(ids == commonest)[:2]
        why = f"as it is in {relation.locate(first)}. Each node needs its own id."
        raise relation.cell_error(column, second, why)
    return ids


def _matching_columns(
    relation: Relation, sheet: Sheet, taken: Collection[str], distances: bool
) -> dict[str, EdgeList]:
    """The edges, by each column that holds all their ends. If there is none, one that nearly does is an error."""
    matches = {}
    near_miss = None
    for name in relation.names:
        if name in taken or not is_key(relation, name):
            continue
        nodes = NodeNames(relation.text(name), f"in the column '{name}' of {relation.source}")
        try:
            matches[name] = read_edges(sheet, nodes, distances)
        except NearMatchError as error:
            near_miss = error
        except UnknownNodeError:
            continue
    if near_miss and not matches:
        raise near_miss
    return {name: edges for name, edges in matches.items() if edges.names_its_nodes}
