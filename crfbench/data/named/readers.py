"""Readers of the catalog's data sets. Their files are pinned by hash, and so need no checks."""

import collections
import csv
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from crfbench.data.audit import longest_zero_run
from crfbench.data.columns.table import make_table
from crfbench.data.columns.targets import with_task
from crfbench.data.formats.arff import mulan_labels, read_arff
from crfbench.data.formats.npz import read_npz
from crfbench.data.graphs import make_graph
from crfbench.data.neighbours import nearest_neighbour_edges
from crfbench.data.relation import Column, Relation
from crfbench.errors import UserError
from crfbench.problem import UNLABELLED, Graph, Partition, Table

_VALIDATION_NODES = 500
_DIGIT_NEIGHBOURS = 10

_TARGET_COUNTS = {"wq": 14, "enb": 2, "oes10": 16}  # The targets are the last columns.
_HIGHWAY_HORIZON = 3


class _PlanetoidUnpickler(pickle.Unpickler):
    """Builds the six classes that these files hold, and nothing else."""

    def find_class(self, module: str, name: str) -> object:
        allowed = {
            ("__builtin__", "list"): list,
            ("collections", "defaultdict"): collections.defaultdict,
            ("numpy", "dtype"): np.dtype,
            ("numpy", "ndarray"): np.ndarray,
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("scipy.sparse.csr", "csr_matrix"): sparse.csr_matrix,
        }
        if (module, name) not in allowed:
            raise UserError(f"A Planetoid file asks for {module}.{name}, which is not data.")
        return allowed[module, name]


def read_planetoid(folder: Path, name: str) -> Graph:
    """A citation graph, from the files of Yang, Cohen and Salakhutdinov (2016).

    The test nodes are stored apart, with their numbers. A number that the list skips has no features and no label.
    """

    def part(suffix: str) -> Any:
        """A dense array, a sparse matrix or a dict of neighbours, depending on the file."""
        with (folder / f"ind.{name}.{suffix}").open("rb") as file:
            return _PlanetoidUnpickler(file, encoding="latin1").load()

    test = np.loadtxt(folder / f"ind.{name}.test.index", dtype=np.int64)
    stored = sparse.vstack([part("allx"), part("tx")], format="csr")
    node_of_row = np.concatenate([np.arange(stored.shape[0] - len(test)), test])
    nodes = node_of_row.max() + 1
    rows = np.arange(len(node_of_row))
    rows_to_nodes = sparse.csr_array(
        (np.ones(len(rows), np.float32), (node_of_row, rows)), (nodes, len(rows))
    )

    labels = np.full(nodes, UNLABELLED)
    labels[node_of_row] = np.concatenate([part("ally"), part("ty")]).argmax(axis=1)
    edges = np.array([(node, other) for node, others in part("graph").items() for other in others]).T
    train = np.arange(len(part("y")))
    validation = len(train) + np.arange(_VALIDATION_NODES)
    return make_graph(name, rows_to_nodes @ stored, edges, labels, given=[(train, validation, test)])


def read_npz_graph(folder: Path, name: str) -> Graph:
    return read_npz(folder / f"{name.replace('-', '_')}.npz", name)


def read_digits(name: str) -> Graph:
    """scikit-learn's images of digits, each joined to its nearest neighbours."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    return make_graph(name, images, nearest_neighbour_edges(images, _DIGIT_NEIGHBOURS), labels)


def read_multilabel(folder: Path, name: str) -> Table:
    """One file, or a training and a test file, which make the public split."""
    labels = mulan_labels(folder / f"{name}.xml")
    if not (folder / f"{name}-train.arff").exists():
        return make_table(read_arff(folder / f"{name}.arff"), name, labels)
    train, test = (read_arff(folder / f"{name}-{part}.arff") for part in ("train", "test"))
    stack = sparse.vstack if sparse.issparse(train.values) else np.vstack
    table = make_table(replace(train, values=stack([train.values, test.values])), name, labels)
    train_rows, test_rows = np.split(np.arange(len(table.targets)), [len(train)])
    return replace(table, given=(Partition(train_rows, validation=train_rows[:0], test=test_rows),))


def read_multi_target(folder: Path, name: str) -> Table:
    relation = read_arff(folder / f"{name}.arff")
    return make_table(relation, name, relation.names[-_TARGET_COUNTS[name] :])


def read_highway(folder: Path, name: str) -> Table:
    """The targets are the speeds of three rows later. The `labels` columns would leak their nulls."""
    path = folder / "df_slobodno.csv"
    header, *lines = path.read_text("utf-8").splitlines()
    names = next(csv.reader([header]))[1:]
    times = np.array([line.partition(",")[0] for line in lines], dtype="datetime64[s]").astype(float)
    readings = np.loadtxt(lines, delimiter=",", usecols=range(1, len(names) + 1))
    columns = (Column("time", "date"), *map(Column, names))
    table = make_table(
        Relation(str(path), columns, np.column_stack([times, readings])),
        name,
        [column for column in names if column.startswith("('brlabels'")],
        ignore=["time", *(column for column in names if column.startswith("('labels'"))],
        time="time",
    )
    note = (
        f"Every target is 0 for {len(longest_zero_run(table)):,} rows on end. Null AUC and pooled R² mostly reward "
        "noticing that: judge models on highway-adasevci-live."
    )
    return replace(with_task(table, "hybrid"), gap=_HIGHWAY_HORIZON, notes=(note,), cautions=(note,))


def read_live_highway(folder: Path, name: str) -> Table:
    """The highway data without the outage of its sensors."""
    table = read_highway(folder, name)
    outage = longest_zero_run(table)
    kept = {key: np.delete(getattr(table, key), outage, axis=0) for key in ("features", "targets", "times")}
    return replace(table, **kept, notes=(), cautions=())
