"""Readers of the catalog's tables, whose files are pinned and so need no checks."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from crfbench.data.arff import mulan_labels, read_arff
from crfbench.data.audit import longest_silence
from crfbench.data.relation import Column, Relation
from crfbench.data.tables import for_task, make_table
from crfbench.problem import Partition, Table

_LAST_COLUMNS = {"wq": 14, "enb": 2, "oes10": 16}
_HIGHWAY_HORIZON = 3


def read_multilabel(folder: Path, name: str) -> Table:
    """One file, or a training and a test file, which make the public split."""
    labels = mulan_labels(folder / f"{name}.xml")
    if not (folder / f"{name}-train.arff").exists():
        return make_table(read_arff(folder / f"{name}.arff"), name, labels)
    train, test = (read_arff(folder / f"{name}-{part}.arff") for part in ("train", "test"))
    stack = sparse.vstack if sparse.issparse(train.values) else np.vstack
    table = make_table(replace(train, values=stack([train.values, test.values])), name, labels)
    first, rest = np.split(np.arange(len(table.targets)), [train.values.shape[0]])
    return replace(table, given=(Partition(first, first[:0], rest),))


def read_multi_target(folder: Path, name: str) -> Table:
    relation = read_arff(folder / f"{name}.arff")
    return make_table(relation, name, relation.names[-_LAST_COLUMNS[name] :])


def read_highway(folder: Path, name: str) -> Table:
    """The targets are the speeds of three rows later. The `labels` columns give their nulls away."""
    path = folder / "df_slobodno.csv"
    header, *lines = path.read_text("utf-8").splitlines()
    names = next(csv.reader([header]))[1:]
    times = np.array([line.partition(",")[0] for line in lines], dtype="datetime64[s]").astype(float)
    values = np.column_stack([times, np.loadtxt(lines, delimiter=",", usecols=range(1, len(names) + 1))])
    table = make_table(
        Relation(str(path), (Column("time", "date"), *map(Column, names)), values),
        name,
        [column for column in names if column.startswith("('brlabels'")],
        ignore=["time", *(column for column in names if column.startswith("('labels'"))],
        time="time",
    )
    note = (
        f"Every target is 0 for {len(longest_silence(table)):,} rows on end. Null AUC and pooled R² mostly reward "
        "noticing that: judge models on highway-adasevci-live."
    )
    return replace(for_task(table, "hybrid"), gap=_HIGHWAY_HORIZON, notes=(note,), cautions=(note,))


def read_live_highway(folder: Path, name: str) -> Table:
    table = read_highway(folder, name)
    outage = longest_silence(table)
    kept = {key: np.delete(getattr(table, key), outage, axis=0) for key in ("features", "targets", "times")}
    return replace(table, **kept, notes=(), cautions=())
