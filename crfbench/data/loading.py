"""From what a user typed to a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from crfbench.data.audit import audited_named_table
from crfbench.data.catalog import CATALOG, Generated, Named, existing_file
from crfbench.data.conform import conformed_graph, conformed_table, ignoring
from crfbench.data.download import fetch
from crfbench.data.graphs import undirected
from crfbench.data.npz import read_npz
from crfbench.data.own_tables import own_table
from crfbench.data.positive import with_positive_class
from crfbench.data.pyg import from_pyg, is_pyg_data, pyg_home, read_pyg
from crfbench.data.selection import listing, require, select
from crfbench.data.sources import Sources
from crfbench.data.tables import for_task
from crfbench.errors import UserError
from crfbench.problem import Dataset, Graph, Table, as_structure, dense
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
        from crfbench.data.own_graphs import own_graph

        sources.refuse(("time", "test"), "a graph is split by a column named split, or at random.")
        data = own_graph(sources, relation := sources.relation("source"), schema)
    else:
        data = own_table(sources, relation := sources.relation("source"), schema)
    reading = {"encoding": sources.encoding, "distances": schema is None or schema.distances}
    return replace(data, schema=data.schema.model_copy(update=reading), notes=(*relation.notes, *data.notes))


def _structured(table: Table, sources: Sources) -> Table:
    from crfbench.data.pairs import join

    sheet, targets = sources.sheet("structure", raw=True), table.target_names
    pairs = join(sheet, targets, f"one of the targets, which are {listing(targets)}")
    graph, merged = undirected(sheet.source, pairs.ends, pairs.weights, len(targets))
    if not graph.nnz:
        raise UserError(f"{sheet.source} joins no two targets. Each row is from,to or from,to,weight.")
    notes = (f"Structure: {graph.nnz // 2:,} pairs of targets, from {sheet.source}.", *pairs.notes, *merged)
    return replace(table, structure=as_structure(graph), notes=(*table.notes, *notes))
