"""The columns that are not features: targets, ids, the groups and the split."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crfbench.data.columns.groups import EXACT_BELOW, repeating_id
from crfbench.data.columns.times import holds_numbers, numbers_of
from crfbench.data.formats.arff import meka_labels, mulan_labels
from crfbench.data.relation import Relation, find, listing, require, select
from crfbench.data.sources import Sources
from crfbench.errors import UserError
from crfbench.schema import Schema

_ID = re.compile(r"id|(node|row)[ _.-]?id|node|index", re.IGNORECASE)
_KEY = re.compile(r"(?i:.+[ _.-]id|id[ _.-].+|u?uid|index|level_0|unnamed: 0(\.\d+)?)|.*[a-z]I[dD]")
_SHORTEST_COUNT = 20
_PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}
_NO_PART = ("none", "unlabelled", "unlabeled")


@dataclass(frozen=True)
class Roles:
    """
    Attributes:
        keys: the columns that only tell rows apart, the best id first.
        id: the one that the user, the model or its own name says is the id.
        group: the one whose equal values keep rows together.
    """

    targets: list[str]
    ignored: list[str]
    keys: list[str]
    id: str | None
    split: str | None
    group: str | None = None

    @property
    def best_id(self) -> str | None:
        return self.id or next(iter(self.keys), None)

    @property
    def taken(self) -> set[str]:
        return {*self.targets, *self.ignored, *self.keys, *filter(None, (self.id, self.split, self.group))}

    def notes(self, relation: Relation) -> Iterator[str]:
        if id := self.best_id:
            repeats = (
                id != self.group and not is_key(relation, id) and len(set(relation.text(id))) < len(relation)
            )
            yield f"Id: '{id}'" + (", with repeats that a split may put on both sides." if repeats else ".")
        if others := [name for name in self.keys if name != id]:
            yield f"Dropped as ids or row numbers: {listing(others)}."
        if self.ignored:
            yield f"Ignored: {listing(self.ignored)}."


def assign(sources: Sources, relation: Relation, schema: Schema | None) -> Roles:
    """With a schema, the options may only repeat what it says of targets and features."""
    spec = sources.spec
    asked = _targets(relation, spec.target, sources.path("source")) if spec.target or not schema else []
    targets = list(schema.targets) if schema else asked
    predicted = set(targets)
    ignored = [name for name in select(spec.ignore, relation.names, relation.source) if name not in predicted]
    inputs = {column.name for column in schema.inputs} if schema else set()
    if strange := [name for name in asked if find(name, predicted) is None]:
        raise UserError(f"The model predicts {listing(targets)}, not {listing(strange)}. Leave out --target.")
    if needed := [name for name in ignored if name in inputs]:
        raise UserError(f"The model needs {listing(needed)}, which --ignore drops.")
    taken = {*targets, *ignored, *inputs}
    id = optional_column(relation, "--id", spec.id, targets)
    id = id or (schema and schema.id and find(schema.id, relation.places)) or _named_id(relation, taken)
    return Roles(targets, ignored, _identifiers(relation, taken), id, _split_column(relation, taken))


def is_none(option: str | None, relation: Relation) -> bool:
    """Whether --time or --group is switched off, and does not name a column that is called none."""
    return option is not None and option.lower() == "none" and option not in relation.places


def with_group(roles: Roles, relation: Relation, asked: str | None, schema: Schema | None) -> Roles:
    """The group is the column that the user names, or else the model's, or else a repeating id."""
    if is_none(asked, relation):
        return roles
    if asked:
        return replace(roles, group=optional_column(relation, "--group", asked, roles.targets))
    if schema:
        return replace(roles, group=schema.group and find(schema.group, relation.places))
    return replace(roles, group=repeating_id(relation, roles.id, roles.targets))


def optional_column(
    relation: Relation, option: str, name: str | None, targets: Collection[str]
) -> str | None:
    column = name and require(name, relation.places, relation.source)
    if column in targets:
        raise UserError(f"'{column}' is both a target and the {option} column. Narrow --target.")
    return column


def _targets(relation: Relation, patterns: Collection[str], path: Path | None) -> list[str]:
    """Without patterns, an ARFF file at `path` may name its own: in Mulan's XML file, or else as MEKA does."""
    if not patterns and (xml := _mulan_file(path)) is None:
        return meka_labels(relation)
    targets = []
    for pattern in patterns or [str(xml)]:
        if pattern.lower().endswith(".xml") and pattern not in relation.places:
            labels = mulan_labels(Path(pattern).expanduser())
            source = f"{relation.source} lacks a label of {pattern}"
            targets += [require(label, relation.places, source) for label in labels]
        else:
            targets += select([pattern], relation.names, relation.source)
    return sorted(set(targets), key=relation.places.__getitem__)


def _mulan_file(path: Path | None) -> Path | None:
    if not (path and (arff := re.fullmatch(r"(.*?)([-_]train|[-_]test)?\.arff(\.gz)?", path.name, re.I))):
        return None
    beside = (path.with_name(f"{stem}.xml") for stem in (arff[1] + (arff[2] or ""), arff[1]))
    return next((file for file in beside if file.is_file()), None)


def _named_id(relation: Relation, taken: Collection[str]) -> str | None:
    """The column whose name says that it is the id. With repeats, `index` or `node` is a feature instead."""
    for name in filter(_ID.fullmatch, relation.names):
        if (
            name not in taken
            and name not in relation.empty
            and (name.lower().endswith("id") or is_key(relation, name))
        ):
            return name
    return None


def _identifiers(relation: Relation, taken: Collection[str]) -> list[str]:
    keys = [
        name
        for name in filter(_KEY.fullmatch, relation.names)
        if name != relation.index and is_key(relation, name)
    ]
    counter = [name for name in relation.names[:1] if _counts_rows(relation, name)]
    found = dict.fromkeys([_named_id(relation, taken), *keys, relation.index, *counter])
    return [name for name in found if name and name not in taken]


def is_key(relation: Relation, name: str) -> bool:
    """Whether a column of text or whole numbers has a different value in every row."""
    values = relation.numbers(name)
    if name in relation.empty or (np.floor(values) < values).any():
        return False
    if (np.abs(values) >= EXACT_BELOW).any():
        return len(set(relation.text(name))) == len(values)
    return len(np.unique(values, equal_nan=False)) == len(values)


def _counts_rows(relation: Relation, name: str) -> bool:
    values = numbers_of(relation, name)
    is_long = len(values) >= _SHORTEST_COUNT and holds_numbers(relation, name)
    return is_long and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _split_column(relation: Relation, taken: Collection[str]) -> str | None:
    name = find("split", relation.places)
    if name is None or name in taken:
        return None
    return name if any(level.lower() in _PARTS for level in relation.column(name).levels) else None


def split_parts(relation: Relation, name: str) -> list[np.ndarray]:
    """The training, validation and test rows. A row with no value is in none."""
    levels, codes = relation.categories(name)
    for code, level in enumerate(levels):
        if level.lower() not in (*_PARTS, *_NO_PART):
            raise relation.refusal(
                name, int((codes == code).argmax()), "and must be train, validation or test."
            )
    parts = np.array([*(_PARTS.get(level.lower(), -1) for level in levels), -1])[codes]
    return [np.flatnonzero(parts == part) for part in range(3)]
