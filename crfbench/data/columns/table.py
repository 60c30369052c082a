"""From a relation to a `Table`, for the multilabel, regression and hybrid tasks."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from crfbench.data.audit import audit_table, ungrouped_copies_caution
from crfbench.data.columns.features import choose_inputs, encode, stack_columns
from crfbench.data.columns.groups import determines_a_target, find_groups, group_keys
from crfbench.data.columns.roles import (
    Roles,
    assign_roles,
    is_switched_off,
    non_target_column,
    split_rows,
    with_group,
)
from crfbench.data.columns.targets import are_binary, label_words, read_targets, with_task
from crfbench.data.columns.times import (
    TimeChoice,
    detect_time,
    has_time,
    read_times,
    time_columns,
    with_gap,
    with_row_order_as_time,
)
from crfbench.data.relation import Relation, listing
from crfbench.data.sources import DataSources
from crfbench.errors import UserError
from crfbench.problem import NO_GROUP, Groups, Partition, Table
from crfbench.schema import Schema
from crfbench.support.limits import MAX_OUTPUTS, require_within

_WHY_THIS_TASK = {"multilabel": "every target is 0 or 1", "regression": "not every target is 0 or 1"}


def build_table(sources: DataSources, relation: Relation) -> Table:
    """A user's table. With a model's schema it is read as that says, and otherwise a schema is inferred."""
    spec, schema = sources.spec, sources.schema
    roles = assign_roles(sources, relation)
    roles = with_group(roles, relation, spec.group, schema)
    time = _choose_time(relation, roles, spec.time, schema)
    if schema:
        table = read_table(relation, sources.name, schema.model_copy(update={"time": time.column}))
    else:
        table = _infer_table(sources, relation, roles, time.column)
    how_read = {"id": roles.best_id, "group": roles.group, "missing": spec.missing}
    table = replace(
        table,
        schema=table.schema.model_copy(update=how_read),
        ids=relation.text(roles.best_id) if roles.best_id else None,
        time_doubt=time.doubt,
    )

    relations = [relation]
    if roles.split:
        sources.refuse(["test"], f"{relation.source} has a column '{roles.split}'. Leave out one of them.")
        train, validation, test = split_rows(relation, roles.split)
        table = _with_split(table, np.union1d(train, validation), test, f"the column '{roles.split}'")
    elif sources.has("test"):
        test_relation = sources.relation("test")
        relations.append(test_relation)
        table = _append_test_rows(table, test_relation)

    if is_switched_off(spec.group, relation):
        table = replace(table, cautions=tuple(ungrouped_copies_caution(table)))
    else:
        groups, notes = _find_groups(table, relations, is_explicit=bool(spec.group or schema))
        table = replace(table, groups=groups, notes=table.notes if schema else (*table.notes, *notes))
    if schema:
        return table

    is_time_settled = time.column or time.doubt or is_switched_off(spec.time, relation)
    if not is_time_settled:
        table = with_row_order_as_time(table)
    return audit_table(with_gap(table))


def make_table(
    relation: Relation,
    name: str,
    targets: Sequence[str],
    *,
    ignore: Collection[str] = (),
    time: str | None = None,
    positive: Collection[str] = (),
) -> Table:
    """Infer a schema and read the table by it. The task is multilabel if every target is 0 or 1, else regression.

    Columns keep the file's order. `time` names the column of times, and `positive` the classes that count as 1.
    """
    chosen = {relation.require(target) for target in targets}
    if not chosen:
        raise UserError(f"Nothing says which columns of {relation.source} to predict. Give --target.")
    require_within(MAX_OUTPUTS, len(chosen), "targets", relation.source, "Choose fewer with --target.")
    relation.require_rows()
    inputs, notes = choose_inputs(relation, {*chosen, *ignore})
    if not inputs:
        raise UserError(f"{relation.source} has no numeric, nominal or date column left as a feature.")
    targets = tuple(column for column in relation.names if column in chosen)
    target_columns = [relation.column(target) for target in targets]
    schema = Schema(
        task="regression",
        width=sum(len(column.features) for column in inputs),
        inputs=inputs,
        targets=targets,
        words=label_words(relation, targets, positive),
        units={column.name: column.unit for column in target_columns if column.unit},
        time=time,
    )
    table = replace(read_table(relation, name, schema), notes=tuple(notes))
    return with_task(table, "multilabel") if are_binary(table.targets) else table


def read_table(relation: Relation, name: str, schema: Schema) -> Table:
    """The table that `schema` describes."""
    relation.require_rows()
    features, notes = encode(relation, schema.inputs)
    targets = read_targets(relation, schema)
    times = read_times(relation, schema.time) if schema.time and has_time(relation, schema.time) else None
    return Table(
        name,
        schema.task,
        features,
        targets,
        schema.features,
        schema.targets,
        times=times,
        notes=tuple(notes),
        schema=schema,
    )


def _choose_time(relation: Relation, roles: Roles, option: str | None, schema: Schema | None) -> TimeChoice:
    """The time is the column that --time names, or else the model's, or else one that looks like it."""
    if is_switched_off(option, relation):
        return TimeChoice()
    if option:
        columns = time_columns(relation, option)
        for column in columns:
            non_target_column(relation, "--time", column, roles.targets)
        return TimeChoice(",".join(columns))
    if schema:
        return TimeChoice(schema.time)
    return detect_time(relation, roles.targets, roles.ignored)


def _infer_table(sources: DataSources, relation: Relation, roles: Roles, time: str | None) -> Table:
    """The table, with notes that say how its columns were understood."""
    spec = sources.spec
    if time and time != roles.best_id:
        roles = replace(roles, keys=[key for key in roles.keys if key != time])
    ignore = _non_features(relation, roles, time, is_group_explicit=bool(spec.group))
    table = make_table(
        relation, sources.name, roles.targets, ignore=ignore, time=time, positive=spec.positive
    )
    if spec.task:
        table = with_task(table, spec.task)
    reason = "asked" if spec.task else _WHY_THIS_TASK[table.task]
    notes = [f"Task: {table.task}, as {reason}.", f"Targets: {listing(roles.targets)}."]
    notes += roles.notes(relation)
    if time:
        notes.append(f"Time: '{time}'.")
    return replace(table, notes=(*notes, *table.notes))


def _non_features(relation: Relation, roles: Roles, time: str | None, *, is_group_explicit: bool) -> set[str]:
    """The columns that have a role, with two exceptions in a table that has a time.

    The time stays a feature, so that a model can learn a trend. So does a group that was only inferred, unless it
    determines a target: a customer's earlier orders are fair evidence on the next one.
    """
    if time is None:
        return roles.non_features
    if (
        roles.group
        and not is_group_explicit
        and not determines_a_target(relation, roles.group, roles.targets)
    ):
        roles = replace(roles, group=None)
    if time in roles.ignored or time == roles.group:
        return roles.non_features
    return roles.non_features - {time}


def _find_groups(table: Table, relations: list[Relation], *, is_explicit: bool) -> tuple[Groups, list[str]]:
    """`relations` are the files that the rows came from."""
    column = table.schema.group
    keys = np.concatenate([_keys_or_blanks(relation, column) for relation in relations]) if column else None
    return find_groups(table.features_without_time, table.targets, keys, column, is_explicit=is_explicit)


def _keys_or_blanks(relation: Relation, column: str) -> np.ndarray:
    """A test file may lack the column of groups."""
    name = relation.find(column)
    return group_keys(relation, name) if name else np.full(len(relation), NO_GROUP, np.uint64)


def _with_split(table: Table, train: np.ndarray, test: np.ndarray, origin: str) -> Table:
    split = Partition(train, validation=train[:0], test=test)
    note = f"Test rows: {len(test):,}, from {origin}."
    return replace(table, given=(split,), held_out=True, notes=(*table.notes, note))


def _append_test_rows(table: Table, relation: Relation) -> Table:
    """The test rows are read as new data would be, so nothing in them shapes the features."""
    schema = table.schema
    for name in schema.targets:
        relation.require(name)
    if schema.time and table.times is not None:
        time_columns(relation, schema.time)  # Raises if one is absent.
    test = read_table(relation, table.name, schema)

    if sparse.issparse(table.features) or sparse.issparse(test.features):
        features = sparse.vstack([sparse.csr_array(table.features), sparse.csr_array(test.features)])
    else:
        features = np.vstack([table.features, test.features])
    ids = None
    if schema.id:
        id_column = relation.find(schema.id)
        test_ids = relation.text(id_column) if id_column else np.full(len(relation), "", object)
        ids = np.concatenate([table.ids, test_ids])
    combined = replace(
        table,
        features=stack_columns([features]),
        targets=np.vstack([table.targets, test.targets]),
        times=None if table.times is None else np.concatenate([table.times, test.times]),
        ids=ids,
        notes=(*table.notes, *relation.notes, *test.notes),
    )
    train_rows, test_rows = np.split(np.arange(len(combined.targets)), [len(table.targets)])
    return _with_split(combined, train_rows, test_rows, relation.source)
