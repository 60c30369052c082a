"""Short, stable names for values."""

import ast
import hashlib
import json
from collections.abc import Iterable
from typing import Any

_LENGTH = 16


def hash_bytes(parts: Iterable[bytes | memoryview]) -> str:
    return hash_in_pieces([part] for part in parts)


def hash_in_pieces(parts: Iterable[Iterable[bytes | memoryview]]) -> str:
    """As `hash_bytes`, with each part in pieces. Where a part is cut makes no difference."""
    whole = hashlib.sha256()
    for pieces in parts:
        part = hashlib.sha256()
        for piece in pieces:
            part.update(piece)
        whole.update(part.digest())
    return whole.hexdigest()[:_LENGTH]


def hash_json(value: Any) -> str:
    return hash_bytes([json.dumps(value, sort_keys=True).encode()])


def hash_code(source: bytes) -> str:
    """A hash of Python code that ignores its comments, docstrings and layout."""
    try:
        return hash_json(_plain_tree(ast.parse(source)))
    except SyntaxError:  # It can run nothing, so it matters only once it is imported.
        return hash_bytes([source])


def _plain_tree(node: Any) -> Any:
    """A syntax tree as JSON. Unlike `ast.dump`, it omits the empty fields that new versions of Python add."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # to which Python 3.12.0 adds empty pieces
        return ["JoinedStr", [piece for piece in _plain_tree(node.values) if piece != ascii("")]]
    if isinstance(node, list):
        return [_plain_tree(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.AST):
        fields = {name: _plain_tree(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: value for name, value in fields.items() if value}]
    return node


def _does_nothing(node: Any) -> bool:
    """A docstring is a constant that stands alone. It may take the place of `pass`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
