"""A fitted model as plain data, and back again.

A class declares what it needs for predicting as dataclass fields, and has no saving code of its own:

    @dataclass
    class Line:
        slopes: np.ndarray = saved("features", "outputs")
        intercepts: np.ndarray = saved("outputs")

Such a field may hold an array, a sparse matrix, a number, a text, another object with saved fields, a list
of any of these, or None. Its name, less a trailing underscore, is its name in the file, so renaming it needs
a migration. A class may also have:

- `kind`, a word that tells it from the other subclasses that a field can hold.
- `check()`, which raises a ValueError if the restored fields do not fit together.
- `to_saved()`, which returns another object to be saved in its place.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from types import EllipsisType, NoneType, UnionType
from typing import Any, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

State: TypeAlias = dict[str, Any]
"""Nested dicts and lists of arrays, JSON's own values, and the bytes of plug-ins' estimators."""
Sizes: TypeAlias = dict[str, int]
"""The length of each named axis."""


@dataclass(frozen=True)
class _Declaration:
    axes: tuple[str | int | EllipsisType, ...] = ()
    dtype: type = np.floating
    index_of: str | None = None
    own_axis: str | None = None
    plugin: bool = False


def saved(
    *axes: str | int | EllipsisType,
    dtype: type = np.floating,
    index_of: str | None = None,
    own_axis: str | None = None,
    plugin: bool = False,
    init: bool = False,
) -> Any:
    """Declare a dataclass field that is saved with the model.

    Args:
        axes: The shape of an array, or of each array in a list. A named axis has one length throughout an
            object and the parts declared after it. A leading `...` stands for any further axes.
        dtype: The type of an array's entries.
        index_of: The axis whose positions an array holds.
        own_axis: An axis that has another length inside this part.
        plugin: Whether it holds a user's own objects, which cannot be reduced to arrays.
        init: Whether the constructor takes it. By default, fitting sets it.
    """
    declaration = _Declaration(axes, np.integer if index_of else dtype, index_of, own_axis, plugin)
    return field(init=init, repr=init, metadata={"saved": declaration})


def _saved_fields(cls: type) -> Iterator[tuple[str, _Declaration]]:
    for each in fields(cls) if is_dataclass(cls) else ():
        if "saved" in each.metadata:
            yield each.name, each.metadata["saved"]


def to_state(value: Any, dump_plugin: Callable[[object], bytes] | None = None) -> Any:
    """A fitted object, or any value of a saved field, as plain data that shares its arrays."""
    if value is None or isinstance(value, bool | int | float | str | np.ndarray):
        return value
    if isinstance(value, list | tuple):
        return [to_state(item, dump_plugin) for item in value]
    if isinstance(value, sparse.csr_array):
        return {
            "columns": value.shape[1],
            "data": value.data,
            "indices": value.indices,
            "indptr": value.indptr,
        }
    if hasattr(value, "to_saved"):
        value = value.to_saved()
    cls = type(value)
    declarations = dict(_saved_fields(cls))
    if not declarations:
        raise TypeError(f"{cls.__name__} declares no saved field.")
    state: State = {}
    if hasattr(cls, "kind"):
        if "kind" not in vars(cls):
            raise TypeError(f"{cls.__name__} needs a `kind` of its own, or it would open as its parent.")
        state["kind"] = value.kind
    for name, declaration in declarations.items():
        part = getattr(value, name)
        if declaration.plugin and dump_plugin:
            state[name.rstrip("_")] = dump_plugin(part)
        else:
            state[name.rstrip("_")] = to_state(part, dump_plugin)
    return state


def restore(
    model: object, state: State, sizes: Sizes, load_plugin: Callable[[bytes], object] | None = None
) -> None:
    """Fill in the saved fields of an unfitted `model`. A ValueError names the first that is damaged.

    A part that the constructor has built is filled in likewise. Any other is made without its constructor,
    so it has only its saved fields.
    """
    _Restorer(load_plugin).fill(model, state, sizes, "model")


@dataclass(frozen=True)
class _Restorer:
    load_plugin: Callable[[bytes], object] | None

    def fill(self, target: object, state: object, outer_sizes: Sizes, path: str) -> None:
        hints = get_type_hints(type(target))
        sizes = dict(outer_sizes)
        for name, declaration in _saved_fields(type(target)):
            key = name.rstrip("_")
            stored, place = _entry(state, key, path), f"{path}.{key}"
            built = vars(target).get(name)
            if declaration.plugin and self.load_plugin:
                setattr(target, name, self.load_plugin(_of_type(stored, bytes, place)))
            elif is_dataclass(built):
                self.fill(built, stored, sizes, place)
            else:
                setattr(target, name, self._value(hints[name], declaration, stored, sizes, place))
        if hasattr(target, "check"):
            try:
                target.check()
            except ValueError as error:
                raise ValueError(f"in {path}, {error}") from error

    def _value(self, hint: Any, declaration: _Declaration, stored: Any, sizes: Sizes, path: str) -> Any:
        allowed = get_args(hint) if isinstance(hint, UnionType) else (hint,)
        hint = allowed[0]
        if stored is None and NoneType in allowed:
            return None
        if sparse.csr_array in allowed and (isinstance(stored, dict) or np.ndarray not in allowed):
            return _sparse_matrix(stored, declaration, sizes, path)
        if hint is np.ndarray:
            return _array(stored, declaration, sizes, path)
        if hint in (bool, int, float, str):
            return _of_type(stored, hint, path)
        if get_origin(hint) in (list, tuple):
            item_hint = get_args(hint)[0]
            items = [
                self._value(item_hint, declaration, item, sizes, f"{path}.{number}")
                for number, item in enumerate(_of_type(stored, list, path))
            ]
            return get_origin(hint)(items)
        part: object = object.__new__(_class_of(hint, stored, path))
        shared_sizes = {axis: size for axis, size in sizes.items() if axis != declaration.own_axis}
        self.fill(part, stored, shared_sizes, path)
        return part


def _class_of(declared: type, stored: object, path: str) -> type:
    """The declared class, or the subclass of it that has the stored `kind`."""
    if not hasattr(declared, "kind"):
        return declared
    kind = _entry(stored, "kind", path)
    candidates = [declared]
    for candidate in candidates:
        if vars(candidate).get("kind") == kind:
            return candidate
        candidates.extend(candidate.__subclasses__())
    raise ValueError(f"{path} is of the unknown kind {kind!r}.")


def _entry(state: object, key: str, path: str) -> Any:
    if not isinstance(state, dict) or key not in state:
        raise ValueError(f"{path}.{key} is missing.")
    return state[key]


def _of_type(stored: object, expected: type, path: str) -> Any:
    if not isinstance(stored, expected):
        raise ValueError(f"{path} has the type {type(stored).__name__}, and must have {expected.__name__}.")
    return stored


def _array(stored: object, declaration: _Declaration, sizes: Sizes, path: str) -> np.ndarray:
    array = _of_type(stored, np.ndarray, path)
    if not np.issubdtype(array.dtype, declaration.dtype) or array.dtype == np.float16:
        raise ValueError(f"{path} holds {array.dtype}, and must hold {declaration.dtype.__name__} values.")
    _check_shape(array.shape, declaration, sizes, path)
    if not np.isfinite(array).all():
        raise ValueError(f"{path} holds a value that is not finite.")
    if declaration.index_of:
        count = sizes[declaration.index_of]
        if ((array < 0) | (array >= count)).any():
            raise ValueError(f"{path} holds an index outside the {count:,} {declaration.index_of}.")
    return array


def _check_shape(shape: tuple[int, ...], declaration: _Declaration, sizes: Sizes, path: str) -> None:
    """The first array that has an axis sets its length in `sizes`."""
    axes = [axis for axis in declaration.axes if axis is not ...]
    checked = shape[-len(axes) :] if ... in declaration.axes else shape
    if len(checked) != len(axes):
        raise ValueError(f"{path} has the shape {shape}, and must have {len(axes)} axes.")
    expected = tuple(
        sizes.setdefault(axis, length) if isinstance(axis, str) else axis
        for axis, length in zip(axes, checked, strict=True)
    )
    if checked != expected:
        raise ValueError(f"{path} has the shape {shape}, and must have {expected}.")


def _sparse_matrix(stored: object, declaration: _Declaration, sizes: Sizes, path: str) -> sparse.csr_array:
    """SciPy follows the indices of a matrix without checking them."""
    columns = _of_type(_entry(stored, "columns", path), int, f"{path}.columns")
    own_sizes = {"columns": columns}
    data, indices, indptr = (
        _array(_entry(stored, key, path), part, own_sizes, f"{path}.{key}")
        for key, part in {
            "data": _Declaration(("entries",)),
            "indices": _Declaration(("entries",), np.signedinteger, index_of="columns"),
            "indptr": _Declaration(("row starts",), np.signedinteger),
        }.items()
    )
    spans_the_entries = len(indptr) > 0 and indptr[0] == 0 and indptr[-1] == len(data)
    if not spans_the_entries or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"{path}.indptr must rise from 0 to the number of entries.")
    shape = (len(indptr) - 1, columns)
    _check_shape(shape, declaration, sizes, path)
    return sparse.csr_array((data, indices, indptr), shape)
