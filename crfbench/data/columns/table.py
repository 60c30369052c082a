"""A user's table, for the multilabel, regression and hybrid tasks."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from crfbench.data.audit import about_parted_copies, audited_table
from crfbench.data.columns.features import side_by_side
from crfbench.data.columns.groups import decides_a_target, find_groups, group_keys
from crfbench.data.columns.roles import Roles, assign, is_none, optional_column, split_parts, with_group
from crfbench.data.columns.targets import for_task, make_table, read_table
from crfbench.data.columns.times import (
    TimeChoice,
    choose_time,
    drifts_with_its_rows,
    longest_lag,
    time_columns,
)
from crfbench.data.relation import Relation, find, listing, require
from crfbench.data.sources import Sources
from crfbench.problem import NO_GROUP, Groups, Partition, Table, steps_of
from crfbench.schema import Schema

_REASONS = {"multilabel": "every target is 0 or 1", "regression": "not every target is 0 or 1"}


def build_table(sources: Sources, relation: Relation, schema: Schema | None) -> Table:
    spec = sources.spec
    roles = with_group(assign(sources, relation, schema), relation, spec.group, schema)
    time = _time(relation, roles, spec.time, schema)
    if schema:
        table = read_table(relation, sources.name, schema.model_copy(update={"time": time.column}))
    else:
        table = _inferred(sources, relation, roles, time.column)
    columns = {"id": roles.best_id, "group": roles.group, "missing": spec.missing}
    table = replace(
        table,
        schema=table.schema.model_copy(update=columns),
        ids=relation.text(roles.best_id) if roles.best_id else None,
        time_doubt=time.doubt,
    )
    parts = [relation]
    if roles.split:
        sources.refuse(("test",), f"{relation.source} has a column '{roles.split}'. Leave out one of them.")
        train, validation, test = split_parts(relation, roles.split)
        table = _holding_out(table, np.union1d(train, validation), test, f"the column '{roles.split}'")
    elif sources.has("test"):
        parts.append(sources.relation("test"))
        table = _with_test_rows(table, parts[1])

    if is_none(spec.group, relation):
        table = replace(table, cautions=tuple(about_parted_copies(table)))
    else:
        groups, notes = _groups(table, parts, asked=bool(spec.group or schema))
        table = replace(table, groups=groups, notes=(*table.notes, *([] if schema else notes)))
    if schema:
        return table
    if not (time.column or time.doubt or is_none(spec.time, relation)):
        table = _timed_by_its_rows(table)
    return audited_table(_with_gap(table))


def _time(relation: Relation, roles: Roles, asked: str | None, schema: Schema | None) -> TimeChoice:
    if is_none(asked, relation):
        return TimeChoice()
    if asked:
        columns = time_columns(relation, asked)
        for column in columns:
            optional_column(relation, "--time", column, roles.targets)
        return TimeChoice(",".join(columns))
    if schema:
        return TimeChoice(schema.time)
    return choose_time(relation, roles.targets, roles.ignored)


def _inferred(sources: Sources, relation: Relation, roles: Roles, time: str | None) -> Table:
    if time and time != roles.best_id:
        roles = replace(roles, keys=[key for key in roles.keys if key != time])
    not_features = _not_features(relation, roles, time, group_was_asked=bool(sources.spec.group))
    positive = sources.spec.positive
    table = make_table(
        relation, sources.name, roles.targets, ignore=not_features, time=time, positive=positive
    )
    if task := sources.spec.task:
        table = for_task(table, task)
    understood = [
        f"Task: {table.task}, as {'asked' if task else _REASONS[table.task]}.",
        f"Targets: {listing(roles.targets)}.",
        *roles.notes(relation),
        *([f"Time: '{time}'."] if time else []),
    ]
    return replace(table, notes=(*understood, *table.notes))


def _not_features(relation: Relation, roles: Roles, time: str | None, *, group_was_asked: bool) -> set[str]:
    """The time is a feature, so that a model can learn a trend, even where it also tells the rows apart.

    So is an id whose groups a split in time may part: what a customer did before bears on the next order.
    """
    if time is None:
        return roles.taken
    if roles.group and not group_was_asked and not decides_a_target(relation, roles.group, roles.targets):
        roles = replace(roles, group=None)
    return roles.taken - ({time} - {*roles.ignored, roles.group})


def _groups(table: Table, parts: list[Relation], *, asked: bool) -> tuple[Groups, list[str]]:
    """`parts` are the files that the rows came from. A test file may lack the column of groups."""
    column, keys = table.schema.group, None
    if column:
        keys = np.concatenate([_keys_or_blanks(part, column) for part in parts])
    return find_groups(table.features_without_time, table.targets, keys, column, asked=asked)


def _keys_or_blanks(relation: Relation, column: str) -> np.ndarray:
    name = find(column, relation.places)
    return group_keys(relation, name) if name else np.full(len(relation), NO_GROUP, np.uint64)


def _timed_by_its_rows(table: Table) -> Table:
    """With no column for it, the order of the rows is the time if they show that they are a series."""
    rows = np.arange(len(table.targets))
    groups = table.groups.together
    mostly_grouped = groups is not None and len(np.unique(groups)) < len(rows) / 2
    if longest_lag(table, rows):
        times, reason = rows, "a feature repeats a target some rows later"
    elif longest_lag(table, rows[::-1]):
        times, reason = rows[::-1], "a feature repeats a target some rows higher up, so the newest come first"
    elif not mostly_grouped and drifts_with_its_rows(table):
        times, reason = rows, "the targets and the features drift from row to row"
    else:
        return table
    note = f"Time: the order of the rows, since {reason}. To shuffle them, give --time none."
    return replace(table, times=times.astype(float), notes=(*table.notes, note))


def _with_gap(table: Table) -> Table:
    """With the gap that a time split needs if it is not to leak."""
    if table.times is None:
        return table
    timed = np.flatnonzero(~np.isnan(table.times))
    order = timed[np.argsort(table.times[timed], kind="stable")]
    lag = longest_lag(table, order)
    if lag is None:
        return table
    steps = steps_of(table.times[order])
    gap = math.ceil(np.median(steps[lag.rows :] - steps[: -lag.rows]))
    note = (
        f"'{lag.target}' is '{lag.feature}' of {lag.rows} rows later, so a time split leaves a gap of {gap}."
    )
    return replace(table, gap=gap, notes=(*table.notes, note))


def _holding_out(table: Table, train: np.ndarray, test: np.ndarray, origin: str) -> Table:
    note = f"Test rows: {len(test):,}, from {origin}."
    return replace(
        table, given=(Partition(train, train[:0], test),), held_out=True, notes=(*table.notes, note)
    )


def _with_test_rows(table: Table, relation: Relation) -> Table:
    """The test rows are read as new data would be, so nothing in them shapes the features."""
    schema = table.schema
    for name in schema.targets:
        require(name, relation.places, relation.source)
    if schema.time and table.times is not None:
        time_columns(relation, schema.time)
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
        times=None if table.times is None else np.concatenate([table.times, test.times]),
        ids=ids,
        notes=(*table.notes, *relation.notes, *test.notes),
    )
    train, rest = np.split(np.arange(len(both.targets)), [len(table.targets)])
    return _holding_out(both, train, rest, relation.source)
