"""A user's table of nodes, joined by an edge list or to their nearest neighbours."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from crfbench.data.audit import audited_graph
from crfbench.data.columns.features import choose_inputs, encode, recode, require_sound, twins
from crfbench.data.columns.groups import find_groups, group_keys
from crfbench.data.columns.roles import Roles, assign, is_key, is_none, split_parts, with_group
from crfbench.data.columns.targets import require_rows
from crfbench.data.formats.edge_lists import NearMiss, Pairs, UnknownNode, join
from crfbench.data.formats.sheet import Sheet
from crfbench.data.graphs import make_graph, validating
from crfbench.data.neighbours import nearest_neighbour_edges, on_one_scale
from crfbench.data.relation import Relation, are_truths, find, listing, meaning
from crfbench.data.sources import Sources
from crfbench.errors import UserError
from crfbench.limits import MAX_CLASSES, MAX_KNN_ROWS, require_within
from crfbench.problem import Graph, Matrix
from crfbench.schema import Schema


def build_graph(sources: Sources, relation: Relation, schema: Schema | None) -> Graph:
    require_rows(relation)
    roles, pairs, is_new = assign(sources, relation, schema), None, schema is not None
    if len(roles.targets) != 1:
        chosen = f", and has {listing(roles.targets)}" if roles.targets else ""
        raise UserError(f"{relation.source} needs one --target, the column with each node's class{chosen}.")
    if sources.has("edges"):
        taken = {*roles.targets, *(column.name for column in (schema.inputs if schema else ()))}
        id, pairs = joined_nodes(relation, sources.sheet("edges", raw=True), roles, taken)
        roles = replace(roles, id=id)
    asked = sources.spec.group
    if asked or schema or not pairs:  # An edge list says by itself which nodes belong together.
        roles = with_group(roles, relation, asked, schema)
    schema, notes = (schema, []) if schema else _inferred(relation, roles)
    knn = None if pairs else sources.spec.knn or schema.knn
    columns = {"id": roles.best_id, "group": roles.group, "missing": sources.spec.missing, "knn": knn}
    schema = schema.model_copy(update=columns)

    features, unseen = encode(relation, schema.inputs)
    pairs = pairs or _nearest(relation, features, knn or 0, is_new)
    given = []
    if roles.split:
        parts, lent = validating(split_parts(relation, roles.split))
        given, notes = [parts], [*notes, f"Split: the column '{roles.split}'.", *lent]
    labels = _labels(relation, schema)
    graph = make_graph(
        sources.name, features, pairs.ends, labels, weights=pairs.weights, given=given, schema=schema
    )
    graph = replace(
        graph,
        held_out=bool(roles.split),
        ids=relation.text(schema.id) if schema.id else None,
        notes=(*notes, *unseen, *pairs.notes, *(() if knn else graph.notes)),
    )
    if (knn or roles.group) and not is_none(asked, relation):
        # Under --knn a copy of a node is its nearest neighbour, and would hand it its class.
        keys = group_keys(relation, roles.group) if roles.group else None
        groups, remarks = find_groups(
            graph.features, graph.targets, keys, roles.group, asked=bool(asked) or is_new
        )
        graph = replace(graph, groups=groups, notes=(*graph.notes, *([] if is_new else remarks)))
    return graph if is_new else audited_graph(graph)


def _inferred(relation: Relation, roles: Roles) -> tuple[Schema, list[str]]:
    (target,), (inputs, dropped) = roles.targets, choose_inputs(relation, roles.taken)
    width, classes = sum(len(column.features) for column in inputs), _classes(relation, target)
    notes = [
        "Task: node, as the rows make a graph.",
        f"Target: '{target}', with the classes {listing(classes)}.",
    ]
    if "-1" in classes and len(classes) > 2:
        notes.append("-1 is a class here. If it marks unlabelled nodes, give --missing -1.")
    schema = Schema(
        task="node", width=width or len(relation), inputs=inputs, targets=(target,), classes=classes
    )
    return schema, [*notes, *twins(target, classes), *roles.notes(relation), *dropped]


def _classes(relation: Relation, target: str) -> tuple[str, ...]:
    """Spellings of one truth value, such as `True` and `TRUE`, are one class."""
    values = relation.numbers(target)
    if (fractions := np.floor(values) < values).any():
        raise relation.refusal(
            target, int(fractions.argmax()), "which is no class. Nodes cannot have real targets."
        )
    if not relation.column(target).levels:
        require_sound(relation, target)
    classes, _ = relation.categories(target)
    if are_truths(classes) and len({*map(meaning, classes)}) == 2:
        classes = tuple(next(name for name in classes if meaning(name) == truth) for truth in (0, 1))
    require_within(
        MAX_CLASSES, len(classes), "classes", relation.source, f"Is '{target}' the right --target?"
    )
    return classes


def _labels(relation: Relation, schema: Schema) -> np.ndarray:
    if (name := find(schema.targets[0], relation.places)) is None:
        return np.full(len(relation), -1)
    labels, unseen = recode(relation, name, schema.classes)
    if unseen:
        raise UserError(
            f"'{name}' of {relation.source} holds {listing(unseen)}, and the model knows only the classes "
            f"{listing(schema.classes)}. Empty those cells, or name the value with --missing."
        )
    return labels


def _nearest(relation: Relation, features: Matrix, neighbours: int, is_new: bool) -> Pairs:
    """New data may have too few rows, and then joins all that it has."""
    rows, source = len(relation), relation.source
    require_within(
        MAX_KNN_ROWS, rows, "rows for --knn", source, "Build the graph elsewhere, and give --edges."
    )
    if not features.shape[1]:
        raise UserError(f"--knn compares features, and {source} has none. Give --edges.")
    if neighbours >= rows and not is_new:
        raise UserError(f"--knn {neighbours} needs more rows than the {rows:,} of {source}.")
    if not (neighbours := min(neighbours, rows - 1)):
        return Pairs(np.empty((2, 0), np.int64), None, ())
    note = f"Each row is joined to its {neighbours:,} nearest, by scaled features."
    return Pairs(nearest_neighbour_edges(on_one_scale(features), neighbours), None, (note,))


def joined_nodes(
    relation: Relation, edges: Sheet, roles: Roles, taken: Collection[str]
) -> tuple[str | None, Pairs]:
    """The id column and the edges. If no id is settled, it is the one column that fits every edge.

    Only in a table with nothing like an id do the edges count the rows.
    """
    if not roles.id and (fits := _fitting(relation, edges, taken)):
        if len(fits) > 1:
            raise UserError(f"The edges match each of {listing(list(fits))}. Choose one with --id.")
        return fits.popitem()
    if not (id := roles.best_id):
        what = f"a row of {relation.source}, counted from 0, and no column matches every edge. Give --id"
        pairs = join(edges, [str(row) for row in range(len(relation))], what)
        return None, replace(pairs, notes=("The edges count the rows from 0.", *pairs.notes))
    try:
        return id, join(edges, _node_names(relation, id), f"in the column '{id}' of {relation.source}")
    except UnknownNode as error:
        for name in _fitting(relation, edges, {*taken, id}):
            raise UserError(
                f"{error} The column that matches the edges is '{name}': give --id {name}."
            ) from None
        raise


def _node_names(relation: Relation, id: str) -> np.ndarray:
    names = relation.text(id)
    distinct = set(names)
    if "" in distinct:
        raise relation.refusal(id, int((names == "").argmax()), "and each node needs an id.")
    if len(distinct) < len(names):
        first, again = np.flatnonzero(names == Counter(names).most_common(1)[0][0])[:2]
        raise relation.refusal(
            id, again, f"as it is in {relation.locate(first)}. Each node needs its own id."
        )
    return names


def _fitting(relation: Relation, sheet: Sheet, taken: Collection[str]) -> dict[str, Pairs]:
    """The columns that the edges name. If there is none, one that they nearly name is the error."""
    fits, near_miss = {}, None
    for name in relation.names:
        if name not in taken and is_key(relation, name):
            try:
                fits[name] = join(sheet, relation.text(name), f"in the column '{name}' of {relation.source}")
            except UnknownNode as error:
                near_miss = error if isinstance(error, NearMiss) else near_miss
    if near_miss and not fits:
        raise near_miss
    return {name: pairs for name, pairs in fits.items() if pairs.named}
