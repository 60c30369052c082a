"""YAML read strictly, with the line of everything in it.

Scalars stay text, and take their type from the setting that receives them. So `5e-4` is a number
where a number is wanted, and `no` is a name where a name is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from crfbench.errors import UserError
from crfbench.support.limits import MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES

Route = tuple[str | int, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass
class Tree:
    """A file's content. `places` holds the line of each route into it, and the scalar there if it is one."""

    file: Path
    content: Any = None
    places: dict[Route, tuple[int, str | None]] = field(default_factory=dict)

    def error(self, route: Route, message: str) -> UserError:
        """An error at the longest start of `route` that is in the file."""
        known = next((route[:end] for end in range(len(route), 0, -1) if route[:end] in self.places), None)
        return self.error_at(self.places[known][0] if known else 1, message)

    def error_at(self, line: int, message: str) -> UserError:
        return UserError(f"{self.file}, line {line}: {message}")

    def mentions(self, about: str, below: Route) -> Iterator[Route]:
        """The routes below another at which a key, a scalar or a `key=value` stands."""
        for route, (_, scalar) in self.places.items():
            if route[: len(below)] == below:
                key = next((step for step in reversed(route) if isinstance(step, str)), "")
                if about in (route[-1], scalar, f"{key.rpartition('.')[2]}={scalar}"):
                    yield route


def read_yaml(file: Path) -> Tree:
    tree = Tree(file)
    if not file.is_file():
        raise UserError(f"There is no file {file}.")
    if file.stat().st_size > MAX_YAML_BYTES:
        raise UserError(f"{file} is over the limit of {MAX_YAML_BYTES:,} bytes.")
    source = file.read_bytes()
    try:
        _require_shallow(tree, source)
        root = yaml.compose(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabbed = any(b"\t" in text for text in source.splitlines()[line - 1 : line])
        mend = " Indent with spaces, not tabs." if tabbed else ""
        raise tree.error_at(line, f"This is not YAML: {error.problem}.{mend}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not YAML in UTF-8: {str(error).splitlines()[0]}.") from None
    tree.content = {} if root is None else _value(tree, root, ())
    return tree


def _require_shallow(tree: Tree, source: bytes) -> None:
    """Composing recurses, so the depth is checked on the flat stream of events first."""
    depth = 0
    for event in yaml.parse(source, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_YAML_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise tree.error_at(line, f"Nested more than {MAX_YAML_DEPTH} deep.")


def _value(tree: Tree, node: yaml.Node, route: Route) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_child(tree, item, item, (*route, index)) for index, item in enumerate(node.value)]
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, item in sorted(node.value, key=lambda pair: not pair[0].tag.endswith(":merge")):
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise tree.error_at(line, "A key must be a name.")
        if key.value in own:
            first = tree.places[*route, key.value][0]
            raise tree.error_at(line, f"The key '{key.value}' is repeated. It is also on line {first}.")
        if not key.tag.endswith(":merge"):
            own[key.value] = _child(tree, key, item, (*route, key.value))
            continue
        sources = _child(tree, key, item, (*route, key.value))
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                raise tree.error_at(line, "'<<' merges mappings only.")
            merged = source | merged
    return merged | own


def _child(tree: Tree, marker: yaml.Node, node: yaml.Node, route: Route) -> Any:
    line = marker.start_mark.line + 1
    if len(route) > MAX_YAML_DEPTH or len(tree.places) > MAX_YAML_VALUES:
        limits = f"{MAX_YAML_DEPTH} levels or {MAX_YAML_VALUES:,} values"
        raise tree.error_at(line, f"With its aliases expanded, the file is over the limit of {limits}.")
    tree.places[route] = line, node.value if isinstance(node, yaml.ScalarNode) else None
    return _value(tree, node, route)
