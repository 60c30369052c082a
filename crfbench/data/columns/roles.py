"""The columns that are not features: the targets, the ids, the group and the split."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crfbench.data.columns.groups import FLOAT_EXACT_BELOW, detect_group_column
from crfbench.data.columns.times import holds_numbers, numbers_or_codes
from crfbench.data.relation import Relation, find_name, has_fractions, listing, require_name
from crfbench.data.sources import DataSources
from crfbench.errors import UserError
from crfbench.schema import Schema

_ID_NAME = re.compile(r"id|(node|row)[ _.-]?id|node|index", re.IGNORECASE)
_KEY_NAME = re.compile(r"(?i:.+[ _.-]id|id[ _.-].+|u?uid|index|level_0|unnamed: 0(\.\d+)?)|.*[a-z]I[dD]")
_ARFF_NAME = re.compile(r"(?P<stem>(?P<base>.*?)([-_]train|[-_]test)?)\.arff(\.gz)?", re.IGNORECASE)
_MIN_ROWS_OF_A_COUNTER = 20
_SPLIT_WORDS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
_PART_BY_WORD = {word: part for part, words in enumerate(_SPLIT_WORDS) for word in words}
_IN_NO_PART = ("none", "unlabelled", "unlabeled")


@dataclass(frozen=True)
class Roles:
    """The names of the columns that have a role.

    Attributes:
        keys: the columns that only tell rows apart, the best id first.
        id: the one that the user, the model or its own name says is the id.
        split: the one that says which rows train, validate and test.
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
    def non_features(self) -> set[str]:
        single_columns = [name for name in (self.id, self.split, self.group) if name]
        return {*self.targets, *self.ignored, *self.keys, *single_columns}

    def notes(self, relation: Relation) -> Iterator[str]:
        id_column = self.best_id
        if id_column and id_column != self.group and _has_repeats(relation, id_column):
            yield f"Id: '{id_column}', with repeats that a split may put on both sides."
        elif id_column:
            yield f"Id: '{id_column}'."
        if other_keys := [name for name in self.keys if name != id_column]:
            yield f"Dropped as ids or row numbers: {listing(other_keys)}."
        if self.ignored:
            yield f"Ignored: {listing(self.ignored)}."


def assign_roles(sources: DataSources, relation: Relation) -> Roles:
    """Every role but the group. With a schema, the options may only repeat what it says of targets and features."""
    spec, schema = sources.spec, sources.schema
    named_targets = []
    if spec.target or not schema:
        named_targets = _select_targets(relation, spec.target, sources.path("source"))
    targets = list(schema.targets) if schema else named_targets
    target_set = set(targets)
    ignored = [name for name in relation.select(spec.ignore) if name not in target_set]
    inputs = {column.name for column in schema.inputs} if schema else set()
    if unknown := [name for name in named_targets if find_name(name, target_set) is None]:
        raise UserError(f"The model predicts {listing(targets)}, not {listing(unknown)}. Leave out --target.")
    if needed := [name for name in ignored if name in inputs]:
        raise UserError(f"The model needs {listing(needed)}, which --ignore drops.")

    taken = {*targets, *ignored, *inputs}
    id_column = non_target_column(relation, "--id", spec.id, targets)
    if not id_column and schema and schema.id:
        id_column = relation.find(schema.id)
    id_by_name = _column_named_id(relation, taken)
    keys = _key_columns(relation, id_by_name, taken)
    return Roles(targets, ignored, keys, id_column or id_by_name, _split_column(relation, taken))


def with_group(roles: Roles, relation: Relation, option: str | None, schema: Schema | None) -> Roles:
    """The group is the column that --group names, or else the model's, or else an id that repeats."""
    if is_switched_off(option, relation):
        return roles
    if option:
        return replace(roles, group=non_target_column(relation, "--group", option, roles.targets))
    if schema:
        return replace(roles, group=schema.group and relation.find(schema.group))
    return replace(roles, group=detect_group_column(relation, roles.id, roles.targets))


def is_switched_off(option: str | None, relation: Relation) -> bool:
    """Whether --time or --group is `none`, and no column has that name."""
    return option is not None and option.lower() == "none" and option not in relation.positions


def non_target_column(
    relation: Relation, option: str, name: str | None, targets: Collection[str]
) -> str | None:
    """The column that an option names, if it names one. It must exist, and not be a target."""
    column = name and relation.require(name)
    if column in targets:
        raise UserError(f"'{column}' is both a target and the {option} column. Narrow --target.")
    return column


def _select_targets(relation: Relation, patterns: Collection[str], path: Path | None) -> list[str]:
    """Without patterns, an ARFF file at `path` may name its own: in Mulan's XML file, or else as MEKA does."""
    if not patterns:
        xml = _mulan_file(path) if path else None
        if xml is None:
            from crfbench.data.formats.arff import meka_labels

            return meka_labels(relation)
        patterns = [str(xml)]
    targets = []
    for pattern in patterns:
        if pattern.lower().endswith(".xml") and pattern not in relation.positions:
            from crfbench.data.formats.arff import mulan_labels

            labels = mulan_labels(Path(pattern).expanduser())
            context = f"{relation.source} lacks a label of {pattern}"
            targets += [require_name(label, relation.positions, context) for label in labels]
        else:
            targets += relation.select([pattern])
    return sorted(set(targets), key=relation.positions.__getitem__)


def _mulan_file(path: Path) -> Path | None:
    """The file `x.xml` beside `x.arff` or `x-train.arff`."""
    name = _ARFF_NAME.fullmatch(path.name)
    if name is None:
        return None
    candidates = (path.with_name(f"{stem}.xml") for stem in (name["stem"], name["base"]))
    return next((file for file in candidates if file.is_file()), None)


def _column_named_id(relation: Relation, taken: Collection[str]) -> str | None:
    """The column whose name says that it is the id. With repeats, `index` or `node` is a feature instead."""
    for name in filter(_ID_NAME.fullmatch, relation.names):
        is_available = name not in taken and name not in relation.empty_columns
        if is_available and (name.lower().endswith("id") or is_key(relation, name)):
            return name
    return None


def _key_columns(relation: Relation, id_by_name: str | None, taken: Collection[str]) -> list[str]:
    """The columns that only tell rows apart, the best id first."""
    named_as_keys = [name for name in relation.names if name != relation.index and _KEY_NAME.fullmatch(name)]
    keys = [name for name in named_as_keys if is_key(relation, name)]
    counter = [name for name in relation.names[:1] if _is_row_counter(relation, name)]
    found = dict.fromkeys([id_by_name, *keys, relation.index, *counter])
    return [name for name in found if name and name not in taken]


def is_key(relation: Relation, name: str) -> bool:
    """Whether a column of text or whole numbers has a different value in every row."""
    values = relation.numbers(name)
    if name in relation.empty_columns or has_fractions(values):
        return False
    if (np.abs(values) >= FLOAT_EXACT_BELOW).any():
        return len(set(relation.text(name))) == len(values)
    return len(np.unique(values, equal_nan=False)) == len(values)


def _has_repeats(relation: Relation, name: str) -> bool:
    """`is_key` is asked first, as it seldom needs the column's text."""
    return not is_key(relation, name) and len(set(relation.text(name))) < len(relation)


def _is_row_counter(relation: Relation, name: str) -> bool:
    if len(relation) < _MIN_ROWS_OF_A_COUNTER or not holds_numbers(relation, name):
        return False
    values = numbers_or_codes(relation, name)
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _split_column(relation: Relation, taken: Collection[str]) -> str | None:
    name = relation.find("split")
    if name is None or name in taken:
        return None
    return name if any(level.lower() in _PART_BY_WORD for level in relation.column(name).levels) else None


def split_rows(relation: Relation, name: str) -> list[np.ndarray]:
    """The training, validation and test rows that a column gives. A row with no value is in none."""
    levels, codes = relation.categories(name)
    words = [level.lower() for level in levels]
    for code, word in enumerate(words):
        if word not in _PART_BY_WORD and word not in _IN_NO_PART:
            raise relation.cell_error(
                name, (codes == code).argmax(), "and must be train, validation or test."
            )
    part_of_level = [_PART_BY_WORD.get(word, -1) for word in words]
    part_of_row = np.array([*part_of_level, -1])[codes]
    return [np.flatnonzero(part_of_row == part) for part in range(len(_SPLIT_WORDS))]
