"""Fitting data that comes ready-made, such as a named data set or an npz, to a trained model or to --ignore."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from crfbench.data.features import side_by_side
from crfbench.data.selection import listing, select
from crfbench.data.tables import for_task
from crfbench.errors import UserError
from crfbench.problem import UNLABELLED, Graph, Table
from crfbench.schema import Schema


def conformed_graph(graph: Graph, schema: Schema) -> Graph:
    """The graph with the schema's classes. Its features have no names, so only their number is checked."""
    if (width := graph.features.shape[1]) != schema.width:
        if graph.featureless:
            raise UserError(
                f"The model cannot predict on a new graph that has no features, such as {graph.name}: "
                f"it takes {schema.width:,} features, or the {schema.width:,} nodes that it learned from."
            )
        raise UserError(f"{graph.name} has {width:,} features, and the model takes {schema.width:,}.")
    places = _places(graph.classes, schema.classes)
    if unseen := [name for name, place in zip(graph.classes, places, strict=True) if place < 0]:
        raise UserError(
            f"{graph.name} holds {listing(unseen)}, and the model knows only the classes {listing(schema.classes)}."
        )
    codes = np.array([*places, UNLABELLED])
    schema = schema.model_copy(update={"id": graph.schema.id})
    return replace(graph, labels=codes[graph.labels], classes=schema.classes, schema=schema)


def conformed_table(table: Table, schema: Schema) -> Table:
    known = {name: place for place, name in enumerate(table.feature_names)}
    if absent := [name for name in schema.features if name not in known]:
        raise UserError(
            f"{table.name} has {len(known):,} features and the model takes {schema.width:,}, "
            f"of which it lacks {listing(absent)}."
        )
    places = _places(schema.targets, table.target_names)
    same_targets = table.target_names == schema.targets
    conformed = replace(
        table,
        features=side_by_side([table.features[:, [known[name] for name in schema.features]]]),
        targets=np.column_stack([table.targets, np.full(len(table.targets), np.nan)])[:, places],
        feature_names=schema.features,
        target_names=schema.targets,
        structure=table.structure if same_targets else None,
        schema=schema.model_copy(update={"id": None}),
    )
    return for_task(conformed, schema.task)


def ignoring(table: Table, patterns: Collection[str]) -> Table:
    """The patterns see the features' columns and then the targets, as in the data set's file."""
    schema = table.schema
    columns = [column.name for column in schema.inputs]
    dropped = set(select(patterns, [*columns, *schema.targets], table.name))
    if not (inputs := tuple(column for column in schema.inputs if column.name not in dropped)):
        raise UserError(f"--ignore leaves {table.name} with no feature.")
    width = sum(len(column.features) for column in inputs)
    table = conformed_table(table, schema.model_copy(update={"inputs": inputs, "width": width}))
    gone = [name for name in columns if name in dropped]
    return replace(table, notes=(*table.notes, f"Ignored: {listing(gone)}.")) if gone else table


def _places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    known = {name: place for place, name in enumerate(names)}
    return [known.get(name, -1) for name in wanted]
