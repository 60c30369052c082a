"""A plain install holds all that the package imports."""

import re
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from sys import stdlib_module_names

import grimp

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]


def names(requirements):
    return {re.split("[<>=]", requirement)[0].lower().replace("_", "-") for requirement in requirements}


def test_the_dependencies_are_the_imports_and_only_the_cluster_needs_an_extra():
    graph = grimp.build_graph("crfbench", include_external_packages=True, cache_dir=None)
    homes, imported, by_the_cluster = packages_distributions(), set(), set()
    for module in graph.modules - stdlib_module_names:
        if not module.startswith("crfbench"):
            is_extra = graph.find_modules_that_directly_import(module) == {
                "crfbench.engine.executors.cluster"
            }
            (by_the_cluster if is_extra else imported).update(names(homes[module]))
    assert imported == names(PROJECT["dependencies"])
    assert by_the_cluster == names(PROJECT["optional-dependencies"]["cluster"])
