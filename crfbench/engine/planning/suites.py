"""Suites: named lists of experiments in a YAML file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from crfbench.data.named.catalog import CATALOG, anchored, existing_file, files_of
from crfbench.engine.planning.variants import (
    SPLIT_KEYS,
    Part,
    check_models,
    layered_split,
    require_known_keys,
)
from crfbench.engine.planning.yaml_tree import Route, Tree, read_yaml
from crfbench.errors import UserError, unknown
from crfbench.plugins.references import references_in, with_plugins_in
from crfbench.spec import DataChoice, Experiment, ModelChoice, Spec, explain

_PACKAGE = Path(__file__).parents[2]


class _Suite(Experiment):
    description: str = ""
    parts: list[Experiment] = []


class _File(Spec):
    defaults: Experiment = Experiment()
    suites: dict[str, _Suite]


@dataclass(frozen=True)
class Suite:
    description: str
    parts: list[Part]


def built_in_file() -> Path:
    """A wheel carries the file inside the package; a checkout has it at its root."""
    packaged = _PACKAGE / "benchmarks.yaml"
    return packaged if packaged.exists() else _PACKAGE.parent / packaged.name


def read_suites(file: Path | None = None) -> dict[str, Suite]:
    """Every suite of the file. A mistake in any of them is an error that names its line."""
    tree = read_yaml(file or built_in_file())
    content = _validate(tree)
    suites = {}
    for name, suite in content.suites.items():
        parts = []
        for index, own in enumerate(suite.parts or [Experiment()]):
            routes: list[Route] = [("suites", name, "parts", index), ("suites", name), ("defaults",)]
            part = Part(
                _inherit(tree.file.parent, content.defaults, suite, own), partial(_locating, tree, routes)
            )
            with part.locating():
                _check(part.experiment)
            parts.append(part)
        suites[name] = Suite(suite.description, parts)
    return suites


def find_suite(name: str, file: Path | None = None) -> Suite:
    suites = read_suites(file)
    if name not in suites:
        raise unknown("suite", name, suites)
    return suites[name]


def _validate(tree: Tree) -> _File:
    try:
        return _File.model_validate(tree.content)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    route = problem["loc"]
    if problem["type"] == "extra_forbidden":
        raise tree.error(route, str(unknown("key", str(route[-1]), _owner(route).model_fields)))
    if problem["type"] == "model_type":
        raise tree.error(route, "Expected keys with values here.")
    raise tree.error(route, explain(problem))


def _owner(route: Route) -> type[Spec]:
    """The class that holds the last key of a route, such as (..., "models", 0, "name")."""
    if len(route) == 1:
        return _File
    collections: dict[Any, type[Spec]] = {"data": DataChoice, "models": ModelChoice, "suites": _Suite}
    return collections.get(route[-3], Experiment) if len(route) > 2 else Experiment


def _inherit(folder: Path, *layers: Experiment) -> Experiment:
    """Later layers replace the keys of earlier ones, and add to their `set` and `grid`.

    Options such as `folds` that come before any split go with the first one named. Paths start from `folder`.
    """
    splits = [layer.model_dump(include=SPLIT_KEYS, exclude_unset=True) for layer in layers]
    first_named = [{"split": split["split"]} for split in splits if "split" in split][:1]
    values = {"set": {}, "grid": {}, **layered_split([*first_named, *splits])}
    others = Experiment.model_fields.keys() - SPLIT_KEYS
    for layer in layers:
        given = {key: getattr(layer, key) for key in layer.model_fields_set & others}
        overridden = layer.set.keys() | layer.grid.keys()
        for kind in ("set", "grid"):
            inherited = {key: value for key, value in values[kind].items() if key not in overridden}
            given[kind] = inherited | getattr(layer, kind)
        values |= given
    values["data"] = [anchored(choice, folder) for choice in values.get("data", [])]
    return with_plugins_in(Experiment.model_validate(values), folder)


def _check(experiment: Experiment) -> None:
    """All that can be checked without reading data or running a plug-in. The rest waits for the suite's turn."""
    if not experiment.data:
        raise UserError("This suite names no data. Add a line such as `data: [cora]`.")
    uses_plugins = bool(references_in(experiment))
    entries = []
    for choice in experiment.data:
        for file in files_of(choice).values():
            existing_file(file)
        if (name := choice.family) in CATALOG and not (uses_plugins or choice.knn):
            entries.append(check_models(experiment, choice, choice.task or CATALOG[name].task, name))
    if len(entries) == len(experiment.data):
        require_known_keys(experiment, list(chain(*entries)))


@contextmanager
def _locating(tree: Tree, routes: list[Route]) -> Iterator[None]:
    """Give an error the line that mentions its subject, looking below each of `routes` in turn."""
    try:
        yield
    except UserError as error:
        mentions = (found for route in routes if error.about for found in tree.mentions(error.about, route))
        raise tree.error(next(mentions, routes[0]), str(error)) from error
