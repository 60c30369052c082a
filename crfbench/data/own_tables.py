"""A user's table, for the multilabel, regression and hybrid tasks."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from crfbench.data.audit import audited_table
from crfbench.data.features import side_by_side
from crfbench.data.relation import Relation
from crfbench.data.roles import Roles, assign, clock, optional_column, split_parts
from crfbench.data.selection import find, listing, require
from crfbench.data.sources import Sources
from crfbench.data.tables import for_task, make_table, read_table
from crfbench.problem import Partition, Table
from crfbench.schema import Schema

_REASONS = {"multilabel": "every target is 0 or 1", "regression": "not every target is 0 or 1"}


def own_table(sources: Sources, relation: Relation, schema: Schema | None) -> Table:
    roles = assign(sources, relation, schema)
    time = optional_column(relation, "--time", sources.spec.time, roles.targets)
    if schema:
        table = read_table(relation, sources.name, schema.model_copy(update={"time": time or schema.time}))
    else:
        table = _inferred(sources, relation, roles, time)
    table = replace(
        table,
        schema=table.schema.model_copy(update={"id": roles.best_id, "missing": sources.spec.missing}),
        ids=relation.text(roles.best_id) if roles.best_id else None,
    )
    if roles.split:
        sources.refuse(("test",), f"{relation.source} has a column '{roles.split}'. Leave out one of them.")
        train, validation, test = split_parts(relation, roles.split)
        table = _holding_out(table, np.union1d(train, validation), test, f"the column '{roles.split}'")
    elif sources.has("test"):
        table = _with_test_rows(table, sources.relation("test"))
    return table if schema else audited_table(table)


def _inferred(sources: Sources, relation: Relation, roles: Roles, time: str | None) -> Table:
    time, disorder = (time, []) if time else clock(relation, {*roles.targets, *roles.ignored})
    table = make_table(relation, sources.name, roles.targets, ignore=roles.taken, time=time)
    if task := sources.spec.task:
        table = for_task(table, task)
    understood = [
        f"Task: {table.task}, as {'asked' if task else _REASONS[table.task]}.",
        f"Targets: {listing(roles.targets)}.",
        *roles.notes(relation),
        *([f"Time: '{time}'."] if time else disorder),
    ]
    return replace(table, notes=(*understood, *table.notes))


def _holding_out(table: Table, train: np.ndarray, test: np.ndarray, origin: str) -> Table:
    note = f"Test rows: {len(test):,}, from {origin}."
    return replace(
        table, given=(Partition(train, train[:0], test),), held_out=True, notes=(*table.notes, note)
    )


def _with_test_rows(table: Table, relation: Relation) -> Table:
    """The test rows are read as new data would be, so nothing in them shapes the features."""
    schema = table.schema
    for name in filter(None, (*schema.targets, schema.time)):
        require(name, relation.places, relation.source)
    test = read_table(relation, table.name, schema)
    parts = [table.features, test.features]
    features = (
        sparse.vstack([*map(sparse.csr_array, parts)])
        if any(map(sparse.issparse, parts))
        else np.vstack(parts)
    )
    ids = None
    if schema.id:
        id = find(schema.id, relation.places)
        ids = np.concatenate([table.ids, relation.text(id) if id else np.full(len(relation), "", object)])
    both = replace(
        table,
        features=side_by_side([features]),
        targets=np.vstack([table.targets, test.targets]),
        times=None if test.times is None else np.concatenate([table.times, test.times]),
        ids=ids,
        notes=(*table.notes, *relation.notes, *test.notes),
    )
    train, rest = np.split(np.arange(len(both.targets)), [len(table.targets)])
    return _holding_out(both, train, rest, relation.source)
