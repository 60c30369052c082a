"""From what a user typed to a data set."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from crfbench.data.audit import audited_named_table
from crfbench.data.columns.features import side_by_side
from crfbench.data.columns.table import build_table
from crfbench.data.columns.targets import for_task, with_positive_class
from crfbench.data.formats.npz import read_npz
from crfbench.data.formats.pyg import from_pyg, is_pyg_data, pyg_home, read_pyg
from crfbench.data.graphs import undirected
from crfbench.data.named.catalog import CATALOG, Generated, Named, existing_file
from crfbench.data.named.download import fetch
from crfbench.data.relation import listing, require, select
from crfbench.data.sources import Sources
from crfbench.errors import UserError
from crfbench.problem import UNLABELLED, Dataset, Graph, Table, as_structure, dense
from crfbench.schema import Schema
from crfbench.spec import DataSpec


def load(spec: DataSpec, schema: Schema | None = None, objects: Mapping[str, Any] | None = None) -> Dataset:
    """
    Args:
        schema: a trained model's. The result then has its task, features, targets and classes, whatever
            else the data holds, and its targets may be unknown.
        objects: DataFrames, or for the source a PyG `Data`, that stand in for the files of these keys of
            `spec`: source, edges, test and structure.
    """
    if schema:
        if spec.task not in (None, schema.task):
            raise UserError(f"The model is for the {schema.task} task, not for {spec.task}.")
        spec = spec.model_copy(update={"missing": tuple(dict.fromkeys(schema.missing + spec.missing))})
    sources = Sources(spec, objects or {}, schema)
    made = _ready_made(sources)
    data = _own(sources, schema) if made is None else _adjusted(made, sources, schema)
    if isinstance(data, Graph):
        sources.refuse(("structure",), f"it joins the targets of a table, and {data.name} is a graph.")
        data = conformed_graph(data, schema) if schema else with_positive_class(data, spec.positive)
        if len(data.classes) < 2:
            raise UserError(
                f"Classification needs two classes, and the labels of {data.name} hold {len(data.classes)}."
            )
    elif sources.has("structure"):
        data = _structured(data, sources)
    return replace(data, name=spec.name) if spec.name else data


def read_columns(spec: DataSpec, names: Sequence[str], schema: Schema | None = None) -> dict[str, np.ndarray]:
    """Columns, named as for --ignore, as the user wrote them. They line up with the rows of `load(spec)`."""
    sources = Sources(spec, {}, schema)
    if isinstance(made := _ready_made(sources), Graph):
        raise UserError(f"{made.name} has no named columns to keep.")
    if made is not None:
        columns = {name: (made.features, place) for place, name in enumerate(made.feature_names)}
        columns |= {name: (made.targets, place) for place, name in enumerate(made.target_names)}
        chosen = {name: columns[name] for name in select(names, list(columns), made.name)}
        return {name: dense(values[:, [place]])[:, 0] for name, (values, place) in chosen.items()}
    parts = [sources.relation(key) for key in ("source", "test") if sources.has(key)]
    return {
        name: np.concatenate([part.text(require(name, part.places, part.source)) for part in parts])
        for name in select(names, parts[0].names, parts[0].source)
    }


def locate(spec: DataSpec) -> Path | None:
    """Where a data set lies, after any download. One that is built in or generated lies nowhere."""
    match CATALOG.get(spec.family):
        case Named(download=str(download)):
            return fetch(download)
        case None if spec.family == "pyg":
            read_pyg(spec.source, bool(spec.trust))
            return pyg_home() if pyg_home().exists() else None
        case None:
            return existing_file(spec.source)
    return None


def _ready_made(sources: Sources) -> Dataset | None:
    """The data set, unless it is a user's table, whose columns have yet to be given their roles."""
    source = sources.spec.source
    if sources.spec.trust and sources.spec.family != "pyg":
        raise UserError("--trust does not apply: only a pyg: data set is unpickled unchecked.")
    if (held := sources.objects.get("source")) is not None:
        return from_pyg(held, source) if is_pyg_data(held) else None
    name, options = sources.spec.family, source.partition(":")[2]
    match CATALOG.get(name):
        case Generated() as entry:
            return _generate(name, entry, options)
        case Named() if options:
            raise UserError(f"The data set {name} takes no options, and was given '{options}'.")
        case Named(reader=reader, download=None):
            return resolve_name(reader)(name)
        case Named(reader=reader, download=str(download)):
            return resolve_name(reader)(fetch(download), name)
        case None if name == "pyg":
            return read_pyg(source, bool(sources.spec.trust))
    path = existing_file(source)
    return read_npz(path, sources.name) if path.suffix.lower() == ".npz" else None


def _generate(name: str, entry: Generated, options: str) -> Dataset:
    """The name of the result lists what departs from the defaults, in one order however it was typed."""
    pairs = [option.partition("=") for option in options.split(",") if option.strip()]
    recipe = resolve_name(entry.recipe).parse({key.strip(): value.strip() for key, _, value in pairs}, name)
    changed = recipe.model_dump(exclude_defaults=True)
    listed = ",".join(f"{key}={str(value).removesuffix('.0')}" for key, value in changed.items())
    return recipe.generate(f"{name}:{listed}" if listed else name)


def _adjusted(data: Dataset, sources: Sources, schema: Schema | None) -> Dataset:
    spec = sources.spec
    options = ["target", "id", "edges", "knn", "test", "nominal", "header", "sheet"]
    options += [] if sources.has("structure") else ["encoding"]
    options += [key for key in ("time", "group") if getattr(spec, key) != "none"]
    options += [] if schema and schema.missing else ["missing"]
    sources.refuse(options, f"it is for a table of your own, and {data.name} comes ready-made.")
    task = schema.task if schema else spec.task or data.task
    if (task == "node") != isinstance(data, Graph):
        raise UserError(f"{data.name} is data for the {data.task} task, not for {task}.")
    if isinstance(data, Graph):
        sources.refuse(("ignore",), f"the features of {data.name} have no names.")
        return data
    sources.refuse(("positive",), f"the labels of {data.name} are 0 and 1 already.")
    data = ignoring(data, spec.ignore) if spec.ignore else data
    if spec.time == "none":
        data = replace(data, times=None)
    if schema:
        return conformed_table(data, schema)
    data = for_task(data, task)
    return audited_named_table(data) if isinstance(CATALOG.get(spec.family), Named) else data


def _own(sources: Sources, schema: Schema | None) -> Dataset:
    spec, has_graph = sources.spec, sources.has("edges") or sources.has("knn")
    task = schema.task if schema else spec.task or ("node" if has_graph else None)
    if task != "node":
        sources.refuse(("edges", "knn"), f"it makes the rows nodes of a graph, and the task is {task}.")
    elif sources.has("edges"):
        sources.refuse(("knn",), "the edges are given already.")
    elif not has_graph and not (schema and schema.knn):
        raise UserError("The node task needs a graph. Give --edges FILE, or --knn 10 to join similar rows.")
    sources.refuse_what_fits_no_file()
    data: Dataset
    if task == "node":
        from crfbench.data.columns.graph import build_graph

        sources.refuse(("time", "test"), "a graph is split by a column named split, or at random.")
        data = build_graph(sources, relation := sources.relation("source"), schema)
    else:
        data = build_table(sources, relation := sources.relation("source"), schema)
    reading = {"encoding": sources.encoding, "distances": schema is None or schema.distances}
    return replace(data, schema=data.schema.model_copy(update=reading), notes=(*relation.notes, *data.notes))


def _structured(table: Table, sources: Sources) -> Table:
    from crfbench.data.formats.edge_lists import join

    sheet, targets = sources.sheet("structure", raw=True), table.target_names
    pairs = join(sheet, targets, f"one of the targets, which are {listing(targets)}")
    graph, merged = undirected(sheet.source, pairs.ends, pairs.weights, len(targets))
    if not graph.nnz:
        raise UserError(f"{sheet.source} joins no two targets. Each row is from,to or from,to,weight.")
    notes = (f"Structure: {graph.nnz // 2:,} pairs of targets, from {sheet.source}.", *pairs.notes, *merged)
    return replace(table, structure=as_structure(graph), notes=(*table.notes, *notes))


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
