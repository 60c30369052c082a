"""From a `DataSpec` to a data set.

A data set is either ready-made (named, generated, an npz file or a PyG graph), or a user's table whose columns have
yet to be given their roles.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from crfbench.data.audit import audit_named_table
from crfbench.data.columns.features import stack_columns
from crfbench.data.columns.table import build_table
from crfbench.data.columns.targets import with_positive_class, with_task
from crfbench.data.named.catalog import CATALOG, Generated, Named, existing_file
from crfbench.data.relation import listing, select_names
from crfbench.data.sources import DataSources
from crfbench.errors import UserError
from crfbench.problem import UNLABELLED, Dataset, Graph, Table, as_structure, dense
from crfbench.schema import Schema
from crfbench.spec import DataSpec


def load(
    spec: DataSpec, schema: Schema | None = None, objects: Mapping[str, object] | None = None
) -> Dataset:
    """Read, download or generate the data set that `spec` describes.

    Args:
        schema: a trained model's. The result then has its task, features, targets and classes, whatever
            else the data holds, and its targets may be unknown.
        objects: DataFrames, or for the source a PyG `Data`, that stand in for the files of these keys of
            `spec`: source, edges, test and structure.
    """
    if schema:
        if spec.task not in (None, schema.task):
            raise UserError(f"The model is for the {schema.task} task, not for {spec.task}.")
        missing = tuple(dict.fromkeys(schema.missing + spec.missing))
        spec = spec.model_copy(update={"missing": missing})
    sources = DataSources(spec, objects or {}, schema)
    ready_made = _load_ready_made(sources)
    data = _load_user_table(sources) if ready_made is None else _apply_options(ready_made, sources)
    if isinstance(data, Graph):
        sources.refuse(["structure"], f"it joins the targets of a table, and {data.name} is a graph.")
        data = _graph_in_schema(data, schema) if schema else with_positive_class(data, spec.positive)
        if len(data.classes) < 2:
            raise UserError(
                f"Classification needs two classes, and the labels of {data.name} hold {len(data.classes)}."
            )
    elif sources.has("structure"):
        data = _with_structure(data, sources)
    return replace(data, name=spec.name) if spec.name else data


def read_columns(
    spec: DataSpec,
    names: Sequence[str],
    schema: Schema | None = None,
    objects: Mapping[str, object] | None = None,
) -> dict[str, np.ndarray]:
    """Columns, named as for --ignore, as the user wrote them. They line up with the rows of `load(spec)`."""
    sources = DataSources(spec, objects or {}, schema)
    data = _load_ready_made(sources)
    if isinstance(data, Graph):
        raise UserError(f"{data.name} has no named columns to keep.")
    if data is None:
        relations = [sources.relation(key) for key in ("source", "test") if sources.has(key)]
        return {
            name: np.concatenate([relation.text(relation.require(name)) for relation in relations])
            for name in relations[0].select(names)
        }
    locations = {name: (data.features, position) for position, name in enumerate(data.feature_names)}
    locations |= {name: (data.targets, position) for position, name in enumerate(data.target_names)}
    columns = {}
    for name in select_names(names, list(locations), data.name):
        matrix, position = locations[name]
        columns[name] = dense(matrix[:, [position]])[:, 0]
    return columns


def locate(spec: DataSpec) -> Path | None:
    """Where a data set lies, after any download. None for one that is built in or generated."""
    match CATALOG.get(spec.family):
        case Named(download=str(download)):
            return _fetch(download)
        case None if spec.family == "pyg":
            from crfbench.data.formats.pyg import pyg_home, read_pyg

            read_pyg(spec.source, bool(spec.trust))
            return pyg_home() if pyg_home().exists() else None
        case None:
            return existing_file(spec.source)
    return None


def _load_ready_made(sources: DataSources) -> Dataset | None:
    """The data set, or None if the source is a user's table."""
    spec = sources.spec
    if spec.trust and spec.family != "pyg":
        raise UserError("--trust does not apply: only a pyg: data set is unpickled unchecked.")
    in_memory = sources.objects.get("source")
    if in_memory is not None:
        from crfbench.data.formats.pyg import from_pyg, is_pyg_data

        return from_pyg(in_memory, spec.source) if is_pyg_data(in_memory) else None
    name = spec.family
    _, _, options = spec.source.partition(":")
    match CATALOG.get(name):
        case Generated() as entry:
            return _generate(name, entry, options)
        case Named() if options:
            raise UserError(f"The data set {name} takes no options, and was given '{options}'.")
        case Named(reader=reader, download=None):
            return resolve_name(reader)(name)
        case Named(reader=reader, download=str(download)):
            return resolve_name(reader)(_fetch(download), name)
        case None if name == "pyg":
            from crfbench.data.formats.pyg import read_pyg

            return read_pyg(spec.source, bool(spec.trust))
    path = existing_file(spec.source)
    if path.suffix.lower() == ".npz":
        from crfbench.data.formats.npz import read_npz

        return read_npz(path, sources.name)
    return None


def _fetch(download: str) -> Path:
    from crfbench.data.named.download import fetch

    return fetch(download)


def _generate(name: str, entry: Generated, options: str) -> Dataset:
    """The name of the result lists what departs from the defaults, in one order however it was typed."""
    assignments = [option.partition("=") for option in options.split(",") if option.strip()]
    settings = {key.strip(): value.strip() for key, _, value in assignments}
    generator = resolve_name(entry.recipe).parse(settings, name)
    changed = generator.model_dump(exclude_defaults=True)
    listed = ",".join(f"{key}={str(value).removesuffix('.0')}" for key, value in changed.items())
    return generator.generate(f"{name}:{listed}" if listed else name)


def _load_user_table(sources: DataSources) -> Dataset:
    """A table of rows, or with --edges or --knn a table of nodes."""
    schema = sources.schema
    has_graph = sources.has("edges") or sources.has("knn")
    task = schema.task if schema else sources.spec.task
    is_graph = task == "node" or (task is None and has_graph)
    if not is_graph:
        sources.refuse(["edges", "knn"], f"it makes the rows nodes of a graph, and the task is {task}.")
    elif sources.has("edges"):
        sources.refuse(["knn"], "the edges are given already.")
    elif not has_graph and not (schema and schema.knn):
        raise UserError("The node task needs a graph. Give --edges FILE, or --knn 10 to join similar rows.")
    sources.refuse_options_of_other_formats()
    if is_graph:
        sources.refuse(["time", "test"], "a graph is split by a column named split, or at random.")

    relation = sources.relation("source")
    data: Dataset
    if is_graph:
        from crfbench.data.columns.graph import build_graph

        data = build_graph(sources, relation)
    else:
        data = build_table(sources, relation)
    how_read = {"encoding": sources.encoding, "distances": sources.reads_distances}
    return replace(data, schema=data.schema.model_copy(update=how_read), notes=(*relation.notes, *data.notes))


def _apply_options(data: Dataset, sources: DataSources) -> Dataset:
    """Apply the few options that ready-made data takes, and refuse the others."""
    spec, schema = sources.spec, sources.schema
    refused = ["target", "id", "edges", "knn", "test", "nominal", "header", "sheet"]
    if not sources.has("structure"):
        refused.append("encoding")
    refused += [key for key in ("time", "group") if getattr(spec, key) != "none"]
    if not (schema and schema.missing):
        refused.append("missing")
    sources.refuse(refused, f"it is for a table of your own, and {data.name} comes ready-made.")

    task = schema.task if schema else spec.task or data.task
    if (task == "node") != isinstance(data, Graph):
        raise UserError(f"{data.name} is data for the {data.task} task, not for {task}.")
    if isinstance(data, Graph):
        sources.refuse(["ignore"], f"the features of {data.name} have no names.")
        return data
    sources.refuse(["positive"], f"the labels of {data.name} are 0 and 1 already.")
    if spec.ignore:
        data = _drop_features(data, spec.ignore)
    if spec.time == "none":
        data = replace(data, times=None)
    if schema:
        return _table_in_schema(data, schema)
    data = with_task(data, task)
    return audit_named_table(data) if isinstance(CATALOG.get(spec.family), Named) else data


def _with_structure(table: Table, sources: DataSources) -> Table:
    """The table with the graph over its targets that --structure gives."""
    from crfbench.data.formats.edge_lists import NodeNames, read_edges
    from crfbench.data.graphs import make_adjacency

    sheet = sources.edge_sheet("structure")
    targets = table.target_names
    nodes = NodeNames(targets, f"one of the targets, which are {listing(targets)}")
    edges = read_edges(sheet, nodes, sources.reads_distances)
    graph, merge_notes = make_adjacency(sheet.source, edges.ends, edges.weights, len(targets))
    if not graph.nnz:
        raise UserError(f"{sheet.source} joins no two targets. Each row is from,to or from,to,weight.")
    summary = f"Structure: {graph.nnz // 2:,} pairs of targets, from {sheet.source}."
    notes = (*table.notes, summary, *edges.notes, *merge_notes)
    return replace(table, structure=as_structure(graph), notes=notes)


def _graph_in_schema(graph: Graph, schema: Schema) -> Graph:
    """The graph with a trained model's classes. Its features have no names, so only their number is checked."""
    width = graph.features.shape[1]
    if width != schema.width:
        if graph.featureless:
            raise UserError(
                f"The model cannot predict on a new graph that has no features, such as {graph.name}: "
                f"it takes {schema.width:,} features, or the {schema.width:,} nodes that it learned from."
            )
        raise UserError(f"{graph.name} has {width:,} features, and the model takes {schema.width:,}.")
    positions = _positions_in(schema.classes, graph.classes)
    unseen = [name for name, position in zip(graph.classes, positions, strict=True) if position < 0]
    if unseen:
        raise UserError(
            f"{graph.name} holds {listing(unseen)}, and the model knows only the classes {listing(schema.classes)}."
        )
    labels = np.array([*positions, UNLABELLED])[graph.labels]
    schema = schema.model_copy(update={"id": graph.schema.id})
    return replace(graph, labels=labels, classes=schema.classes, schema=schema)


def _table_in_schema(table: Table, schema: Schema) -> Table:
    """A ready-made table with the schema's features and targets. A target that it lacks is unknown."""
    features = _positions_in(table.feature_names, schema.features)
    absent = [name for name, position in zip(schema.features, features, strict=True) if position < 0]
    if absent:
        raise UserError(
            f"{table.name} has {len(table.feature_names):,} features and the model takes {schema.width:,}, "
            f"of which it lacks {listing(absent)}."
        )
    targets_then_unknown = np.column_stack([table.targets, np.full(len(table.targets), np.nan)])
    table = replace(
        table,
        features=stack_columns([table.features[:, features]]),
        targets=targets_then_unknown[:, _positions_in(table.target_names, schema.targets)],
        feature_names=schema.features,
        target_names=schema.targets,
        structure=table.structure if table.target_names == schema.targets else None,
        schema=schema.model_copy(update={"id": None}),
    )
    return with_task(table, schema.task)


def _drop_features(table: Table, patterns: Collection[str]) -> Table:
    """Apply --ignore to a ready-made table. The patterns see its features and then its targets, as in its file."""
    schema = table.schema
    columns = [column.name for column in schema.inputs]
    selected = set(select_names(patterns, [*columns, *schema.targets], table.name))
    inputs = tuple(column for column in schema.inputs if column.name not in selected)
    if not inputs:
        raise UserError(f"--ignore leaves {table.name} with no feature.")
    width = sum(len(column.features) for column in inputs)
    table = _table_in_schema(table, schema.model_copy(update={"inputs": inputs, "width": width}))
    dropped = [name for name in columns if name in selected]
    return replace(table, notes=(*table.notes, f"Ignored: {listing(dropped)}.")) if dropped else table


def _positions_in(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted name among `names`, or -1."""
    positions = {name: position for position, name in enumerate(names)}
    return [positions.get(name, -1) for name in wanted]
